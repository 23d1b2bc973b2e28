import pytest

from engine.model.errors import HeadraceError
from tests.support.flows import FAIL, ran, task, tasks
from tests.support.latch import Latch
from tests.support.marks import on_postgres, on_sqlite
from tests.support.service import ManualClock, eventually

ENDLESS = {
    "postgresql": "SELECT pg_sleep(30)",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT * FROM n",
}


async def test_a_timeout_stops_the_statement_before_any_retry(service, dialect, connection):
    await service.sql(
        task("a USER_TASK_TIMEOUT_MS = 150 RETRIES = 1 RETRY_DELAY = '0s'", ENDLESS[dialect])
    )
    run = await service.run("a")
    assert run["status"] == "FAILED"
    assert "timed out after 150ms" in run["message"]
    assert await service.column("SHOW HISTORY FOR TASK a", "status") == ["FAILED", "FAILED"]
    if dialect == "postgresql":
        sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = "
        assert await connection.fetch(sleeping + "current_database()") == []
    assert await ran(service) == ""


@on_sqlite
async def test_a_timeout_expires_although_the_clock_steps_back(serve):
    clock = ManualClock()
    service = await serve(clock=clock)
    await service.sql(task("a USER_TASK_TIMEOUT_MS = 100", ENDLESS["sqlite"]) + "EXECUTE TASK a")
    clock.set("2027-03-01T11:58:00+00:00")
    assert "timed out" in (await service.runs("a"))[0]["message"]


async def test_cancel_stops_the_statement_and_still_runs_the_finalizer(service, dialect):
    await service.sql(tasks(("a RETRIES = 5", ENDLESS[dialect]), "b AFTER a", "z FINALIZE = a"))
    run_id = await service.value("EXECUTE TASK a")
    await eventually(lambda: service.env.warehouse(None).slots.running)
    [run] = await service.sql(f"ALTER RUN '{run_id}' CANCEL AWAIT")
    assert (run["status"], run["message"]) == ("CANCELLED", "cancelled by admin")
    assert await service.statuses(run_id) == {"a": "CANCELLED", "b": "SKIPPED", "z": "SUCCEEDED"}
    assert await ran(service) == "z"
    with pytest.raises(HeadraceError, match="already ended"):
        await service.sql(f"ALTER RUN '{run_id}' CANCEL")


@on_postgres
async def test_a_queued_run_can_be_cancelled_while_another_holds_the_flow(service, latch):
    await service.sql(task("a", Latch.WAIT) + "EXECUTE TASK a")
    [queued] = await service.sql("EXECUTE TASK a")
    assert queued["status"] == "SCHEDULED"
    assert await service.value(f"ALTER RUN '{queued['run_id']}' CANCEL", "status") == "CANCELLED"
    await latch.open()
    assert [run["status"] for run in await service.runs("a", 2)] == ["SUCCEEDED", "CANCELLED"]
    assert await ran(service) == "a"


@on_sqlite
async def test_cancel_ends_the_wait_for_a_retry(service):
    await service.sql(task("a RETRIES = 1 RETRY_DELAY = '1h'", FAIL))
    run_id = await service.value("EXECUTE TASK a")

    async def waiting():
        return await service.value("SHOW HISTORY FOR TASK a", "attempt") == 2

    await eventually(waiting)
    await service.sql("SELECT SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS('a')")
    assert await service.value(f"WAIT '{run_id}'", "status") == "CANCELLED"


@on_postgres
async def test_statements_that_need_no_transaction_need_autocommit(service):
    await service.sql("""
        CREATE PROCEDURE commits_inside() LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO t VALUES (current_setting('vacuum_cost_delay')); COMMIT;
        END $$""")
    for body in ("VACUUM t", "CALL commits_inside()"):
        await service.sql(f"CREATE OR REPLACE TASK a AS {body}")
        assert "AUTOCOMMIT = TRUE" in (await service.run("a"))["message"]
    await service.sql("""
        CREATE OR REPLACE TASK a AUTOCOMMIT = TRUE
        AS $$ SET vacuum_cost_delay = 10; VACUUM t; CALL commits_inside(); $$;
        EXECUTE TASK a AWAIT""")
    assert await ran(service) == "10ms"


@on_sqlite
async def test_vacuum_on_sqlite_needs_autocommit(service):
    await service.sql("CREATE TASK a AS VACUUM")
    assert "AUTOCOMMIT = TRUE" in (await service.run("a"))["message"]
    await service.sql("ALTER TASK a SET AUTOCOMMIT = TRUE")
    assert (await service.run("a"))["status"] == "SUCCEEDED"
