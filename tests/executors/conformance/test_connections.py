"""What every executor's connection must do."""

import asyncio
import time
from contextlib import nullcontext

import pytest

from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from engine.warehouse.types import Kind, kind_of
from tests.support.marks import on_every_executor, on_servers
from tests.support.warehouses import warehouse_at

FIVE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) "


def endless(connection):
    if connection.dialect == "duckdb":  # on busy cores, each step of a recursion waits for a thread
        return f"WITH n(i) AS (FROM range({10**18})) "
    if connection.dialect != "mysql":
        return "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) "
    # MySQL limits recursion, and would store all of its rows before it sent one.
    tables = ", ".join(f"k AS k{number}" for number in range(3))
    return (
        "WITH RECURSIVE k(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM k WHERE i < 900),"
        f" n AS (SELECT k0.i FROM {tables}) "
    )


def filling(connection, rows, select="SELECT i FROM n"):
    """MySQL has an INSERT's WITH in another place."""
    parts = [rows, "INSERT INTO t "]
    return "".join(parts[::-1] if connection.dialect == "mysql" else parts) + select


@on_every_executor
async def test_statements_report_their_row_counts(connection):
    assert await connection.execute("CREATE TABLE t (i INTEGER)") is None
    assert await connection.execute("INSERT INTO t VALUES ($1), ($2)", 1, 2) == 2
    assert await connection.execute(filling(connection, FIVE)) == 5
    await connection.execute_many("INSERT INTO t VALUES ($1)", [(8,), (9,)])
    assert await connection.execute("SELECT * FROM t") == 9
    assert (await connection.query("DELETE FROM t WHERE i > 7", 10)).rows_affected == 2
    result = await connection.query("SELECT count(*) AS n FROM t", 10)
    assert (result.columns, result.rows) == (["n"], [(7,)])


@on_every_executor
@pytest.mark.parametrize("value", ["it's", "a\\'; DROP TABLE t; --", "$$", "数据\n", "", -3, None])
async def test_a_literal_stays_a_value(connection, value):
    assert await connection.fetch(f"SELECT {connection.literal(value)}") == [(value,)]


@on_every_executor
async def test_too_many_rows_are_refused_and_change_nothing(connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    with pytest.raises(WarehouseError, match="more than 3 rows"):
        await connection.query(endless(connection) + "SELECT i FROM n", 3)
    if connection.dialect != "mysql" or connection.is_mariadb:  # MySQL has no RETURNING
        for limit in (2, 4):
            with pytest.raises(WarehouseError, match=f"more than {limit} rows"):
                await connection.query(filling(connection, FIVE) + " RETURNING i", limit)
    assert await connection.fetch("SELECT count(*) FROM t") == [(0,)]


@on_every_executor
async def test_describe_gives_columns_and_key(connection):
    await connection.execute(
        "CREATE TABLE t (a INTEGER NOT NULL, b CHAR(1) NOT NULL DEFAULT 'x', c TEXT,"
        " PRIMARY KEY (b, a))"
    )
    table = await connection.describe(TableName("t", "public"))
    assert table.primary_key == ("b", "a")
    assert [(c.name, kind_of(c.type), c.nullable, c.has_default) for c in table.columns] == [
        ("a", Kind.INTEGER, False, False),
        ("b", Kind.TEXT, False, True),
        ("c", Kind.TEXT, True, False),
    ]
    assert await connection.describe(TableName("missing")) is None


@on_every_executor
async def test_a_failed_block_never_commits_and_with_savepoints_fails_alone(connection):
    await connection.execute("CREATE TABLE t (i INTEGER PRIMARY KEY)")

    async def clash():
        async with connection.transaction():
            await connection.execute("INSERT INTO t VALUES (2)")
            await connection.execute("INSERT INTO t VALUES (1)")

    async def clash_later():
        async with connection.transaction():
            await connection.execute("INSERT INTO t VALUES (3)")
            async with connection.transaction():
                await connection.execute("INSERT INTO t VALUES (4)")
            await clash()

    survives = connection.executor.loader.has_savepoints
    with nullcontext() if survives else pytest.raises(WarehouseError):
        async with connection.transaction():
            await connection.execute("INSERT INTO t VALUES (1)")
            for failing in (clash, clash_later):
                with pytest.raises(WarehouseError):
                    await failing()
    assert await connection.fetch("SELECT i FROM t") == [(1,)] * survives


@on_every_executor
async def test_cancelling_stops_the_statement(warehouse, connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")

    async def run_away():
        async with warehouse.connect() as borrowed, asyncio.timeout(0.1):
            await borrowed.begin(first="INSERT INTO t VALUES (1)")
            await borrowed.execute(filling(borrowed, endless(borrowed), "SELECT sum(i) FROM n"))

    with pytest.raises(TimeoutError):
        await run_away()
    assert await connection.fetch("SELECT count(*) FROM t") == [(0,)]
    await connection.execute("DROP TABLE t")  # would wait for ever behind a live statement


@on_every_executor
async def test_a_temporary_table_does_not_reach_the_next_borrower(warehouse):
    for _ in range(2):
        async with warehouse.connect() as borrowed:
            await borrowed.begin()
            await borrowed.execute("CREATE TEMPORARY TABLE scratch (i INTEGER)")
            assert await borrowed.execute("INSERT INTO scratch VALUES (1)") == 1
            await borrowed.commit(last=True)


@on_every_executor
async def test_as_many_rows_as_the_limit_leave_a_transaction_going(connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    async with connection.transaction():
        await connection.execute(filling(connection, FIVE))
        assert len((await connection.query("SELECT i FROM t", 5)).rows) == 5
        await connection.execute("INSERT INTO t VALUES (6)")
    assert await connection.fetch("SELECT count(*) FROM t") == [(6,)]


async def test_an_unreachable_warehouse_is_named_without_its_password(tmp_path):
    urls = [f"{scheme}://u:hunter/2@127.0.0.1:1/db" for scheme in ("postgresql", "mysql")]
    for address in (tmp_path / "no" / "such.db", *urls):
        with pytest.raises(ConnectionLost, match='"far" cannot be reached') as caught:
            await warehouse_at(address, "far").open()
        assert "hunter" not in str(caught.value)


@on_every_executor
@pytest.mark.parametrize("rolls_back", [True, False])
async def test_a_begin_whose_answer_is_never_read_does_not_reach_the_next_borrower(
    warehouse, connection, rolls_back
):
    await connection.execute("CREATE TABLE t (i INTEGER)")

    def cancel_once_answered(task):
        time.sleep(0.05)  # the database answers, and the blocked loop cannot read that yet
        task.cancel()

    async def begin():
        async with warehouse.connect() as borrowed:
            asyncio.get_running_loop().call_soon(cancel_once_answered, asyncio.current_task())
            try:
                await borrowed.begin(first="INSERT INTO t VALUES (1)")
            finally:
                if rolls_back:
                    await borrowed.rollback()

    await asyncio.wait([asyncio.create_task(begin())])
    async with warehouse.connect() as borrowed:
        await borrowed.execute("INSERT INTO t VALUES (2)")
    assert await connection.fetch("SELECT i FROM t") == [(2,)]


@on_servers
async def test_a_cancellation_that_comes_as_the_socket_opens_is_not_lost(warehouse, monkeypatch):
    loop = asyncio.get_running_loop()
    create = loop.create_connection

    async def create_and_cancel(*arguments, **options):
        made = await create(*arguments, **options)
        opening.cancel()
        return made

    monkeypatch.setattr(loop, "create_connection", create_and_cancel)
    opening = asyncio.create_task(warehouse.open())
    await asyncio.wait([opening])
    assert opening.cancelled()
