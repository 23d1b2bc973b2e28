"""What runs' pages and histories say of repairs, waits and nested runs, on each kind of state."""

import csv
import io

import pytest

from engine.store.base import Write
from tests.support.service import ManualClock, eventually
from tests.web.console.operating import buttons, links, reaches, user_with, words

NESTED = """CREATE TASK i AS SELECT 1; CREATE TASK load AFTER i AS SELECT * FROM missing;
    CREATE TASK top AS SELECT 1; CREATE TASK call AFTER top AS EXECUTE FLOW i;"""
MEND = "CREATE TABLE missing (x INTEGER)"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
async def service(request, serve):
    shared = request.param == "postgresql"
    state = f'state = "{request.getfixturevalue("postgres").new_database()}"' if shared else ""
    return await serve(clock=ManualClock("2027-03-01T23:59:00+00:00"), service=state)


async def export(visitor, address):
    text = (await visitor.client.get(address)).content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


async def test_each_row_names_its_repair_and_a_forced_task_looks_forced_for_good(service, admin):
    await service.sql("""CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT missing;
        CREATE TASK c AFTER b AS SELECT 1""")
    await admin.act("force", run=(await service.run("a"))["run_id"], name="b", comment="<b>by hand")
    forced = (await service.runs("a", 2))[-1]["run_id"]
    await admin.act("redo", run=forced, name="c", comment="late rows")
    redone = (await service.runs("a", 3))[-1]["run_id"]

    for address in ("/", "/tasks/a", "/tasks/c", *(f"/monitor/{m}s" for m in ("flow", "task"))):
        text = (await admin.get(address)).text()
        assert "Force success by admin <b>by hand" in text, address
        assert "Redo by admin late rows" in text, address
    assert (await admin.get("/tasks/b")).rows[0].startswith("Forced")
    assert "After: Force success" in (await admin.get("/tasks/c")).text()
    for monitor, name in (("tasks", "b"), ("flows", "a")):
        [row] = (await admin.get(f"/monitor/{monitor}", status="FORCED")).rows
        assert row.split()[0] == name
    assert (await admin.get("/monitor/tasks", task="b")).rows[0].startswith("b Forced")
    assert len((await admin.get("/tasks", q="b")).find(**{"class": "s-FORCED"})) == 1
    for run_id, repair in ((forced, "Force success by admin"), (redone, "Redo by admin")):
        page = await admin.get(f"/runs/{run_id}", task="b")
        assert repair in page.text("repair")
        assert page.text("task").startswith("b Forced")
        assert "forced to succeed by admin: <b>by hand" in page.text("task")
        assert len(page.find(**{"class": "node s-FORCED"})) == 1
    row = (await export(admin, "/monitor/tasks/export?task=b"))[0]
    assert (row["forced_by"], row["comment"]) == ("admin", "<b>by hand")


async def test_a_schedule_has_none_of_the_runs_of_a_dropped_one_with_its_name(service, admin):
    create = "CREATE SCHEDULE nightly FOR a TITLE = 'Nightly'"
    await service.sql(f"CREATE TASK a AS SELECT missing; {create}; EXECUTE SCHEDULE nightly")
    [old] = await service.runs("a")
    service.clock.advance("1s")
    await service.sql(f"DROP SCHEDULE nightly; {create}; ALTER RUN '{old['run_id']}' RETRY")
    await service.runs("a", 2)
    assert "No runs yet" in (await admin.get("/schedules")).rows[0]
    for query in ({"key": "schedule:nightly"}, {"schedule": "Nightly"}):
        assert (await admin.get("/monitor/schedules", **query)).rows == []
    assert await service.value("SHOW SCHEDULES", "last_run_status") is None

    assert (await admin.post("/actions/run", name="nightly", kind="schedule")).status == 303
    await service.runs("a", 3)
    assert len((await admin.get("/monitor/schedules", key="schedule:nightly")).rows) == 1
    assert await service.value("SHOW SCHEDULES", "last_run_status") == "FAILED"
    asked = await admin.post("/actions/run", name="nightly", kind="schedule")
    assert "The last run did not succeed" in words(asked)


async def test_a_repair_stays_in_its_flow_when_another_has_taken_its_schedules_name(service):
    await service.sql("""CREATE TASK a AS SELECT missing; CREATE TASK b AS SELECT 1;
        CREATE SCHEDULE s FOR a; EXECUTE SCHEDULE s""")
    [old] = await service.runs("a")
    await service.sql("DROP SCHEDULE s; CREATE SCHEDULE s FOR b")
    assert await service.value(f"ALTER RUN '{old['run_id']}' RETRY", "flow") == "a"


async def test_a_task_that_waits_to_retry_says_until_when_and_why(service, admin):
    await service.sql("CREATE TASK a RETRIES = 1 RETRY_DELAY = '1h' AS SELECT missing")
    run_id = await service.value("EXECUTE TASK a")
    await reaches(service, "a", "SCHEDULED", attempt=2)
    for address in (f"/runs/{run_id}", "/tasks/a", "/monitor/tasks"):
        text = (await admin.get(address)).text()
        assert "Waiting to retry" in text, address
        assert "03-02 00:59:00 UTC" in text, address
    assert [row["attempt"] for row in await export(admin, "/monitor/tasks/export")] == ["2", "1"]


async def test_a_queued_run_links_to_the_run_that_it_waits_for(service, admin):
    await service.sql("CREATE TASK a AS SELECT 1; ALTER TASK a SET BREAKPOINT")
    paused = await service.value("EXECUTE TASK a AWAIT")
    queued = await service.value("EXECUTE TASK a")
    for address in (f"/runs/{queued}", "/", "/tasks/a", "/monitor/flows"):
        page = await admin.get(address)
        assert "It waits for a run that is paused at a breakpoint." in page.text(), address
        assert [a["href"] for a in page.find(text="Open that run ")] == [f"/runs/{paused}"]


async def test_a_schedule_says_that_its_event_is_disabled_or_broken(service, admin, browse):
    await service.sql("""CREATE TABLE feed (at TIMESTAMP); CREATE EVENT e ON TABLE feed (at);
        CREATE TASK a EVENT = e AS SELECT 1""")
    assert "Its event" not in (await admin.get("/schedules")).text()
    await service.sql("ALTER EVENT e SUSPEND")
    user = await user_with(service, browse, "MONITOR ON TASK a")
    for address in ("/schedules", "/tasks", "/tasks/a"):
        for visitor in (admin, user):
            page = await visitor.get(address)
            assert "Its event “e” is disabled." in page.text(), address
            assert ("/events" in links(page)) == (visitor is admin)
    await service.sql("DROP TABLE feed; ALTER EVENT e RESUME")

    async def broken():
        return "Its event “e” is broken." in (await admin.get("/schedules")).text()

    await eventually(broken)


async def test_a_repaired_nested_run_leads_on_to_the_outer_and_the_tree_stays(service, admin):
    await service.sql(NESTED)
    outer = (await service.run("top"))["run_id"]
    [inner] = await service.runs("i")
    await service.sql(MEND)
    service.clock.advance("10s")
    repair = await service.value(f"ALTER RUN '{inner['run_id']}' RETRY AWAIT")
    page = await admin.get(f"/runs/{repair}")
    assert "a run of “top”, which is still to be resumed" in page.text("outer")
    [button] = buttons(page, "resume")
    assert button["run"] == outer
    await admin.act("resume", **button)
    finished = (await service.runs("top", 2))[-1]["run_id"]

    assert (await admin.get(f"/runs/{repair}")).text("outer") == ""
    page = await admin.get(f"/runs/{finished}", task="call")
    runs = (outer, inner["run_id"], repair, finished)
    assert links(page, "tree") == [f"/runs/{each}" for each in runs]
    assert "i 23:59:00 UTC · 0 ms i 23:59:10 UTC · 0 ms Resume by admin" in page.text("tree")
    assert f"/runs/{repair}" in links(page, "task")


@pytest.mark.slow
@pytest.mark.parametrize(
    "grant", ["OPERATE ON TASK top", "OPERATE ON TASK i", "MONITOR ON TASK load"]
)
async def test_no_page_links_to_what_its_viewer_cannot_open(service, admin, browse, grant):
    await service.sql(f"{NESTED} CREATE TASK gone AS SELECT 1; EXECUTE TASK gone AWAIT")
    pruned = (await service.run("top"))["run_id"]
    await service.sql(f"ALTER RUN '{pruned}' RETRY")
    await service.runs("top", 2)
    await service.sql(f"DROP TASK gone; {MEND}; EXECUTE TASK i RETRY LAST AWAIT")
    user = await user_with(service, browse, grant)
    if "top" in grant:
        rows = ("attempts WHERE run_id = ?", "runs WHERE id = ?")
        await service.env.store.write(*(Write(f"DELETE FROM {each}", [pruned]) for each in rows))
    for visitor in (user, admin) if "top" in grant else (user,):
        found = ["/", "/tasks?show=all", "/schedules", "/monitor/tasks"]
        for address in found:
            page = await visitor.get(address)
            assert page.status == 200, address
            paths = (link.partition("#")[0] for link in links(page))
            is_new = (p for p in dict.fromkeys(paths) if p and p not in found and "sort=" not in p)
            found += is_new if address.count("&") == 0 and "export" not in address else ()
        assert any(address.startswith(("/runs/", "/tasks/")) for address in found)


async def test_a_name_in_a_filter_is_offered_and_matches_whole(service, admin, browse):
    for name in ("sales", "sales_eu"):
        await service.sql(f"CREATE TASK {name} AS SELECT 1; EXECUTE TASK {name} AWAIT")
    for field in ("flow", "task", "schedule"):
        page = await admin.get("/monitor/tasks", **{field: "Sales"})
        assert [row.split()[0] for row in page.rows] == ["sales"]
        offered = (e for e in page.find(tag="option") if f"datalist#names-{field}" in e["in"])
        assert [each["value"] for each in offered] == ["sales", "sales_eu"]
    user = await user_with(service, browse, "MONITOR ON TASK sales")
    assert "sales_eu" not in (await user.get("/monitor/tasks")).response.text


async def test_days_are_read_in_the_addresss_zone_and_by_the_chosen_time(service, admin):
    await service.sql("CREATE TASK a AS SELECT missing; ALTER TASK a SET BREAKPOINT")
    run_id = await service.value("EXECUTE TASK a AWAIT")

    async def found(monitor, day, **query):
        page = await admin.get(f"/monitor/{monitor}", **{"from": day, "to": day}, **query)
        assert page.status == 200
        return len(page.rows)

    service.clock.set("2027-03-02T00:00:10+00:00")
    assert await found("tasks", "2027-03-02") == 1
    await service.sql(f"ALTER RUN '{run_id}' CONTINUE; WAIT '{run_id}'")
    for time, first, second in (("", 1, 1), ("planned", 1, 0), ("started", 0, 1), ("ended", 0, 1)):
        assert await found("tasks", "2027-03-01", time=time) == first, time
        assert await found("tasks", "2027-03-02", time=time) == second, time
    assert [await found("flows", f"2027-03-0{day}") for day in "123"] == [1, 1, 0]

    admin.client.cookies["headrace_zone"] = "Asia%2FShanghai"
    assert [await found("tasks", "2027-03-01", zone=zone) for zone in ("UTC", "")] == [1, 0]
    assert (await admin.get("/monitor/tasks", zone="Mars")).mistakes == ["zone"]


async def test_next_run_has_its_date_and_zone(service, admin):
    await service.sql("CREATE TASK a SCHEDULE = 'USING CRON 0 4 7 3 * UTC' AS SELECT 1")
    admin.client.cookies["headrace_zone"] = "Asia%2FKolkata"
    for address in ("/", "/tasks", "/tasks/a", "/schedules"):
        assert "in 5 days 2027-03-07 09:30:00 UTC+5:30" in (await admin.get(address)).text()
