"""Connections that die without the server's knowing, or in the middle of a write."""

import asyncio
import gc
from urllib.parse import urlsplit

import anyio
import pytest
import uvloop

from engine.model.errors import ConnectionLost, StateUnavailable
from engine.model.names import TableName
from engine.model.runs import Trigger
from engine.runs.attempts import eviction
from engine.store.base import Write
from engine.store.postgres.backend import PostgresBackend, translated
from tests.support.flows import ran, task
from tests.support.latch import Latch
from tests.support.marks import on_postgres, on_servers, on_sqlite
from tests.support.proxy import proxied
from tests.support.service import Served, eventually
from tests.support.warehouses import warehouse_at


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(eviction, "GRACE_SECONDS", 0.05)


@pytest.fixture
async def proxy(address):
    async with proxied(address, urlsplit(address).port) as running:
        yield running


@pytest.fixture
async def behind(proxy, tmp_path):
    served = await Served(tmp_path, proxy.url).start()
    yield served
    proxy.cut_all()
    await served.stop()


@on_servers
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_transaction_that_never_got_its_commit_holds_nothing_up(behind, proxy, restarts):
    caught = proxy.catch_commit(after=b"INTO t")
    await behind.sql(task("a RETRIES = 1 RETRY_DELAY = '0s'") + "EXECUTE TASK a")
    (await caught).strand()
    if restarts:
        await behind.restart()
    assert (await behind.runs("a"))[0]["status"] == "SUCCEEDED"
    assert await ran(behind) == "a"


@on_postgres
async def test_a_body_that_lost_its_connection_keeps_no_lock(behind, proxy, latch, connection):
    await behind.sql(task("a", f"LOCK t; {Latch.WAIT}") + "EXECUTE TASK a")
    await latch.holds(1)
    for link in proxy.links:
        link.strand()
    assert (await behind.runs("a"))[0]["status"] == "FAILED"
    await connection.execute("SET lock_timeout = '10s'")
    assert await connection.fetch("SELECT * FROM t") == []


@on_servers
async def test_a_session_whose_connection_was_lost_is_ended(proxy, connection):
    await connection.execute("INSERT INTO t VALUES ('old')")
    warehouse = warehouse_at(proxy.url)
    async with warehouse.connect() as lost:
        await lost.begin(first="UPDATE t SET x = 'lost'")
        for link in proxy.links:
            link.strand()
        with pytest.raises(ConnectionLost):
            await lost.execute("SELECT 1")
    with anyio.fail_after(30):
        assert await connection.execute("DELETE FROM t WHERE x = 'old'") == 1
    await warehouse.close()


@on_servers
async def test_a_later_session_with_a_lost_ones_id_is_left_alone(warehouse, connection):
    async with warehouse.connect() as other:
        await other.end_session(connection.session_id, other.session_origin)
    assert await connection.fetch("SELECT 1") == [(1,)]


@on_postgres
async def test_a_try_that_was_evicted_leaves_its_successor_alone(behind, proxy, latch, warehouse):
    await behind.sql(task("a", Latch.WAIT) + "EXECUTE TASK a")
    await latch.holds(1)
    [row] = await behind.env.store.read("SELECT receipt FROM attempts")
    key = f"{behind.env.store.id}:{row['receipt']}"
    proxy.flowing.clear()
    await eviction.evict(warehouse, key)
    async with warehouse.connect() as successor:
        assert await successor.receipts.claim(key) is None
        proxy.flowing.set()
        waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
        await eventually(lambda: successor.fetch(waits))
        await asyncio.sleep(eviction.GRACE_SECONDS * 5)
        await successor.execute("INSERT INTO t VALUES ('successor')")
        await successor.commit()
    await behind.runs("a")
    assert await ran(behind) == "successor"


@on_postgres
async def test_a_slow_commit_is_left_to_finish(warehouse, connection):
    await connection.execute("""
        CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()""")
    await connection.receipts.claim("key")
    await connection.execute("INSERT INTO t VALUES ('a')")
    await asyncio.gather(connection.commit(), eviction.evict(warehouse, "key"))
    assert await connection.fetch("SELECT x FROM t") == [("a",)]


@on_postgres
def test_uvloops_refusal_to_write_is_a_lost_connection(address):
    async def load():
        async with proxied(address, urlsplit(address).port) as proxy:
            connection = await warehouse_at(proxy.url).open()

            async def data():
                yield b"a\n"
                proxy.cut_all()
                await eventually(lambda: connection.is_closed)

            with pytest.raises(ConnectionLost):
                await connection.copy_in(TableName("t"), ["x"], data(), format="csv")
            _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(proxy.url).port)
            writer.close()
            await writer.wait_closed()
            with pytest.raises(StateUnavailable), translated():
                writer.write(b"late")

    uvloop.run(load())


@on_postgres
async def test_a_state_commit_that_loses_its_connection_gives_the_servers_reason(address):
    backend = PostgresBackend(address)
    with pytest.raises(StateUnavailable, match="due to administrator command"):
        await backend.commit([Write("SELECT pg_terminate_backend(pg_backend_pid())")])
    await backend.close()


@on_sqlite
async def test_a_refused_run_whose_caller_has_gone_logs_no_traceback(service):
    await service.sql(task("a"))
    complaints, runner = [], service.service.runner
    asyncio.get_running_loop().set_exception_handler(lambda _, said: complaints.append(said))
    [schedule] = service.env.catalog.schedules.values()
    run = runner.new_run(schedule, Trigger.MANUAL)
    runner.submit([run], [Write("DELETE FROM orders", expect_row=True)])
    await eventually(lambda: not runner.drivers)
    await service.sql("EXECUTE TASK a AWAIT")
    gc.collect()
    assert complaints == []


@on_postgres
async def test_lost_sessions_that_queue_for_a_receipt_are_all_ended(behind, proxy, warehouse):
    caught = proxy.catch_commit(after=b"INTO t")
    await behind.sql(task("a RETRIES = 1 RETRY_DELAY = '0s'") + "EXECUTE TASK a")
    link = await caught
    [row] = await behind.env.store.read("SELECT receipt FROM attempts")
    key = f"{behind.env.store.id}:{row['receipt']}"
    lost = [await warehouse.open() for _ in range(4)]
    claims = asyncio.gather(*(each.receipts.claim(key) for each in lost), return_exceptions=True)
    link.strand()
    await behind.restart()
    assert (await behind.runs("a"))[0]["status"] == "SUCCEEDED"
    assert await ran(behind) == "a"
    await claims
    for each in lost:
        await each.close()
