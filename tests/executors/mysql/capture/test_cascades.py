"""Rows that foreign keys change on MySQL, which fires no trigger for them."""

import asyncio

import pytest

from engine.model.errors import HeadraceError
from engine.streams.lifecycle import accept_gap, uninstall
from tests.executors.mysql.capture.support import login, stale, triggers
from tests.support.marks import on_mysql

pytestmark = on_mysql
CDC = "id, p, __meta_op_type, __meta_is_update"


async def family(db, rules):
    await db.write(
        "CREATE TABLE p (id VARCHAR(5) PRIMARY KEY); INSERT INTO p VALUES ('a'), ('b')",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, p VARCHAR(5), v INTEGER,"
        f" CONSTRAINT fk FOREIGN KEY (p) REFERENCES p (id) {rules})",
        "INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0)",
    )


async def test_each_action_shows_as_what_it_did(db):
    await family(db, "ON DELETE SET NULL ON UPDATE CASCADE")
    stream = await db.stream(mode="cdc")
    await db.write("UPDATE p SET id = 'A' WHERE id = 'a'", "DELETE FROM p WHERE id = 'b'")
    assert await db.take(CDC) == [(1, "A", 1, 1), (1, "a", 0, 1), (2, "b", 0, 1), (2, None, 1, 1)]
    assert await stale(db) is None
    await uninstall(stream, db.ours)
    assert await triggers(db) == []


@pytest.mark.slow
async def test_a_key_of_several_columns_passes_on_only_what_changed(db):
    await db.write(
        "CREATE TABLE top (id INTEGER PRIMARY KEY); INSERT INTO top VALUES (1)",
        "CREATE TABLE p (top INTEGER, n INTEGER, PRIMARY KEY (top, n),"
        " FOREIGN KEY (top) REFERENCES top (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        "CREATE TABLE t (top INTEGER, n INTEGER, twice INTEGER AS (id * 2), id INTEGER INVISIBLE,"
        " FOREIGN KEY (top, n) REFERENCES p (top, n) ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO p VALUES (1, 1), (1, 2)",
        "INSERT INTO t (top, n, id) VALUES (1, 1, 4), (1, 2, 5)",
    )
    await db.stream()
    await db.write("UPDATE top SET id = 7", "UPDATE p SET n = 3 WHERE n = 2")
    assert await db.take("top, n, twice, id") == [
        (1, 1, 8, 4),
        (1, 2, 10, 5),
        (7, 1, 8, 4),
        (7, 3, 10, 5),
    ]
    await db.write("DELETE top FROM top JOIN t ON t.top = top.id")
    assert await db.take("twice, metadata$action") == [(10, "DELETE"), (8, "DELETE")]


async def test_a_table_that_references_itself(db):
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, p INTEGER,"
        " FOREIGN KEY (p) REFERENCES t (id) ON DELETE SET NULL ON UPDATE CASCADE)",
        "INSERT INTO t VALUES (1, 1), (2, 1), (3, 2), (4, 3)",
    )
    await db.stream()
    await db.write("DELETE FROM t WHERE id < 4 ORDER BY id + 0")
    assert await db.take("id, p, metadata$action") == [
        (1, 1, "DELETE"),
        (2, 1, "DELETE"),
        (3, 2, "DELETE"),
        (4, 3, "DELETE"),
        (4, None, "INSERT"),
    ]


async def test_a_cycle_is_refused_and_makes_a_stream_that_is_there_stale(db):
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY, p INTEGER)")
    stream = await db.stream()
    await db.write("ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE")
    with pytest.raises(HeadraceError, match="in a cycle"):
        await db.stream("other")
    await db.stream("inserts", mode="append_only")
    await db.write("INSERT INTO t VALUES (1, NULL)")
    assert await db.take("id") == [(1,)]
    await accept_gap(stream, db.ours)
    assert "in a cycle" in await stale(db)


@pytest.mark.parametrize("missed", [False, True])
async def test_a_key_that_is_added_later(db, missed):
    await family(db, "")
    await db.stream()
    await db.write(
        "ALTER TABLE t DROP FOREIGN KEY fk",
        "ALTER TABLE t ADD FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL",
        "DELETE FROM p WHERE id = 'b'" if missed else "DO 0",
    )
    assert await db.take("id") == []
    await db.write("DELETE FROM p WHERE id = 'a'")
    assert await db.take("id, p") == [(1, "a"), (1, None)]
    assert bool(await stale(db)) is missed


@pytest.mark.parametrize(
    ("change", "is_missed"),
    [
        ("ALTER TABLE t DROP FOREIGN KEY fk", False),
        ("ALTER TABLE t DROP v", True),
        ("ALTER TABLE p RENAME COLUMN id TO code", True),
        ("RENAME TABLE t TO moved", True),
    ],
)
@pytest.mark.slow
async def test_a_change_of_schema_never_fails_a_write_to_the_parent(db, change, is_missed):
    await family(db, "ON DELETE CASCADE")
    await db.stream()
    await db.write(change, "DELETE FROM p")
    assert await db.take("id") == []
    assert bool(await stale(db)) is is_missed


async def test_a_cascade_is_captured_though_its_index_has_another_name(db):
    await family(db, "ON DELETE CASCADE")
    await db.stream()
    await db.write("ALTER TABLE t RENAME INDEX fk TO other", "DELETE FROM p")
    assert await db.take("id") == [(1,), (2,)]
    assert await stale(db) is None


@pytest.mark.slow
async def test_a_trigger_of_the_applications_that_deletes_the_children_first(db):
    await family(db, "ON DELETE CASCADE")
    await db.stream(mode="cdc")
    await db.write(
        "CREATE TRIGGER own BEFORE DELETE ON p FOR EACH ROW DELETE FROM t WHERE p = OLD.id"
    )
    await db.take("id")
    await db.write("DELETE FROM p")
    assert await db.take("id") == [(1,), (2,)]


@pytest.mark.parametrize("rule", ["CASCADE", "SET NULL"])
async def test_one_statement_deletes_a_parent_and_its_child(db, rule):
    await family(db, f"ON DELETE {rule}")
    await db.stream()
    await db.write("DELETE p, t FROM p JOIN t ON t.p = p.id WHERE p.id = 'a'")
    taken = await db.take("id, p, metadata$action")
    left = [(*row, "INSERT") for row in await db.app.fetch("SELECT id, p FROM t WHERE id = 1")]
    if reason := await stale(db):
        assert (rule, "both the parent and the child" in reason) == ("SET NULL", True)
    else:
        assert taken == [(1, "a", "DELETE"), *left]


@pytest.mark.slow
async def test_the_application_may_lock_a_table_and_write_it(db):
    await family(db, "ON DELETE CASCADE ON UPDATE CASCADE")
    await db.stream()
    for table, statement in [
        ("t", "INSERT INTO t VALUES (3, 'a', 0)"),
        ("t", "UPDATE t SET v = 1"),
        ("t", "DELETE FROM t WHERE id = 3"),
        ("p", "UPDATE p SET id = 'c' WHERE id = 'a'"),
        ("p", "DELETE FROM p WHERE id = 'b'"),
    ]:
        await db.write(f"LOCK TABLES {table} WRITE", statement, "UNLOCK TABLES")
        assert await db.take("id")
        assert await stale(db) is None


async def test_a_consumer_may_delete_parents(db):
    await family(db, "ON DELETE CASCADE")
    await db.stream()
    await db.write("INSERT INTO t VALUES (3, 'a', 0)")
    await db.through_headrace("DELETE FROM p WHERE id IN (SELECT p FROM s)")
    assert await db.take("id, metadata$action") == [(1, "DELETE")]


async def test_a_missing_grant_on_the_parent_refuses_the_stream(db, mariadb):
    far = f"{db.app.database}_far"
    await db.write(
        f"CREATE DATABASE {far}; CREATE TABLE {far}.p (id INTEGER PRIMARY KEY)",
        f"CREATE TABLE t (p INTEGER, FOREIGN KEY (p) REFERENCES {far}.p (id) ON DELETE CASCADE)",
    )
    async with login(db, mariadb) as user:
        with pytest.raises(HeadraceError, match="hidden from this login"):
            await db.stream()
        await db.write(f"GRANT SELECT ON {far}.p TO {user}")
        with pytest.raises(HeadraceError, match="TRIGGER and LOCK TABLES"):
            await db.stream()
        assert await triggers(db) == []


async def test_writers_of_parents_and_children_do_not_wait_for_each_other(db, warehouse):
    await family(db, "ON DELETE CASCADE")
    await db.write("INSERT INTO p VALUES ('m'), ('x'), ('z'); INSERT INTO t VALUES (9, 'x', 0)")
    await db.stream()
    async with warehouse.connect() as other, asyncio.timeout(20):
        for session, parent in ((db.app, "a"), (other, "x")):
            await session.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN")
            await session.execute(f"DELETE FROM p WHERE id = '{parent}'")
        await other.commit()
        await db.app.commit()
    assert await db.take("id") == [(1,), (9,)]
