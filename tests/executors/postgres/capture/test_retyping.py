"""On PostgreSQL, a change of a column makes a stream stale only if values may have changed."""

import hashlib

import pytest

from engine.executors.postgres.capture import scans
from engine.executors.postgres.capture.retyping import Retyping, read_retyping
from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import WarehouseError
from engine.model.names import Name
from engine.streams.consume import consume_streams, open_streams
from engine.streams.lifecycle import accept_gap, uninstall
from engine.streams.starting import Start
from tests.executors.postgres.capture.cases import PARTITIONED, look, separate_roles, staleness
from tests.support.marks import on_postgres
from tests.support.service import eventually


@pytest.mark.parametrize(
    ("sql", "table", "computed"),
    [
        ("alter table t alter id type bigint", "t", ""),
        ('ALTER TABLE IF EXISTS ONLY a."B" ALTER COLUMN x SET DATA TYPE int8', 'a."B"', ""),
        ('ALTER TABLE t ALTER "X" TYPE numeric(9, 2) USING "X"::numeric(9,2);', "t", ""),
        ("ALTER TABLE t ALTER x TYPE mood USING (x::text::mood)", "t", ""),
        ("ALTER TABLE t ALTER x TYPE int8 USING y, ALTER Y TYPE int8 USING y * 2", "t", "xy"),
        ("ALTER TABLE t ALTER x TYPE text USING x::varchar(2)::text", "t", "x"),
        ("ALTER TABLE t ALTER x TYPE int8, ALTER y SET EXPRESSION AS (1)", "t", "y"),
        ("ALTER TABLE t ADD type text, ALTER type SET DEFAULT 'a'", None, ""),
        ("ALTER TABLE", None, ""),
    ],
)
def test_a_cast_is_told_from_an_expression(sql, table, computed):
    found = read_retyping(list(tokenize(Source(sql))))
    assert found == (table and Retyping(table, frozenset(computed)))


@on_postgres
@pytest.mark.parametrize("partitioned", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_widening_through_headrace_keeps_every_stream_healthy(db, partitioned):
    plain = ("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)", PARTITIONED[-1])
    await db.write(*(PARTITIONED if partitioned else plain), "ALTER TABLE t ADD n INT DEFAULT 5")
    await db.stream()
    await db.stream("other", mode="cdc")
    await db.write("UPDATE t SET n = 6 WHERE id = 1")
    key = "" if partitioned else "ALTER id TYPE BIGINT, "
    await db.through_headrace(f"ALTER TABLE t {key}ALTER n TYPE BIGINT, ALTER v SET DEFAULT 'x'")
    await db.write(f"UPDATE t SET n = {2**40} WHERE id = 1")
    assert (await staleness(db), await staleness(db, "other")) == ("", "")
    assert await db.take("n, metadata$action") == [(2**40, "INSERT"), (5, "DELETE")]


@on_postgres
@pytest.mark.slow
async def test_only_a_cast_that_keeps_values_is_trusted(db):
    await db.write("CREATE TABLE t (a INTEGER, b INTEGER); INSERT INTO t VALUES (1, 2)")
    await db.stream()
    for change, is_stale in [
        ("a TYPE BIGINT, ALTER b TYPE BIGINT", False),
        ("a TYPE NUMERIC(9, 2) USING a::NUMERIC(9, 2)", False),
        ("a TYPE NUMERIC(9, 1)", True),
        ("a TYPE NUMERIC(9, 3), ALTER b TYPE BIGINT USING b + 1", True),
        ("b TYPE NUMERIC USING b * 2", True),
        ("a TYPE TEXT", False),
        ("a TYPE VARCHAR(2) USING a::VARCHAR(2)", True),
    ]:
        await db.through_headrace(f"ALTER TABLE t ALTER {change}")
        assert bool(await staleness(db)) == is_stale, change
        await accept_gap(db.streams["s"], db.ours)
    with pytest.raises(WarehouseError, match="cannot be cast"):
        await db.through_headrace("ALTER TABLE t ALTER b TYPE DATE")
    assert not db.ours.in_transaction


@on_postgres
async def test_an_enum_that_is_swapped_through_headrace_leaves_it_healthy(db):
    await db.write("CREATE TYPE mood AS ENUM ('a', 'z'); CREATE TABLE t (v mood DEFAULT 'a')")
    await db.stream()
    await db.write("INSERT INTO t VALUES ('a')")
    async with db.ours.transaction():
        for statement in [
            "ALTER TYPE mood RENAME TO mood_old",
            "CREATE TYPE mood AS ENUM ('a', 'b')",
            "ALTER TABLE t ALTER v DROP DEFAULT",
            "ALTER TABLE t ALTER v TYPE mood USING v::text::mood",
            "ALTER TABLE t ALTER v SET DEFAULT 'b'",
            "DROP TYPE mood_old",
        ]:
            await db.through_headrace(statement)
    await db.write("INSERT INTO t DEFAULT VALUES")
    assert not await staleness(db)
    assert await db.take("v") == [("a",), ("b",)]


@on_postgres
async def test_a_truncate_or_a_vacuum_is_not_taken_for_a_rewrite(db):
    await db.write("CREATE TABLE t (id INTEGER, v TEXT, code VARCHAR(3))")
    await db.stream()
    for statements in [
        ("ALTER TABLE t ALTER v SET DEFAULT 'x'; TRUNCATE t; INSERT INTO t VALUES (1)",),
        ("ALTER TABLE t ALTER v SET NOT NULL", "VACUUM FULL t"),
        ("ALTER TABLE t ALTER code TYPE VARCHAR(30)", "TRUNCATE t"),
    ]:
        await db.write(*statements)
        assert not await staleness(db), statements
    await db.write("INSERT INTO t VALUES (2)")
    await db.write("ALTER TABLE t ALTER v TYPE TEXT USING upper(v)", "TRUNCATE t")
    assert 'rewrote column "v"' in await staleness(db)


USING = "ALTER TABLE t ALTER {} TYPE INTEGER USING -{}"
RENAME = "ALTER TABLE t RENAME v TO w"
VOLATILE = "ALTER TABLE t ADD r FLOAT DEFAULT random()"


async def is_stale_after(db, columns, statements):
    """The table's rows are newer than the stream, and have been consumed."""
    await db.write(f"CREATE TABLE t (id INTEGER, {columns})")
    stream = await db.stream()
    await db.write("INSERT INTO t (id, v) VALUES (1, 1), (2, 2)")
    await db.take("id")
    await db.write(*statements)
    await db.take("id")
    reason = await staleness(db)
    await uninstall(stream, db.ours)
    await db.write("DROP TABLE t")
    return bool(reason)


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "cover"),
    [
        *(
            (columns, cover)
            for columns in ("v INTEGER", "v INTEGER, toasted TEXT")
            for cover in ("ALTER TABLE t ADD x INTEGER", "TRUNCATE t", "VACUUM FULL t")
        ),
        ("v INTEGER, toasted TEXT", "DELETE FROM t"),
        ("v INTEGER NOT NULL", "ALTER TABLE t ADD at TIMESTAMPTZ DEFAULT now()"),
        *((f"v INTEGER {more}", VOLATILE) for more in ("DEFAULT 0", "UNIQUE", "CHECK (v <> 0)")),
    ],
)
async def test_a_rewrite_is_not_hidden_by_a_rename_and_other_ddl(db, columns, cover):
    assert await is_stale_after(db, columns, [USING.format("v", "v"), RENAME, cover])
    assert await is_stale_after(db, columns, [cover, RENAME, USING.format("w", "w")]) or (
        cover.startswith(("TRUNCATE", "DELETE"))  # it then had no rows to change
    )
    assert not await is_stale_after(db, columns, [RENAME, cover])
    assert not await is_stale_after(db, columns, [cover, RENAME])


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("table", ["plain", "partitioned", "another role's"])
@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize(
    "cover", [VOLATILE, "UPDATE t SET id = id", "ALTER TABLE t ADD x INT; ALTER TABLE t DROP x"]
)
async def test_a_rewrite_that_the_catalog_hides_is_noticed(db, cover, renamed, table):
    create = ["CREATE TABLE t (id INTEGER)"]
    if table == "partitioned":
        create = [f"{create[0]} PARTITION BY RANGE (id)", "CREATE TABLE p PARTITION OF t DEFAULT"]
    await (separate_roles(db, *create) if table == "another role's" else db.write(*create))
    await db.stream()
    await db.write("INSERT INTO t VALUES (1), (2)")
    for column, rewrite in [("u", "VACUUM FULL t"), ("v", USING.format("v", "v"))]:
        await db.write(f"ALTER TABLE t ADD {column} INTEGER DEFAULT 7")
        await db.write(
            f"ALTER TABLE t ALTER {column} DROP DEFAULT", "ALTER TABLE t DROP IF EXISTS r"
        )
        await db.take("id")
        await db.write(rewrite, *[f"ALTER TABLE t RENAME {column} TO {column}2"] * renamed, cover)
        await db.take("id")
        reason = await staleness(db)
        assert 'rewrote column "v' in reason if column == "v" else not reason


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (id)", ", gone INT, PRIMARY KEY (id, k)"])
async def test_so_is_one_that_only_makes_values_change_places(db, key):
    swap = "ALTER TABLE t ALTER v TYPE INTEGER USING 3 - v; ALTER TABLE t DROP IF EXISTS gone"
    assert await is_stale_after(db, f"v INTEGER, k SERIAL{key}", [swap, RENAME, VOLATILE])


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        ("v TYPE BIGINT, ALTER id TYPE SMALLINT", False),
        ("v TYPE INTEGER USING v + 0", False),
        ("v TYPE BIGINT USING v + 4294967296", True),
        ("v TYPE BOOLEAN USING v::boolean", True),
        ("v TYPE INTEGER USING nullif(v, 2)", True),
    ],
)
async def test_another_clients_rewrite_is_judged_by_the_values(db, change, is_stale):
    assert await is_stale_after(db, "v INTEGER", [f"ALTER TABLE t ALTER {change}"]) is is_stale


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("key", ["", ", PRIMARY KEY (id)"])
@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        ("ALTER x TYPE TEXT USING x || '!'", True),
        ("ALTER x TYPE BOOLEAN USING x = '2'", True),
        ("ALTER x TYPE INTEGER USING x::int", False),
        ("ADD r FLOAT DEFAULT random()", False),
    ],
)
async def test_a_column_that_is_added_filled_and_rewritten_at_once(db, key, change, is_stale):
    migration = ["ALTER TABLE t ADD x TEXT", "UPDATE t SET x = id", f"ALTER TABLE t {change}"]
    later = "UPDATE t SET v = 5 WHERE id = 1"
    assert await is_stale_after(db, f"v INTEGER{key}", [*migration, later]) is is_stale


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("column", ["v INTEGER", "v INTEGER UNIQUE"])
async def test_with_no_sums_only_the_catalog_can_rule_a_rewrite_out(db, monkeypatch, column):
    monkeypatch.setattr(scans, "_SUMMED_AT_ONCE_BYTES", -1)
    assert await is_stale_after(db, column, [RENAME, VOLATILE]) is ("UNIQUE" not in column)


@on_postgres
@pytest.mark.slow
async def test_a_rewrite_that_cannot_be_audited_makes_it_stale(stocked, monkeypatch):
    await stocked.stream()
    monkeypatch.setattr(scans, "_MOST_SECONDS", 0)
    await stocked.write("ALTER TABLE t ALTER id TYPE BIGINT")
    assert "It was not audited: the scan takes too long" in await staleness(stocked)


@on_postgres
@pytest.mark.slow
async def test_the_service_sums_a_large_table_and_audits_its_rewrite(
    serve, connection, monkeypatch
):
    monkeypatch.setattr(scans, "_SUMMED_AT_ONCE_BYTES", -1)
    monkeypatch.setattr("engine.scheduling.streams.upkeep.ROUND_SECONDS", 0.01)
    monkeypatch.setattr("engine.scheduling.streams.upkeep._REST_FACTOR", 0)
    service = await serve()
    await service.sql(
        "CREATE TABLE t (v INT); INSERT INTO t VALUES (1); CREATE STREAM s ON TABLE t"
    )
    [(stream,)] = await connection.fetch("SELECT id FROM headrace.streams")
    summed = f"SELECT 1 FROM headrace.stream_{stream}_tally WHERE hint <> ''"
    await eventually(lambda: connection.fetch(summed))
    await connection.execute(f"{USING.format('v', 'v')}; {RENAME}; {VOLATILE}")
    stale = "SELECT 1 FROM headrace.streams s WHERE s::text LIKE '%rewrote column%'"
    await eventually(lambda: connection.fetch(stale))


@on_postgres
@pytest.mark.slow
async def test_changes_of_columns_cause_no_scan(stocked, monkeypatch):
    db = stocked
    monkeypatch.setattr(scans, "_REST_FACTOR", 0)
    await db.stream()
    monkeypatch.delattr(scans, "_measure")
    for change in ["ADD x INTEGER DEFAULT 7", "RENAME x TO y", "ALTER v TYPE VARCHAR", "DROP y"]:
        await db.write(f"ALTER TABLE t {change}", "UPDATE t SET v = v || '!'")
        assert not await staleness(db), change


@on_postgres
@pytest.mark.slow
@pytest.mark.parametrize("value", ["v", "upper(v)"])
@pytest.mark.parametrize(("name", "start"), [("copy", Start(Name("s"))), ("s", Start(version=3))])
async def test_a_stream_that_starts_from_another_settles_its_doubts(stocked, name, start, value):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "DELETE FROM t WHERE id = 1")
    await db.write(
        "DELETE FROM t WHERE id = 2", f"ALTER TABLE t ALTER v TYPE TEXT USING {value} || ''"
    )
    await db.stream(name, mode="cdc", start=start)
    assert ('rewrote column "v"' in await staleness(db, name)) is (value != "v")


@on_postgres
@pytest.mark.slow
async def test_values_of_a_column_that_were_consumed_before_it_was_followed_are_no_change(stocked):
    db = stocked
    streams = [await db.stream()]
    async with db.ours.transaction():
        await db.ours.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        await open_streams(streams, db.ours)
        await db.ours.execute("ALTER TABLE t ADD x INTEGER; UPDATE t SET x = 1")
        await db.ours.execute(f"UPDATE headrace.streams SET upto = {2**60}")
        await consume_streams(streams, db.ours)
    await look(db)
    await db.write("ALTER TABLE t RENAME x TO y", VOLATILE)
    assert not await staleness(db)


@on_postgres
async def test_a_rewrite_is_noticed_in_a_column_that_was_added_with_a_default(stocked):
    db = stocked
    await db.write("ALTER TABLE t ADD n INTEGER DEFAULT 7", "ALTER TABLE t ALTER n DROP DEFAULT")
    await db.stream()
    await db.write(USING.format("n", "n"), "ALTER TABLE t ADD x INTEGER")
    assert 'rewrote column "n"' in await staleness(db)


@on_postgres
async def test_a_change_to_every_column_is_not_taken_for_joining_a_parent(db):
    await db.write("CREATE TABLE t (a INTEGER, b INTEGER)")
    await db.stream()
    await db.write("ALTER TABLE t ADD PRIMARY KEY (a, b), ADD c INTEGER")
    assert not await staleness(db)


@on_postgres
async def test_a_row_id_is_the_same_whatever_the_readers_settings(db):
    await db.write("CREATE TABLE t (at TIMESTAMPTZ, b BYTEA, PRIMARY KEY (at, b))")
    await db.stream()
    await db.write("INSERT INTO t VALUES ('2026-03-01 12:00Z', 'a')")
    expected = [(hashlib.md5(rb'("2026-03-01 12:00:00+00","\\x61")').hexdigest(),)]
    assert await db.peek("metadata$row_id") == expected
    await db.write("SET TimeZone = 'Asia/Shanghai'; SET DateStyle = German")
    await db.write("SET bytea_output = escape")
    assert await db.peek("metadata$row_id") == expected
    await uninstall(db.streams["s"], db.ours)
    assert not await db.app.fetch("SELECT 1 FROM pg_proc WHERE proname LIKE 'stream\\_%'")
