"""Subqueries, and the functions that look at tables."""

from functools import partial

import pytest

from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import HeadraceError
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams.consume import consume_streams, open_streams
from engine.streams.lifecycle import install
from engine.streams.statements import running
from tests.support.marks import everywhere, on_postgres


@pytest.fixture
def ask(value, connection):
    return partial(value, connection=connection)


async def run(connection, *statements):
    for sql in statements:
        async with running(list(tokenize(Source(sql))), sql, connection, {}) as mended:
            await connection.execute(mended)


@everywhere
async def test_subqueries_run_on_the_warehouse(ask, connection):
    await run(
        connection,
        "CREATE TABLE t (n NUMERIC(5, 1), label TEXT, noted TIMESTAMP)",
        "INSERT INTO t VALUES (1.5, 'it''s', '2024-03-30 10:00:00'), (2, NULL, NULL)",
    )
    assert await ask("(SELECT sum(n) FROM t)") == 3.5
    assert await ask("(SELECT n FROM t WHERE n > 5)") is None
    assert await ask("DATEDIFF(GETDATE(), (SELECT max(noted) FROM t -- the last\n))") == 1
    assert await ask("EXISTS (SELECT 1 FROM t WHERE label = SYSTEM$EVENT('it''s'))") is True
    assert await ask("EXISTS (SELECT 1 FROM t WHERE noted < CURRENT_TIMESTAMP())") is True
    assert await ask("2 IN (SELECT n FROM t) AND ('x' IN (SELECT label FROM t)) IS NULL") is True
    for text, why in [
        ("(SELECT n FROM t)", "more than one row"),
        ("(SELECT 1, 2)", "one column"),
        ("(WITH d AS (DELETE FROM t RETURNING 1) SELECT count(*) FROM d)", "top level|syntax"),
    ]:
        with pytest.raises(HeadraceError, match=why):
            await ask(text)
    assert await ask("(SELECT count(*) FROM t)") == 2


@on_postgres
async def test_infinity_is_after_every_date_and_is_none_of_them(ask):
    for kind in ("date", "timestamp", "timestamptz"):
        late, early = (f"(SELECT '{sign}infinity'::{kind})" for sign in ("", "-"))
        assert await ask(f"{late} > DATE '9999-12-31' AND {early} < GETDATE()") is True
        assert await ask(f"{late} = 'infinity' AND {early} < {late}") is True
        with pytest.raises(HeadraceError, match="'infinity' is not a date"):
            await ask(f"DATEDIFF({late}, GETDATE())")
    assert await ask("YEAR((SELECT date '9999-12-31' AS subquery))") == 9999


@everywhere
async def test_table_exists_takes_any_text(ask, connection):
    await run(connection, 'CREATE TABLE "Odd name" (n INTEGER)', "CREATE TABLE plain (n INTEGER)")
    for name in (
        "PLAIN",
        "public.plain",
        "hire.plain",
        "hire.public.plain",
        '"Odd name"',
        "Odd name",
    ):
        assert await ask(f"TABLE_EXISTS('{name}')") is True, name
    for name in ("", "other.plain", "a.b.c.d", "plain; DROP TABLE plain", '"'):
        assert await ask(f"TABLE_EXISTS('{name}')") is False, name


@everywhere
async def test_maxcompute_partitions(ask, connection):
    await run(
        connection,
        "CREATE TABLE IF NOT EXISTS foo (id BIGINT NOT NULL PRIMARY KEY COMMENT 'key', code STRING,"
        " weight DOUBLE) COMMENT 'parts' PARTITIONED BY (day STRING COMMENT 'd', shift BIGINT)"
        " TBLPROPERTIES ('transactional'='true') LIFECYCLE 7",
        "CREATE TABLE daily (n INTEGER, ds INTEGER)",
        "CREATE TABLE flat (n INTEGER)",
    )
    with pytest.raises(HeadraceError, match=r"no partition of .*foo.* holds data"):
        await ask("MAX_PT('foo')")
    await run(
        connection,
        "INSERT INTO foo VALUES (1, '007', 1, '20120901', 1), (1, 'x', 2, '20120902', 2)",
        "INSERT INTO daily VALUES (1, 9), (2, 10)",
    )
    assert await ask("(SELECT min(code) FROM foo)") == "007"
    assert await ask("MAX_PT('foo')") == "20120902"
    assert await ask("MAX_PT('daily')") == "9"
    assert await ask("PARTITION_EXISTS('foo', '20120901', '1')") is True
    assert await ask("PARTITION_EXISTS('foo', '20120901', '2')") is False
    assert await ask("PARTITION_EXISTS('daily', 10) AND NOT PARTITION_EXISTS('none', 1)") is True
    with pytest.raises(HeadraceError, match="has no partition column"):
        await ask("MAX_PT('flat')")


@on_postgres
async def test_native_partitions(ask, connection):
    await connection.execute(
        """CREATE TABLE foo (day TEXT, shift INTEGER) PARTITION BY LIST (day);
        CREATE TABLE a PARTITION OF foo FOR VALUES IN ('20120901');
        CREATE TABLE b PARTITION OF foo FOR VALUES IN ('20120902');
        CREATE TABLE c PARTITION OF foo FOR VALUES IN ('20120903') PARTITION BY RANGE (shift);
        CREATE TABLE c1 PARTITION OF c FOR VALUES FROM (1) TO (3);
        CREATE TABLE rest PARTITION OF foo DEFAULT;
        INSERT INTO foo VALUES ('20120901', 1), ('20120902', 1)"""
    )
    assert await ask("MAX_PT('foo')") == "20120902"
    for values, expected in [
        ("'20120903'", True),
        ("'20120903', '2'", True),
        ("'20120903', '3'", False),
        ("'20120904'", False),
    ]:
        assert await ask(f"PARTITION_EXISTS('foo', {values})") is expected


@everywhere
async def test_versions_and_times_of_change_outlive_consumption(ask, connection):
    await run(connection, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
    assert await ask("ARRAY(GET_LATEST_VERSION('t'), GET_LATEST_TIMESTAMP('t'))") == [1, None]
    assert "has no stream" in connection.notices[0]
    stream = StreamDef(Name("s"), "main", TableName("t"))
    await install(stream, connection)
    await run(connection, "INSERT INTO t VALUES (1), (2)", "UPDATE t SET id = 3 WHERE id = 2")
    facts = "ARRAY(GET_LATEST_VERSION('t'), GET_LATEST_VERSION('t', 2), GET_LATEST_TIMESTAMP('t'))"
    before = await ask(facts)
    assert before[:2] == [4, 3]
    assert before[2].year >= 2025
    assert await ask("STREAM_HAS_DATA('S')", streams={"s": stream}) is True
    async with connection.transaction():
        await open_streams([stream], connection)
        await consume_streams([stream], connection)
    assert await ask(facts) == before
    assert await ask("STREAM_HAS_DATA('S')", streams={"s": stream}) is False
    assert await ask("TABLE_NEED_CDC_BUILD('t')") is False
    await run(connection, "ALTER TABLE t ADD v TEXT")
    assert await ask("TABLE_NEED_CDC_BUILD('t')") is True
