"""On SQLite, a change that fired no trigger makes the stream stale."""

import os
import sqlite3
from contextlib import closing

import pytest

from engine.executors.sqlite.capture import audit, sums
from engine.streams.lifecycle import accept_gap
from engine.streams.status import status
from tests.executors.postgres.capture.cases import entry_of, look
from tests.executors.sqlite.capture.cases import look_later, without_triggers
from tests.support.marks import on_sqlite

pytestmark = on_sqlite

UNRECORDED = "no trigger firing"


async def stale_reason(db):
    return (await status(db.streams["s"], db.ours, 0)).stale_reason or ""


async def audited(db):
    await look_later(db)
    return await stale_reason(db)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t VALUES (9, 'z')",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET v = 'B' WHERE id = 2",
        "UPDATE t SET v = CASE v WHEN 'a' THEN 'b' ELSE 'a' END WHERE id < 3",
    ],
)
async def test_a_write_with_triggers_off(stocked, statement):
    db = stocked
    stream = await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')")
    await without_triggers(db, statement)
    await db.write("ALTER TABLE t RENAME v TO w", "ALTER TABLE t ADD x DEFAULT 1")
    await db.take("id")
    assert UNRECORDED in await audited(db)
    await accept_gap(stream, db.ours)
    assert not await audited(db)


async def test_a_last_column_that_is_dropped_and_added_again(db):
    await db.write("CREATE TABLE t (id INTEGER, v TEXT)", "INSERT INTO t VALUES (1, 'a')")
    await db.stream()
    await db.write("ALTER TABLE t DROP v", "ALTER TABLE t ADD v TEXT")
    await look(db)
    assert UNRECORDED in await stale_reason(db)


@pytest.mark.parametrize(("copied", "is_stale"), [("v", False), ("upper(v)", True)])
async def test_a_table_that_is_rebuilt_with_its_triggers_put_back(stocked, copied, is_stale):
    db = stocked
    await db.stream()
    await without_triggers(
        db,
        f"CREATE TABLE old AS SELECT id, {copied} FROM t",
        "DROP TABLE t",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)",
        "INSERT INTO t SELECT * FROM old",
    )
    assert (UNRECORDED in await audited(db)) is is_stale


async def test_a_blob_that_is_written_in_place(db, address):
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY, b BLOB)")
    await db.stream()
    await db.write("INSERT INTO t VALUES (1, zeroblob(1000))")
    await db.take("id")
    assert not await audited(db)
    with closing(sqlite3.connect(address)) as app, app.blobopen("t", "b", 1) as blob:
        blob[900] = 1
    assert UNRECORDED in await audited(db)


async def test_an_append_only_stream_is_stale_for_rows_that_came(stocked):
    db = stocked
    await db.stream(mode="append_only")
    await db.write(
        "INSERT INTO t VALUES (4, 'd')", "UPDATE t SET v = 'x'", "DELETE FROM t WHERE id = 1"
    )
    await db.take("id")
    assert not await audited(db)
    await without_triggers(db, "INSERT INTO t VALUES (5, 'e')")
    assert UNRECORDED in await audited(db)
    await accept_gap(db.streams["s"], db.ours)
    assert not await audited(db)


async def test_a_purge_hides_no_later_row_even_after_a_restart(stocked, monkeypatch):
    db = stocked
    await db.stream(mode="append_only")
    await db.write("DELETE FROM t", "INSERT INTO t VALUES (4, 'd')")
    assert not await audited(db)
    await db.take("id")
    monkeypatch.setattr(sums, "_lowered", {})
    await without_triggers(db, "INSERT INTO t VALUES (5, 'e')")
    assert UNRECORDED in await audited(db)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
@pytest.mark.parametrize("kind", ["", "WITHOUT ROWID"])
@pytest.mark.slow
async def test_no_value_or_upkeep_is_taken_for_a_change(db, monkeypatch, kind, encoding):
    monkeypatch.setattr(sums, "_BATCH_BYTES", 1_000)
    await db.write(
        f"PRAGMA encoding = '{encoding}'",
        "CREATE TABLE t (k TEXT COLLATE NOCASE, id INTEGER, i INTEGER, r REAL, n NUMERIC, x TEXT,"
        f" size, run ANY, g AS (i || r), PRIMARY KEY (k, id DESC)) {kind}",
    )
    values = [
        "NULL",
        "1",
        "'1'",
        "-0.0",
        "0.1 + 0.2",
        "9e999",
        "'é<~^|#%>'",
        "''",
        "x''",
        "x'00d8'",
    ]
    values += ["x'ff0001'", "'a' || char(0) || 'b'", "9223372036854775807", "zeroblob(5000)"]
    rows = ", ".join(f"('{'aB'[n % 2]}', {n}{f', {v}' * 6})" for n, v in enumerate(values))
    await db.write(f"INSERT INTO t VALUES {rows}")
    await db.stream(show_initial_rows=True)
    for statement in [
        "UPDATE t SET id = id + 100",
        "ALTER TABLE t ADD late REAL DEFAULT 1",
        f"REPLACE INTO t (k, id, i, r, n, x, size, run) VALUES {rows}",
        "VACUUM",
        "CREATE TABLE other (v)",
        "ALTER TABLE t DROP n",
        "DELETE FROM t WHERE id % 3",
    ]:
        await db.write(statement)
        assert not await audited(db), statement
        if "UPDATE" not in statement:
            await db.take("id")
    await without_triggers(db, "UPDATE t SET late = 2 WHERE id = 0")
    assert UNRECORDED in await audited(db)


@pytest.fixture
async def large(stocked, monkeypatch):
    """Each row is a batch of its own. Gives a function that checks at a time, in seconds."""
    monkeypatch.setattr(sums, "_BATCH_BYTES", 10)
    await stocked.stream()
    entry = await entry_of(stocked)
    return lambda now: audit.check(entry.capture, entry.layout, now)


async def test_the_table_is_read_only_after_a_write_and_a_rest(db, large, address, monkeypatch):
    os.utime(address, (0, 0))
    await large(0)
    with monkeypatch.context() as patch:
        patch.delattr(audit, "audit")
        await large(1e6)
        await without_triggers(db, "DELETE FROM t")
        await large(0)
    await large(1e6)
    assert UNRECORDED in await stale_reason(db)


@pytest.mark.parametrize("mode", ["wal", "delete"])
async def test_a_writer_goes_on_during_an_audit(db, large, address, monkeypatch, mode):
    await db.write(f"PRAGMA journal_mode = {mode}")
    execute, fetch, written = db.ours.execute, db.ours.fetch, []

    def write():
        with closing(sqlite3.connect(address, timeout=0)) as app, app:
            written.append(app.execute("UPDATE t SET v = v || '!'"))

    async def between_batches(sql, *args):
        if sql == "BEGIN DEFERRED" and hashed:
            write()
        return await execute(sql, *args)

    async def in_a_batch(sql, *args):
        if "group_concat" in sql:
            hashed.append(mode == "wal" and write())
        return await fetch(sql, *args)

    hashed = []
    with monkeypatch.context() as patch:
        patch.setattr(db.ours, "execute", between_batches)
        patch.setattr(db.ours, "fetch", in_a_batch)
        await large(0)
    assert written
    assert not await stale_reason(db)


async def test_a_stream_is_idle_while_it_is_empty_and_audited_since_the_last_write(
    stocked, monkeypatch
):
    monkeypatch.setattr(audit, "_COARSE_SECONDS", -60)
    db = stocked
    await db.stream()
    await db.write("DELETE FROM t WHERE id = 1")
    await look_later(db)
    assert await audit.versions(db.ours) == {}
    await db.take("id")
    await look_later(db)
    assert len(await audit.versions(db.ours)) == 1
    await without_triggers(db, "INSERT INTO t VALUES (9, 'z')")
    assert await audit.versions(db.ours) == {}
