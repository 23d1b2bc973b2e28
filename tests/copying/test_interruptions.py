"""Cancelled copies, servers that go away or stall, and copies that wait for each other."""

import asyncio

import pytest

from engine.copying.transfer import Transfer
from engine.model.errors import HeadraceError
from engine.warehouse.databases import DATABASES
from tests.copying.support import between
from tests.support.service import eventually

SERVERS = ("postgresql", "mysql")
ENDLESS = {
    "postgresql": "SELECT generate_series(1, 9000000000) AS id",
    "mysql": "SELECT a.id FROM k AS a, k AS b, k AS c, k AS d",
    "sqlite": "SELECT a.id FROM k AS a, k AS b, k AS c, k AS d",
    "duckdb": "SELECT range AS id FROM range(9000000000)",
}
BUSY = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
    " AND state = 'active' AND query LIKE 'COPY%'",
    "mysql": "SELECT id FROM information_schema.processlist WHERE db = DATABASE()"
    " AND id <> CONNECTION_ID() AND info LIKE '%k AS d%'",
}
KILL = {"postgresql": "SELECT pg_terminate_backend({})", "mysql": "KILL {}"}


@pytest.fixture
async def endless(pair, monkeypatch):
    """A task that copies without end, and an event that is set once rows are on their way."""
    await pair.shop.run("CREATE TABLE k (id BIGINT)")
    await pair.shop.run("INSERT INTO k VALUES " + ", ".join(f"({n})" for n in range(900)))
    await pair.dw.run("CREATE TABLE t (id BIGINT)", "INSERT INTO t VALUES (-1)")
    copy = f"COPY INTO t FROM WAREHOUSE shop ({ENDLESS[pair.shop.dialect]})"
    await pair.service.sql(f"CREATE TASK c AS {copy}")
    flowing = asyncio.Event()
    monkeypatch.setattr(Transfer, "_tell", lambda *_: flowing.set())
    return flowing


async def ended(pair):
    [run] = await pair.service.runs("c")
    assert await pair.dw.rows("t") == [(-1,)]
    for side in (pair.shop, pair.dw):
        if side.dialect in BUSY:

            async def is_idle(side=side):
                return not await side.connection.fetch(BUSY[side.dialect])

            await eventually(is_idle, "its statement to stop", 10)
    return run


@between(DATABASES, ["sqlite", "postgresql", "mysql", "duckdb"])
async def test_cancel_stops_both_ends(pair, endless):
    run = await pair.service.value("EXECUTE TASK c")
    await endless.wait()
    await pair.service.sql(f"ALTER RUN '{run}' CANCEL")
    assert (await ended(pair))["status"] == "CANCELLED"
    assert await pair.copy("(SELECT id FROM k WHERE id = 1)") == (1, 1, 0, 0)


@between(SERVERS, ["sqlite", "postgresql"])
async def test_a_source_that_goes_away_is_named(pair, endless, source):
    await pair.service.sql("EXECUTE TASK c")
    await endless.wait()
    [(session,)] = await pair.shop.connection.fetch(BUSY[source])
    await pair.shop.run(KILL[source].format(session))
    assert 'reading warehouse "shop" failed' in (await ended(pair))["message"]


@between(SERVERS, "postgresql")
async def test_a_target_that_goes_away_while_it_is_stalled_stops_the_source(pair, endless):
    await pair.dw.run(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END'",
        "CREATE TRIGGER stall BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stall()",
    )
    await pair.service.sql("EXECUTE TASK c")

    async def is_blocked():
        endless.clear()
        await asyncio.sleep(0.3)
        return not endless.is_set()

    await endless.wait()
    await eventually(is_blocked)
    [(session,)] = await pair.dw.connection.fetch(BUSY["postgresql"])
    await pair.dw.run(KILL["postgresql"].format(session))
    assert (await ended(pair))["status"] == "FAILED"


@between(SERVERS, "postgresql", quick=0)
async def test_a_stalled_target_outlasts_the_sources_timeouts(pair, source, mariadb):
    if source == "postgresql":
        database = pair.shop.address.rpartition("/")[2]
        limit = "idle_in_transaction_session_timeout = '1s'"
        await pair.shop.run(f"ALTER DATABASE {database} SET {limit}")
    await pair.shop.run("CREATE TABLE k (id INTEGER)")
    await pair.shop.run("INSERT INTO k VALUES " + ", ".join(f"({n})" for n in range(500)))
    await pair.dw.run(
        "CREATE TABLE t (id INTEGER, v TEXT)",
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_sleep(3); RETURN NULL; END'",
        "CREATE TRIGGER stall BEFORE INSERT ON t EXECUTE FUNCTION stall()",
    )
    mariadb.sql("SET GLOBAL net_write_timeout = 1")
    try:
        counts = await pair.copy("(SELECT a.id, repeat('x', 200) AS v FROM k AS a, k AS b)")
    finally:
        mariadb.sql("SET GLOBAL net_write_timeout = DEFAULT")
    assert counts == (250_000, 250_000, 0, 0)


@between("sqlite", "sqlite")
async def test_a_full_disk_is_named(pair):
    await pair.both("CREATE TABLE t (id INTEGER PRIMARY KEY, v BLOB)")
    await pair.shop.run("INSERT INTO t VALUES (1, zeroblob(1000000))")
    with pytest.raises(HeadraceError, match="disk is full"):
        await pair.service.sql(
            "BEGIN; PRAGMA max_page_count = 50;"
            "COPY INTO t FROM WAREHOUSE shop t INCREMENTAL_BY = id"
        )
    assert await pair.dw.rows("t") == []


@between(["sqlite", "postgresql"], ["sqlite", "postgresql"])
async def test_copies_in_opposite_directions_do_not_wait_for_each_other(paired, source, target):
    one = "max_concurrency = 1"
    pair = await paired(source, target, more=one, warehouse=one)
    await pair.both("CREATE TABLE t (id INTEGER PRIMARY KEY)", "CREATE TABLE got (id INTEGER)")
    await pair.service.sql(
        "CREATE STREAM s ON TABLE t WAREHOUSE = shop APPEND_ONLY = TRUE;"
        "CREATE STREAM z ON TABLE t APPEND_ONLY = TRUE;"
        "CREATE TASK there AS COPY INTO got FROM WAREHOUSE shop s;"
        "CREATE TASK back WAREHOUSE = shop AS COPY INTO got FROM WAREHOUSE main z"
    )
    for number in range(4):
        await pair.both(f"INSERT INTO t VALUES ({number})")
        runs = await asyncio.gather(pair.service.run("there"), pair.service.run("back"))
        assert [run["status"] for run in runs] == ["SUCCEEDED"] * 2
    assert await pair.shop.rows("got") == await pair.dw.rows("got") == [(0,), (1,), (2,), (3,)]
