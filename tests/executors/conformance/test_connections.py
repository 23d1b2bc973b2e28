"""One conformance suite for every kind of warehouse."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from tests.support.marks import everywhere, on_postgres, on_sqlite
from tests.support.warehouses import warehouse_at

FIVE = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) "


def endless(connection):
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


@everywhere
async def test_statements_report_their_row_counts(connection):
    assert await connection.execute("CREATE TABLE t (i INTEGER)") is None
    assert await connection.execute("INSERT INTO t VALUES ($1), ($2)", 1, 2) == 2
    assert await connection.execute(filling(connection, FIVE)) == 5
    await connection.execute_many("INSERT INTO t VALUES ($1)", [(8,), (9,)])
    assert await connection.execute("SELECT * FROM t") == 9
    assert (await connection.query("DELETE FROM t WHERE i > 7", 10)).rows_affected == 2
    result = await connection.query("SELECT count(*) AS n FROM t", 10)
    assert (result.columns, result.rows) == (["n"], [(7,)])


@everywhere
@pytest.mark.parametrize("value", ["it's", "a\\'; DROP TABLE t; --", "$$", "数据\n", "", -3, None])
async def test_a_literal_stays_a_value(connection, value):
    assert await connection.fetch(f"SELECT {connection.literal(value)}") == [(value,)]


@everywhere
async def test_too_many_rows_are_refused_and_change_nothing(connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    with pytest.raises(WarehouseError, match="more than 3 rows"):
        await connection.query(endless(connection) + "SELECT i FROM n", 3)
    if connection.dialect != "mysql" or connection.is_mariadb:  # MySQL has no RETURNING
        for limit in (2, 4):
            with pytest.raises(WarehouseError, match=f"more than {limit} rows"):
                await connection.query(filling(connection, FIVE) + " RETURNING i", limit)
    assert await connection.fetch("SELECT count(*) FROM t") == [(0,)]


@everywhere
async def test_describe_gives_columns_and_key(connection):
    await connection.execute(
        "CREATE TABLE t (a INTEGER NOT NULL, b CHAR(1) NOT NULL DEFAULT 'x', c TEXT,"
        " PRIMARY KEY (b, a))"
    )
    table = await connection.describe(TableName("t", "public"))
    assert table.primary_key == ("b", "a")
    assert [(c.name, c.type.lower()[:3], c.nullable, c.has_default) for c in table.columns] == [
        ("a", "int", False, False),
        ("b", "cha", False, True),
        ("c", "tex", True, False),
    ]
    assert await connection.describe(TableName("missing")) is None


@everywhere
async def test_a_nested_transaction_fails_alone(connection):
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

    async with connection.transaction():
        await connection.execute("INSERT INTO t VALUES (1)")
        for failing in (clash, clash_later):
            with pytest.raises(WarehouseError):
                await failing()
    assert await connection.fetch("SELECT i FROM t") == [(1,)]


@everywhere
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


@everywhere
async def test_a_temporary_table_does_not_reach_the_next_borrower(warehouse):
    for _ in range(2):
        async with warehouse.connect() as borrowed:
            await borrowed.begin()
            await borrowed.execute("CREATE TEMPORARY TABLE scratch (i INTEGER)")
            assert await borrowed.execute("INSERT INTO scratch VALUES (1)") == 1
            await borrowed.commit(last=True)


@on_postgres
@pytest.mark.parametrize("last", [True, False])
async def test_settings_roles_and_locks_do_not_reach_the_next_borrower(warehouse, last):
    look = (
        "SELECT pg_backend_pid(), current_user::text, current_setting('work_mem'),"
        " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"
    )
    async with warehouse.connect() as borrowed:
        before = await borrowed.fetch(look)
        await borrowed.begin()
        await borrowed.execute(
            "SET work_mem = '77MB'; SELECT pg_advisory_lock(1); SET ROLE pg_monitor"
        )
        await borrowed.commit(last=last)
    async with warehouse.connect() as borrowed:
        assert await borrowed.fetch(look) == before


@everywhere
async def test_as_many_rows_as_the_limit_leave_a_transaction_going(connection):
    await connection.execute("CREATE TABLE t (i INTEGER)")
    async with connection.transaction():
        await connection.execute(filling(connection, FIVE))
        assert len((await connection.query("SELECT i FROM t", 5)).rows) == 5
        await connection.execute("INSERT INTO t VALUES (6)")
    assert await connection.fetch("SELECT count(*) FROM t") == [(6,)]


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


@on_postgres
async def test_a_foreign_servers_refusal_is_no_lost_connection(connection):
    [(port,)] = await connection.fetch("SHOW port")
    for sql in (
        "CREATE EXTENSION postgres_fdw",
        "CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw"
        f" OPTIONS (host '127.0.0.1', port '{port}', dbname 'no_such')",
        "CREATE USER MAPPING FOR PUBLIC SERVER far",
        "CREATE FOREIGN TABLE t (i integer) SERVER far",
    ):
        await connection.execute(sql)
    with pytest.raises(WarehouseError, match='could not connect to server "far"') as caught:
        await connection.fetch("SELECT * FROM t")
    assert not isinstance(caught.value, ConnectionLost)


@on_postgres
async def test_rows_of_a_type_that_the_driver_must_look_up(connection):
    await connection.execute("CREATE TYPE mood AS ENUM ('calm')")
    result = await connection.query("SELECT ARRAY['calm'::mood] AS moods", 10)
    assert result.rows == [(["calm"],)]


async def test_an_unreachable_warehouse_is_named_without_its_password(tmp_path):
    urls = [f"{scheme}://u:hunter/2@127.0.0.1:1/db" for scheme in ("postgresql", "mysql")]
    for address in (tmp_path / "no" / "such.db", *urls):
        with pytest.raises(ConnectionLost, match='"far" cannot be reached') as caught:
            await warehouse_at(address, "far").open()
        assert "hunter" not in str(caught.value)
