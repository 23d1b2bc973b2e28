"""Copies from a PostgreSQL standby."""

import asyncio

import pytest

from engine.copying.transfer import Transfer
from tests.copying.support import Side
from tests.copying.test_incremental import BY_TIME, stamped
from tests.support.postgres import running_postgres
from tests.support.service import eventually
from tests.support.warehouses import warehouse_at

pytestmark = pytest.mark.slow


@pytest.fixture
async def replicated(paired, postgres):
    """Give a pair whose source is a standby, two sessions on its primary, and one on it."""
    with running_postgres() as primary, running_postgres(primary=primary) as standby:
        pair = await paired("sqlite", "sqlite", through=lambda _: standby.url())
        urls = (primary.url(), primary.url(), standby.url())
        sides = [Side(await warehouse_at(url).open(), url) for url in urls]
        yield pair, *sides
        for side in sides:
            await side.connection.close()


async def replayed(primary, standby):
    async def is_alike():
        there = await standby.connection.fetch("SELECT 1 FROM pg_tables WHERE tablename = 't'")
        return there and await standby.rows("t") == await primary.rows("t")

    await eventually(is_alike, "the standby's rows")


async def test_a_transaction_that_the_standby_knew_nothing_of_arrives(replicated):
    pair, primary, slow, standby = replicated
    await stamped(primary, (1, "10:00:00"))
    await slow.run("BEGIN")  # it has no number until it writes
    await stamped(primary, (3, "12:00:00"))
    await replayed(primary, standby)
    assert await pair.copy("t", BY_TIME) == (2, 2, 0, 0)
    await slow.run("INSERT INTO t VALUES (2, '2025-03-01 11:00:00')", "COMMIT")
    await replayed(primary, standby)
    assert await pair.copy("t", BY_TIME) == (2, 1, 0, 0)


@pytest.mark.parametrize("ending", ["TRUNCATE t", None])
async def test_a_conflict_with_recovery_leaves_the_old_rows(replicated, monkeypatch, ending):
    """The standby may cancel the query, or close the session with no word."""
    pair, primary, _, standby = replicated
    await standby.run("ALTER SYSTEM SET max_standby_streaming_delay = 0", "SELECT pg_reload_conf()")
    await stamped(primary, (1, "10:00:00"))
    await replayed(primary, standby)
    await pair.dw.run("CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (-1)")
    reading = asyncio.Event()
    monkeypatch.setattr(Transfer, "_tell", lambda *_: reading.set())
    endless = "(SELECT generate_series(id, 9000000000) AS id FROM t)"
    refusal = asyncio.create_task(pair.refusal(endless, "DELETE_MISSING = TRUE"))
    await reading.wait()
    if ending:
        await primary.run(ending)
    else:
        copying = "FROM pg_stat_activity WHERE query LIKE 'COPY%'"
        await standby.run(f"SELECT pg_terminate_backend(pid) {copying}")
    assert "conflict with recovery" in await refusal
    assert await pair.dw.rows("t") == [(-1,)]
