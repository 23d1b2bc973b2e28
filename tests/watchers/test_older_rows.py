"""Rows that a look at the newest would miss: old timestamps, and text in mixed forms."""

import json

import pytest

from tests.support.marks import everywhere, on_mysql, on_servers
from tests.watchers.test_table import (  # noqa: F401 (fixtures)
    HOUR,
    T,
    address,
    column,
    iso,
    orders,
    shared_database,
)
from watchers import older_rows
from watchers.base import WatchError
from watchers.changes import Span, merge

# ruff: noqa: F811 (fixtures)

DAY = 24 * HOUR


async def counted(orders):
    orders.now += HOUR
    return await orders.given()


async def put_text(orders, *rows):
    values = ", ".join(f"({n}, '{text}')" for n, text in rows)
    await orders.connection.execute(f"INSERT INTO orders VALUES {values}")


@everywhere
@pytest.mark.parametrize("column", ["timestamptz", "text", "nanoseconds", "digits"])
@pytest.mark.slow
async def test_a_row_far_behind_the_newest_is_found_by_the_next_count(orders):
    await orders.put((1, T - 30 * DAY), (2, T - 20 * DAY), (3, T))
    await orders.given()
    await orders.put((4, T + 600))
    assert await orders.given() == {4}
    assert await counted(orders) is None, "rows that only grew old"
    await orders.put((5, T - 10 * DAY), (1, T + 601))
    assert await orders.given() == {1}
    orders.restart()
    assert await counted(orders) == {5}, "a row that left elsewhere does not hide it"
    assert orders.look.change.again
    await orders.put((6, T - 3_000 * DAY))
    assert await counted(orders) == {6}
    await orders.connection.execute("DELETE FROM orders WHERE id IN (2, 6)")
    assert [await counted(orders), await counted(orders)] == [None, None]
    assert not orders.look.moves


async def test_the_count_waits_its_time(orders):
    await orders.put((1, T))
    await orders.given()
    await orders.put((2, T - DAY))
    orders.now += 59
    assert [await orders.given(), await counted(orders)] == [None, {2}]


async def test_only_the_newest_rows_of_a_large_table_are_counted(orders, monkeypatch):
    monkeypatch.setattr(older_rows, "MAX_ROWS", 10)
    await orders.put(*((n, T - n * DAY) for n in range(20)))
    await orders.given()
    await orders.put((20, T - 5 * DAY - 12 * HOUR), (21, T - 15 * DAY - 12 * HOUR))
    assert await counted(orders) == {20}
    await orders.connection.execute("DELETE FROM orders WHERE id BETWEEN 1 AND 8")
    assert await counted(orders) is None, "rows that come within reach are not new"


@on_servers
@pytest.mark.slow
async def test_the_count_does_not_repeat_a_long_transactions_rows(orders, warehouse):
    await orders.put((0, T - 60))
    await orders.given()
    async with warehouse.connect() as slow:
        await slow.begin()
        await orders.put((1, T), on=slow)
        await orders.put((2, T + 1800))
        assert await counted(orders) == {2}
        await slow.commit()
    assert [await counted(orders), await counted(orders)] == [{1}, None]


@everywhere
@pytest.mark.parametrize("column", ["text"])
async def test_text_in_mixed_forms_and_offsets_is_read_by_its_time(orders):
    await orders.put((1, T))
    await orders.given()
    offsets = {"": 0, "-08:00": -8, "+0530": 5.5, "-03": -3, "-00:30": -0.5, "+14:00": 14}
    for n, (suffix, hours) in enumerate(offsets.items(), 2):
        await put_text(orders, (n, iso(T + 10 * n + hours * HOUR) + suffix))
        assert await orders.given() == {n}
        assert json.loads(orders.cursor["newest"])[1] == T + 10 * n


def test_bounds_on_mixed_text_hold_it_as_text_and_as_time():
    def merged(*texts):
        span = merge([Span((0, text), (0, text)) for text in texts])
        return span.low[1], span.high[1], span.again

    spring = ("2027-03-28T01:59:00+01:00", "2027-03-28T03:00:00+02:00")
    assert merged(*spring) == (*spring, False)
    wide = ("2027-01-14", "2027-01-17", True)
    assert merged("2027-01-15T09:59:00Z", "2027-01-15T02:00:00-08:00") == wide
    assert merged("2027-01-15T09:00:00", "2027-01-15 10:00:00") == wide
    assert merged(*wide[:2], "2027-01-15T09:00:00", "2027-01-15 10:00:00")[:2] == wide[:2]


@everywhere
@pytest.mark.parametrize("column", ["text"])
async def test_a_new_value_that_is_no_time_breaks_the_watcher_until_it_is_corrected(orders):
    await put_text(orders, (1, iso(T)), (2, "0000-00-00"), (3, "01/01/2020"))
    await orders.given()
    await put_text(orders, (4, "n/a"))
    assert await counted(orders) is None
    await put_text(orders, (5, "15/01/2027"), (6, iso(T + 60)))
    for look in (counted(orders), orders.given()):
        with pytest.raises(WatchError, match='such as "15/01/2027"'):
            await look
    await orders.put((5, T + 30))
    assert await counted(orders) >= {5, 6}


@on_mysql
@pytest.mark.parametrize("column", ["text"])
async def test_a_cursor_of_the_first_release_went_by_local_time(orders):
    width = 4_687_500
    orders.cursor = {"head": json.dumps([width, (T + 8 * HOUR - 300) * 10**6 // width, "iso"])}
    rows = {1: T - HOUR, 2: T, 3: T + 60}
    await put_text(orders, *((n, f"{iso(at + 8 * HOUR)}+08:00") for n, at in rows.items()))
    assert await orders.given() == {2, 3}
    assert orders.look.change.again
    assert await counted(orders) is None
