"""The worksheet's session and its draft, as a browser keeps them."""

import pytest
from playwright.sync_api import expect

from tests.support.process import wait_until
from tests.web.console.browser.steps import log_in, press
from tests.web.console.showroom import bare_service

pytestmark = pytest.mark.slow

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worksheet")
    sales = f'[warehouses.sales]\nurl = "sqlite:///{folder}/sales.db"'
    with bare_service(folder, service='default_warehouse = "main"', warehouse=sales) as service:
        yield service


@pytest.fixture
def page(visit, shared):
    shared.sql("USE WAREHOUSE sales; DROP TABLE IF EXISTS t; CREATE TABLE t (i INTEGER)")
    page = visit("/worksheet")
    page.on("dialog", lambda dialog: dialog.accept())
    shows(page, "main", "None open")
    return page


def run(page, sql):
    page.get_by_label("SQL").fill(sql)
    press(page, "Run")


def shows(page, warehouse, transaction):
    expect(page.locator("[data-warehouse]")).to_have_text(warehouse)
    expect(page.locator("[data-transaction]")).to_have_text(transaction)


def rows(shared):
    """The write waits for any transaction that is still open."""
    found = shared.sql("USE WAREHOUSE sales; DELETE FROM t WHERE 0; SELECT i FROM t")
    return [row["i"] for row in found]


def test_stop_in_the_first_run_keeps_the_warehouse_the_transaction_and_the_results(page, shared):
    run(page, f"USE WAREHOUSE sales; BEGIN; INSERT INTO t VALUES (1) RETURNING 42; {ENDLESS}")
    shows(page, "sales", "Open in sales")
    press(page, "Stop")
    expect(page.locator("#results")).to_contain_text("is still open")
    expect(page.get_by_role("cell", name="42")).to_be_visible()
    run(page, "ROLLBACK")
    shows(page, "sales", "None open")
    assert rows(shared) == []


@pytest.mark.parametrize("way", ["reload", "back"])
def test_leaving_rolls_back_and_the_page_says_so_on_return(page, shared, way):
    run(page, "USE WAREHOUSE sales; BEGIN; INSERT INTO t VALUES (1)")
    shows(page, "sales", "Open in sales")
    if way == "reload":
        page.reload()
    else:
        press(page, "Tasks", "link")
        assert rows(shared) == []
        page.go_back()
    shows(page, "sales", "None open")
    expect(page.locator("#results .changes")).to_have_text("INSERT INTO t VALUES (1)")
    assert rows(shared) == []


def test_a_page_from_the_back_forward_cache_gets_a_new_session(page, shared):
    """Chromium keeps no page there while it is being driven, so its two events are sent."""
    run(page, "USE WAREHOUSE sales; BEGIN; INSERT INTO t VALUES (1)")
    shows(page, "sales", "Open in sales")
    for event in ("pagehide", "pageshow"):
        page.evaluate(
            "type => dispatchEvent(new PageTransitionEvent(type, {persisted: true}))", event
        )
    shows(page, "sales", "None open")
    run(page, "INSERT INTO t VALUES (2) RETURNING i")
    expect(page.get_by_role("cell", name="2")).to_be_visible()
    assert rows(shared) == [2]


def test_a_double_click_runs_once_even_if_the_first_run_has_finished(page, shared):
    page.get_by_label("SQL").fill("USE WAREHOUSE sales; INSERT INTO t VALUES (1)")
    page.get_by_role("button", name="Run").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator(".result")).to_have_count(2)
    run(page, "SELECT count(*) + 100 FROM t")
    expect(page.get_by_role("cell", name="101")).to_be_visible()


def test_a_run_whose_answer_was_lost_is_shown_and_not_repeated(page, shared):
    def spoil(route):
        route.fetch()
        route.fulfill(status=304)  # the browser logs no error for this one

    page.route("**/worksheet", spoil, times=1)
    run(page, "USE WAREHOUSE sales; INSERT INTO t VALUES (7) RETURNING i")
    expect(page.get_by_role("cell", name="7")).to_be_visible()
    shows(page, "sales", "None open")
    assert rows(shared) == [7]


def test_a_request_that_reached_the_wrong_node_is_sent_again(page):
    page.route("**/worksheet", lambda route: route.fulfill(headers={"X-Wrong-Node": "1"}), times=3)
    run(page, "SELECT 6 * 7")
    expect(page.get_by_role("cell", name="42")).to_be_visible()


def test_the_button_says_when_only_a_selection_will_run(page):
    editor = page.get_by_label("SQL")
    editor.fill("nonsense;\nSELECT 6 * 7")
    editor.press("Shift+Home")
    press(page, "Run the selection")
    expect(page.get_by_role("cell", name="42")).to_be_visible()
    run(page, "CREATE STREAM s ON TABLE ordrs")
    expect(page.locator(".editor mark")).to_have_text("ordrs")


def test_the_draft_survives_links_and_another_language(page):
    editor = page.locator("textarea")
    editor.fill("SELECT 'mine'")
    page.goto("/worksheet?sql=SELECT+1")
    page.goto("/worksheet?sql=SELECT+2")
    expect(editor).to_have_value("SELECT 2")
    editor.fill("SELECT 22")
    page.get_by_label("Language").select_option("zh")
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(editor).to_have_value("SELECT 22")
    for text in ("SELECT 'mine'", "SELECT 22"):
        page.locator("[data-other-draft] button").click()
        expect(editor).to_have_value(text)
        expect(page.locator(".editor pre")).to_have_text(text)


def test_the_draft_survives_an_ended_login_and_the_transaction_does_not(browser, shared):
    shared.sql("CREATE USER ann PASSWORD = 'first'; GRANT ROLE admin TO USER ann")
    with browser.new_context(base_url=shared.url, timezone_id="UTC", locale="en-GB") as context:
        page = context.new_page()
        page.goto("/worksheet")
        log_in(page, "ann", "first")
        run(page, "BEGIN; CREATE TABLE anns (i)")
        shows(page, "main", "Open in main")
        shared.sql("ALTER USER ann SET PASSWORD = 'second'")
        wait_until(
            lambda: shared.sql("SHOW AUDIT LOG LIKE '%anns%'")[0]["outcome"] == "ROLLED BACK"
        )
        run(page, "COMMIT -- typed late")
        log_in(page, "ann", "second")
        expect(page.get_by_label("SQL")).to_have_value("COMMIT -- typed late")
        expect(page.locator("#results")).to_contain_text("The transaction in main was rolled back")
