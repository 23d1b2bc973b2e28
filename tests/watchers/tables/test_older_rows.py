"""Rows that a look at the newest would miss: old timestamps, and text in mixed forms."""

# ruff: noqa: F811 (imported fixtures)

import json
import random

import pytest

from tests.support.marks import on_every_executor, on_mysql, on_servers
from tests.watchers.tables.test_table import (  # noqa: F401 (fixtures)
    HOUR,
    T,
    address,
    column,
    each_column,
    iso,
    orders,
    shared_database,
)
from watchers.base import WatchError, advance
from watchers.changes import Span, merge
from watchers.tables import counts as table_counts
from watchers.tables import older_rows, slices

DAY = 24 * HOUR


async def counted(orders):
    orders.now += HOUR
    return await orders.given()


async def put_text(orders, *rows):
    values = ", ".join(f"({n}, '{text}')" for n, text in rows)
    await orders.connection.execute(f"INSERT INTO orders VALUES {values}")


@on_every_executor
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


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(older_rows, "BUCKET_ROWS", 10)
    monkeypatch.setattr(older_rows, "OTHER_BUCKETS", 2)


def counts(orders):
    return older_rows.Counts.load(orders.cursor["older"])


async def a_round(orders):
    """Count until every row has had its turn, and return all the ids that were given."""
    given = set()
    for _ in range(2):  # the first may have been under way
        given |= await counted(orders) or set()
        while counts(orders).place is not None:
            given |= await counted(orders) or set()
    return given


async def delete(orders, where):
    await orders.connection.execute(f"DELETE FROM orders WHERE {where}")


@on_every_executor
@each_column
@pytest.mark.slow
async def test_the_counts_go_round_a_large_table_in_steps(orders, column, small_steps, monkeypatch):
    await orders.put(*((n, T - n * 100 * DAY) for n in range(100, 0, -1)), (200, T))
    await orders.given()
    assert await a_round(orders) == set()
    read = []
    monkeypatch.setattr(table_counts, "rest_after", lambda rows, *_, **__: read.append(rows) or 0)
    for n, age in ((-1, 5_050), (-2, 9_950), (-3, 12_000)):
        await orders.put((n, T - age * DAY))
        given = await a_round(orders)
        assert n in given
        # As text, the digits of a time before 2001 sort after all others.
        assert given == {n} or (column == "digits" and age > 9_000)
    assert max(read) < 60
    await delete(orders, "id BETWEEN 56 AND 100")
    assert await a_round(orders) == set(), "a purge"
    await orders.put(*((n, T + n) for n in range(1, 50, 3)))
    assert await a_round(orders) == set(range(1, 50, 3)), "updates that renew old rows"


KEYS = {
    "number": "id integer PRIMARY KEY",
    "text": "code varchar(12) PRIMARY KEY",
    "none": "code varchar(12)",
}


@on_every_executor
@pytest.mark.parametrize("key", KEYS)
@pytest.mark.slow
async def test_random_changes_give_each_new_row_and_losses_give_none(orders, small_steps, key):
    chance, ids, times = random.Random(5), list(range(1_000)), list(range(HOUR, 90 * DAY, HOUR))
    chance.shuffle(ids)
    chance.shuffle(times)
    execute, rows, owed = orders.connection.execute, {}, set()
    await execute("DROP TABLE orders")
    more = "" if key == "number" else ", id integer"
    await execute(f"CREATE TABLE orders ({KEYS[key]}, ts {orders.type}{more})")

    async def insert(at):
        rows[n := ids.pop()] = at
        await execute(f"INSERT INTO orders VALUES ({n}, {orders.stamp(at)}{more and f', {n}'})")
        return n

    async def lose():
        """Purge the oldest, delete one and renew one, which is returned."""
        cut, (gone, renewed) = sorted(rows.values())[1], chance.sample(sorted(rows)[2:], 2)
        orders.now += 1
        rows[renewed] = orders.now
        await execute(f"UPDATE orders SET ts = {orders.stamp(orders.now)} WHERE id = {renewed}")
        await delete(orders, f"ts < {orders.stamp(cut)} OR id = {gone}")
        for n in [n for n, at in rows.items() if at < cut or n == gone]:
            del rows[n]
        return renewed

    for at in (T, *(T - times.pop() for _ in range(100))):
        await insert(at)
    await orders.given()
    for _ in range(25):
        owed |= {await lose(), await insert(T - times.pop())}
        if chance.random() < 0.2:
            orders.restart(chance.choice([0, 300, HOUR, 5 * DAY]))
        owed -= await chance.choice([counted, type(orders).given])(orders) or set()
    assert owed & rows.keys() <= await a_round(orders) | (await orders.given() or set())
    for _ in range(12):
        renewed = await lose()
        assert await counted(orders) == {renewed}
    assert await a_round(orders) == set()
    assert sum(map(len, orders.pages.values())) / 8 == sum(
        each.rows for each in counts(orders).buckets
    )


@on_every_executor
async def test_a_range_that_lost_more_rows_than_it_gained_gives_just_the_new(orders):
    await orders.put(*((n, T - DAY - n * 60) for n in range(10, 20)), (20, T))
    await orders.given()
    await delete(orders, "id > 15 AND id < 20")
    await orders.put((1, T - DAY - 12 * 60 - 30))
    assert await counted(orders) == {1}


@on_every_executor
@pytest.mark.slow
async def test_an_old_row_is_given_however_soon_it_follows_the_first_look(orders, small_steps):
    await orders.put(*((n, T - n * DAY) for n in range(1, 40)))
    await orders.given()
    await orders.put((0, T - 35 * DAY - HOUR))
    assert await a_round(orders) == {0}


@on_every_executor
@pytest.mark.slow
@pytest.mark.parametrize(("fails", "then"), [(True, {1, 2}), (False, {2})])
async def test_a_start_goes_on_after_a_restart_and_notes_nothing_if_it_fails(orders, fails, then):
    await orders.put((1, T - 2 * DAY), (3, T))
    advance(orders.cursor, (await orders.watcher.look({})).moves)
    orders.restart()
    if fails:
        advance(orders.cursor, orders.watcher.failed_start(orders.cursor))
    assert await orders.given() is None
    await orders.put((2, T - DAY))
    assert [await counted(orders), await counted(orders)] == [then, None]


@pytest.mark.parametrize("lookback", [0, 3 * HOUR])
async def test_a_new_lookback_gives_the_old_rows_that_no_count_had_reached(orders, lookback):
    await orders.put((3, T - DAY), (4, T - 200), (5, T))
    await orders.given()
    await orders.put((1, T - 2 * DAY))
    orders.restart(lookback)
    assert await orders.given() == {1}
    await orders.put((2, T - 3 * DAY))
    assert await a_round(orders) == {2}


@on_servers
@pytest.mark.parametrize("age", [0, DAY])
async def test_with_no_key_fewer_rows_of_one_time_may_be_other_rows(orders, age):
    await orders.connection.execute("DROP TABLE orders")
    await orders.connection.execute(f"CREATE TABLE orders (id integer, ts {orders.type})")
    add, at = "INSERT INTO orders VALUES ", orders.stamp(T - age)
    await orders.connection.execute(f"{add} (1, {at}), (2, {at}), (3, {orders.stamp(T + 60)})")
    await orders.given()
    await delete(orders, "id < 3")
    await orders.connection.execute(f"{add} (4, {at})")
    assert await counted(orders) == {4}


async def test_a_range_whose_hashes_do_not_add_up_is_given_whole_once(orders):
    await orders.put((1, T - 3 * DAY), (2, T - 2 * DAY), (3, T - DAY), (4, T))
    await orders.given()
    await orders.put((5, T - 4 * DAY))
    orders.now += HOUR
    await orders.watcher.look(orders.cursor)  # a crash before its commit
    assert [await counted(orders), await counted(orders)] == [{1, 2, 3, 5}, None]


@on_every_executor
@pytest.mark.slow
async def test_a_slice_too_large_to_list_fires_in_doubt(orders, small_steps, monkeypatch):
    monkeypatch.setattr(older_rows, "MAX_HASHES", 15)
    await orders.put(*((n, T - DAY * (2 + n // 20)) for n in range(40)), (40, T - DAY), (41, T))
    await orders.given()
    await delete(orders, "id = 0")
    assert await a_round(orders) == set(range(1, 20))
    await delete(orders, "id < 40")
    assert await a_round(orders) == set(), "a purge"


async def test_a_row_that_comes_as_its_slice_grows_old_is_given(orders):
    await orders.put((1, T))
    await orders.given()
    await orders.put((2, T + 600))
    fetch = orders.source.fetch

    async def overtaken(sql):
        if sql.startswith("SELECT count(*), min(n)"):
            await orders.put((3, T + 1))
        return await fetch(sql)

    orders.source.fetch = overtaken
    orders.restart()
    assert await orders.given() >= {2, 3}


async def test_an_old_row_and_a_new_one_do_not_give_all_between_them(orders):
    await orders.put((1, T - DAY), (2, T))
    await orders.given()
    await orders.put((3, T - 2 * DAY), (4, T + 1))
    assert (await counted(orders), orders.look.again_in) == ({4}, 0)
    orders.restart()
    assert [await orders.given(), await orders.given()] == [{3}, None]


async def test_the_counts_outlast_more_new_slices_than_a_look_reads(orders, monkeypatch):
    monkeypatch.setattr(slices, "MAX_SLICES", 5)
    await orders.put((1, T - 2 * DAY))
    await orders.given()
    await orders.put((2, T - 3 * DAY), *((n, T - n * HOUR) for n in range(3, 20)))
    assert await orders.given() >= set(range(3, 20))
    assert await a_round(orders) == {2}


@on_servers
async def test_a_new_primary_key_hides_no_row(orders):
    await orders.put((1, T - DAY), (2, T))
    await orders.given()
    drop = "PRIMARY KEY" if orders.connection.dialect == "mysql" else "CONSTRAINT orders_pkey"
    await orders.connection.execute(f"ALTER TABLE orders DROP {drop}")
    await delete(orders, "id = 1")
    await orders.connection.execute(f"INSERT INTO orders VALUES (3, {orders.stamp(T - 2 * DAY)})")
    orders.restart()
    assert 3 in await a_round(orders)


@on_every_executor
@pytest.mark.parametrize("column", ["timestamptz", "text"])
@pytest.mark.slow
async def test_random_old_rows_are_all_given_and_the_cursor_stays_small(orders, small_steps):
    chance, owed = random.Random(3), set()
    await orders.put(*((n, T - chance.randrange(90 * DAY)) for n in range(80)), (80, T))
    await orders.given()
    for n in range(81, 140):
        await delete(orders, f"id IN ({chance.randrange(80)}, {chance.randrange(80)})")
        await orders.put((n, chance.choice([orders.now, T - chance.randrange(99 * DAY)])))
        owed = (owed | {n}) - (await chance.choice([counted, type(orders).given])(orders) or set())
        assert len(counts(orders).buckets) <= 2 * 8 + 3
    assert owed <= await a_round(orders) | (await orders.given() or set())
    assert await a_round(orders) == set()


@on_every_executor
@pytest.mark.parametrize("column", ["text"])
async def test_a_value_that_is_no_time_is_found_wherever_it_sorts(orders, small_steps):
    await orders.put(*((n, T - n * DAY) for n in range(40)))
    await orders.given()
    await a_round(orders)
    await put_text(orders, (40, "15/01/2027"))
    with pytest.raises(WatchError, match='such as "15/01/2027"'):
        await a_round(orders)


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


@on_every_executor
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


@on_every_executor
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
