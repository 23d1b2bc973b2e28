"""Real worker processes and a real Temporal server fail, and each task still commits once."""

import asyncio
import signal

import pytest

from engine.runs.attempts.body_run import BodyRun
from tests.support.latch import Latch
from tests.support.marks import on_postgres
from tests.support.service import eventually
from tests.temporal.rig import TemporalServer

pytestmark = [on_postgres, pytest.mark.slow]

IMPATIENT = 'heartbeat_timeout = "2s"'
IDLE_IN_TRANSACTION = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'
"""
TASKS = f"""
    CREATE TASK held AS BEGIN INSERT INTO t VALUES ('held'); {Latch.WAIT}; END;
    CREATE TASK next AFTER held AS INSERT INTO t VALUES ('next');
    CREATE TASK bare AUTOCOMMIT = TRUE RETRIES = 2 RETRY_DELAY = '0s'
        AS BEGIN INSERT INTO t VALUES ('bare'); {Latch.WAIT}; END;
"""


@pytest.fixture
def rows(connection):
    async def read():
        return [name for (name,) in await connection.fetch("SELECT name FROM t ORDER BY name")]

    return read


@pytest.fixture
def begin(fleet, connection, latch):
    async def start(*flows, temporal=IMPATIENT, **sections):
        """Return a service and a worker process that is in the middle of the flows' roots."""
        worker = fleet.spawn(**sections)
        await connection.execute("CREATE TABLE t (name text)")
        service = await fleet.service(temporal=temporal)
        await fleet.ready(worker)
        await service.sql(TASKS + "".join(f"EXECUTE TASK {flow};" for flow in flows))
        await latch.holds(len(flows))
        return service, worker

    return start


async def history(service, task):
    await service.runs(task)
    rows = await service.sql(f"SHOW HISTORY FOR TASK {task}")
    return [(row["status"], row["message"]) for row in rows]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=lambda blow: blow.name)
async def test_a_lost_workers_attempt_is_redelivered_only_with_a_receipt(
    fleet, begin, latch, rows, connection, blow
):
    service, first = await begin("held", "bare")
    first.signal(blow)
    await latch.open()
    if blow is signal.SIGSTOP:  # its transaction, which holds the receipt, would stay for ever
        await eventually(lambda: connection.fetch(IDLE_IN_TRANSACTION))
    await fleet.worker()
    [(status, message)] = await history(service, "held")
    assert status == "SUCCEEDED"
    assert message.startswith("A worker was lost, so this was delivery")
    [(status, message)] = await history(service, "bare")
    assert status == "FAILED"
    assert message.startswith("outcome unknown: its worker was lost")
    if blow is signal.SIGSTOP:
        first.signal(signal.SIGCONT)
        first.signal(signal.SIGTERM)
        assert await asyncio.to_thread(first.process.wait, 30) == 0
    assert await rows() == ["bare", "held", "next"]


async def test_a_cancel_reaches_the_statement_and_a_drain_hands_over(fleet, begin, latch, rows):
    service, worker = await begin("held", service='drain_timeout = "100ms"')
    run = await service.value("SHOW RUNS FOR held", "run_id")
    await eventually(lambda: executing(service, "held"), "the history to show it")
    await service.sql(f"ALTER RUN '{run}' CANCEL")
    assert await history(service, "held") == [("CANCELLED", "cancelled by admin")]
    await latch.holds(0)
    attempt = await service.value("SHOW HISTORY FOR TASK held", "instance_id")
    assert len(await service.sql(f"SHOW LOG FOR '{attempt}'")) == 2
    assert await rows() == []

    await service.sql("EXECUTE TASK held RETRY LAST")
    await latch.holds(1)
    worker.signal(signal.SIGTERM)
    assert await asyncio.to_thread(worker.process.wait, 30) == 0
    await latch.open()
    await fleet.worker()
    assert (await service.runs("held", 2))[-1]["status"] == "SUCCEEDED"
    assert await rows() == ["held", "next"]
    assert "Traceback" not in worker.log


async def executing(service, task):
    return await service.value(f"SHOW HISTORY FOR TASK {task}", "status") == "EXECUTING"


async def test_cancelling_a_frozen_workers_attempt_ends_its_transaction(fleet, begin, latch, rows):
    service, frozen = await begin("held")
    frozen.signal(signal.SIGSTOP)
    await fleet.worker()
    await service.sql(f"ALTER RUN '{await service.value('SHOW RUNS FOR held', 'run_id')}' CANCEL")
    assert await history(service, "held") == [("CANCELLED", "cancelled by admin")]
    await latch.holds(0)
    await latch.open()
    frozen.signal(signal.SIGCONT)
    frozen.signal(signal.SIGTERM)
    await asyncio.to_thread(frozen.process.wait, 30)
    assert await rows() == []


async def test_a_redelivery_that_times_out_still_finds_the_earlier_commit(
    fleet, connection, rows, monkeypatch
):
    run, deliveries = BodyRun.run, []

    async def commit_and_stop_then_hang(self, *args):
        deliveries.append(self)
        if len(deliveries) == 1:
            await run(self, *args)
            raise asyncio.CancelledError
        await asyncio.Event().wait()

    monkeypatch.setattr(BodyRun, "run", commit_and_stop_then_hang)
    await connection.execute("CREATE TABLE t (name text)")
    await fleet.worker()
    service = await fleet.service()
    await service.sql("CREATE TASK a USER_TASK_TIMEOUT_MS = 1000 AS INSERT INTO t VALUES ('a')")
    await service.sql("EXECUTE TASK a AWAIT")
    assert "It had committed before" in (await history(service, "a"))[0][1]
    assert await rows() == ["a"]


async def test_a_restarted_service_rejoins_its_attempts(fleet, connection, latch, rows):
    await connection.execute("CREATE TABLE t (name text)")
    await fleet.worker()
    service = await fleet.service()
    await service.sql(TASKS + "EXECUTE TASK held; EXECUTE TASK bare")
    await latch.holds(2)
    await asyncio.wait_for(service.service.drain(), 5)
    await service.restart()  # while they run
    await service.stop()
    await latch.open()  # and they end while it is away
    await eventually(lambda: connection.fetch("SELECT 1 FROM t WHERE name = 'held'"))
    await service.start()
    assert await history(service, "held") == [("SUCCEEDED", None)]
    assert await history(service, "bare") == [("SUCCEEDED", None)]
    assert await rows() == ["bare", "held", "next"]


async def test_another_node_rejoins_an_attempt_without_disturbing_it(
    fleet, connection, latch, rows, postgres
):
    await connection.execute("CREATE TABLE t (name text)")
    await fleet.worker()
    state = f'state = "{postgres.new_database()}"\nlease = "3s"'
    first = await fleet.service("a", service=state)
    await first.sql(TASKS + "EXECUTE TASK held")
    await latch.holds(1)
    second = await fleet.service("b", service=state)
    await first.stop()
    await eventually(lambda: fleet.scheduled(second))
    await latch.open()
    assert await history(second, "held") == [("SUCCEEDED", None)]
    assert await rows() == ["held", "next"]


@pytest.mark.parametrize("durable", [True, False], ids=["remembering", "forgetting"])
async def test_temporal_restarts_while_tasks_commit(
    fleet, begin, latch, rows, connection, tmp_path, durable
):
    with TemporalServer(tmp_path / "temporal", durable=durable) as fleet.server:
        service, _ = await begin("held", "bare")
        fleet.server.kill()
        await latch.open()
        await eventually(lambda: connection.fetch("SELECT 1 FROM t WHERE name = 'held'"))
        await service.sql("CREATE TASK late AS INSERT INTO t VALUES ('late'); EXECUTE TASK late")
        assert "Temporal at" in " ".join(await service.column("EXPLAIN TASK late", "explanation"))
        await asyncio.to_thread(fleet.server.start)
        assert [status for status, _ in await history(service, "held")] == ["SUCCEEDED"]
        assert await history(service, "late") == [("SUCCEEDED", None)]
        [(status, message)] = await history(service, "bare")
        assert (status == "SUCCEEDED" and durable) or message.startswith("outcome unknown")
        assert await rows() == ["bare", "held", "late", "next"]
        await service.stop()
