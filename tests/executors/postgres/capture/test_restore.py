"""A dump keeps a PostgreSQL stream's changes, though it renumbers the table's columns."""

import subprocess

import pytest

from engine.executors.postgres.connection import PostgresConnection
from tests.executors.postgres.capture.cases import HIGH, PARTITIONED, look, staleness
from tests.support.marks import on_postgres
from tests.support.postgres import find_programs
from tests.support.streams import Database
from tests.upgrade.dumps import dump, restore

pytestmark = on_postgres

CHANGE = "id, v, metadata$action"


@pytest.fixture
async def restored(db, postgres, address):
    """Gives a function that dumps the database, and opens a restored copy."""
    copy = postgres.new_database()
    other = Database(await PostgresConnection.open(copy), await PostgresConnection.open(copy))

    def make():
        restore(dump(address), copy)
        other.streams = db.streams
        return other

    yield make
    await other.app.close()
    await other.ours.close()
    postgres.drop_database(copy)


async def test_images_from_before_and_after_a_restore_keep_their_columns(db, restored):
    await db.write("CREATE TABLE t (gone TEXT, id INTEGER PRIMARY KEY, v TEXT, later TEXT)")
    await db.stream(mode="cdc")
    await db.write("ALTER TABLE t DROP gone", "INSERT INTO t VALUES (1, 'a', 'x')")
    await look(db)
    await db.write("INSERT INTO t VALUES (2, 'b', 'y')", "ALTER TABLE t DROP later", "TRUNCATE t")
    other = restored()
    await other.write("INSERT INTO t VALUES (3, 'c')")
    assert not await staleness(other)
    await other.write("ALTER TABLE t ADD w TEXT", "INSERT INTO t VALUES (4, 'd', 'w')")
    assert await other.take("id, v, w, __meta_op_type") == [
        *[(1, "a", None, 0), (1, "a", None, 1), (2, "b", None, 0), (2, "b", None, 1)],
        *[(3, "c", None, 1), (4, "d", "w", 1)],
    ]


@pytest.mark.slow
async def test_a_restored_partitioned_table_is_captured_at_once(db, restored):
    await db.write(*PARTITIONED, f"CREATE TABLE high PARTITION OF t {HIGH}")
    await db.stream()
    other = restored()
    await other.write("INSERT INTO t VALUES (11, 'k'), (12, 'l')", "TRUNCATE t")
    assert await other.take("id, metadata$action") == [(n, "DELETE") for n in (1, 2, 3)]
    assert not await staleness(other)


@pytest.mark.slow
async def test_a_column_that_may_have_been_renamed_around_a_restore_is_reported(stocked, restored):
    await stocked.stream()
    await stocked.write("INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t RENAME v TO label")
    other = restored()
    await look(other)
    assert "around a restore" in await staleness(other)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["v", "upper(v)"])
async def test_a_restore_hides_no_rewrite(db, restored, value):
    await db.write("CREATE TABLE t (gone TEXT, id INTEGER, v TEXT, r REGCLASS DEFAULT 't')")
    await db.write("ALTER TABLE t DROP gone", "INSERT INTO t VALUES (1, 'a')")
    await db.stream()
    await db.write("INSERT INTO t VALUES (2, 'b')")
    await db.take("id")
    await db.write("DELETE FROM t WHERE id = 1", f"ALTER TABLE t ALTER v TYPE TEXT USING {value}")
    assert ('rewrote column "v"' in await staleness(restored())) is (value != "v")


@pytest.mark.slow
async def test_a_table_that_is_restored_alone_makes_the_stream_stale(stocked, address):
    db = stocked
    await db.stream()
    command = [find_programs() / "pg_dump", "--clean", "--table=t", address]
    earlier = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    await db.write("INSERT INTO t VALUES (4, 'd')")
    restore(earlier, address)
    await db.write("INSERT INTO t VALUES (5, 'e')")
    assert "made again" in await staleness(db)
    assert await db.take("id, v") == [(4, "d"), (5, "e")]


@pytest.mark.slow
async def test_writes_between_two_restores_that_no_service_saw_are_reported(db, address):
    await db.write("CREATE TABLE t (gone TEXT, id INTEGER, v TEXT); ALTER TABLE t DROP gone")
    await db.stream()
    for _ in range(2):
        text = dump(address)
        await db.write("DROP SCHEMA public, headrace CASCADE; CREATE SCHEMA public")
        restore(text, address)
        await db.write("INSERT INTO t VALUES (1, 'a')")
    assert "restored twice" in await staleness(db)
