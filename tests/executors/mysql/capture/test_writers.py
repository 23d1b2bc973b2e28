"""The application writes on while a stream on MySQL copies rows or waits for a lock."""

import asyncio
from itertools import count

import pytest

from engine.executors.mysql.capture.locks import giving_way
from engine.model.errors import WarehouseError
from engine.model.names import Name, TableName
from engine.streams import registry
from engine.streams.starting import Start
from tests.executors.mysql.capture.support import stale
from tests.support.marks import on_mysql

pytestmark = on_mysql


def write_between_steps(db, monkeypatch, statement):
    """After each of our statements that moves rows, the application writes. It may not wait."""
    execute, numbers = db.ours.execute, count(100)
    db.app.is_patient = False

    async def then_write(sql, *args):
        result = await execute(sql, *args)
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and "generation" not in sql:
            await db.write("SET innodb_lock_wait_timeout = 1, lock_wait_timeout = 1")
            await db.write(statement.format(n=next(numbers)))
        return result

    monkeypatch.setattr(db.ours, "execute", then_write)


async def assert_mirrors(db, columns, name="s"):
    """The stream began with the table's rows."""
    mirror = set()
    for _ in range(2):
        for *row, action in await db.take(f"{columns}, metadata$action", name):
            assert (tuple(row) in mirror) == (action == "DELETE")
            mirror ^= {tuple(row)}
    assert mirror == set(await db.app.fetch(f"SELECT {columns} FROM t"))
    assert await stale(db, name) is None


@pytest.mark.parametrize(
    "options", [{"show_initial_rows": True}, {"start": Start(stream=Name("first"))}]
)
async def test_while_a_stream_takes_the_rows_that_it_starts_with(stocked, monkeypatch, options):
    db = stocked
    await db.stream("first", start=Start(version=1))
    write_between_steps(db, monkeypatch, "INSERT INTO t VALUES ({n}, ''); UPDATE t SET v = {n}")
    await db.stream(**options)
    monkeypatch.undo()
    await assert_mirrors(db, "id, v")


async def test_while_waiting_changes_get_a_new_column(stocked, monkeypatch):
    db = stocked
    await db.stream(start=Start(version=1))
    await db.write("ALTER TABLE t ADD w INTEGER DEFAULT 7", "UPDATE t SET w = id")
    write_between_steps(db, monkeypatch, "UPDATE t SET w = {n} WHERE id > 1")
    await db.through_headrace("SELECT 1 FROM s")
    monkeypatch.undo()
    await assert_mirrors(db, "id, w")


@pytest.mark.slow
async def test_a_stream_gives_way_to_an_open_transaction(stocked, warehouse):
    db = stocked
    await db.stream()
    entry = await registry.find(registry.capture_of(db.ours, Name("s")))
    await db.write("ALTER TABLE t ADD w INTEGER", "BEGIN; INSERT INTO t VALUES (4, 'd', 4)")
    following = asyncio.ensure_future(entry.follow(0))
    async with warehouse.connect() as other:
        other.is_patient = False
        await other.execute("SET lock_wait_timeout = 1")
        while not following.done():
            await other.execute("UPDATE t SET w = 1 WHERE id = 1")
    with pytest.raises(WarehouseError, match="another transaction"):
        await following
    await db.write("COMMIT")
    assert {(1, 1), (4, 4)} <= set(await db.take("id, w"))


async def test_a_long_read_gives_way_to_the_applications_ddl(stocked):
    db = stocked

    async def read():
        async with db.ours.transaction():
            await db.ours.fetch("SELECT * FROM t")
            is_reading.set()
            await db.ours.fetch("SELECT SLEEP(60)")

    is_reading = asyncio.Event()
    reading = asyncio.ensure_future(giving_way(db.ours, TableName("t"), read))
    async with asyncio.timeout(30):
        await is_reading.wait()
        await db.write("ALTER TABLE t ADD w INTEGER")
    with pytest.raises(WarehouseError, match="another transaction"):
        await reading


async def test_a_read_may_end_just_as_its_probe_connects(stocked, monkeypatch):
    monkeypatch.setattr("engine.executors.mysql.capture.locks._PROBE_SECONDS", 0)
    for turns in range(16):

        async def read(turns=turns):
            for _ in range(turns):
                await asyncio.sleep(0)
            return turns

        assert await giving_way(stocked.ours, TableName("t"), read) == turns
