"""Copies that read only what is new."""

import pytest

from engine.copying import positions
from tests.copying.support import between, from_each, into_each
from tests.support.service import ManualClock

BY_TIME = "INCREMENTAL_BY = changed SCHEMA_EVOLUTION = TRUE"


async def stamped(side, *rows):
    """Write rows, each an id and a time on one day, to a table that it makes at first."""
    kind = "DATETIME(6)" if side.dialect == "mysql" else "TIMESTAMP"
    await side.run(f"CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, changed {kind})")
    for number, time in rows:
        moment = "NULL" if time is None else f"'{time if '-' in time else f'2025-03-01 {time}'}'"
        await side.run(f"DELETE FROM t WHERE id = {number}")
        await side.run(f"INSERT INTO t VALUES ({number}, {moment})")


async def position(pair):
    return [each.position for each in await positions.listed(pair.dw.connection)]


@from_each
async def test_only_new_rows_and_those_within_the_lookback_are_read(pair):
    await stamped(pair.shop, (1, "11:00:00"), (2, "11:58:00"), (3, "12:00:05"))
    assert await pair.copy("t", BY_TIME) == (3, 3, 0, 0)
    assert await position(pair) == ["2025-03-01 12:00:05"]
    await stamped(pair.shop, (4, "12:00:01"), (5, "12:00:05"), (2, "12:30:00"))
    assert await pair.copy("t", BY_TIME) == (4, 2, 1, 0)
    assert await pair.copy("t", BY_TIME) == (1, 0, 0, 0)
    assert await pair.copy("t", f"{BY_TIME} LOOKBACK = '1h'") == (4, 0, 0, 0)
    assert await pair.copy("t", f"{BY_TIME} FORCE = TRUE") == (5, 0, 0, 0)
    assert await pair.dw.values("t") == await pair.shop.values("t")


@from_each
async def test_a_rising_number_needs_no_clock(pair):
    await pair.shop.run('CREATE TABLE t ("group" BIGINT PRIMARY KEY)')
    by_number = 'INCREMENTAL_BY = "group" SCHEMA_EVOLUTION = TRUE'
    assert await pair.copy("t", by_number) == (0, 0, 0, 0)
    large = 2**62
    await pair.shop.run(f"INSERT INTO t VALUES (1), ({large})")
    assert await pair.copy("t", by_number) == (2, 2, 0, 0)
    await pair.shop.run(f"INSERT INTO t VALUES ({large - 1000}), ({large + 1})")
    assert await pair.copy("t", by_number) == (3, 2, 0, 0)
    assert await position(pair) == [str(large + 1)]
    await pair.shop.run(f"INSERT INTO t VALUES ({large - 1001})")
    assert await pair.copy("t", by_number) == (3, 1, 0, 0)


@from_each
async def test_rows_with_no_time_or_from_the_future_hide_no_others(pair):
    await stamped(pair.shop, (1, "08:00:00"), (2, "2099-01-01 00:00:00"))
    zoned = f"CREATE TASK c TIMEZONE = 'Etc/GMT+5' AS COPY INTO t FROM WAREHOUSE shop t {BY_TIME}"
    await pair.service.sql(zoned)
    await pair.service.run("c")
    await stamped(pair.shop, (3, "09:00:00"), (4, None))
    await pair.service.run("c")
    assert await pair.dw.values("t") == await pair.shop.values("t")


@between(["postgresql", "mysql"], "sqlite")
@pytest.mark.parametrize("is_first", [True, False])
async def test_a_transaction_may_commit_long_after_the_lookback(pair, warehouse_like, is_first):
    await stamped(pair.shop, (1, "10:00:00"))
    if not is_first:
        await pair.copy("t", BY_TIME)
    slow = await warehouse_like(pair.shop)
    await slow.run("BEGIN", "INSERT INTO t VALUES (2, '2025-03-01 10:00:01')")
    for number, time in [(3, "11:00:00"), (4, "12:00:00")]:
        await stamped(pair.shop, (number, time))
        await pair.copy("t", BY_TIME)
    await slow.run("COMMIT")
    assert (await pair.copy("t", BY_TIME))[1] == 1
    assert (await pair.copy("t", BY_TIME))[0] == 1


@between("sqlite", "sqlite")
async def test_text_times_are_compared_as_times(pair):
    await pair.shop.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, changed TEXT)",
        "INSERT INTO t VALUES (1, '2025-03-01T09:00:00Z'), (2, '2025-03-01T12:00:00Z')",
    )
    await pair.copy("(SELECT * FROM t)", f"{BY_TIME} MERGE_ON = (id)")
    await pair.shop.run("INSERT INTO t VALUES (3, '2025-03-01 08:00:00-05:00')")
    assert await pair.copy("(SELECT * FROM t)", BY_TIME) == (2, 1, 0, 0)


@into_each
async def test_the_position_commits_with_the_rows_and_goes_with_them(pair):
    await stamped(pair.shop, (1, "10:00:00"), (2, "12:00:00"))
    await pair.copy("t", BY_TIME)
    await stamped(pair.shop, (3, "13:00:00"))
    await pair.service.sql(f"BEGIN; COPY INTO t FROM WAREHOUSE shop t {BY_TIME}; ROLLBACK")
    assert await position(pair) == ["2025-03-01 12:00:00"]
    for emptying in ("TRUNCATE TABLE t", "DELETE FROM t", "DROP TABLE t"):
        await pair.service.sql(emptying)
        assert await position(pair) == []
        assert await pair.copy("t", BY_TIME) == (3, 3, 0, 0)
    await pair.dw.run("DELETE FROM t")
    assert await pair.copy("t", BY_TIME) == (3, 3, 0, 0)


@between("sqlite", "sqlite")
async def test_the_hour_that_clocks_repeat_is_read_again(paired, source, target):
    pair = await paired(source, target, clock=ManualClock("2025-11-03T00:00:00+00:00"))
    await stamped(pair.shop, (1, "2025-11-02 01:55:00"))
    await pair.copy("t", BY_TIME)
    await stamped(pair.shop, (2, "2025-11-02 01:05:00"))
    assert (await pair.copy("t", BY_TIME))[1] == 1


@between(["postgresql", "mysql"], "sqlite")
async def test_a_login_that_may_only_select_is_enough(paired, source, target):
    user = f"reader_{source}"
    pair = await paired(
        source, target, through=lambda url: f"{source}://{user}@{url.split('@')[1]}"
    )
    await stamped(pair.shop, (1, "10:00:00"))
    account = f"{user} LOGIN" if source == "postgresql" else f"{user}@'127.0.0.1'"
    await pair.shop.run(f"CREATE USER {account}", f"GRANT SELECT ON t TO {account.split()[0]}")
    [result] = await pair.service.results(f"COPY INTO t FROM WAREHOUSE shop t {BY_TIME}")
    assert result.rows == [(1, 1, 0, 0)]
    assert any("GRANT PROCESS" in notice for notice in result.notices) == (source == "mysql")


@between("sqlite", "sqlite")
async def test_numbers_that_start_again_and_text_that_is_no_time_are_not_skipped(pair):
    await pair.shop.run("CREATE TABLE t (id INTEGER PRIMARY KEY, changed TEXT)")
    await pair.shop.run("INSERT INTO t VALUES (5000, '2025-03-01 10:00:00')")
    copies = [("INCREMENTAL_BY = id SCHEMA_EVOLUTION = TRUE", "t"), (BY_TIME, "by_time")]
    for options, into in copies:
        await pair.copy("t", options, into)
    await pair.shop.run("UPDATE t SET id = 1", "INSERT INTO t VALUES (2, ''), (3, '01/02/2021')")
    for options, into in copies:
        assert (await pair.copy("t", options, into))[1] == 3
