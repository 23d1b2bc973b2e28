"""What each mode shows, for every way in which a table can be written."""

import pytest

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.streams.lifecycle import uninstall
from engine.streams.starting import Start
from engine.streams.status import has_data
from tests.support.marks import everywhere, on_postgres, on_sqlite

CHANGE = "id, v, metadata$action, metadata$isupdate"
CDC = "id, v, __meta_op_type, __meta_is_update"


@everywhere
async def test_the_four_modes_show_the_same_history_each_in_its_way(stocked):
    db = stocked
    for mode in ("standard", "append_only", "append", "cdc"):
        await db.stream(mode, mode=mode)
    await db.write(
        "INSERT INTO t VALUES (4, 'd'), (5, 'e'), (6, 'f')",
        "UPDATE t SET v = 'A' WHERE id = 1",
        "UPDATE t SET v = 'E' WHERE id = 5",
        "DELETE FROM t WHERE id = 6",
        "DELETE FROM t WHERE id = 2",
        "UPDATE t SET v = v WHERE id = 3",
    )
    assert await db.peek(CHANGE, "standard") == [
        (1, "A", "INSERT", True),
        (1, "a", "DELETE", True),
        (2, "b", "DELETE", False),
        (4, "d", "INSERT", False),
        (5, "E", "INSERT", False),
    ]
    assert await db.peek(CHANGE, "append_only") == [
        (4, "d", "INSERT", False),
        (5, "e", "INSERT", False),
        (6, "f", "INSERT", False),
    ]
    assert await db.peek("*", "append") == [(1, "A"), (4, "d"), (5, "E")]
    assert (await db.app.fetch(f"SELECT {CDC} FROM cdc"))[3:] == [
        (1, "a", 0, 1),
        (1, "A", 1, 1),
        (5, "e", 0, 1),
        (5, "E", 1, 1),
        (6, "f", 0, 0),
        (2, "b", 0, 0),
        (3, "c", 0, 1),
        (3, "c", 1, 1),
    ]
    ids = "id, metadata$row_id"
    assert (await db.peek(ids, "append_only"))[:2] == (await db.peek(ids, "standard"))[3:]
    assert len({row_id for _, row_id in await db.peek(ids, "standard")}) == 4


@everywhere
async def test_a_table_without_a_key_keeps_its_duplicates_apart(db):
    await db.write(
        "CREATE TABLE t (id INTEGER, v JSON)",
        "INSERT INTO t VALUES (1, NULL), (1, NULL), (2, '[]')",
    )
    await db.stream()
    await db.write(
        "DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES (3, NULL), (3, NULL), (1, NULL)",
        "UPDATE t SET v = '[1]' WHERE id = 2",
    )
    assert await db.take(CHANGE) == [
        (1, None, "DELETE", False),
        (2, "[1]", "INSERT", True),
        (2, "[]", "DELETE", True),
        (3, None, "INSERT", False),
        (3, None, "INSERT", False),
    ]


@everywhere
async def test_streams_are_independent_and_the_last_drop_leaves_nothing(stocked, dialect):
    db = stocked
    first, second = await db.stream("s"), await db.stream("other")
    await db.write("INSERT INTO t VALUES (4, 'd')")
    assert await db.take("id") == [(4,)]
    assert await uninstall(first, db.ours) == 0
    await db.write("INSERT INTO t VALUES (5, 'e')")
    assert await db.peek("id", "other") == [(4,), (5,)]
    assert await uninstall(second, db.ours) == 2
    left = {
        "sqlite": "SELECT name FROM sqlite_master WHERE tbl_name NOT IN ('_headrace_streams')",
        "mysql": "SELECT trigger_name FROM information_schema.triggers"
        " WHERE trigger_schema = DATABASE() UNION SELECT table_name FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_name <> '_headrace_streams'",
        "postgresql": "SELECT tgname FROM pg_trigger UNION SELECT proname FROM pg_proc"
        " WHERE pronamespace = 'headrace'::regnamespace UNION SELECT relname FROM pg_class WHERE"
        " relkind IN ('r', 'v') AND relname <> 'streams'"
        " AND relnamespace::regnamespace::text IN ('public', 'headrace')",
    }
    assert await db.app.fetch(left[dialect]) == [("t",)]


@everywhere
async def test_names_that_need_quotes_stay_names(db):
    await db.write(
        'CREATE TABLE "It\'s; $$ %s" ("n" INTEGER PRIMARY KEY, "a""b\'" CHAR(1) UNIQUE, '
        '"_n" TEXT, "金额 $1" TEXT, "source" TEXT)'
    )
    await db.stream(table="It's; $$ %s")
    await db.write("INSERT INTO \"It's; $$ %s\" VALUES (1, 'x', 'y', 'z', 'w')")
    await db.write('ALTER TABLE "It\'s; $$ %s" ADD "more\\" TEXT')
    await db.write('UPDATE "It\'s; $$ %s" SET "more\\" = \'m\'')
    assert [row[:6] for row in await db.take("*")] == [(1, "x", "y", "z", "w", "m")]


async def test_a_trigger_that_stamps_rows_does_not_confuse_the_net(stocked, dialect):
    db = stocked
    await db.stream()
    stamp = "UPDATE t SET v = NEW.v || '!' WHERE id = NEW.id AND NEW.v NOT LIKE '%!';"
    if dialect == "sqlite":
        await db.write(f"CREATE TRIGGER stamp AFTER UPDATE ON t BEGIN {stamp} END")
    else:
        await db.write(
            "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql"
            f" AS $$BEGIN {stamp} RETURN NULL; END$$",
            "CREATE TRIGGER stamp AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION stamp()",
        )
    await db.write("UPDATE t SET v = 'x' WHERE id = 1")
    assert await db.take(CHANGE) == [(1, "a", "DELETE", True), (1, "x!", "INSERT", True)]


@everywhere
async def test_changes_that_cancel_out_are_not_data(stocked):
    stream = await stocked.stream()
    await stocked.write("INSERT INTO t VALUES (4, 'd')")
    assert await has_data(stream, stocked.ours)
    await stocked.write("DELETE FROM t WHERE id = 4")
    assert not await has_data(stream, stocked.ours)
    await stocked.write("DELETE FROM t WHERE id = 1")
    assert await has_data(stream, stocked.ours)


@everywhere
async def test_initial_rows_come_alone_and_changes_follow(stocked):
    await stocked.stream(show_initial_rows=True)
    await stocked.write("UPDATE t SET v = 'A' WHERE id = 1")
    assert await stocked.take("v") == [("a",), ("b",), ("c",)]
    assert await stocked.take(CHANGE) == [(1, "A", "INSERT", True), (1, "a", "DELETE", True)]


@everywhere
@pytest.mark.slow
async def test_a_stream_starts_where_another_has_kept_the_changes(stocked):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "UPDATE t SET v = 'B' WHERE id = 2")
    await db.stream("everything", mode="append", start=Start(version=1))
    await db.stream("beside", mode="append", start=Start(stream=Name("s")))
    await db.stream("inserts", mode="append_only", start=Start(stream=Name("s")))
    await db.stream("second", mode="append", start=Start(version=2))
    await db.stream("latest", mode="append", start=Start(version=3))
    assert await db.peek("v", "everything") == [("B",), ("a",), ("c",), ("d",)]
    assert await db.peek("v", "beside") == [("B",), ("d",)]
    assert await db.peek("v", "inserts") == [("d",)]
    assert await db.peek("v", "second") == [("B",)]
    assert await db.peek("v", "latest") == []
    for start, why in [
        (Start(version=4), "only at version 3"),
        (Start(instant=1), "no stream has kept the changes"),
        (Start(stream=Name("inserts")), "is append-only"),
    ]:
        with pytest.raises(HeadraceError, match=why):
            await db.stream("refused", start=start)
    await db.write("CREATE TABLE refused (id INTEGER)", "DELETE FROM t")


@on_postgres
async def test_truncate_merge_and_copy_are_captured(stocked):
    db = stocked
    await db.stream()
    await db.write(
        "MERGE INTO t USING (VALUES (1), (4)) n (id) ON n.id = t.id"
        " WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n.id, 'd')",
        "INSERT INTO t VALUES (2, 'B') ON CONFLICT (id) DO UPDATE SET v = excluded.v",
    )
    assert await db.take("v, metadata$action") == [
        ("B", "INSERT"),
        ("a", "DELETE"),
        ("b", "DELETE"),
        ("d", "INSERT"),
    ]

    async def lines():
        yield b"7\tg\n"

    await db.write("TRUNCATE t")
    await db.app.copy_in(db.streams["s"].table, ["id", "v"], lines())
    assert await db.take("v, metadata$action") == [
        ("B", "DELETE"),
        ("c", "DELETE"),
        ("d", "DELETE"),
        ("g", "INSERT"),
    ]


@on_postgres
async def test_partitions_are_captured_however_they_are_written(db):
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
    )
    await db.stream()
    await db.stream("only_low", table="low")
    await db.write(
        "CREATE TABLE high (v TEXT, id INTEGER NOT NULL)",
        "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)",
        "INSERT INTO low VALUES (1, 'a')",
        "INSERT INTO high VALUES ('k', 11)",
        "TRUNCATE t",
        "INSERT INTO t VALUES (2, 'b'), (3, 'c'), (12, 'l')",
        "UPDATE t SET id = 13 WHERE id = 3",
    )
    await db.through_headrace("SELECT 1 FROM s")
    assert await db.take("id, v") == [(12, "l"), (13, "c"), (2, "b")]
    assert await db.take("id, v", "only_low") == [(2, "b")]
    await db.write(
        "TRUNCATE high", "ALTER TABLE t ADD w INTEGER", "INSERT INTO high VALUES ('m', 14, 5)"
    )
    assert await db.take("id, w, metadata$action") == [
        (12, None, "DELETE"),
        (13, None, "DELETE"),
        (14, 5, "INSERT"),
    ]
    await db.write("ALTER TABLE t DETACH PARTITION high", "TRUNCATE high")
    await db.through_headrace("SELECT 1 FROM s")
    assert await db.take("id") == []
    assert await db.app.fetch("SELECT 1 FROM pg_trigger WHERE tgrelid = 'high'::regclass") == []


@on_postgres
async def test_neither_we_nor_the_application_need_special_rights(db):
    [(database,)] = await db.app.fetch("SELECT current_database()")
    owner, writer = f"{database}_headrace", f"{database}_app"
    await db.write(
        f"CREATE ROLE {owner}; CREATE ROLE {writer}; CREATE TABLE t (id INTEGER PRIMARY KEY)",
        f"GRANT CREATE ON DATABASE {database} TO {owner}; GRANT CREATE ON SCHEMA public TO {owner}",
        f"GRANT SELECT, TRIGGER ON t TO {owner}; GRANT INSERT, TRUNCATE ON t TO {writer}",
    )
    await db.ours.execute(f"SET ROLE {owner}")
    stream = await db.stream()
    await db.write(f"SET ROLE {writer}; INSERT INTO t VALUES (1); TRUNCATE t; RESET ROLE")
    await db.write(f"ALTER TABLE t ADD v TEXT; SET ROLE {writer}; INSERT INTO t VALUES (2, 'b')")
    assert await db.take("id, v") == [(2, "b")]
    assert await uninstall(stream, db.ours) == 0


@on_sqlite
@pytest.mark.parametrize("recursive", ["ON", "OFF"])
@pytest.mark.parametrize("kind", ["", "WITHOUT ROWID", "STRICT"])
async def test_every_conflict_policy_is_captured(db, kind, recursive):
    await db.write(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT UNIQUE COLLATE NOCASE, w TEXT) {kind}",
        "CREATE UNIQUE INDEX w ON t (lower(w) DESC) WHERE w <> 'any'",
        f"PRAGMA recursive_triggers = {recursive}",
    )
    await db.stream()
    for statement in [
        "INSERT INTO t VALUES (1, 'a', 'any'), (2, 'b', 'any'), (3, 'c', 'x'), (4, 'd', 'y')",
        "INSERT OR REPLACE INTO t VALUES (1, 'a', 'any')",
        "INSERT OR IGNORE INTO t VALUES (2, 'z', 'z')",
        "REPLACE INTO t VALUES (1, 'B', 'X')",
        "INSERT INTO t VALUES (1, 'q', 'q') ON CONFLICT (id) DO UPDATE SET w = 'r'",
        "INSERT INTO t VALUES (5, 'e', 'any'), (6, 'f', 'any')",
        "UPDATE OR IGNORE t SET v = 'e' WHERE id = 6",
        "UPDATE t SET w = 'n' WHERE id = 5",
        "UPDATE OR REPLACE t SET v = 'D' WHERE id = 5",
        "UPDATE OR REPLACE t SET id = 1 WHERE id = 6",
        "DELETE FROM t",
    ]:
        before = set(await db.app.fetch("SELECT * FROM t"))
        await db.write(statement)
        after = set(await db.app.fetch("SELECT * FROM t"))
        expected = [(*row, "DELETE") for row in before - after]
        expected += [(*row, "INSERT") for row in after - before]
        assert await db.take("id, v, w, metadata$action") == sorted(expected, key=repr), statement
