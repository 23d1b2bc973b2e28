"""Repairs that would succeed with the work undone, and backfills that would do it twice."""

import asyncio

import pytest

from engine.model.errors import HeadraceError
from tests.support.flows import FAIL, MEND, ran, task, tasks
from tests.support.marks import on_sqlite
from tests.support.service import ManualClock

pytestmark = on_sqlite

DAILY = task("a SCHEDULE = 'USING CRON 0 4 * * * Europe/Paris'")
MARCH = "BACKFILL FROM '2026-03-01' TO '2026-03-04'"


async def test_tasks_that_mending_suspended_are_resumed_first(serve):
    service = await serve(service='dialect = "snowflake"')
    await service.sql(tasks("a", ("b AFTER a", FAIL), "c AFTER b"))
    await service.sql("SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('a')")
    await service.run("a")
    await service.sql(tasks("b AFTER a", "c AFTER b"))
    for name in "bc":
        with pytest.raises(HeadraceError, match=f"ALTER TASK {name} RESUME"):
            await service.sql("EXECUTE TASK a RETRY LAST")
        await service.sql(f"ALTER TASK {name} RESUME")
    await service.sql("EXECUTE TASK a RETRY LAST AWAIT")
    assert await ran(service) == "a b c"


@pytest.mark.parametrize("failing", ["b AFTER a", "b FINALIZE = a"])
async def test_a_failed_task_that_is_suspended_can_only_be_forced(service, failing):
    await service.sql(tasks("a", (failing, FAIL), "idle AFTER a") + "ALTER TASK idle SUSPEND")
    run_id = (await service.run("a"))["run_id"]
    await service.sql("ALTER TASK b SUSPEND")
    for repair in ("RETRY", "REDO a"):
        with pytest.raises(HeadraceError, match=r"First: ALTER TASK b RESUME$"):
            await service.sql(f"ALTER RUN '{run_id}' {repair}")
    forced = f"ALTER RUN '{run_id}' FORCE SUCCESS b AWAIT"
    assert await service.value(forced, "status") == "SUCCEEDED"


async def test_a_task_that_is_suspended_while_its_repair_waits_stops_it(service):
    await service.sql(tasks("a", ("b AFTER a", FAIL)))
    failed = (await service.run("a"))["run_id"]
    held = await service.value(f"{MEND}; ALTER TASK a SET BREAKPOINT; EXECUTE TASK a AWAIT")
    repair = await service.value(f"ALTER RUN '{failed}' RETRY")
    await service.sql(f"ALTER TASK b SUSPEND; ALTER RUN '{held}' CANCEL")
    assert "ALTER TASK b RESUME" in (await service.runs("a", 3))[-1]["message"]
    await service.sql(f"ALTER TASK b RESUME; ALTER RUN '{repair}' RETRY AWAIT")
    assert await ran(service) == "a b"


async def test_a_date_ends_a_backfill_with_its_whole_day(serve):
    service = await serve(clock=ManualClock())
    times = await service.column(f"{DAILY} EXECUTE TASK a {MARCH} AWAIT", "scheduled_time")
    assert [time.day for time in times] == [1, 2, 3, 4]
    until_midnight = "EXECUTE TASK a BACKFILL FROM '2026-03-01' TO '2026-03-04 00:00' AWAIT"
    assert len(await service.sql(until_midnight)) == 3


async def test_a_backfill_is_refused_while_another_has_one_of_its_instants(serve):
    service = await serve(clock=ManualClock())
    await service.sql(f"{DAILY} ALTER TASK a SET BREAKPOINT; EXECUTE TASK a {MARCH} AWAIT")
    for again in (MARCH, "BACKFILL FROM '2026-03-04' TO '2026-03-09'"):
        with pytest.raises(HeadraceError, match="which this one would repeat"):
            await service.sql(f"EXECUTE TASK a {again}")
    await service.sql(
        "EXECUTE TASK a BACKFILL FROM '2026-03-05' TO '2026-03-05';"
        f"""EXECUTE TASK a USING CONFIG = '{{"region": "west"}}' {MARCH}"""
    )
    assert await service.column("SHOW BACKFILLS", "runs") == [4, 1, 4]


@pytest.mark.slow
async def test_two_nodes_that_are_sent_one_backfill_queue_it_once(serve, postgres, tmp_path):
    state = f'state = "{postgres.new_database()}"'
    nodes = [await serve(folder=tmp_path / name, service=state) for name in ("one", "two")]
    await nodes[0].sql(f"{DAILY} ALTER TASK a SET BREAKPOINT")
    await nodes[1].sql("SHOW TASKS")
    sent = (node.sql(f"EXECUTE TASK a {MARCH}") for node in nodes)
    answers = await asyncio.gather(*sent, return_exceptions=True)
    assert sum("would repeat" in str(answer) for answer in answers) == 1
    assert await nodes[0].column("SHOW BACKFILLS", "runs") == [4]
