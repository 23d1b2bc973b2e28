"""On PostgreSQL a stream never fails the application, and holds it up only for a moment."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from engine.executors.postgres.capture import locks
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import Name
from engine.streams import lifecycle, registry
from engine.streams.consume import consume_streams, open_streams
from engine.streams.lifecycle import accept_gap, uninstall
from engine.streams.starting import Start
from tests.executors.postgres.capture.cases import (
    HIGH,
    PARTITIONED,
    entry_of,
    look,
    separate_roles,
    staleness,
)
from tests.support.marks import on_postgres
from tests.support.service import eventually

pytestmark = on_postgres

#: With this, a statement that has to wait for any lock fails.
IMPATIENT = "SET lock_timeout = '20ms'"
COPYING = r"INSERT INTO \S+_changes"


@asynccontextmanager
async def around(db, pattern, *, before=None, after=None):
    """Run something beside the first statement of Headrace's that matches `pattern`."""
    execute, seen = db.ours.execute, []

    async def spy(sql, *args):
        if seen or not re.match(pattern, sql):
            return await execute(sql, *args)
        seen.append(sql)
        if before:
            await before()
        count = await execute(sql, *args)
        if after:
            await after()
        return count

    db.ours.execute = spy
    try:
        yield
    finally:
        db.ours.execute = execute
    assert seen


async def test_the_owner_adds_and_truncates_partitions_that_we_have_no_grant_on(db):
    await separate_roles(db, *PARTITIONED)
    await db.stream()
    await db.write(
        f"CREATE TABLE high PARTITION OF t {HIGH}",
        "CREATE TABLE rest (LIKE t); ALTER TABLE t ATTACH PARTITION rest DEFAULT",
        "INSERT INTO t VALUES (11, 'k'), (99, 'z')",
    )
    assert await db.take("id") == [(11,), (99,)]
    for keys in ([1, 11, 2, 3, 99], [12]):
        await db.write("TRUNCATE t", "INSERT INTO t VALUES (12, 'l')")
        assert not await staleness(db)
        removed = await db.ours.fetch("SELECT id FROM s WHERE metadata$action = 'DELETE'")
        assert sorted(removed) == [(key,) for key in sorted(keys)]
        await db.write("UPDATE t SET v = 'L'")
        await db.take("id")
    await db.write("TRUNCATE high")
    assert "public.high was truncated" in await staleness(db)


@pytest.mark.slow
async def test_a_revoked_grant_and_a_strange_search_path_fail_no_write(db):
    ours = await separate_roles(db, "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    await db.stream()
    await db.write(
        "CREATE FUNCTION nextval(regclass) RETURNS bigint LANGUAGE sql AS 'SELECT 1 / 0'",
        "CREATE TEMPORARY TABLE pg_trigger (); CREATE TEMPORARY TABLE new_rows ()",
        "SET search_path = pg_temp, public, pg_catalog",
        f"REVOKE ALL ON t FROM {ours}",
        "INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD w INTEGER; UPDATE t SET w = 2",
        "TRUNCATE t",
    )
    assert await db.take("id, w") == [(1, 2)]
    assert "could not read" in await staleness(db)
    with pytest.raises(HeadraceError, match=f"GRANT SELECT ON public.t TO {ours}"):
        await db.stream("other")


@pytest.mark.slow
async def test_our_function_records_nothing_from_another_table(stocked):
    db = stocked
    await db.stream()
    capture = (await entry_of(db)).capture
    await db.write(
        "CREATE TABLE other (LIKE t)",
        f"CREATE TRIGGER _headrace_{capture.id}_insert AFTER INSERT ON other"
        f" REFERENCING NEW TABLE new_rows EXECUTE FUNCTION {capture.own('capture')}()",
        "INSERT INTO other VALUES (9, 'z')",
    )
    assert await db.take("id") == []


@pytest.mark.slow
async def test_serializable_writers_do_not_conflict_over_the_stream(db):
    await db.write(*PARTITIONED)
    await db.stream()
    await db.write(f"CREATE TABLE high PARTITION OF t {HIGH}", "ALTER TABLE t ADD w INTEGER")
    for session, key in ((db.app, 4), (db.ours, 14)):
        await session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        await session.execute(f"INSERT INTO t VALUES ({key}), ({key + 1})")
    await db.app.commit()
    await db.ours.commit()
    assert await db.take("id") == [(14,), (15,), (4,), (5,)]


async def test_writers_go_on_while_the_backlog_is_converted(stocked):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t ADD w INTEGER DEFAULT 7")

    async def meanwhile():
        await db.write(IMPATIENT, "INSERT INTO t VALUES (5, 'e', 50)", "ALTER TABLE t ADD x TEXT")
        await db.write("UPDATE t SET x = 'x' WHERE id = 4")

    async with around(db, "UPDATE .* SET _loose", after=meanwhile):
        await look(db)
    assert await db.take("id, w, x") == [(4, 7, "x"), (5, 50, None)]
    assert not await staleness(db)


@pytest.mark.parametrize("start", [Start(version=1), Start(stream=Name("first"))])
async def test_writers_go_on_while_a_stream_takes_the_rows_that_it_starts_with(stocked, start):
    db = stocked
    await db.stream("first", start=Start(version=1))

    async def before_the_snapshot():
        await db.write(IMPATIENT, "UPDATE t SET v = 'A' WHERE id = 1")

    async def during_the_copy():
        await db.write("DELETE FROM t WHERE id = 2", "INSERT INTO t VALUES (4, 'd')")

    async with (
        around(db, "BEGIN ISOLATION LEVEL REPEATABLE READ", before=before_the_snapshot),
        around(db, COPYING, after=during_the_copy),
    ):
        await db.stream(start=start)
    assert await db.take("id, v") == await db.peek("id, v", "t") == [(1, "A"), (3, "c"), (4, "d")]


async def test_the_copy_of_initial_rows_gives_way_to_an_alter_table(stocked):
    db, altering = stocked, []

    async def alter():
        altering.append(asyncio.ensure_future(db.write("ALTER TABLE t ADD w INTEGER DEFAULT 7")))
        await eventually(lambda: db.ours.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))

    async def never():
        raise AssertionError("the copy went on while the application waited")

    async with around(db, COPYING, before=alter, after=never):
        await db.stream(show_initial_rows=True)
    await altering[0]
    assert await db.take("id, w") == [(1, 7), (2, 7), (3, 7)]


@pytest.mark.slow
async def test_a_creation_that_fails_half_way_leaves_no_stream_that_looks_whole(stocked):
    db = stocked

    async def fail():
        raise WarehouseError("the disk is full")

    with pytest.raises(WarehouseError, match="disk"):
        async with around(db, COPYING, after=fail):
            await db.stream(show_initial_rows=True)
    assert not await db.app.fetch("SELECT FROM pg_trigger")
    stream = await db.stream(mode="cdc")
    with pytest.raises(WarehouseError, match="disk"):
        async with around(db, COPYING, after=fail):
            await db.stream(show_initial_rows=True)
    assert "has not finished" in await staleness(db)
    for refused in (db.take("id"), accept_gap(stream, db.ours)):
        with pytest.raises(WarehouseError, match="has not finished"):
            await refused
    await db.stream(show_initial_rows=True)
    assert await db.take("id") == [(1,), (2,), (3,)]


async def test_we_join_no_lock_queue_behind_a_long_transaction(stocked, monkeypatch):
    """Were we to ask for a lock, we would wait for it until the test timed out."""
    db = stocked
    monkeypatch.setattr(locks, "_LOCK_TIMEOUT", "0")
    monkeypatch.setattr(locks, "_TURN_SECONDS", 0)
    monkeypatch.setattr(lifecycle, "PATIENCE", 0)
    stream = await db.stream()
    await db.write("ALTER TABLE t ADD w INTEGER", "INSERT INTO t VALUES (4, 'd', 40)")
    await db.write("BEGIN", "INSERT INTO t VALUES (5, 'e', 50)")
    async with asyncio.timeout(20):
        await look(db)
        assert await db.take("id, w") == [(4, 40)]
        with pytest.raises(WarehouseError, match="another transaction"):
            await db.stream("other")
        with pytest.raises(WarehouseError, match="another transaction"):
            await uninstall(stream, db.ours)
    await db.write("COMMIT")
    await look(db)
    await db.write("INSERT INTO t VALUES (6, 'f', 60)")
    changes = (await entry_of(db)).capture.changes
    assert await db.app.fetch(f"SELECT c3 FROM {changes} WHERE _loose IS NULL") == [(60,)]
    assert await db.take("id, w") == [(5, 50), (6, 60)]


@pytest.mark.slow
async def test_the_application_loses_no_deadlock_with_a_new_stream(stocked, warehouse):
    db, truncating = stocked, []

    async def truncate():
        async with warehouse.connect() as watcher:
            await eventually(lambda: watcher.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"))
        await db.write("TRUNCATE t", "COMMIT")

    async def write():
        await db.write("BEGIN", "INSERT INTO t VALUES (4, 'd')")
        truncating.append(asyncio.ensure_future(truncate()))

    async with around(db, "CREATE TRIGGER", before=write):
        await db.ours.execute("SET deadlock_timeout = '1min'")
        await db.stream()
    await truncating[0]


@pytest.mark.parametrize("snapshot", [True, False])
async def test_a_consumer_holds_no_lock_that_the_application_needs(db, snapshot):
    await db.write(*PARTITIONED)
    streams = [await db.stream()]
    await db.write("INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t ADD w INTEGER DEFAULT 7")
    if snapshot:
        await look(db)
    async with db.ours.transaction(snapshot=snapshot):
        await open_streams(streams, db.ours)
        await db.write(IMPATIENT, "INSERT INTO t VALUES (5, 'e')", "TRUNCATE t", "DROP TABLE low")
        assert await db.ours.fetch("SELECT id, w FROM s") == [(4, 7)]
        await consume_streams(streams, db.ours)


@pytest.mark.slow
async def test_a_type_that_is_dropped_with_cascade_takes_no_change_with_it(db):
    await db.write("CREATE TYPE old AS ENUM ('a'); CREATE TABLE t (id INTEGER PRIMARY KEY, v old)")
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES (1, 'a'); CREATE TYPE new AS ENUM ('a', 'b')",
        "ALTER TABLE t ALTER v TYPE new USING v::text::new; DROP TYPE old CASCADE",
        "INSERT INTO t VALUES (2, 'b')",
    )
    assert await db.take("id, v") == [(1, "a"), (2, "b")]


@pytest.mark.slow
async def test_a_migration_through_headrace_swaps_an_enum_in_one_transaction(db):
    await db.write("CREATE TYPE old AS ENUM ('a'); CREATE TABLE t (v old)")
    await db.stream()
    await db.write("INSERT INTO t VALUES ('a'); CREATE TYPE new AS ENUM ('a', 'b')")
    async with db.ours.transaction():
        await db.through_headrace("ALTER TABLE t ALTER v TYPE new USING v::text::new")
        await db.through_headrace("DROP TYPE old")
        assert await db.ours.fetch("SHOW lock_timeout") == [("0",)]
    assert await db.take("v") == [("a",)]


async def test_a_partition_that_is_dropped_while_we_look_is_no_error(db):
    await db.write(*PARTITIONED)
    stream = await db.stream()
    await db.write(f"CREATE TABLE high PARTITION OF t {HIGH}")
    async with around(db, "CREATE TRIGGER", before=lambda: db.write("DROP TABLE high")):
        await look(db)
    async with db.ours.transaction(snapshot=True):
        await db.ours.execute("SELECT")
        await db.write("DROP TABLE low; ALTER TABLE t RENAME TO gone; CREATE TABLE t ()")
        await open_streams([stream], db.ours)
        assert await db.ours.fetch("SELECT id FROM s") == []
    assert "detached or dropped" in await staleness(db)


async def test_a_large_backlog_is_not_converted_under_the_lock_of_a_users_alter(stocked):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t SELECT generate_series(4, 10004)")
    converted = f"SELECT count(_loose) FROM {(await entry_of(db)).capture.changes}"
    async with db.ours.transaction():
        await db.through_headrace("ALTER TABLE t ADD w INTEGER DEFAULT 7")
        assert await db.ours.fetch(converted) == [(0,)]
    assert await db.take("sum(w)") == [(70007,)]


@pytest.mark.parametrize(
    ("change", "columns"),
    [("DROP v", "id"), ("RENAME v TO w", "id, w"), ("ADD w TEXT", "id, v, w")],
)
async def test_a_write_that_is_under_way_while_the_stream_follows_is_whole(db, change, columns):
    """Such a write goes on in the function that it entered, so the test puts that one back."""
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    capture = registry.capture_of(db.ours, (await db.stream()).name).own("capture")
    [(entered,)] = await db.ours.fetch(f"SELECT pg_get_functiondef('{capture}'::regproc)")
    await db.through_headrace(f"ALTER TABLE t {change}")
    await db.take("id")
    await db.ours.execute(entered)
    row = (1, "a", "b")[: columns.count(",") + 1]
    await db.write(f"INSERT INTO t VALUES ({', '.join(map(repr, row))})")
    assert await db.take(columns) == [row]
