import pytest

from engine.model.errors import HeadraceError, StateUnavailable
from engine.runs.attempts import body_run
from engine.runs.hooks import RunHook
from tests.support.flows import ran, task, tasks
from tests.support.latch import Latch
from tests.support.marks import on_postgres
from tests.support.service import ManualClock, Served, eventually

pytestmark = on_postgres


@pytest.mark.parametrize(
    ("when", "statuses"), [("after", ["SUCCEEDED"]), ("before", ["SUCCEEDED", "FAILED"])]
)
async def test_a_connection_lost_at_commit_is_settled_by_the_receipt(behind, proxy, when, statuses):
    await behind.sql(task("other"))
    starts = "CALL SYSTEM$SET_RETURN_VALUE('kept'); EXECUTE TASK other"
    await behind.sql(task("a RETRIES = 1 RETRY_DELAY = '0s'", starts))
    proxy.cut_commit = when
    await behind.sql("EXECUTE TASK a AWAIT")
    await behind.runs("other")
    assert await behind.column("SHOW HISTORY FOR TASK a", "status") == statuses
    assert await behind.value("SHOW HISTORY FOR TASK a", "return_value") == "kept"
    assert await ran(behind) == "a other"


async def test_resuming_after_an_unanswered_commit_does_not_repeat_it(behind, proxy, monkeypatch):
    monkeypatch.setattr(body_run, "SETTLE_SECONDS", 0)
    await behind.sql(task("a WHEN (SELECT count(*) FROM t) = 0") + task("b AFTER a"))
    proxy.cut_commit, proxy.down = "after", True
    assert "unanswered" in (await behind.run("a"))["message"]
    proxy.down = False
    await behind.sql("EXECUTE TASK a RETRY LAST AWAIT")
    assert await ran(behind) == "a b"


@pytest.mark.parametrize("retries", [0, 1])
async def test_no_fresh_run_repeats_the_window_of_an_unanswered_commit(
    behind, proxy, monkeypatch, retries
):
    monkeypatch.setattr(body_run, "SETTLE_SECONDS", 0)
    start = "SYSTEM$TASK_RUNTIME_INFO('LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID')"
    await behind.sql(
        f"CREATE TASK a RETRIES = {retries} RETRY_DELAY = '0s'"
        f" AS INSERT INTO t SELECT 'a' WHERE {start} IS NULL"
    )
    proxy.cut_commit, proxy.down = "after", True
    await behind.run("a")
    proxy.down = False
    assert 'task "a" may have committed' in (await behind.run("a"))["message"]
    await behind.sql("EXECUTE TASK a RETRY LAST AWAIT; EXECUTE TASK a AWAIT")
    assert await ran(behind) == "a"


async def test_an_unanswered_commit_is_not_resumed_once_its_receipt_may_be_gone(
    proxy, tmp_path, monkeypatch
):
    monkeypatch.setattr(body_run, "SETTLE_SECONDS", 0)
    served = await Served(tmp_path, proxy.url, clock=ManualClock()).start()
    try:
        await served.sql("CREATE TASK warm AS SELECT 1; EXECUTE TASK warm AWAIT;" + task("a"))
        proxy.cut_commit, proxy.down = "after", True
        await served.run("a")
        served.clock.advance("13d")
        with pytest.raises(HeadraceError, match="cannot be reached"):
            await served.sql("EXECUTE TASK a RETRY LAST AWAIT")
        proxy.down = False
        served.clock.advance("2d")
        with pytest.raises(HeadraceError, match=r"may have committed.*FORCE SUCCESS a"):
            await served.sql("EXECUTE TASK a RETRY LAST AWAIT")
        assert await ran(served) == "a"
    finally:
        await served.stop()


async def test_without_receipts_an_unanswered_commit_is_never_retried(behind, proxy):
    await behind.reload(warehouse="receipts = false")
    await behind.sql(task("a RETRIES = 3 RETRY_DELAY = '0s' TASK_AUTO_RETRY_ATTEMPTS = 2"))
    proxy.cut_commit = "after"
    assert "outcome unknown" in (await behind.run("a"))["message"]
    assert await ran(behind) == "a"


async def test_a_warehouse_that_is_down_fails_attempts_until_it_returns(behind, proxy):
    await behind.sql(task("a"))
    proxy.down = True
    proxy.cut_all()
    await behind.restart()
    assert 'warehouse "main" cannot be reached' in (await behind.run("a"))["message"]
    proxy.down = False
    assert (await behind.run("a"))["status"] == "SUCCEEDED"


async def test_recovery_waits_for_a_transaction_that_is_about_to_commit(service, connection):
    await service.sql(tasks("a", "b AFTER a") + "ALTER TASK a SET BREAKPOINT")
    run_id = await service.value("EXECUTE TASK a AWAIT")
    [row] = await service.env.store.read("SELECT receipt FROM attempts")
    assert await connection.receipts.claim(f"{service.env.store.id}:{row['receipt']}") is None
    await connection.execute("INSERT INTO t VALUES ('a')")
    await service.sql(f"ALTER RUN '{run_id}' CONTINUE")
    await service.restart()
    waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
    await eventually(lambda: connection.fetch(waits))
    await connection.commit()
    await service.runs("a")
    assert await ran(service) == "a b"


async def test_an_interrupted_autocommit_task_is_not_repeated(service, latch):
    await service.sql(
        f"CREATE TASK a AUTOCOMMIT = TRUE RETRIES = 2 "
        f"AS $$ INSERT INTO t VALUES ('a'); {Latch.WAIT} $$;"
        "EXECUTE TASK a"
    )
    await latch.holds(1)
    await service.restart()
    await latch.open()
    assert "outcome unknown" in (await service.runs("a"))[0]["message"]
    assert await ran(service) == "a"


async def test_a_read_only_role_is_told_about_receipts(postgres, address, connection, tmp_path):
    role = "reader_" + address.rpartition("_")[2]
    await connection.execute(f"CREATE ROLE {role} LOGIN")
    service = await Served(tmp_path, address.replace("postgres@", f"{role}@")).start()
    try:
        await service.sql("CREATE TASK a AS SELECT 1")
        assert "receipts = false" in (await service.run("a"))["message"]
        await service.reload(warehouse="receipts = false")
        assert (await service.run("a"))["status"] == "SUCCEEDED"
    finally:
        await service.stop()


async def test_runs_ride_out_a_loss_of_the_state_database(serve, proxy, latch):
    service = await serve(service=f'state = "{proxy.url}"')
    await service.sql(tasks(("a", Latch.WAIT), "b AFTER a") + "EXECUTE TASK a")
    await latch.holds(1)
    proxy.down = True
    proxy.cut_all()
    await latch.open()
    await eventually(lambda: service.env.store.trouble)
    proxy.down = False
    assert (await service.runs("a"))[0]["status"] == "SUCCEEDED"
    assert await ran(service) == "a b"


@pytest.mark.parametrize("option", ["", "AUTOCOMMIT = TRUE"])
async def test_the_last_task_keeps_its_result_if_its_run_cannot_be_ended(service, option):
    class FailsOnce(RunHook):
        async def ending(self, run, attempts):
            hooks.remove(self)
            raise StateUnavailable("the state is away.")

    hooks = service.service.runner.hooks
    hooks.append(FailsOnce())
    await service.sql(task(f"a {option}"))
    assert (await service.run("a"))["status"] == "SUCCEEDED"
    assert await service.column("SHOW HISTORY FOR TASK a", "rows_affected") == [1]
    assert await ran(service) == "a"
