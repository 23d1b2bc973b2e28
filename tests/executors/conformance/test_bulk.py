"""Typed, streaming reads and bulk writes."""

import asyncio
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.warehouse.types import Kind
from tests.executors.conformance.test_connections import endless
from tests.support.marks import on_every_executor

pytestmark = on_every_executor

TEXT = 'a,"b"\\N\n\'数据\U0001f600'
EAST = timezone(timedelta(hours=8))
#: For each kind: its standard type, MySQL's if that differs, and a value.
VALUES = {
    Kind.INTEGER: ("BIGINT", None, -(2**63)),
    Kind.TEXT: ("TEXT", None, TEXT),
    Kind.DECIMAL: ("DECIMAL(12, 4)", None, Decimal("-1234.5678")),
    Kind.FLOAT: ("DOUBLE PRECISION", None, 0.1 + 0.2),
    Kind.BOOLEAN: ("BOOLEAN", None, False),
    Kind.DATE: ("DATE", None, date(1999, 12, 31)),
    Kind.TIME: ("TIME", "TIME(6)", time(23, 59, 58, 7)),
    Kind.TIMESTAMP: ("TIMESTAMP", "DATETIME(6)", datetime.fromisoformat("2027-03-14 02:30:00.5")),
    Kind.INSTANT: ("TIMESTAMPTZ", "TIMESTAMP(6) NULL", datetime(2027, 1, 1, 7, 0, 0, 1, EAST)),
    Kind.BINARY: ("BYTEA", "BLOB", b"\0\xff\\x"),
}


async def batches(*each):
    for batch in each:
        yield batch


async def read_all(connection, query):
    async with connection.bulk.read(query) as stream:
        return stream.columns, [tuple(row) async for batch in stream for row in batch]


async def made(connection, columns):
    await connection.execute(f"CREATE TABLE t ({columns})")
    return await connection.describe(TableName("t"))


async def test_each_kind_of_value_comes_back_as_it_was_written(connection, dialect):
    names = [f"c{number}" for number in range(len(VALUES))]
    types = [(dialect == "mysql" and theirs) or standard for standard, theirs, _ in VALUES.values()]
    table = await made(connection, ", ".join(map(" ".join, zip(names, types, strict=True))))
    await connection.configure({"TimeZone": "Etc/GMT+5"})
    rows = [tuple(value for *_, value in VALUES.values()), (None,) * len(names)]
    assert await connection.bulk.write(table, names, batches(rows[:1], [], rows[1:])) == 2
    columns, found = await read_all(connection, "SELECT * FROM t ORDER BY c0 IS NULL")
    assert [(name, each.kind) for name, each in columns] == list(zip(names, VALUES, strict=True))
    assert found == rows
    assert list(map(type, found[0])) == list(map(type, rows[0]))
    assert found[0][-2].astimezone(UTC).hour == 23


async def test_empty_text_is_not_null(connection):
    table = await made(connection, "i INTEGER, v TEXT")
    await connection.bulk.write(table, ["v", "i"], batches([("", 1), (None, 2), ("\\.", 3)]))
    assert (await read_all(connection, "SELECT v FROM t ORDER BY i"))[1] == [
        ("",),
        (None,),
        ("\\.",),
    ]


async def test_a_query_with_no_rows_has_its_columns(connection):
    await made(connection, "i INTEGER")
    columns, rows = await read_all(connection, "SELECT i FROM t")
    assert ([(name, each.kind) for name, each in columns], rows) == ([("i", Kind.INTEGER)], [])


async def test_a_write_that_fails_leaves_nothing(connection):
    table = await made(connection, "i INTEGER PRIMARY KEY")
    with pytest.raises(WarehouseError):
        await connection.bulk.write(table, ["i"], batches([(1,), (2,)], [(3,), (1,)]))
    assert await connection.fetch("SELECT count(*) FROM t") == [(0,)]


async def test_nan_is_stored_or_refused(connection):
    table = await made(connection, "x DOUBLE PRECISION")
    writing = connection.bulk.write(table, ["x"], batches([(float("nan"),)]))
    if connection.executor.types.has_non_finite:
        await writing
        assert str((await read_all(connection, "SELECT x FROM t"))[1]) == "[(nan,)]"
    else:
        with pytest.raises(WarehouseError, match="cannot store nan"):
            await writing


async def test_a_reader_gets_rows_before_the_query_ends_and_may_stop(connection):
    async with connection.bulk.read(f"{endless(connection)} SELECT i FROM n") as stream:
        count = 0
        async for batch in stream:
            if (count := count + len(batch)) > 20_000:
                break
    assert await connection.fetch("SELECT 1") == [(1,)]


async def test_wide_rows_come_in_small_batches(connection):
    table = await made(connection, "v TEXT")
    await connection.bulk.write(table, ["v"], batches([("x" * 60_000,)] * 100))
    async with connection.bulk.read("SELECT v FROM t") as stream:
        sizes = [len(batch) async for batch in stream]
    assert sum(sizes) == 100
    assert max(sizes) < 20


async def test_cancelling_a_read_stops_its_query(warehouse, connection):
    async def read():
        async with warehouse.connect() as other, asyncio.timeout(0.2):
            await read_all(other, f"{endless(other)} SELECT count(*) AS n FROM n WHERE i > 0")

    with pytest.raises(TimeoutError):
        await read()
    async with warehouse.connect() as other:
        assert await other.fetch("SELECT 1") == [(1,)]
