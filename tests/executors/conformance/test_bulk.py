"""Typed, streaming reads and bulk writes."""

import asyncio
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from engine.copying.fitting import Crossing, Fitter, Misfit
from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.warehouse.types import ColumnType, Kind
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
    Kind.BOOLEAN: ("BOOLEAN", "BIT(1)", False),
    Kind.DATE: ("DATE", None, date(1999, 12, 31)),
    Kind.TIMESTAMP: ("TIMESTAMP", "DATETIME(6)", datetime.fromisoformat("2027-03-14 02:30:00.5")),
    Kind.INSTANT: ("TIMESTAMPTZ", "TIMESTAMP(6) NULL", datetime(2027, 1, 1, 7, 0, 0, 1, EAST)),
    Kind.BINARY: ("BYTEA", "BLOB", b"\0\xff\\x"),
}


async def write(connection, table, names, *batches):
    types, crossing = (
        await connection.tables.types(table),
        Crossing(connection.executor.types, False, UTC),
    )
    fits = [Fitter(ColumnType(types[name].kind), types[name], crossing).fit for name in names]

    async def cells():
        for batch in batches:
            columns = zip(names, fits, zip(*batch, strict=True), strict=True)
            yield {name: [v if v is None else fit(v) for v in each] for name, fit, each in columns}

    async with connection.transaction(), connection.tables.writing(table, types):
        await connection.bulk.write(table.name, {name: types[name].kind for name in names}, cells())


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
    await write(connection, table, names, rows[:1], rows[1:])
    columns, found = await read_all(connection, "SELECT * FROM t ORDER BY c0 IS NULL")
    assert [(name, each.kind) for name, each in columns] == list(zip(names, VALUES, strict=True))
    assert found == rows
    assert list(map(type, found[0])) == list(map(type, rows[0]))
    assert found[0][-2].astimezone(UTC).hour == 23


async def test_empty_text_is_not_null(connection):
    table = await made(connection, "i INTEGER, v TEXT")
    await write(connection, table, ["v", "i"], [("", 1), (None, 2), ("\\.", 3)])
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
        await write(connection, table, ["i"], [(1,), (2,)], [(3,), (1,)])
    assert await connection.fetch("SELECT count(*) FROM t") == [(0,)]


async def test_nan_is_stored_or_refused(connection):
    table = await made(connection, "x DOUBLE PRECISION")
    writing = write(connection, table, ["x"], [(float("nan"),)])
    if connection.executor.types.has_non_finite:
        await writing
        assert str((await read_all(connection, "SELECT x FROM t"))[1]) == "[(nan,)]"
    else:
        with pytest.raises(Misfit, match="not a finite number"):
            await writing


async def test_a_reader_gets_rows_before_the_query_ends_and_may_stop(connection):
    await made(connection, "k INTEGER")
    await connection.execute("INSERT INTO t VALUES (1)")
    async with connection.bulk.read(
        f"{endless(connection)} SELECT t.k FROM n CROSS JOIN t"
    ) as stream:
        count = 0
        async for batch in stream:
            if (count := count + len(batch)) > 20_000:
                break
    assert await connection.fetch("SELECT 1") == [(1,)]


async def test_wide_rows_come_in_small_batches_even_after_narrow_ones(connection):
    table = await made(connection, "i INTEGER PRIMARY KEY, v TEXT")
    rows = [(i, "x" * (60_000 if i >= 3_000 else 1)) for i in range(3_100)]
    await write(connection, table, ["i", "v"], rows)
    async with connection.bulk.read("SELECT v FROM t ORDER BY i") as stream:
        sizes = [sum(len(value) for (value,) in batch) async for batch in stream]
    assert sum(sizes) == 6_003_000
    assert max(sizes) < 1_500_000


async def test_rows_keep_their_order_whatever_their_types(connection, dialect):
    await made(connection, "i INTEGER, x FLOAT")
    await connection.execute("INSERT INTO t VALUES (1, 0.5), (3, 1.5), (2, 2.5)")
    rows = (await read_all(connection, "SELECT i, x, x FROM t ORDER BY i DESC"))[1]
    assert rows == [(3, 1.5, 1.5), (2, 2.5, 2.5), (1, 0.5, 0.5)]


async def test_cancelling_a_read_stops_its_query(warehouse, connection):
    async def read():
        async with warehouse.connect() as other, asyncio.timeout(0.2):
            await read_all(other, f"{endless(other)} SELECT count(*) AS n FROM n WHERE i > 0")

    with pytest.raises(TimeoutError):
        await read()
    async with warehouse.connect() as other:
        assert await other.fetch("SELECT 1") == [(1,)]
