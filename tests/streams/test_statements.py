"""Which statements consume a stream, and how pasted SQL is mended."""

import pytest

from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.streams import StreamDef
from engine.streams.references import streams_read
from tests.support.marks import everywhere

STREAMS = {name.key: StreamDef(name, "main") for name in (Name("s"), Name("z", "ops"))}


def consumed(sql):
    return [stream.name.name for stream in streams_read(list(tokenize(Source(sql))), STREAMS)]


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t SELECT * FROM S WHERE 0 = 1",
        'INSERT INTO t SELECT * FROM hire.public."s" x',
        "INSERT INTO t TABLE s",
        "INSERT INTO t SELECT * FROM a JOIN b USING (id), s",
        "INSERT INTO t SELECT * FROM a LEFT JOIN b ON a.x = b.x, (s JOIN c ON true)",
        "INSERT INTO t SELECT * FROM (SELECT 1) q, unnest(q.x) WITH ORDINALITY u, s",
        "INSERT INTO t VALUES ((SELECT count(*) FROM main.s))",
        "UPDATE t SET v = s.v FROM s WHERE s.id = t.id",
        "DELETE FROM t USING a, s",
        "UPDATE t, s SET t.v = s.v",
        "UPDATE s JOIN t USING (id) SET t.v = s.v",
        "DELETE t FROM t STRAIGHT_JOIN s",
        "DELETE FROM t WHERE id IN s",
        "MERGE INTO t USING s ON s.id = t.id WHEN MATCHED THEN DELETE",
        "MERGE INTO t USING (SELECT * FROM s) x ON true WHEN MATCHED THEN DELETE",
        "WITH s AS (SELECT * FROM s) INSERT INTO t SELECT * FROM s",
        "WITH d AS (DELETE FROM t USING s RETURNING 1) SELECT * FROM d",
        "WITH d AS (SELECT * FROM s) UPDATE t SET v = 1",
        "CREATE TEMP TABLE copy AS SELECT * FROM s",
        "SELECT * INTO copy FROM s",
        "REPLACE INTO t SELECT * FROM s",
        "EXPLAIN ANALYZE UPDATE t SET v = 1 FROM s",
        "EXPLAIN (ANALYZE, BUFFERS) INSERT INTO t SELECT * FROM s",
    ],
)
def test_consumes(sql):
    assert consumed(sql) == ["s"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM s",
        "SELECT count(*) INTO @n FROM s",
        "INSERT INTO t SELECT 1 FROM a ON DUPLICATE KEY UPDATE a = 1, s = 2",
        "WITH x AS (SELECT (replace(v, 'a', 'b')) FROM s) SELECT * FROM x FOR UPDATE",
        "CREATE VIEW v AS SELECT * FROM s",
        "CREATE TABLE copy AS SELECT * FROM s WITH NO DATA",
        "EXPLAIN INSERT INTO t SELECT * FROM s",
        "EXPLAIN (ANALYZE false) INSERT INTO t SELECT * FROM s",
        "INSERT INTO t (a, s) SELECT a, s FROM other s ORDER BY a, s",
        "INSERT INTO t SELECT 's' /* FROM s */ FROM elsewhere.s, z, s(1)",
        "INSERT INTO t SELECT extract(year FROM s), a IS DISTINCT FROM s FROM a JOIN b USING (s)",
        "INSERT INTO t SELECT position('a' IN s) FROM (VALUES (1, 2)) v (a, s)",
        "INSERT INTO t SELECT 1 FROM a ON CONFLICT (id) DO UPDATE SET a = 1, s = 2",
        "WITH a AS (SELECT 1), s (n) AS (SELECT 2) INSERT INTO t SELECT * FROM s",
        "WITH RECURSIVE s AS (SELECT 1 UNION SELECT 1 FROM s) DELETE FROM t",
    ],
)
def test_does_not_consume(sql):
    assert consumed(sql) == []


def test_a_stream_in_a_schema():
    assert consumed("INSERT INTO t SELECT * FROM OPS.z, s, s") == ["z", "s"]


@everywhere
async def test_isupdate_may_be_compared_with_text(stocked):
    await stocked.stream()
    await stocked.write("UPDATE t SET v = 'A' WHERE id = 1", "INSERT INTO t VALUES (4, 'd')")
    for test, rows in [
        ("METADATA$ISUPDATE = 'TRUE'", 2),
        ("'false' = x.metadata$isupdate", 1),
        ("x.METADATA$ISUPDATE <> 'True'", 1),
        ("METADATA$ISUPDATE IN ('TRUE', 'FALSE')", 3),
        ("CASE METADATA$ISUPDATE WHEN 'FALSE' THEN 0 WHEN 'TRUE' THEN 1 END = 1", 2),
        ("SYSTEM$STREAM_HAS_DATA('S') AND CURRENT_TIMESTAMP( ) >= CURRENT_DATE()", 3),
    ]:
        sql = f"SELECT count(*) FROM hire.public.s x WHERE {test}"
        assert await stocked.through_headrace(sql) == [(rows,)], test


async def test_set_may_name_its_table(stocked, dialect):
    await stocked.through_headrace("UPDATE t AS x SET x.v = x.v || '!', x.id = 11 WHERE x.id = 1")
    merge = (
        "MERGE INTO t x USING (SELECT 2 AS id) n ON x.id = n.id WHEN MATCHED THEN UPDATE"
        " SET x.v = CASE WHEN x.id = 2 THEN 'B' END, x.id = 12"
    )
    if dialect == "sqlite":
        with pytest.raises(HeadraceError, match=r"SQLite has no MERGE.*ON CONFLICT"):
            await stocked.through_headrace(merge)
    else:
        await stocked.through_headrace(merge)
        assert (12, "B") in await stocked.peek("*", "t")
    assert (11, "a!") in await stocked.peek("*", "t")


@everywhere
async def test_maxcompute_words_are_left_alone_where_they_are_names(db):
    await db.through_headrace("CREATE TABLE t (lifecycle INTEGER, tblproperties TEXT)")
    await db.through_headrace("CREATE TABLE u tblproperties ('a'='b') AS SELECT lifecycle FROM t")
    assert await db.peek("lifecycle", "u") == []


@pytest.mark.parametrize(
    "rest", ["() PARTITIONED BY (d STRING) x", "(a INT) PARTITIONED BY (", "LIFECYCLE"]
)
async def test_a_malformed_create_table_gets_the_warehouses_error(db, rest):
    with pytest.raises(HeadraceError, match=r"syntax error|incomplete input"):
        await db.through_headrace(f"CREATE TABLE t {rest}")
