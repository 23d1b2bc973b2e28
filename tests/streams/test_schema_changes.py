"""The application's writes survive every change of schema, and the stream follows."""

import subprocess
from datetime import date
from decimal import Decimal

import pytest

from engine.executors.postgres.connection import PostgresConnection
from engine.model.errors import HeadraceError, WarehouseError
from engine.streams.consume import open_streams
from engine.streams.lifecycle import accept_gap
from engine.streams.status import has_data, status
from tests.support.marks import everywhere, on_postgres
from tests.support.postgres import find_programs


@pytest.fixture(params=["write", "through_headrace"])
def alter(request, db):
    """Changes the schema behind Headrace's back, or through it."""
    return getattr(db, request.param)


@everywhere
async def test_an_added_column_reaches_changes_from_before_and_after(stocked, alter):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd'), (5, 'e'), (6, 'f')")
    await alter("ALTER TABLE t ADD w INTEGER NOT NULL DEFAULT 7")
    await db.write(
        "INSERT INTO t (id, v, w) VALUES (8, 'h', 80)",
        "UPDATE t SET w = 10 WHERE id IN (1, 5)",
        "DELETE FROM t WHERE id = 6",
    )
    assert await db.take("id, w, metadata$action") == [
        (1, 10, "INSERT"),
        (1, 7, "DELETE"),
        (4, 7, "INSERT"),
        (5, 10, "INSERT"),
        (8, 80, "INSERT"),
    ]


async def test_renamed_columns_and_tables_keep_their_changes(stocked, alter):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')")
    await alter("ALTER TABLE t RENAME COLUMN v TO spare")
    await alter("ALTER TABLE t RENAME COLUMN id TO v")
    await alter("ALTER TABLE t RENAME TO moved")
    await db.write("INSERT INTO moved VALUES (5, 'e')")
    assert await db.take("v, spare") == [(4, "d"), (5, "e")]
    await db.write("DELETE FROM moved WHERE v = 1")
    assert await db.take("v, spare") == [(1, "a")]


@everywhere
async def test_a_column_is_dropped_through_headrace(db):
    await db.write("CREATE TABLE t (gone TEXT, id INTEGER PRIMARY KEY, v TEXT)")
    stream = await db.stream()
    await db.stream("other", mode="cdc")
    await db.write("INSERT INTO t VALUES ('x', 1, 'a')")
    await db.through_headrace("ALTER TABLE t DROP COLUMN gone")
    with pytest.raises(WarehouseError):
        await db.through_headrace("ALTER TABLE t DROP COLUMN missing")
    await db.write("INSERT INTO t (id, v) VALUES (2, 'b')")
    for name in ("s", "other"):
        assert [row[:2] for row in await db.peek("*", name)] == [(1, "a"), (2, "b")]
    assert (await status(stream, db.ours, 0)).stale_reason is None


@on_postgres
@pytest.mark.parametrize("partitioned", [False, True])
async def test_types_change_and_columns_go_under_a_live_session(db, alter, partitioned):
    await db.write(
        "CREATE DOMAIN code AS VARCHAR(2) NOT NULL",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, gone code, cents INTEGER, price NUMERIC(5, 2),"
        " note VARCHAR(3), day DATE)" + partitioned * " PARTITION BY RANGE (id)",
        "CREATE TABLE whole PARTITION OF t DEFAULT" if partitioned else "SELECT",
        "SET DateStyle = 'SQL, DMY'",
        "CREATE PUBLICATION everything FOR ALL TABLES",
    )
    await db.stream()
    for key in range(1, 9):  # often enough for the session to keep its plans
        await db.write(f"INSERT INTO t VALUES ({key}, 'x', 250, 1.5, 'abc', '2024-03-04')")
    await alter(
        "ALTER TABLE t DROP gone, ALTER cents TYPE BIGINT USING cents * 100,"
        " ALTER price TYPE NUMERIC(12, 4), ALTER note TYPE TEXT, ADD serial SERIAL"
    )
    await db.write(
        "DELETE FROM t WHERE id > 2",
        "UPDATE t SET note = 'longer' WHERE id = 2",
        "INSERT INTO t VALUES (9, 5000000000, 123456.789, 'z', '2024-03-04', 0)",
    )
    assert await db.take("id, cents, price, note, day, serial, metadata$isupdate") == [
        (1, 25000, Decimal("1.5"), "abc", date(2024, 3, 4), 1, False),
        (2, 25000, Decimal("1.5"), "longer", date(2024, 3, 4), 2, False),
        (9, 5000000000, Decimal("123456.789"), "z", date(2024, 3, 4), 0, False),
    ]
    await db.write("BEGIN; TRUNCATE t")
    assert await db.app.fetch("SHOW DateStyle") == [("SQL, DMY",)]


@on_postgres
async def test_a_stream_survives_a_dump_and_restore(db, postgres, address):
    await db.write(
        "CREATE TABLE t (gone TEXT, id INTEGER PRIMARY KEY, v TEXT); ALTER TABLE t DROP gone"
    )
    stream = await db.stream()
    await db.write("INSERT INTO t VALUES (1, 'a')")
    copy, programs = postgres.new_database(), find_programs()
    dump = subprocess.run([programs / "pg_dump", address], capture_output=True, check=True).stdout
    subprocess.run([programs / "psql", "-X", copy], input=dump, capture_output=True, check=True)
    restored = await PostgresConnection.open(copy)
    try:
        await restored.execute("INSERT INTO t VALUES (2, 'b'); BEGIN")
        await open_streams([stream], restored)
        assert await restored.fetch("SELECT id, v FROM s ORDER BY id") == [(1, "a"), (2, "b")]
        assert (await status(stream, restored, 0)).stale_reason is None
    finally:
        await restored.close()


@on_postgres
async def test_a_writer_with_an_old_snapshot_meets_the_new_columns(stocked):
    db = stocked
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES (4, 'd')", "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
    )
    await db.ours.execute("ALTER TABLE t DROP v, ADD w INTEGER")
    await db.write("INSERT INTO t VALUES (5, 50)", "COMMIT")
    assert await db.take("id, w") == [(4, None), (5, 50)]


@on_postgres
async def test_values_that_do_not_fit_a_new_type_wait_as_text(stocked):
    db = stocked
    stream = await db.stream()
    await db.write(
        "DELETE FROM t WHERE id = 1", "ALTER TABLE t ALTER v TYPE INTEGER USING ascii(v)"
    )
    await db.write("INSERT INTO t VALUES (4, 4)")
    assert await db.take("v") == [("4",), ("a",)]
    assert not await has_data(stream, db.ours)
    await db.write("INSERT INTO t VALUES (5, 5)")
    assert await db.peek("v") == [(5,)]


@on_postgres
async def test_an_enum_is_swapped_through_headrace(db):
    await db.write("CREATE TYPE old AS ENUM ('a'); CREATE TABLE t (v old)")
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES ('a'); CREATE TYPE new AS ENUM ('a', 'b')",
        "ALTER TABLE t ALTER v TYPE new USING v::text::new",
    )
    with pytest.raises(WarehouseError, match="depend"):
        await db.write("DROP TYPE old")
    await db.through_headrace("DROP TYPE old")
    assert await db.take("v, pg_typeof(v)::text") == [("a", "new")]


@on_postgres
async def test_grants_and_views_over_the_stream_survive(stocked):
    db = stocked
    await db.stream()
    await db.write("GRANT SELECT ON s TO PUBLIC; CREATE VIEW reader AS SELECT v FROM s")
    await db.through_headrace("ALTER TABLE t RENAME v TO label")
    await db.through_headrace("ALTER TABLE t ADD w INTEGER")
    await db.write("INSERT INTO t VALUES (4, 'd', 1)")
    assert await db.peek("v", "reader") == [("d",)]
    assert await db.app.fetch("SELECT has_table_privilege('public', 's', 'SELECT')") == [(True,)]
    await db.write("ALTER TABLE t DROP label", "INSERT INTO t VALUES (5, 2)")
    with pytest.raises(HeadraceError, match=r"cannot take its new columns.*VIEW reader"):
        await db.take("id")
    await db.write("DROP VIEW reader")
    assert await db.take("id") == [(4,), (5,)]


@on_postgres
async def test_a_consumer_in_a_snapshot_starts_again_after_following(stocked):
    db = stocked
    stream = await db.stream()
    await db.write("ALTER TABLE t ADD w INTEGER")
    await db.ours.begin(snapshot=True, first="SELECT 1")
    await db.write("INSERT INTO t VALUES (4, 'd', 40)")
    with pytest.raises(WarehouseError) as raised:
        await open_streams([stream], db.ours)
    assert (raised.value.code, db.ours.in_transaction) == ("40001", False)
    assert await db.peek("w") == [(40,)]


@everywhere
async def test_a_table_made_anew_is_captured_again_and_the_gap_is_shown(stocked):
    db = stocked
    stream = await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "DROP TABLE t")
    assert (await status(stream, db.ours, 0)).stale_reason == "its table no longer exists"
    assert await has_data(stream, db.ours)
    await db.through_headrace("CREATE TABLE t (v TEXT, id INTEGER PRIMARY KEY)")
    await db.write("INSERT INTO t (v, id) VALUES ('e', 5)")
    assert await db.take("id, v") == [(4, "d"), (5, "e")]
    assert "changes may be missing" in (await status(stream, db.ours, 0)).stale_reason
    await accept_gap(stream, db.ours)
    assert (await status(stream, db.ours, 0)).stale_reason is None
    await db.write("DROP TABLE t")
    with pytest.raises(HeadraceError, match="no longer exists"):
        await has_data(stream, db.ours)


@on_postgres
async def test_a_table_that_becomes_a_partition_is_captured_through_its_parent(stocked):
    db = stocked
    stream = await db.stream()
    await db.write("CREATE TABLE parent (id INTEGER NOT NULL, v TEXT) PARTITION BY RANGE (id)")
    await db.through_headrace("ALTER TABLE parent ATTACH PARTITION t DEFAULT")
    await db.write("INSERT INTO parent VALUES (4, 'd'); INSERT INTO t VALUES (5, 'e')")
    assert await db.take("id") == [(4,), (5,)]
    assert "became a partition" in (await status(stream, db.ours, 0)).stale_reason
