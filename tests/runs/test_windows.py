"""Each stretch of time reaches each task that reads LAST_SUCCESSFUL_.. once."""

import pytest

from engine.model.errors import HeadraceError
from tests.support.flows import FAIL, MEND, ran, task, tasks
from tests.support.marks import on_sqlite
from tests.support.service import ManualClock

pytestmark = on_sqlite

INFO = "substr(SYSTEM$TASK_RUNTIME_INFO('{}_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP'), 12, 2)"
#: Notes the hours at which its window starts and ends.
NOTE = (
    f"INSERT INTO windows VALUES (coalesce({INFO.format('LAST_SUCCESSFUL')}, '') || '-' || "
    f"{INFO.format('CURRENT')})"
)


@pytest.fixture
async def service(serve, connection):
    await connection.execute("CREATE TABLE windows (hours TEXT)")
    return await serve(clock=ManualClock())


async def an_hour_on(service, flow="a"):
    service.clock.advance("1h")
    return await service.run(flow)


async def windows(service):
    return await service.column("SELECT hours FROM windows")


@pytest.mark.parametrize(
    ("skip", "mend"),
    [
        ("ALTER TASK c SUSPEND", "ALTER TASK c RESUME"),
        ("ALTER TASK b SUSPEND", "ALTER TASK b RESUME"),
        ("ALTER TASK c MODIFY WHEN FALSE", "ALTER TASK c REMOVE WHEN"),
    ],
)
async def test_a_skipped_task_covers_the_gap_in_its_next_run(service, skip, mend):
    await service.sql(tasks("a", "b AFTER a", ("c AFTER b", NOTE)))
    for step in (skip, mend, skip, "SELECT 1"):
        await service.sql(step)
        assert (await an_hour_on(service))["status"] == "SUCCEEDED"
    assert "window starts at 2027-03-01T14:00" in str(await service.sql("EXPLAIN TASK c"))
    await service.sql(f"{mend}; ALTER TASK c SET BREAKPOINT")
    paused = (await an_hour_on(service))["run_id"]
    await service.restart()
    await service.sql(f"ALTER RUN '{paused}' CONTINUE AWAIT; ALTER TASK c UNSET BREAKPOINT")
    await an_hour_on(service)
    assert await windows(service) == ["-14", "14-17", "17-18"]


async def test_a_task_that_is_redone_in_the_run_that_skipped_it_has_no_gap_left(service):
    await service.sql(tasks("a", ("b AFTER a", NOTE)) + "ALTER TASK b SUSPEND")
    run_id = (await an_hour_on(service))["run_id"]
    await service.sql(f"ALTER TASK b RESUME; ALTER RUN '{run_id}' REDO b AWAIT")
    await an_hour_on(service)
    assert await windows(service) == ["-13", "13-14"]


async def test_a_window_goes_on_when_its_task_is_renamed_or_gets_another_root(service):
    declared = '[tasks.{}]\nsql = """{}"""\n'
    await service.reload(more=declared.format("a", NOTE))
    await an_hour_on(service)
    await service.reload(more=declared.format("b", NOTE))
    await an_hour_on(service, "b")
    await service.stop()
    service.configure(
        more=declared.format("top", "SELECT 1") + declared.format("c", NOTE) + 'after = ["top"]'
    )
    await service.start()
    await an_hour_on(service, "top")
    assert await windows(service) == ["-13", "13-14", "14-15"]


async def test_dropping_a_task_says_where_its_window_stood(service):
    await service.sql(task("a", NOTE))
    await an_hour_on(service)
    [dropped] = await service.results("DROP TASK a")
    assert "had reached 2027-03-01 13:00" in dropped.notices[0]
    await service.sql(task("a", NOTE))
    await an_hour_on(service)
    assert await windows(service) == ["-13", "13-14"]


@pytest.mark.parametrize("repair", ["RETRY", "FORCE SUCCESS b"])
async def test_a_run_whose_window_was_covered_is_only_redone(service, repair):
    await service.sql(tasks("a", ("b AFTER a", FAIL), ("c AFTER b", NOTE)))
    failed = (await an_hour_on(service))["run_id"]
    await service.sql(MEND)
    later = (await an_hour_on(service))["run_id"]
    with pytest.raises(HeadraceError, match=f"run {later} has since covered.*REDO"):
        await service.sql(f"ALTER RUN '{failed}' {repair}")
    await service.sql(f"ALTER RUN '{failed}' REDO b AWAIT")
    await an_hour_on(service)
    assert await windows(service) == ["-14", "-13", "14-15"]


async def test_of_two_failed_runs_with_one_start_only_one_is_resumed(service):
    await service.sql(task("a", f"{FAIL}; {NOTE}"))
    first, second = [(await an_hour_on(service))["run_id"] for _ in range(2)]
    await service.sql(f"{MEND}; ALTER RUN '{first}' RETRY AWAIT")
    with pytest.raises(HeadraceError, match="has since covered"):
        await service.sql(f"ALTER RUN '{second}' RETRY")
    await an_hour_on(service)
    assert await windows(service) == ["-13", "13-15"]


async def test_a_repair_that_waited_behind_a_later_run_does_not_start(service):
    await service.sql(task("a SCHEDULE = 'USING CRON 0 0 1 1 *'", f"{FAIL}; {NOTE}"))
    failed = (await an_hour_on(service))["run_id"]
    service.clock.advance("1h")
    await service.sql(f"{MEND}; ALTER TASK a SET BREAKPOINT")
    held = await service.value("EXECUTE TASK a BACKFILL FROM '2027-01-01' TO '2027-01-01' AWAIT")
    await service.sql(f"ALTER TASK a UNSET BREAKPOINT; EXECUTE TASK a; ALTER RUN '{failed}' RETRY")
    await service.sql(f"ALTER RUN '{held}' CANCEL")
    repair = (await service.runs("a", 4))[-1]
    assert (repair["status"], "has since covered" in repair["message"]) == ("CANCELLED", True)
    assert await windows(service) == ["-14"]


async def test_a_run_that_was_cancelled_in_the_queue_is_resumed_with_a_window(service):
    await service.sql(task("a", NOTE) + "ALTER TASK a SET BREAKPOINT")
    held = (await an_hour_on(service))["run_id"]
    service.clock.advance("1h")
    queued = await service.value("ALTER TASK a UNSET BREAKPOINT; EXECUTE TASK a")
    await service.sql(
        f"ALTER RUN '{queued}' CANCEL; ALTER RUN '{held}' CONTINUE AWAIT;"
        f"ALTER RUN '{queued}' RETRY AWAIT"
    )
    assert await windows(service) == ["-13", "13-14"]


async def test_an_old_run_of_a_flow_that_reads_no_window_is_resumed(service):
    await service.sql(task("a", FAIL))
    failed = (await an_hour_on(service))["run_id"]
    await service.sql(MEND)
    await an_hour_on(service)
    await service.sql(f"ALTER RUN '{failed}' RETRY COMMENT 'the feed was late' AWAIT")
    assert await ran(service) == "a a"
    assert await service.column("SHOW RUNS", "comment") == ["the feed was late", None, None]


async def test_an_inner_flow_does_not_repeat_a_covered_window_either(service):
    await service.sql(task("inside", f"{FAIL}; {NOTE}") + "CREATE TASK a AS EXECUTE FLOW inside")
    failed = (await an_hour_on(service))["run_id"]
    await service.sql(MEND)
    await an_hour_on(service)
    with pytest.raises(HeadraceError, match="has since covered"):
        await service.sql(f"ALTER RUN '{failed}' RETRY AWAIT")
    assert await windows(service) == ["-14"]


@pytest.mark.parametrize("failing", ["b AFTER a", "b FINALIZE = a"])
async def test_a_task_that_committed_beside_a_failure_is_not_given_its_window_again(
    service, failing
):
    await service.sql(tasks("a", (failing, FAIL), ("c AFTER a", NOTE), "d AFTER c"))
    failed = [await an_hour_on(service) for _ in range(2)]
    await service.sql(f"{MEND}; ALTER RUN '{failed[0]['run_id']}' RETRY AWAIT")
    await an_hour_on(service)
    assert await windows(service) == ["-13", "13-14", "14-15"]


@pytest.mark.parametrize("below", [[("b AFTER c", FAIL)], [("b AFTER a", FAIL), "d AFTER b, c"]])
async def test_a_task_that_can_be_repeated_keeps_its_start_above_a_failed_one(service, below):
    await service.sql(tasks("a", ("c AFTER a", NOTE), *below))
    assert (await an_hour_on(service))["status"] == "FAILED"
    await service.sql(MEND)
    await an_hour_on(service)
    assert await windows(service) == ["-13", "-14"]


REGION = "SYSTEM$GET_TASK_GRAPH_CONFIG('region')"
NOTE_REGION = NOTE.replace("VALUES (", f"VALUES ({REGION} || ")


def in_region(region):
    return f"""CONFIG = '{{"region": "{region}"}}'"""


async def run_schedules(service, *names):
    for name in names:
        service.clock.advance("1h")
        await service.sql(f"EXECUTE SCHEDULE {name} AWAIT")


async def test_each_config_has_a_window_of_its_own_in_the_tasks_that_depend_on_it(service):
    await service.sql(
        tasks("a", ("b AFTER a", NOTE_REGION), ("c AFTER a", NOTE.replace("windows", "t")))
        + "".join(f"CREATE SCHEDULE {s} FOR a {in_region(s[:2])};" for s in ("eu", "eu2", "us"))
    )
    await run_schedules(service, "eu", "us", "eu2")
    assert '14:00:00+00:00 under schedule "us"' in str(await service.sql("EXPLAIN TASK b"))
    await service.sql(f"ALTER SCHEDULE us SET {in_region('usa')}")
    await run_schedules(service, "us")
    service.clock.advance("1h")
    await service.run("a", f"USING {in_region('eu')}")
    assert await windows(service) == ["eu-13", "us-14", "eu13-15", "usa14-16", "eu15-17"]
    shared = await service.column("SELECT x FROM t WHERE x LIKE '%-%'")
    assert shared == ["-13", "13-14", "14-15", "15-16", "16-17"]


async def test_another_configs_success_does_not_cover_a_failed_run(service):
    await service.sql(task("a", f"{FAIL}; {NOTE_REGION}"))
    failed = (await service.run("a", f"USING {in_region('eu')}"))["run_id"]
    service.clock.advance("1h")
    await service.sql(f"{MEND}; EXECUTE TASK a USING {in_region('us')} AWAIT")
    await service.sql(f"ALTER RUN '{failed}' RETRY AWAIT")
    await service.run("a", f"USING {in_region('eu')}")
    assert await windows(service) == ["us-13", "eu-12", "eu12-13"]


async def test_a_flow_that_is_called_with_two_configs_covers_all_for_both(service):
    await service.sql(
        task("inside", NOTE_REGION)
        + f"CREATE TASK a AS EXECUTE FLOW inside USING {in_region('eu')};"
        + f"CREATE TASK b AFTER a AS EXECUTE FLOW inside USING {in_region('us')}"
    )
    for _ in range(2):
        await an_hour_on(service)
    assert await windows(service) == ["eu-13", "us-13", "eu13-14", "us13-14"]


@pytest.mark.parametrize(("table", "expected"), [("windows", "13-14"), ("t", "-14")])
async def test_a_task_that_is_renamed_and_edited_is_known_by_what_it_fills(
    service, table, expected
):
    declared = '[tasks.{}]\nsql = """{}"""\n'
    await service.reload(more=declared.format("a", NOTE))
    await an_hour_on(service)
    await service.reload(more=declared.format("b", NOTE.replace("windows", f" {table}")))
    await an_hour_on(service, "b")
    assert (await service.column(f"SELECT * FROM {table}"))[-1] == expected
