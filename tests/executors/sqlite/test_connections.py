"""What is particular to this database's connections."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from engine.executors.sqlite.connection import SqliteConnection
from engine.model.errors import WarehouseError
from tests.executors.conformance.test_connections import FIVE, filling
from tests.support.marks import on_sqlite


@on_sqlite
@pytest.mark.parametrize("keeps_rows", [True, False])
async def test_a_write_that_returns_rows_waits_for_a_reader(warehouse, connection, keeps_rows):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    write = filling(connection, FIVE) + " RETURNING i"
    with closing(sqlite3.connect(warehouse.definition.address, isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM t")
        writing = asyncio.ensure_future(
            connection.query(write, 10) if keeps_rows else connection.execute(write)
        )
        await asyncio.wait([writing], timeout=0.3)  # longer than SQLite's own wait
    written = await writing
    assert (len(written.rows) if keeps_rows else written) == 5
    assert await connection.fetch("SELECT count(*) FROM t") == [(5,)]


@on_sqlite
@pytest.mark.parametrize(
    "statements", [["SELECT * FROM t"], ["SELECT 1", "SELECT * FROM t"], ["DELETE FROM t"]]
)
async def test_a_transaction_that_holds_no_lock_waits_for_a_writer(
    warehouse, connection, statements
):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    for sql in ["BEGIN DEFERRED", *statements[:-1]]:
        await connection.execute(sql)
    with closing(sqlite3.connect(warehouse.definition.address, isolation_level=None)) as writer:
        writer.executescript("BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)")
        waiting = asyncio.ensure_future(connection.execute(statements[-1]))
        await asyncio.wait([waiting], timeout=0.3)  # longer than SQLite's own wait
        writer.execute("COMMIT")
    assert await waiting == 1


@on_sqlite
async def test_a_transaction_that_has_read_gives_way_to_a_writer(warehouse, connection):
    for sql in ("CREATE TABLE t (i INTEGER)", "BEGIN DEFERRED", "SELECT * FROM t"):
        await connection.execute(sql)
    with closing(sqlite3.connect(warehouse.definition.address, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with pytest.raises(WarehouseError, match="database is locked"):
            await connection.execute("INSERT INTO t VALUES (1)")
        await connection.fetch("SELECT * FROM t")
        with pytest.raises(WarehouseError, match="database is locked"):
            await connection.create_own_table("notes", "i INTEGER")


async def test_cancelling_the_opening_of_a_missing_file_is_only_a_cancellation(tmp_path):
    opening = asyncio.create_task(SqliteConnection.open(tmp_path / "no" / "where.db"))
    await asyncio.sleep(0)
    opening.cancel()
    with pytest.raises(asyncio.CancelledError):
        await opening
