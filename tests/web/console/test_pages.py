"""What the overview, a run and the monitors show, with the state in each kind of database."""

import pytest

from engine.web.console.pages.monitors import COLUMNS, MONITORS
from tests.support.service import ManualClock, eventually

FLOWS = """
    CREATE TASK nested AS SELECT 1;
    CREATE TASK root AS EXECUTE FLOW nested;
    CREATE TASK broken AFTER root AS SELECT missing;
    CREATE TASK last AFTER broken AS SELECT 1;
    CREATE TASK cleanup FINALIZE = root AS SELECT 1;
    CREATE SCHEDULE nightly FOR root TITLE = '50% off'
"""


@pytest.fixture(params=["sqlite", "postgresql"])
async def served(request, serve):
    shared = request.param == "postgresql"
    state = f'state = "{request.getfixturevalue("postgres").new_database()}"' if shared else ""
    served = await serve(clock=ManualClock(), service=state)
    await served.sql(f"{FLOWS}; EXECUTE SCHEDULE nightly")
    served.failed = (await served.runs("root"))[0]["run_id"]
    return served


def firsts(page):
    assert page.status == 200, page.text()
    return [row.split()[0] for row in page.rows]


async def test_a_run_shows_its_cause_its_tree_and_its_repair(served, browse):
    admin = await browse(served)
    assert "no such column: missing" in (await admin.get("/")).text("failing")
    page = await admin.get(f"/runs/{served.failed}")
    assert page.text("task").startswith("broken Failed Edit task Redo Force success")
    assert page.text("tree") == "Nested flows root 12:00:00 UTC · 0 ms nested 12:00:00 UTC · 0 ms"
    assert "Redo" not in (await admin.get(f"/runs/{served.failed}", task="last")).text("task")

    forced = await admin.act("force", run=served.failed, name="broken")
    await served.runs("root", 2)
    repair = await admin.get(forced.response.headers["location"], view="list")
    assert repair.text("run-status") == "Succeeded"
    assert "root Succeeded carried over" in repair.text()
    old = await admin.get(f"/runs/{served.failed}")
    assert "admin has repaired this run" in old.text()
    assert not any(offer in old.text() for offer in ("Redo", "Resume"))
    assert "Nothing needs your attention" in (await admin.get("/")).text()
    assert "Attempts 5" in (await admin.get("/warehouses")).text()
    for address in ("/tasks?show=all", "/tasks/root", "/tasks/cleanup", "/schedules"):
        assert "Succeeded" in (await admin.get(address)).response.text


@pytest.mark.slow
async def test_the_monitors_filter_sort_and_page(served, browse):
    admin = await browse(served)
    served.clock.set("2027-03-02T20:00:00+00:00")
    await served.sql("CREATE TASK other AS SELECT 1" + "; EXECUTE TASK other AWAIT" * 51)

    async def shown(monitor, **query):
        return firsts(await admin.get(f"/monitor/{monitor}", **query))

    assert await shown("schedules") == ["other"] * 50
    assert await shown("schedules", page=2) == ["other", "50%"]
    assert await shown("flows", page=2) == ["other", "nested", "root"]
    for query in ({"schedule": "50% OFF"}, {"schedule_type": "NAMED"}, {"key": "schedule:nightly"}):
        assert await shown("schedules", **query) == ["50%"]
    assert await shown("schedules", executor="system") == []
    assert await shown("flows", trigger="FLOW") == await shown("flows", flow="NESTED") == ["nested"]
    assert (
        await shown("tasks", status="FAILED") == await shown("tasks", task="Broken") == ["broken"]
    )
    in_run = ["broken", "cleanup", "last", "nested", "root"]
    assert await shown("tasks", run=served.failed, sort="task") == in_run
    assert await shown("tasks", to="2027-03-01", sort="-task") == in_run[::-1]
    narrow = {"flow": "root", "schedule": "50% off", "trigger": "MANUAL", "executor": "admin"}
    assert await shown("tasks", task="last", **narrow) == ["last"]
    assert "Nested flow" in (await admin.get("/monitor/tasks", task="root")).rows[0]

    assert await shown("flows", **{"from": "2027-03-03"}) == []
    admin.client.cookies["headrace_zone"] = "Asia%2FShanghai"
    assert len(await shown("flows", **{"from": "2027-03-03"})) == 50
    assert "2027-03-03T04:00:00+08:00" in (await admin.client.get("/monitor/flows/export")).text
    for name, monitor in MONITORS.items():
        for column in (column for column in monitor.columns if COLUMNS[column].is_sortable):
            assert await shown(name, sort=f"-{column}", run=served.failed)


async def test_a_grant_on_one_task_shows_nothing_of_the_rest(served, browse):
    token = await served.value("""
        CREATE ROLE r; CREATE USER u; GRANT ROLE r TO USER u; GRANT MONITOR ON TASK last TO ROLE r;
        CREATE TOKEN FOR u""")
    user = await browse(served, logged_in=False)
    await user.log_in("u", token)
    assert firsts(await user.get("/tasks")) == ["last"]
    for address in ("/", "/tasks", "/tasks/last", "/schedules", "/monitor/tasks", "/warehouses"):
        page = await user.get(address)
        assert page.status == 200
        assert not any(word in page.text() for word in ("nested", "missing", "50%", "cleanup"))
    assert (await user.get(f"/runs/{served.failed}")).status == 404


async def test_the_overview_tells_of_runs_that_are_late(serve, browse):
    served = await serve(clock=(clock := ManualClock()))
    await served.sql("""
        CREATE TASK promised SCHEDULE = '1 hour' DEADLINE = '10m' AS SELECT 1;
        CREATE TASK overrun SCHEDULE = '1 hour' AS SELECT 1;
        ALTER TASK promised SET BREAKPOINT; ALTER TASK overrun SET BREAKPOINT""")
    admin = await browse(served)
    assert "promised in 60 min" in (await admin.get("/")).text("due")
    clock.advance("1h")

    async def both_paused():
        return await served.column("SHOW RUNS", "status") == ["PAUSED"] * 2

    await eventually(both_paused)
    assert (await admin.get("/")).text("late") == ""
    clock.advance("11m")
    late = (await admin.get("/")).text("late")
    assert ("promised It has missed its deadline" in late, "overrun" in late) == (True, False)
    clock.advance("1h")
    assert "overrun It is still going" in (await admin.get("/")).text("late")


async def test_a_page_is_in_each_viewers_language_whoever_came_first(admin):
    for language, word in (("en", "Folder"), ("zh", "文件夹"), ("en", "Folder")):
        admin.client.cookies["headrace_language"] = language
        labels = (await admin.get("/edit/event")).find(tag="label")
        assert word in [label["text"] for label in labels]


async def test_an_empty_service_says_what_to_do(admin):
    for address in ("/", "/tasks", "/schedules", "/monitor/flows", "/events", "/streams", "/sinks"):
        assert (await admin.get(address)).find(**{"class": "empty"}), address
