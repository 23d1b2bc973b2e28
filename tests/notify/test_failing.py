"""A flow fails until its failed run is made good: in the alerts, the console and the metrics."""

import pytest

from tests.history.test_metrics import scrape
from tests.notify.alerting import BOTH_STATES
from tests.web.console.visitor import Visitor

DAILY = "SCHEDULE = 'USING CRON 0 4 * * * UTC'"
BACKFILL = "EXECUTE TASK daily BACKFILL FROM '2027-01-01' TO '2027-01-04 23:00'"
#: It fails on the days that `broken` lists.
BODY = """INSERT INTO done SELECT NULL FROM broken
    WHERE day = substr(SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP'),
                       1, 10)"""


async def breaking_on(start, *days, options="NOTIFY = (ops)"):
    service = await start()
    await service.sql(
        f"""CREATE TABLE done (day TEXT NOT NULL); CREATE TABLE broken (day TEXT);
        CREATE TASK daily {DAILY} {options} AS {BODY}"""
    )
    for day in days:
        await service.sql(f"INSERT INTO broken VALUES ('{day}')")
    return service


async def backfilled(service, count=4):
    await service.sql(BACKFILL)
    runs = await service.runs("daily", count)
    return [run["run_id"] for run in runs if run["status"] == "FAILED"]


async def unrepaired(service):
    return (await scrape(service))["runs_unrepaired", "daily"]


async def failing_list(service):
    visitor = Visitor(service.service.url)
    async with visitor.client:
        await visitor.log_in("admin", service.service.token)
        return (await visitor.get("/")).text("failing")


@BOTH_STATES
@pytest.mark.slow
async def test_a_backfill_fails_until_each_failed_instant_is_repaired(start, hook):
    service = await breaking_on(start, "2027-01-02", "2027-01-03")
    second, third = await backfilled(service)
    await service.run("daily")
    await service.settle()
    assert hook.types == ["run.failed", "backfill.failed"]
    summary = hook.events[1]["data"]
    assert summary["failed_times"] == ["2027-01-02T04:00:00Z", "2027-01-03T04:00:00Z"]
    assert (summary["failed"], summary["succeeded"], summary["run_id"]) == (2, 2, second)
    assert await unrepaired(service) == 2
    explained = await service.sql("EXPLAIN TASK daily")
    named = [row["explanation"].split()[1] for row in explained if row["topic"] == "failing"]
    assert named == [f"{second},", f"{third},"]
    assert "Backfill 2027-01-03 04:00:00 UTC 2 runs to repair" in await failing_list(service)

    await service.sql(f"DELETE FROM broken; ALTER RUN '{third}' RETRY AWAIT")
    assert (await unrepaired(service), len(await service.outbox("type"))) == (1, 2)
    await service.sql(f"ALTER RUN '{second}' FORCE SUCCESS daily COMMENT 'a holiday' AWAIT")
    await service.settle()
    assert (await unrepaired(service), await failing_list(service)) == (0, "")
    assert hook.types[2:] == ["run.recovered"]
    recovery = hook.events[2]["data"]
    assert recovery["title"] == "[Headrace] The backfill of daily is repaired"
    assert (recovery["forced_tasks"], recovery["repaired_by"]) == (["daily"], "admin")


@pytest.mark.slow
async def test_another_backfill_of_the_instant_repairs_it(start, hook):
    service = await breaking_on(start, "2027-01-02")
    await backfilled(service)
    await service.settle()
    await service.sql("DELETE FROM broken")
    await backfilled(service, 8)
    await service.settle()
    assert hook.types == ["run.failed", "backfill.failed", "run.recovered"]
    assert await unrepaired(service) == 0


async def test_a_backfill_that_succeeds_is_summed_up_for_those_who_hear_of_successes(start, hook):
    service = await breaking_on(start, options="SUCCESS_INTEGRATION = ops")
    await service.sql(f"{BACKFILL} CONCURRENCY = 4 AWAIT")
    await service.settle()
    assert hook.types == ["run.succeeded"] * 4 + ["backfill.succeeded"]


@pytest.mark.parametrize("gap", ["0s", "1m"])
async def test_redoing_an_older_run_is_no_recovery(start, hook, clock, gap):
    service = await breaking_on(start)
    older = await service.run("daily")
    clock.advance(gap)
    await service.sql("DROP TABLE broken")
    await service.run("daily")
    await service.sql("CREATE TABLE broken (day TEXT)")
    await service.sql(f"ALTER RUN '{older['run_id']}' REDO daily AWAIT")
    assert (await service.outbox("type"), await unrepaired(service)) == (["run.failed"], 1)
    assert "no such table" in await failing_list(service)
    await service.run("daily")
    assert await service.outbox("type") == ["run.failed", "run.recovered"]
    assert await unrepaired(service) == 0


async def test_one_named_schedule_does_not_make_up_for_another(start):
    service = await start()
    await service.failing(options="")
    await service.sql("CREATE SCHEDULE north FOR daily; CREATE SCHEDULE south FOR daily")
    await service.sql("EXECUTE SCHEDULE north")
    await service.runs("daily")
    await service.mend()
    await service.sql("EXECUTE SCHEDULE south AWAIT")
    assert await unrepaired(service) == 1
    await service.sql("EXECUTE TASK daily AWAIT")
    assert await unrepaired(service) == 0


async def test_a_new_flow_does_not_inherit_a_dropped_ones_failure(start):
    service = await start()
    await service.failing()
    await service.run("daily")
    await service.sql("DROP TASK daily")
    await service.failing()
    assert await unrepaired(service) == 0


async def test_a_failure_is_told_although_its_schedule_was_dropped_meanwhile(start, hook):
    service = await start()
    await service.failing()
    await service.sql("CREATE SCHEDULE close FOR daily; ALTER TASK daily SET BREAKPOINT")
    run_id = await service.value("EXECUTE SCHEDULE close AWAIT")
    await service.sql(f"DROP SCHEDULE close; ALTER RUN '{run_id}' CONTINUE")
    await service.runs("daily")
    await service.settle()
    assert (hook.types, await unrepaired(service)) == (["run.failed"], 1)


async def test_a_failed_finalizer_fails_the_run_and_is_told(start, hook):
    service = await start()
    await service.sql("CREATE TASK daily NOTIFY = (ops) AS SELECT 1")
    await service.failing("tidy", "FINALIZE = daily")
    await service.run("daily")
    await service.settle()
    assert (hook.types, hook.events[0]["data"]["task"]) == (["run.failed"], "tidy")


async def test_failed_repairs_of_a_backfill_do_not_suspend_the_schedule(start):
    options = "SUSPEND_TASK_AFTER_NUM_FAILURES = 1"
    service = await breaking_on(start, "2027-01-02", options=options)
    [failed] = await backfilled(service)
    await service.sql(f"ALTER RUN '{failed}' RETRY")
    await service.runs("daily", 5)
    await service.run("daily")
    assert (await service.value("SHOW TASKS", "status"), await unrepaired(service)) == ("ACTIVE", 1)


@BOTH_STATES
@pytest.mark.parametrize("failing", ["eu", "us"])
async def test_a_success_with_another_config_leaves_a_flow_failing(start, clock, failing):
    service = await start()
    await service.sql(
        f"CREATE TABLE regions (name TEXT CHECK (name <> '{failing}'));"
        """CREATE TASK daily SCHEDULE = 'USING CRON 10 * * * *' CONFIG = '{"region": "eu"}'"""
        " AS INSERT INTO regions VALUES (SYSTEM$GET_TASK_GRAPH_CONFIG('region'));"
        "CREATE SCHEDULE us FOR daily SCHEDULE = 'USING CRON 40 * * * *'"
        """ CONFIG = '{"region": "us"}'"""
    )
    for count in range(1, 4):
        clock.advance("30m")
        await service.runs("daily", count)
        if count > 1:
            assert "failing" in await service.column("EXPLAIN TASK daily")
