"""Forms save what they show, once, and lose nothing that was typed."""

import pytest
from playwright.sync_api import expect

from tests.web.console.browser.steps import log_in, press

pytestmark = pytest.mark.slow


def shows(page, sql):
    """The text that is painted is the one that is sent."""
    expect(page.get_by_label("SQL", exact=True)).to_have_value(sql)
    expect(page.locator(".editor pre").first).to_have_text(sql)


def lose_the_answer(route):
    route.fetch()
    route.abort()


def posts_during(page, step):
    """On a task's page. Explain's answer comes after any request that the step has sent."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    step()
    press(page, "Explain")
    expect(page.locator("#dialog")).to_be_visible()
    return sent


def test_after_back_the_sql_on_screen_is_the_sql_that_is_saved(visit, shared):
    shared.sql("CREATE TASK revisited AS SELECT 'old'")
    page = visit("/edit/task?name=revisited")
    page.get_by_label("SQL", exact=True).fill("SELECT 'new'")
    page.locator(".crumbs a").click()
    page.go_back()
    expect(page.locator("#restored")).to_be_visible()
    shows(page, "SELECT 'new'")
    page.get_by_label("Comment").fill("why")
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    assert shared.sql("DESC TASK revisited")[0]["definition"] == "SELECT 'new'"


def test_a_form_that_is_opened_anew_has_nothing_of_an_abandoned_one(visit, shared):
    shared.sql("CREATE TASK abandoned COMMENT = 'two\nlines' AS SELECT 'old'")
    page = visit("/edit/task?name=abandoned")
    page.get_by_label("SQL", exact=True).fill("SELECT 'new'")
    press(page, "Cancel", "link")
    press(page, "Edit task", "link")
    shows(page, "SELECT 'old'")
    page.get_by_label("Retries").fill("1")
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    [task] = shared.sql("DESC TASK abandoned")
    assert (task["definition"], task["comment"]) == ("SELECT 'old'", "two\nlines")


def test_typed_text_outlasts_a_change_of_language_and_is_still_measured_from_its_start(
    visit, shared
):
    shared.sql("CREATE TASK translated AS SELECT 1")
    page = visit("/edit/task?name=translated")
    page.get_by_label("SQL", exact=True).fill("SELECT 2")
    shared.sql("ALTER TASK translated SET RETRIES = 3")
    page.get_by_label("Language").select_option("zh")
    expect(page.locator("#restored")).to_be_visible()
    shows(page, "SELECT 2")
    press(page, "保存")
    expect(page.locator("#toasts")).to_contain_text("已保存")
    [task] = shared.sql("DESC TASK translated")
    assert (task["definition"], task["options"]) == ("SELECT 2", {"retries": 3})


@pytest.mark.parametrize("again_elsewhere", [False, True])
def test_typed_text_outlasts_the_login(visit, shared, again_elsewhere):
    name = f"outlasting_{again_elsewhere}"
    page = visit("/edit/task", refusals=True)
    page.get_by_label("Name").fill(name)
    page.get_by_label("SQL", exact=True).fill("SELECT 2")
    other = page.context.new_page()
    other.goto("/")
    press(other, "Log out")
    if again_elsewhere:
        log_in(other, "admin", shared.token)
        expect(other.get_by_role("heading", name="Overview")).to_be_visible()
    press(page, "Save")
    if not again_elsewhere:
        log_in(page, "admin", shared.token)
    expect(page.locator("#restored")).to_be_visible()
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    assert shared.sql(f"DESC TASK {name}")[0]["definition"] == "SELECT 2"


def test_a_dialog_outlasts_the_login_too(visit, shared):
    page = visit("/users", refusals=True)
    press(page, "New role")
    page.get_by_label("Name").fill("patient")
    page.context.clear_cookies(
        name=next(c["name"] for c in page.context.cookies() if c["httpOnly"])
    )
    press(page, "Save")
    log_in(page, "admin", shared.token)
    expect(page.get_by_label("Name")).to_have_value("patient")
    assert shared.sql("SHOW ROLES LIKE 'patient'") == []


def test_no_password_is_kept_in_a_draft(visit):
    page = visit("/edit/user")
    page.get_by_label("Name").fill("drafted")
    page.get_by_label("Password").fill("s3cret")
    page.locator(".crumbs a").click()
    kept = page.evaluate("JSON.stringify(sessionStorage)")
    assert ("drafted" in kept, "s3cret" in kept) == (True, False)


def test_ticking_an_event_shows_its_own_windows_and_zone(visit, shared):
    shared.sql("""CREATE EVENT windowed ON FOLDER 'inbox' TIMEZONE = 'Asia/Shanghai'
        WINDOWS = ('01:00-02:00', '03:00-04:00 every 1m')""")
    page = visit("/edit/windows")
    page.get_by_label("windowed").check()
    expect(page.locator("[data-row]")).to_have_count(2)
    expect(page.get_by_label("Time zone")).to_have_value("Asia/Shanghai")
    press(page, "Add a window")
    page.get_by_label("From").last.fill("05:00")
    page.get_by_label("Until").last.fill("06:00")
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("are saved")
    windows = shared.sql("SHOW EVENTS LIKE 'windowed'")[0]["windows"]
    assert windows == ["01:00-02:00", "03:00-04:00 every 1m", "05:00-06:00"]


@pytest.mark.parametrize("asked_for", [False, True])
def test_a_schedule_on_an_event_has_a_timer_only_if_one_was_asked_for(visit, asked_for):
    page = visit("/edit/schedule")
    page.get_by_label("archive").check()
    page.reload()
    expect(page.locator("#restored")).to_be_visible()
    press(page, "Next step")
    if asked_for:
        page.get_by_label("Time", exact=True).fill("09:00")
    page.get_by_label("Event", exact=True).select_option("new_trips")
    expect(page.locator("#statements")).to_contain_text("EVENT = 'new_trips'")
    expect(page.get_by_role("radio", name="Daily" if asked_for else "No timer")).to_be_checked()
    assert ("USING CRON" in page.locator("#statements").inner_text()) == asked_for


def test_a_slow_double_click_switches_once(visit, shared):
    shared.sql("CREATE TASK clicked AS SELECT 1")
    page = visit("/tasks/clicked")
    switch = page.get_by_role("switch")
    switch.click()
    expect(switch).not_to_be_checked()
    page.mouse.down(click_count=2)
    assert posts_during(page, lambda: page.mouse.up(click_count=2)) == []


def test_a_button_pressed_again_after_a_lost_answer_acts_once(visit, shared):
    shared.sql("CREATE TASK pressed AS SELECT 1")
    page = visit("/tasks/pressed", refusals=True)
    page.route("**/actions/run", lose_the_answer, times=1)
    press(page, "Run now")
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    press(page, "Run now")
    expect(page.locator("#toasts")).to_contain_text("had been sent already")
    [run] = shared.sql("SHOW RUNS FOR pressed")
    expect(page).to_have_url(f"{shared.url}/runs/{run['run_id']}")


def test_a_refusal_leaves_the_form_as_it_is(visit, shared):
    shared.sql("CREATE TASK doomed AS SELECT 1")
    page = visit("/edit/task?name=doomed")
    page.get_by_label("SQL", exact=True).fill("SELECT 2")
    shared.sql("DROP TASK doomed")
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("does not exist")
    shared.sql("CREATE TASK doomed AS SELECT 1")
    press(page, "Save")
    expect(page.locator("#toasts")).to_contain_text("is saved")
    assert shared.sql("DESC TASK doomed")[0]["definition"] == "SELECT 2"


def test_a_draft_outlasts_a_restoring_that_fails(visit):
    page = visit("/edit/task", refusals=True)
    page.get_by_label("SQL", exact=True).fill("SELECT 2")

    def lose_the_post(route):
        route.abort() if route.request.method == "POST" else route.continue_()

    page.route("**/edit/task", lose_the_post)
    page.reload()
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    page.unroute("**/edit/task")
    page.reload()
    shows(page, "SELECT 2")


def test_a_form_reloaded_after_a_lost_answer_says_that_it_was_saved(visit, shared):
    shared.sql("CREATE TASK unanswered AS SELECT 1")
    page = visit("/edit/schedule?flow=unanswered", refusals=True)
    press(page, "Next step")
    page.get_by_label("Time", exact=True).fill("09:00")
    press(page, "Next step")
    page.route("**/edit/schedule", lose_the_answer, times=1)
    press(page, "Create")
    expect(page.locator("#toasts")).to_contain_text("cannot be reached")
    page.reload()
    expect(page.locator("#toasts")).to_contain_text("had been sent already")
    assert len(shared.sql("SHOW SCHEDULES LIKE 'unanswered%'")) == 1


def test_a_double_click_adds_one_window_and_a_double_enter_switches_once(visit, shared):
    page = visit("/edit/windows")
    page.get_by_role("button", name="Add a window").dblclick()
    expect(page.locator("[data-row]")).to_have_count(2)
    shared.sql("CREATE TASK entered AS SELECT 1")
    page.goto("/tasks/entered")
    page.evaluate("performance.now = () => 0")  # however slow the machine, no time passes
    switch = page.get_by_role("switch")
    switch.press("Enter")
    expect(switch).not_to_be_checked()
    assert posts_during(page, lambda: switch.press("Enter")) == []
