"""What is particular to capture on SQLite."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from engine.executors.sqlite.capture import follow
from engine.scheduling.streams import upkeep
from engine.streams import signals
from engine.streams.lifecycle import accept_gap
from engine.streams.starting import Start
from engine.streams.status import status
from tests.support.marks import on_sqlite

pytestmark = on_sqlite


async def stale_reason(db):
    return (await status(db.streams["s"], db.ours, 0)).stale_reason


@pytest.fixture
def between_steps(monkeypatch, db):
    """Chores take two rows a step, and the application runs a statement in each pause."""
    statements = []

    async def pause():
        assert not db.ours.in_transaction
        if statements:
            await db.write(statements.pop(0))

    monkeypatch.setattr(follow, "_step", lambda layout: 2)
    monkeypatch.setattr(follow, "_let_writers_in", pause)
    yield statements
    assert not statements


async def test_the_application_drops_columns_and_their_indexes(db):
    await db.write(
        "CREATE TABLE t (gone TEXT, id INTEGER PRIMARY KEY, v TEXT, w TEXT)",
        "CREATE UNIQUE INDEX plain ON t (gone)",
        "CREATE UNIQUE INDEX computed ON t (lower(w)) WHERE w <> ''",
    )
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES ('x', 1, 'a', 'y')",
        "DROP INDEX plain",
        "DROP INDEX computed",
        "ALTER TABLE t DROP gone",
        "ALTER TABLE t DROP w",
        "ALTER TABLE t RENAME v TO w",
        "REPLACE INTO t VALUES (2, 'b'), (2, 'c')",
    )
    assert await db.take("id, w") == [(1, "a"), (2, "c")]
    assert await stale_reason(db) is None


async def test_a_column_that_takes_a_dropped_ones_name_makes_it_stale(db):
    await db.write("CREATE TABLE t (v TEXT, id INTEGER PRIMARY KEY)")
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES ('a', 1)", "ALTER TABLE t DROP v", "ALTER TABLE t ADD v TEXT"
    )
    await db.take("id")
    assert "another took its name" in await stale_reason(db)


async def test_a_bulk_load_without_its_index_does_not_scan_for_each_row(db, address):
    await db.write("CREATE TABLE t (v INTEGER, w INTEGER)", "CREATE UNIQUE INDEX one ON t (v)")
    await db.write("CREATE UNIQUE INDEX other ON t (abs(w)) WHERE w > 0")
    await db.stream()
    with closing(sqlite3.connect(address)) as app:
        app.execute("DROP INDEX one")
        work = []
        app.set_progress_handler(lambda: work.append(1), 100)
        sizes = []
        for first in (0, 200, 400):
            app.executemany("INSERT INTO t VALUES (?, ?)", [(first + n,) * 2 for n in range(200)])
            sizes.append(len(work))
    assert sizes[2] - sizes[1] < 1.2 * sizes[0]


async def test_an_index_that_guards_its_expression_fails_no_write(db):
    await db.write(
        "CREATE TABLE t (v TEXT)",
        "CREATE UNIQUE INDEX k ON t (json_extract(v, '$.k')) WHERE json_valid(t.v)",
    )
    await db.stream()
    await db.write("""REPLACE INTO t VALUES ('no JSON'), ('{"k": 1}'), ('{"k":1}')""")
    assert await db.take("v") == [("no JSON",), ('{"k":1}',)]


@pytest.mark.parametrize(("value", "lost"), [("a", True), ("z", False)])
async def test_replace_under_a_new_unique_index_is_noticed(stocked, value, lost):
    db = stocked
    stream = await db.stream()
    await db.write("DELETE FROM t WHERE id = 3")
    await db.take("id")
    await db.write("CREATE UNIQUE INDEX one ON t (v)", f"REPLACE INTO t VALUES (4, '{value}')")
    assert await db.take("id") == [(4,)]
    assert ("REPLACE" in (await stale_reason(db) or "")) is lost
    await accept_gap(stream, db.ours)
    await db.write("REPLACE INTO t VALUES (5, 'b')")
    assert await db.take("id, metadata$action") == [(2, "DELETE"), (5, "INSERT")]


async def test_cascades_generated_columns_defaults_and_a_bare_delete_are_captured(db):
    await db.write(
        "PRAGMA foreign_keys = ON",
        "CREATE TABLE parent (id INTEGER PRIMARY KEY)",
        "CREATE TABLE t (id INTEGER REFERENCES parent ON DELETE CASCADE ON UPDATE SET NULL,"
        " v INTEGER NOT NULL DEFAULT 9, twice AS (v * 2) UNIQUE, next AS (v + 1) STORED)",
        "INSERT INTO parent VALUES (1), (2), (3)",
    )
    await db.stream()
    for statement in [
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (3, 4)",
        "DELETE FROM parent WHERE id = 1",
        "UPDATE parent SET id = 7 WHERE id = 2",
        "UPDATE OR REPLACE t SET v = 4 WHERE v = 3",
        "REPLACE INTO t VALUES (7, 2)",
        "REPLACE INTO parent VALUES (7)",
        "DELETE FROM t",
    ]:
        before = set(await db.app.fetch("SELECT * FROM t"))
        await db.write(statement)
        after = set(await db.app.fetch("SELECT * FROM t"))
        expected = [(*row, "DELETE") for row in before - after]
        expected += [(*row, "INSERT") for row in after - before]
        taken = await db.take("id, v, twice, next, metadata$action")
        assert taken == sorted(expected, key=repr), statement


async def test_replace_of_a_null_by_its_default_is_captured(db):
    await db.write("CREATE TABLE t (id INTEGER, v TEXT NOT NULL DEFAULT 'x' UNIQUE)")
    await db.stream()
    await db.write("REPLACE INTO t VALUES (1, 'x'), (2, NULL)")
    assert await db.take("id, v") == [(2, "x")]


async def test_a_restored_dump_is_not_taken_for_a_rebuilt_table(stocked, address):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')")
    with closing(sqlite3.connect(address)) as app, closing(sqlite3.connect(":memory:")) as copy:
        copy.executescript("\n".join(app.iterdump()))
        copy.backup(app)
    assert await db.take("v") == [("d",)]
    await db.write("ALTER TABLE t ADD w INTEGER")
    await db.take("w")
    assert await stale_reason(db) is None


@pytest.mark.parametrize("mode", ["standard", "append_only"])
@pytest.mark.parametrize("kind", ["", "WITHOUT ROWID"])
async def test_writers_go_on_while_the_initial_rows_are_copied(db, between_steps, kind, mode):
    rows = [(key, "old") for key in range(1, 10)]
    await db.write(f"CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT) {kind}")
    await db.app.execute_many("INSERT INTO t VALUES ($1, $2)", rows)
    between_steps += [
        "UPDATE t SET v = 'new' WHERE id IN (1, 8)",
        "UPDATE t SET id = 20 WHERE id = 2",
        "REPLACE INTO t VALUES (0, 'new'), (9, 'new')",
        "ALTER TABLE t ADD w INTEGER DEFAULT 7",
    ]
    await db.stream(mode=mode, show_initial_rows=True)
    assert await db.take("id, v") == rows
    new = [0, 9] if mode == "append_only" else [0, 1, 20, 8, 9]
    changes = await db.take("id, w, metadata$action")
    assert [row[:2] for row in changes if row[2] == "INSERT"] == [(key, 7) for key in new]
    await db.write("DELETE FROM t WHERE id = 3")
    assert await db.take("id") == ([] if mode == "append_only" else [(3,)])


async def test_a_copy_that_was_cut_off_is_finished_by_the_next_reader(stocked, monkeypatch):
    async def crash():
        raise InterruptedError

    monkeypatch.setattr(follow, "_step", lambda layout: 2)
    with monkeypatch.context() as patch:
        patch.setattr(follow, "_let_writers_in", crash)
        with pytest.raises(InterruptedError):
            await stocked.stream(start=Start(version=1))
    await stocked.write("DELETE FROM t WHERE id = 3")
    await stocked.stream()
    assert await stocked.take("id") == [(1,), (2,)]


async def test_writers_go_on_while_a_new_column_reaches_the_backlog(stocked, between_steps):
    db = stocked
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES (4, 'd'), (5, 'e'), (6, 'f')",
        "ALTER TABLE t ADD w INTEGER DEFAULT 7",
        "UPDATE t SET w = id * 10 WHERE id > 3",
    )
    between_steps += ["UPDATE t SET w = 0 WHERE id = 5", "DELETE FROM t WHERE id = 6"]
    await db.through_headrace("SELECT * FROM s")
    await db.stream("clone", start=Start(stream=db.streams["s"].name))
    for name in ("s", "clone"):
        assert await db.take("id, w, metadata$action", name) == [
            (4, 40, "INSERT"),
            (5, 0, "INSERT"),
        ]


async def test_in_wal_mode_watching_a_stream_never_makes_a_writer_busy(serve, address, monkeypatch):
    monkeypatch.setattr(signals, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.001)
    service = await serve()
    await service.sql("CREATE TABLE t (id INTEGER); CREATE TABLE u (id INTEGER)")
    [created] = await service.results("CREATE STREAM z ON TABLE u")
    assert "journal_mode = WAL" in " ".join(created.notices)
    await service.sql(
        """PRAGMA journal_mode = WAL; CREATE STREAM s ON TABLE t;
        CREATE TASK take WHEN stream_has_data('s') AND stream_has_data('z') AS SELECT 1"""
    )
    with closing(sqlite3.connect(address, timeout=0)) as app:
        for key in range(30):
            app.execute("INSERT INTO t VALUES (?)", (key,))
            # With the application in its transaction, anything of ours that writes would hang.
            assert await service.value("DESC STREAM s", "backlog_size") == key
            app.commit()
            await asyncio.sleep(0)


@pytest.mark.parametrize("take", ["{}", "CREATE TASK take AS {}; EXECUTE TASK take AWAIT"])
async def test_a_consumer_follows_before_it_takes_the_write_lock(
    serve, between_steps, db, monkeypatch, take
):
    # The upkeep would race the consumer to follow the table.
    monkeypatch.setattr(upkeep.StreamUpkeep, "_look_after", lambda *_: asyncio.sleep(0))
    service = await serve()
    await service.sql(
        """CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE seen (id INTEGER);
        CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1), (2), (3)"""
    )
    between_steps.append("INSERT INTO t VALUES (4, 0)")
    await db.write("ALTER TABLE t ADD w INTEGER")
    await service.sql(take.format("INSERT INTO seen SELECT id FROM s"))
    assert await service.column("SELECT id FROM seen ORDER BY id") == [1, 2, 3, 4]
