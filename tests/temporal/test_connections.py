"""Sessions, watchers and upkeep on a warehouse whose URL only the workers hold."""

import asyncio
import math

import pytest

from engine.commands.script import run_script
from engine.commands.sessions.session import Session
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.objects import ADMIN
from tests.support.latch import Latch
from tests.support.marks import on_postgres, on_sqlite

pytestmark = pytest.mark.slow

VALUES = r"""
    SELECT 1.50::numeric, 'infinity'::float8, '\x00ff'::bytea, date '2027-03-01', time '12:00:01',
        timestamp '2027-03-01 12:00', timestamptz '2027-03-01 12:00+08', interval '-1 day 1 ms',
        ARRAY[[1, NULL]], '{"a": 1}'::jsonb, '00000000-0000-0000-0000-000000000007'::uuid, true
"""


async def say(session, sql):
    return [result async for result in run_script(session, sql)][-1]


@on_postgres
async def test_values_and_errors_arrive_as_they_do_directly(remote, connection):
    [result] = await remote.results(VALUES)
    assert result.rows == (await connection.query(VALUES, 1)).rows
    [result] = await remote.results("DO $$ BEGIN RAISE NOTICE 'hello'; END $$")
    assert result.notices == ["NOTICE: hello"]
    with pytest.raises(WarehouseError, match=":1:15: relation") as raised:
        await remote.sql("SELECT 1 FROM nowhere")
    assert raised.value.code == "42P01"


@on_postgres
async def test_a_transaction_stays_on_its_worker_until_it_is_taken_back(fleet, connection):
    workers = [await fleet.worker(), await fleet.worker()]
    service = await fleet.service()
    await connection.execute("CREATE TABLE t (n integer)")
    await service.sql("BEGIN; INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); COMMIT")
    await service.sql("BEGIN; INSERT INTO t VALUES (3)")
    session = Session(service.service.parts, ADMIN)
    await say(session, "BEGIN; LOCK t; INSERT INTO t VALUES (4)")
    for worker in workers:
        await worker.lender.take_back(math.inf)
    assert await connection.fetch("SELECT n FROM t ORDER BY n") == [(1,), (2,)]
    with pytest.raises(ConnectionLost, match="unused for too long"):
        await say(session, "COMMIT")


@on_postgres
async def test_interrupting_a_session_stops_its_statement(fleet, latch):
    await fleet.worker()
    service = await fleet.service(temporal='heartbeat_timeout = "2s"')
    statement = asyncio.create_task(service.sql(Latch.WAIT))
    await latch.holds(1)
    statement.cancel()
    await latch.holds(0)
    assert await service.value("SELECT 7") == 7


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
async def test_tables_are_watched_and_receipts_pruned(remote, connection):
    await connection.execute("CREATE TABLE t (id integer PRIMARY KEY, ts text)")
    await remote.sql(
        "CREATE EVENT e ON TABLE t (ts) EVERY = '200ms'; CREATE TASK a EVENT = e AS SELECT 1"
    )
    await connection.execute("INSERT INTO t VALUES (1, '2020-01-01 00:00:00')")
    assert (await remote.runs("a"))[0]["status"] == "SUCCEEDED"
    await remote.sql("ALTER EVENT e SUSPEND")
    assert await connection.fetch("SELECT 1 FROM _headrace_receipts")
    pruner = remote.service.parts.pruner
    await pruner.prune_all(remote.env.clock.now() + 10**6)
    assert not await connection.fetch("SELECT 1 FROM _headrace_receipts")


@on_sqlite
async def test_a_statement_with_no_worker_is_refused(fleet, monkeypatch):
    monkeypatch.setattr("engine.temporal.warehouses.PICKUP_SECONDS", 0.2)
    service = await fleet.service()
    with pytest.raises(ConnectionLost, match=r"no worker is polling .* headrace worker"):
        await service.sql("SELECT 1")
