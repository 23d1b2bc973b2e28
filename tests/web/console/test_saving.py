"""A form sends what its user changed, and that commits whole, once, or not at all."""

import asyncio

import pytest

from engine.commands import plans
from engine.model.errors import StateUnavailable
from tests.web.console.test_forms import FLOWS, SINK, audit_count

EVERYTHING = f"""{FLOWS}; CREATE TASK y AS SELECT 1; CREATE SCHEDULE s FOR a SCHEDULE = '1 day';
    CREATE EVENT e ON FOLDER '.'; CREATE ROLE r; CREATE ROLE q; CREATE USER u"""


async def definitions(service):
    kinds = ("TASKS", "SCHEDULES", "USERS", "AUDIT LOG")
    return [await service.sql(f"SHOW {kind}") for kind in kinds]


@pytest.mark.parametrize("switches", [("RESUME", "SUSPEND"), ("SUSPEND", "RESUME")])
async def test_a_schedule_switched_meanwhile_stays_so(service, admin, switches):
    await service.sql(f"{EVERYTHING}; ALTER SCHEDULE s {switches[0]}")
    form = (await admin.get("/edit/schedule?key=schedule:s")).form() | {"title": "Mine"}
    await service.sql(f"ALTER SCHEDULE s {switches[1]}")
    status = await service.value("DESC SCHEDULE s", "status")
    [shown] = (await admin.post("/edit/schedule/statements", **form)).find(tag="pre")
    assert shown["text"].split() == ["ALTER", "SCHEDULE", '"s"', "SET", "TITLE", "=", "'Mine';"]
    await admin.post("/edit/schedule", **form)
    [saved] = await service.sql("DESC SCHEDULE s")
    assert (saved["title"], saved["status"]) == ("Mine", status)


@pytest.mark.parametrize(
    ("path", "mine", "theirs", "show", "expected"),
    [
        (
            "/edit/task?name=c",
            {"comment": "mine", "after": ["a"]},
            "CREATE TASK d AFTER a AS SELECT 1; ALTER TASK c ADD AFTER d MODIFY AS SELECT 2",
            "DESC TASK c",
            {"comment": "mine", "predecessors": ["d", "a"], "definition": "SELECT 2"},
        ),
        (
            "/edit/user?name=u",
            {"roles": "r"},
            "GRANT ROLE q TO USER u; ALTER USER u SET EMAIL = 'u@example.com'",
            "DESC USER u",
            {"roles": ["q", "r"], "email": "u@example.com"},
        ),
        (
            "/edit/event?name=e",
            {"comment": "mine"},
            "ALTER EVENT e SET WINDOWS = ('01:00-02:00')",
            "SHOW EVENTS",
            {"comment": "mine", "windows": ["01:00-02:00"]},
        ),
    ],
)
async def test_what_another_changed_meanwhile_is_kept(
    service, admin, path, mine, theirs, show, expected
):
    await service.sql(EVERYTHING)
    form = (await admin.get(path)).form() | mine
    await service.sql(theirs)
    assert (await admin.post(path.partition("?")[0], **form)).status == 303
    [row] = await service.sql(show)
    assert {name: row[name] for name in expected} == expected


async def test_a_field_that_both_changed_is_overwritten_only_after_a_warning(service, admin):
    await service.sql(FLOWS)
    form = (await admin.get("/edit/task?name=z")).form() | {"body": "SELECT 'mine'"}
    await service.sql("ALTER TASK z MODIFY AS SELECT 'theirs'")
    warned = await admin.post("/edit/task", **form)
    assert "changed since you opened the form, to “SELECT 'theirs'”" in warned.text("n-body")
    assert await service.value("DESC TASK z", "definition") == "SELECT 'theirs'"
    await admin.post("/edit/task", **warned.form())
    assert await service.value("DESC TASK z", "definition") == "SELECT 'mine'"


async def test_each_field_that_both_changed_has_its_own_warning(service, admin):
    await service.sql(FLOWS)
    form = (await admin.get("/edit/task?name=z")).form() | {"comment": "mine", "retries": "1"}
    await service.sql("ALTER TASK z SET COMMENT = 'theirs' RETRIES = 2")
    for warned in (["comment"], ["retries"], []):
        page = await admin.post("/edit/task", **form)
        assert page.mistakes == warned
        form = page.form()
    assert await service.value("DESC TASK z", "comment") == "mine"


async def test_two_changes_to_one_timing_are_not_mixed(service, admin):
    await service.sql(f"{FLOWS}; CREATE SCHEDULE s FOR a SCHEDULE = 'USING CRON 0 8 * * *'")
    form = (await admin.get("/edit/schedule?key=schedule:s")).form() | {"time": "09:00"}
    await service.sql("ALTER SCHEDULE s SET SCHEDULE = '1 hour'")
    warned = await admin.post("/edit/schedule", **form)
    assert "to “Every 1 h”" in warned.text("n-period")
    await admin.post("/edit/schedule", **warned.form())
    assert await service.value("DESC SCHEDULE s", "schedule") == "USING CRON 0 9 * * *"


@pytest.mark.parametrize(
    ("path", "fields", "marked"),
    [
        ("/edit/task?name=c", {"after": ["y", "z"], "comment": "x"}, "after"),
        ("/edit/task?name=c", {"after": "z", "warehouse": "gone"}, "warehouse"),
        ("/edit/user", {"name": "new", "roles": ["r", "gone"]}, "roles"),
        ("/edit/user?name=u", {"password": "new", "roles": "gone"}, "roles"),
        ("/edit/schedule", {"flows": ["a", "z", "b"]}, "flows"),
    ],
)
async def test_a_refused_form_changes_nothing(service, admin, path, fields, marked):
    await service.sql(EVERYTHING)
    before = await definitions(service)
    assert (await admin.edit(path, **fields)).mistakes == [marked]
    assert await definitions(service) == before


async def test_windows_are_given_to_every_event_or_to_none(service, admin):
    await service.sql(f"{EVERYTHING}; CREATE EVENT f ON FOLDER '.'")
    form = (await admin.get("/edit/windows?events=e&events=f")).form()
    await service.sql("DROP EVENT f")
    page = await admin.post("/edit/windows", **form | {"start": "01:00", "end": "02:00"})
    assert (page.mistakes, page.form()["start"]) == (["events"], ["01:00"])
    assert await service.column("SHOW EVENTS", "windows") == [[]]


@pytest.mark.parametrize(
    ("path", "drop", "field"),
    [
        ("/edit/task?name=z", "DROP TASK z", "body"),
        ("/edit/schedule?key=schedule:s", "DROP SCHEDULE s", "title"),
    ],
)
async def test_what_was_typed_stays_on_screen_when_its_object_is_gone(
    service, admin, path, drop, field
):
    await service.sql(EVERYTHING)
    form = (await admin.get(path)).form() | {field: "typed"}
    await service.sql(drop)
    admin.client.headers["HX-Request"] = "true"
    answer = (await admin.post(path.partition("?")[0], **form)).response
    assert ("does not exist" in answer.text, answer.headers["hx-retarget"]) == (True, "#toasts")


async def test_ones_own_password_and_roles_change_together(service, browse):
    await service.sql(f"{EVERYTHING}; ALTER USER u SET PASSWORD = 'old'")
    await service.sql("GRANT ROLE admin, q TO USER u")
    own = await browse(service, logged_in=False)
    await own.log_in("u", "old")
    change = {"password": "new", "again": "new", "roles": "r"}
    assert (await own.edit("/edit/user?name=u", **change)).mistakes == ["current"]
    assert await service.value("DESC USER u", "roles") == ["admin", "q"]
    saved = await own.edit("/edit/user?name=u", current="old", **change)
    assert "Your password is changed" in (await own.get(saved.response.headers["location"])).text()
    assert await service.value("DESC USER u", "roles") == ["r"]
    assert (await own.log_in("u", "new")).status == 303


async def test_changing_ones_password_takes_the_current_one_and_limits_guesses(service, browse):
    await service.sql("CREATE USER u PASSWORD = 'old'")
    token = await service.value("CREATE TOKEN FOR u")
    own, new = await browse(service, logged_in=False), {"password": "new", "again": "new"}
    await own.log_in("u", "old")
    assert (await own.post("/actions/password")).find(name="current", type="password")
    answers = [await own.act("password", current=f"guess{n}", **new) for n in range(6)]
    assert "not your current password" in answers[4].text("n-current")
    assert "Too many wrong passwords" in answers[5].find(role="alert")[0]["text"]
    assert "guess5" not in answers[5].response.text
    done = await own.act("password", current=token, **new)
    assert "Your password is changed" in (await own.get(done.response.headers["location"])).text()


async def test_an_owner_creates_a_schedule_that_starts_disabled(serve, browse):
    served = await serve(more=SINK)
    await served.sql(f"""{EVERYTHING}; ALTER USER u SET PASSWORD = 'p'; GRANT ROLE r TO USER u;
        GRANT OWNERSHIP ON TASK z TO ROLE r""")
    owner = await browse(served, logged_in=False)
    await owner.log_in("u", "p")
    await owner.edit("/edit/schedule?flow=z", enabled="")
    [made] = await served.sql("DESC SCHEDULE z")
    assert (made["owner"], made["status"]) == ("u", "SUSPENDED")


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/edit/schedule", {"flows": "z", "period": "none", "notify_on": "NEVER", "enabled": "on"}),
        ("/edit/task", {"name": "new", "body": "SELECT 1"}),
        ("/actions/run", {"name": "z"}),
        ("/actions/backfill", {"name": "a", "from": "2020-01-01", "to": "2020-01-01"}),
        ("/actions/new_token", {"name": "u"}),
        ("/actions/drop_task", {"name": "z"}),
    ],
)
async def test_what_is_sent_twice_is_done_once(service, admin, path, fields, at_once):
    await service.sql(f"{EVERYTHING}; ALTER TASK a SET SCHEDULE = '1 day'")
    before = await audit_count(service)
    sends = [admin.post(path, once="key", confirmed="yes", **fields) for _ in range(2)]
    first, second = await asyncio.gather(*sends) if at_once else [await each for each in sends]
    assert first.status == second.status < 400
    assert first.response.headers.get("location") == second.response.headers.get("location")
    assert await audit_count(service) == before + 1


async def test_a_refused_form_can_be_sent_again_once_its_cause_is_mended(service, admin):
    form = (await admin.get("/edit/user")).form() | {"name": "new", "roles": "later"}
    assert (await admin.post("/edit/user", **form)).mistakes == ["roles"]
    await service.sql("CREATE ROLE later")
    await admin.post("/edit/user", **form)
    assert await service.value("DESC USER new", "roles") == ["later"]


async def test_a_window_that_both_changed_is_warned_of(service, admin):
    await service.sql("CREATE EVENT e ON FOLDER '.' WINDOWS = ('10:00-11:00')")
    form = (await admin.get("/edit/windows?events=e")).form() | {"end": "12:00"}
    await service.sql("ALTER EVENT e SET WINDOWS = ('10:00-10:30')")
    warned = await admin.post("/edit/windows", **form)
    assert "to “10:00-10:30”" in warned.text("n-windows")
    await admin.post("/edit/windows", **warned.form())
    assert await service.value("SHOW EVENTS", "windows") == ["10:00-12:00"]


async def test_a_form_whose_commit_was_not_confirmed_is_not_saved_again(
    service, admin, monkeypatch
):
    commit = plans.commit

    async def unconfirmed(session, sources):
        await commit(session, sources)
        raise StateUnavailable("the state cannot be reached.")

    await service.sql(FLOWS)
    form = (await admin.get("/edit/schedule?flow=a")).form()
    with monkeypatch.context() as patched:
        patched.setattr(plans, "commit", unconfirmed)
        assert (await admin.post("/edit/schedule", **form)).status == 503
    monkeypatch.setattr("engine.web.console.editing.editor._WAIT_SECONDS", 0.1)
    assert "See whether it was done" in (await admin.post("/edit/schedule", **form)).text()
    assert await service.column("SHOW SCHEDULES") == ["a"]
