"""On MySQL, what no trigger records is noticed, and a change of schema is exact or noticed."""

from decimal import Decimal

import pytest

from engine.executors.mysql.capture import audit
from engine.executors.mysql.connection import MysqlConnection
from engine.model.errors import WarehouseError
from engine.model.time import SECOND
from engine.streams import registry
from engine.streams.lifecycle import accept_gap
from tests.executors.mysql.capture.support import login, stale, triggers
from tests.support.marks import on_mysql

pytestmark = [on_mysql, pytest.mark.slow]
DIGITS = " UNION ".join(f"SELECT {digit} AS n" for digit in range(10))
PARTITIONED = (
    "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER) PARTITION BY RANGE (id)"
    " (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN (100))"
)


@pytest.fixture
async def large(db, monkeypatch):
    """A table that is too large to audit at every look."""
    monkeypatch.setattr(audit, "SMALL", 20)
    monkeypatch.setattr(audit, "SAME_SECOND_REST", 60 * SECOND)
    await db.write(
        PARTITIONED, f"INSERT INTO t SELECT a.n * 10 + b.n, 0 FROM ({DIGITS}) a, ({DIGITS}) b"
    )
    return db


async def test_truncate_is_noticed_though_the_same_rows_come_back(stocked):
    db = stocked
    stream = await db.stream()
    await db.stream("inserts", mode="append_only")
    await db.write("TRUNCATE t", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    await db.take("id")
    assert "TRUNCATE" in await stale(db)
    assert "TRUNCATE" in await stale(db)
    assert await stale(db, "inserts") is None
    await accept_gap(stream, db.ours)
    assert await stale(db) is None


@pytest.mark.parametrize(
    ("change", "is_missed"),
    [
        ("TRUNCATE t", True),
        ("ALTER TABLE t DROP PARTITION low", True),
        ("ALTER TABLE t TRUNCATE PARTITION low", True),
        (
            "CREATE TABLE o (id INTEGER PRIMARY KEY, v INTEGER);"
            " INSERT INTO o SELECT id, id = 5 FROM t PARTITION (low);"
            " ALTER TABLE t EXCHANGE PARTITION low WITH TABLE o",
            True,
        ),
        ("ALTER TABLE t ADD PARTITION (PARTITION more VALUES LESS THAN (200))", False),
        ("OPTIMIZE TABLE t", False),
    ],
)
async def test_a_large_table_is_audited_when_its_storage_changes(large, change, is_missed):
    await large.stream()
    await large.write("DELETE FROM t WHERE id = 50", change)
    assert bool(await stale(large)) is is_missed


async def test_a_large_table_is_not_scanned_for_ordinary_writes(large, monkeypatch):
    await large.stream()
    await large.write("DELETE FROM t WHERE id = 50")
    monkeypatch.setattr(audit, "_audit", lambda *_: pytest.fail("it was audited"))
    assert await stale(large) is None


async def let_pass(db, seconds):
    """The server's clock cannot be set, so the ledger's times are moved back."""
    ledger = registry.capture_of(db.ours, db.streams["s"].name).ledger
    await ledger.update(f"due_at = due_at - {seconds * SECOND}")


@pytest.mark.parametrize("pause", [0, pytest.param(1, marks=pytest.mark.slow)])
async def test_a_column_that_is_dropped_and_added_again_starts_an_audit(large, mariadb, pause):
    async with login(large, mariadb):
        await large.stream()
        await large.write(f"DO SLEEP({pause})", "ALTER TABLE t DROP v, ADD v INTEGER")
        if not pause:  # in the same second, it may leave no trace
            await let_pass(large, 600)
        assert "dropped and added again" in await stale(large)


@pytest.mark.parametrize(
    ("change", "is_missed"),
    [
        ("DROP a, ADD a INTEGER", True),
        ("DROP c, DROP b, ADD b INTEGER", True),
        ("MODIFY c TEXT, DROP a, ADD a INTEGER AFTER id", True),
        ("MODIFY a INTEGER AFTER b, MODIFY c TEXT", False),
    ],
)
async def test_a_column_keeps_its_values_whatever_becomes_of_the_others(db, change, is_missed):
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER, c INTEGER)",
        "INSERT INTO t VALUES (1, 1, 2, 3)",
    )
    await db.stream()
    await db.write("INSERT INTO t VALUES (2, 4, NULL, 6)")
    await db.take("id")
    await db.write(f"ALTER TABLE t {change}")
    await db.take("id")
    assert bool(await stale(db)) is is_missed


@pytest.mark.parametrize("mode", ["standard", "append_only"])
async def test_a_large_table_is_audited_after_a_rest_though_nothing_left_a_trace(
    db, monkeypatch, mode
):
    monkeypatch.setattr(audit, "SMALL", 2)
    monkeypatch.setattr(audit, "SAME_SECOND_REST", 60 * SECOND)
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    stream = await db.stream(mode=mode)
    # As on a replica, where rows arrive and no trigger fires.
    changes = registry.capture_of(db.ours, stream.name).changes
    await db.write("INSERT INTO t VALUES (4)", f"DELETE FROM {changes}")
    assert await stale(db) is None
    await let_pass(db, 600)
    assert "no trigger firing" in await stale(db)


async def test_truncate_is_noticed_without_the_process_privilege(large, mariadb):
    async with login(large, mariadb):
        await large.stream()
        await large.write("TRUNCATE t")
        assert "TRUNCATE" in await stale(large)


async def test_rows_that_an_exchange_brings_make_an_append_only_stream_stale(db):
    await db.write(PARTITIONED, "CREATE TABLE o (id INTEGER PRIMARY KEY, v INTEGER)")
    await db.stream(mode="append_only")
    await db.write("INSERT INTO t VALUES (11, 0)", "ALTER TABLE t TRUNCATE PARTITION high")
    assert await stale(db) is None
    await db.write("INSERT INTO o VALUES (1, 0); ALTER TABLE t EXCHANGE PARTITION low WITH TABLE o")
    assert "exchanged partition" in await stale(db)


async def test_a_swap_moves_the_stream_and_frees_the_old_table(stocked):
    db = stocked
    await db.stream()
    await db.write("CREATE TABLE t_new LIKE t; RENAME TABLE t TO t_old, t_new TO t")
    await db.take("id")
    await db.write("INSERT INTO t VALUES (4, 'd'); DELETE FROM t_old")
    assert await db.take("id") == [(4,)]
    assert "taken the name" in await stale(db)


@pytest.mark.parametrize("how", ["write", "through_headrace"])
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
async def test_a_column_is_added_and_another_renamed_in_one_step(db, how, key):
    await db.write(f"CREATE TABLE t (id INTEGER {key}, city TEXT); INSERT INTO t VALUES (1, 'Pau')")
    await db.stream()
    await db.write("UPDATE t SET city = 'Dax'")
    await getattr(db, how)("ALTER TABLE t ADD COLUMN k INTEGER, RENAME COLUMN city TO town")
    assert await db.take("town, k") == [("Dax", None), ("Pau", None)]
    assert await stale(db) is None


@pytest.mark.parametrize(
    ("change", "values"),
    [
        ("CHANGE a b INTEGER, CHANGE b a INTEGER", [(2, 1)]),
        ("RENAME COLUMN b TO c, RENAME COLUMN a TO b, ADD a INTEGER", [(None, 1)]),
        ("DROP b, ADD b INTEGER NOT NULL DEFAULT 9", [(1, 9)]),
        ("MODIFY b INTEGER FIRST", [(1, 2)]),
    ],
)
async def test_through_headrace_it_is_known_which_column_is_which(db, change, values):
    await db.write("CREATE TABLE t (a INTEGER, b INTEGER); INSERT INTO t VALUES (1, 2)")
    await db.stream()
    await db.write("DELETE FROM t")
    await db.through_headrace(f"ALTER TABLE t {change}")
    assert await db.take("a, b") == values
    assert await stale(db) is None


@pytest.mark.parametrize(
    "change", ["CHANGE a b INTEGER, CHANGE b a INTEGER", "DROP b, ADD c INTEGER DEFAULT 9"]
)
async def test_in_another_client_it_is_not(db, change):
    await db.write("CREATE TABLE t (a INTEGER, b INTEGER); INSERT INTO t VALUES (1, 2), (3, 4)")
    await db.stream()
    await db.write("DELETE FROM t WHERE a = 1", f"ALTER TABLE t {change}")
    await db.take("a")
    assert "cannot be told" in await stale(db)


@pytest.mark.parametrize(
    ("key", "mode", "is_exact"),
    [
        ("PRIMARY KEY", "standard", True),
        ("PRIMARY KEY", "cdc", True),
        ("PRIMARY KEY", "append_only", False),
        ("", "standard", False),
    ],
)
async def test_a_value_of_a_new_type_is_never_rounded_unnoticed(db, key, mode, is_exact):
    await db.write(f"CREATE TABLE t (id INTEGER {key}, n INTEGER)")
    await db.stream(mode=mode)
    await db.write("ALTER TABLE t MODIFY n DECIMAL(6, 2)", "INSERT INTO t VALUES (1, 1.75)")
    assert (await db.take("n") == [(Decimal("1.75"),)]) is is_exact
    assert (await stale(db) is None) is is_exact


async def test_nor_is_a_key(db):
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    await db.stream()
    await db.write("ALTER TABLE t MODIFY id DECIMAL(6, 2)", "INSERT INTO t VALUES (1.75), (2)")
    await db.take("id")
    assert "not known" in await stale(db)


async def test_a_column_that_had_another_name_for_a_while(stocked):
    db = stocked
    await db.stream(mode="append_only")
    await db.write(
        "ALTER TABLE t RENAME COLUMN v TO w; INSERT INTO t VALUES (4, 'd')",
        "ALTER TABLE t RENAME COLUMN w TO v",
    )
    await db.take("v")
    assert "could not be recorded" in await stale(db)


async def test_generated_and_invisible_columns(db):
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER INVISIBLE, twice INTEGER AS (n * 2))"
    )
    await db.stream()
    await db.write("INSERT INTO t (id, n) VALUES (1, 2)", "ALTER TABLE t ADD up INTEGER AS (n + 1)")
    assert await db.take("n, twice, up") == [(2, 4, 3)]
    await db.write("UPDATE t SET n = 5", "DELETE FROM t")
    assert await db.take("n, twice, up") == [(2, 4, 3)]
    assert await stale(db) is None


async def test_update_ignore_in_a_table_with_no_key(db):
    await db.write(
        "CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1), (2)",
        "CREATE TABLE t (p INTEGER, code INTEGER UNIQUE, v TEXT,"
        " FOREIGN KEY (p) REFERENCES p (id))",
        "INSERT INTO t VALUES (1, NULL, 'a'), (1, 5, 'b')",
    )
    await db.stream(mode="cdc")
    await db.write("UPDATE IGNORE t SET p = 9", "UPDATE IGNORE t SET code = 5 WHERE v = 'a'")
    assert await db.take("v") == []
    await db.write("UPDATE IGNORE t SET code = 6, p = 2 WHERE v = 'a'")
    assert await db.take("p") == [(1,), (2,)]


async def test_update_ignore_of_a_keys_letter_case(db):
    await db.write(
        "CREATE TABLE t (id VARCHAR(1) PRIMARY KEY); INSERT INTO t VALUES ('a'), ('b')",
        "CREATE TABLE child (id VARCHAR(1), FOREIGN KEY (id) REFERENCES t (id))",
        "INSERT INTO child VALUES ('a')",
    )
    await db.stream()
    await db.write("UPDATE IGNORE t SET id = upper(id)")
    assert await db.take("id") == [("B",), ("b",)]


async def test_the_triggers_of_a_login_that_was_dropped_are_made_again(stocked, mariadb):
    db = stocked
    async with login(db, mariadb, "_old") as user:
        await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')")
    before = await triggers(db)
    async with login(db, mariadb):
        assert await db.take("id") == [(4,)]
        assert await triggers(db) == before
        await db.write(f"DROP USER {user}")
        await db.take("id")
        await db.write("INSERT INTO t VALUES (5, 'e')")
        assert await db.take("id") == [(5,)]
        assert await stale(db) is None


class CrashError(Exception):
    pass


@pytest.mark.parametrize(
    ("step", "is_exact"),
    [
        ("ALTER TABLE", True),
        ("CREATE TRIGGER", False),
        ("DROP TRIGGER", False),
        ("UNLOCK TABLES", True),
        ("CREATE OR REPLACE VIEW", True),
        ("AS source STRAIGHT_JOIN", True),
    ],
)
async def test_a_crash_after_a_step_of_following(stocked, monkeypatch, address, step, is_exact):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t ADD w INTEGER DEFAULT 7")
    doomed, ours, seen = await MysqlConnection.open(address), db.ours, []
    execute = doomed.execute

    async def until_the_crash(sql, *args):
        count = await execute(sql, *args)
        seen.append(sql)
        if step in sql and (step != "UNLOCK TABLES" or "DROP TRIGGER" in seen[-2]):
            await doomed.close()
            raise CrashError
        return count

    monkeypatch.setattr(doomed, "execute", until_the_crash)
    db.ours = doomed
    with pytest.raises((CrashError, WarehouseError)):
        await db.take("id")
    db.ours = ours
    await db.write("INSERT INTO t VALUES (5, 'e', 50)", "UPDATE t SET w = 40 WHERE id = 4")
    taken = await db.take("id, w")
    assert (await stale(db) is None) is is_exact
    assert not is_exact or taken == [(4, 40), (5, 50)]
    await db.write("INSERT INTO t VALUES (6, 'f', 60)")
    assert await db.take("id, w") == [(6, 60)]
