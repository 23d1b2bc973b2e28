"""Rows that appear further behind the newest than the lookback."""

import re
from datetime import UTC, datetime

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from tests.scheduling.events.test_tables import COPY
from tests.support.marks import on_every_executor, on_mysql, on_postgres, on_servers
from tests.support.process import config_text
from tests.support.warehouses import warehouse_at
from tests.watchers.tables.test_table import HOUR, T, Watched
from watchers.tables import slices

pytestmark = pytest.mark.slow


async def watched(warehouse, connection, column="timestamp"):
    orders = Watched(warehouse, connection, column)
    await connection.execute(f"CREATE TABLE orders (id integer PRIMARY KEY, ts {orders.type})")
    return orders


@on_servers
@pytest.mark.parametrize("rows_before", [0, 1])
async def test_an_open_transaction_holds_the_bound_until_it_ends(
    warehouse, connection, rows_before
):
    orders = await watched(warehouse, connection)
    if rows_before:
        await orders.put((0, T - 60))
    await orders.given()
    async with warehouse.connect() as slow, warehouse.connect() as slower:
        for number, session in enumerate([slow, slower], 1):
            await session.begin()
            await orders.put((number, T + 20 * number), on=session)
        for number in (3, 4):
            await orders.put((number, T + 600 * number))
            assert await orders.given() == {number}
        orders.restart()
        for number, session in enumerate([slow, slower], 1):
            assert [await orders.given(), await orders.given()] == [None, None]
            await session.commit()
            assert await orders.given() == {number}
    assert await orders.given() is None
    assert len(orders.cursor.keys() - {"aged"}) == 4


@on_postgres
async def test_a_transaction_that_has_yet_to_write_is_seen_with_no_grant(
    warehouse, connection, address
):
    role = f"reader_{address.rpartition('/')[2]}"
    reader = warehouse_at(re.sub("//[^@]*@", f"//{role}@", address))
    orders = await watched(reader, connection)
    await connection.execute(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON orders TO {role}")
    await orders.given()
    async with warehouse.connect() as slow:
        await slow.begin()
        await orders.put((2, T + 1800))
        assert await orders.given() == {2}
        await orders.put((1, T), on=slow)
        await slow.commit()
    assert await orders.given() == {1}
    await reader.close()


@on_postgres
async def test_a_very_long_transaction_bounds_the_cursor_and_loses_nothing(
    warehouse, connection, monkeypatch
):
    monkeypatch.setattr(slices, "MAX_SLICES", 20)
    orders = await watched(warehouse, connection)
    await orders.given()
    async with warehouse.connect() as slow:
        await slow.begin()
        await orders.put((0, T), on=slow)
        for number in range(1, 50):
            await orders.put((number, T + 60 * number))
            assert await orders.given() == {number}
        assert len(orders.cursor) < 35
        await slow.commit()
    assert 0 in await orders.given()


@on_every_executor
@pytest.mark.parametrize("start", ["2026-10-25 02:00", "2026-11-01 01:00"], ids=["Paris", "Boston"])
async def test_the_hour_that_the_clocks_repeat_is_covered(warehouse, connection, start):
    orders = await watched(warehouse, connection)
    at = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
    await orders.given()
    for number, seconds in enumerate([-60, 1800, HOUR - 1, 1, 900, HOUR + 600]):
        await orders.put((number, at + seconds))
        assert await orders.given() == {number}


@on_mysql
async def test_check_names_the_grant_that_shows_open_transactions(
    warehouse, connection, address, mariadb, tmp_path
):
    await watched(warehouse, connection)
    database = address.rpartition("/")[2]
    account = f"'in_{database}'@'%'"
    mariadb.sql(f"CREATE USER {account}; GRANT ALL ON {database}.* TO {account}")
    event = '[events.e]\nkind = "table"\ntable = "orders"\ncolumn = "ts"'
    path = tmp_path / "config.toml"
    path.write_text(config_text(mariadb.url(database, f"in_{database}"), more=event))
    for is_missing in (True, False):
        said = " ".join([finding.message async for finding in check(load_config(path))])
        assert (f"GRANT PROCESS ON *.* TO {account}" in said) == is_missing
        mariadb.sql(f"GRANT PROCESS ON *.* TO {account}")


@on_mysql
async def test_bounds_in_the_sessions_repeated_hour_hold_both_passes(warehouse, connection):
    """The server needs no zone tables for a session in summer time."""
    orders = await watched(warehouse, connection, "timestamptz")
    change = datetime.fromisoformat("2026-10-25 01:00Z").timestamp()
    await connection.execute("SET time_zone = '+00:00'")
    await orders.given()
    await orders.put((1, change - 60))

    async def in_paris(sql):
        await connection.execute("SET time_zone = '+02:00'")
        return await connection.fetch(sql)

    orders.source.fetch = in_paris
    await orders.given()
    span = orders.look.change
    assert (span.low[1], span.high[1]) == ("2026-10-25 01:59:59", "2026-10-25 03:00:00")


@on_mysql
async def test_a_task_in_another_zone_is_given_the_bounds_of_a_timestamp_in_its_own(service):
    await service.sql(
        "CREATE TABLE orders (id integer, at timestamp(6) NULL); CREATE TABLE got (id integer);"
        "CREATE EVENT e ON TABLE orders (at) EVERY = '20ms';"
        + COPY.replace("EVENT = e", "EVENT = e TIMEZONE = 'Etc/GMT-8'")
        + "; INSERT INTO orders VALUES (1, '2026-03-01 10:00:00.123457')"
    )
    await service.runs("t")
    assert await service.column("SELECT id FROM got") == [1]
