"""A process that freezes or vanishes while it looks after a stream holds nobody up for long."""

import anyio
import pytest

from engine.model.errors import ConnectionLost
from engine.streams import backend, registry
from tests.support.marks import on_postgres, on_servers
from tests.support.service import eventually


@pytest.fixture(autouse=True)
async def _impatient(stocked, monkeypatch):
    await stocked.stream()
    monkeypatch.setattr(backend, "SILENCE_SECONDS", 1)


async def write_soon(db):
    with anyio.fail_after(30):
        await db.write("INSERT INTO t VALUES (4, 'd')")


async def begin_a_statement(connection):
    with connection._speaking():
        await connection._driver.prepare("SELECT 1", name="")


@on_servers
async def test_a_lock_on_the_applications_table_is_given_up(db):
    async def freeze():
        await db.ours.execute("LOCK TABLES t WRITE" if db.ours.dialect == "mysql" else "LOCK t")
        await write_soon(db)
        await db.ours.execute("SELECT 1")

    with pytest.raises(ConnectionLost):
        await registry.capture_of(db.ours, db.streams["s"].name).reshaping(freeze, 0)
    assert await db.peek("id") == [(4,)]


@on_servers
async def test_the_limit_ends_with_the_transaction_and_spares_a_users(db):
    limit = "@@wait_timeout"
    if db.ours.dialect == "postgresql":
        limit = "current_setting('idle_in_transaction_session_timeout')"
    usual = await db.ours.fetch(f"SELECT {limit}")
    async with db.ours.streams.own_transaction():
        assert await db.ours.fetch(f"SELECT {limit}") != usual
    async with db.ours.transaction(), db.ours.streams.own_transaction():
        assert await db.ours.fetch(f"SELECT {limit}") == usual


@on_postgres
async def test_a_session_that_fell_silent_inside_a_statement_is_ended(db, warehouse):
    async with warehouse.connect() as users, warehouse.connect() as sweeper:
        await users.begin()
        await begin_a_statement(users)

        async def is_ended():
            await sweeper.streams.begin_round()
            return db.ours.is_closed

        with pytest.raises(ConnectionLost):  # noqa: PT012 (it is the COMMIT that fails)
            async with db.ours.streams.own_transaction():
                await db.ours.execute("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK t")
                await begin_a_statement(db.ours)
                await eventually(is_ended)
        await write_soon(db)
        assert await users.fetch("SELECT 1") == [(1,)]
