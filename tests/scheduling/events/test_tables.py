import asyncio

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import on_postgres, on_sqlite
from tests.support.service import ManualClock, eventually
from watchers.base import WatchError
from watchers.tables.older_rows import Count

ORDERS = "CREATE TABLE orders (id integer PRIMARY KEY, at timestamp); CREATE TABLE got (id integer)"
COPY = """
    CREATE TASK t EVENT = e AS INSERT INTO got
    SELECT id FROM orders WHERE at BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to')
"""
DECLARED = '[events.e]\nkind = "table"\ntable = "orders"\ncolumn = "at"\nevery = "20ms"\n'


async def watch(service, options=""):
    await service.sql(f"CREATE EVENT e ON TABLE orders (at) EVERY = '20ms' {options}; {COPY}")


async def order(service, number, time):
    await service.sql(f"INSERT INTO orders VALUES ({number}, '2026-03-01 {time}')")


async def got(service, runs):
    """Wait for so many runs, and take the ids that they found."""
    assert len(await service.runs("t", runs)) == runs
    return sorted(await service.column("DELETE FROM got RETURNING id"))


async def test_new_equal_and_late_rows_each_start_a_run(inbox):
    service = inbox.service
    await service.sql(ORDERS)
    await order(service, 1, "09:00:00")
    await watch(service)
    await order(service, 2, "10:00:05")
    assert await got(service, 1) == [2]
    await order(service, 3, "10:00:05")
    assert await got(service, 2) == [2, 3]
    await service.restart()
    await order(service, 4, "09:58:00")
    assert await got(service, 3) == [4]
    summary = await service.value("SHOW EVENT HISTORY FOR e", "summary")
    assert summary.replace("T", " ") == "rows from 2026-03-01 09:58:00 to 2026-03-01 09:58:00"


@pytest.mark.slow
@pytest.mark.parametrize("fails", [False, True])
async def test_a_backdated_row_that_follows_create_event_is_given(inbox, monkeypatch, fails):
    note = Count.note

    async def slow_note(count):
        monkeypatch.setattr(Count, "note", note)
        if fails:
            raise WatchError("gone")
        await asyncio.sleep(0.3)
        return await note(count)

    monkeypatch.setattr(Count, "note", slow_note)
    monkeypatch.setattr("engine.commands.tasks.events.FIRST_LOOK_SECONDS", 0.01)
    monkeypatch.setattr("watchers.tables.counts.rest_after", lambda *_: 0)
    service = inbox.service
    await service.sql(ORDERS)
    await order(service, 2, "09:00:00")
    await watch(service)
    await order(service, 1, "04:00:00")
    assert await got(service, 1) == [1]


@pytest.mark.slow
async def test_an_append_is_given_a_backdated_row_and_nothing_for_a_purge(
    serve, dialect, postgres, monkeypatch
):
    state = f'state = "{postgres.new_database()}"' if dialect == "postgresql" else ""
    service = await serve(service=state)
    monkeypatch.setattr("watchers.tables.counts.rest_after", lambda *_: 0)
    await service.sql(ORDERS)
    for number in (2, 3, 4, 5, 9):
        await order(service, number, f"0{number}:00:00")
    await watch(service)
    await service.restart()
    await service.sql("DELETE FROM orders WHERE at < '2026-03-01 03:30:00'")
    await order(service, 1, "04:30:00")
    assert await got(service, 1) == [1]
    await service.sql("DROP TASK t; DROP EVENT e")

    async def is_forgotten():
        return not await service.env.store.read("SELECT 1 FROM event_cursors")

    await eventually(is_forgotten)


async def test_a_stop_amid_ten_thousand_rows_of_one_time_loses_none(service, connection):
    half = (
        "WITH RECURSIVE s(n) AS (SELECT {0} UNION ALL SELECT n + 1 FROM s WHERE n < {0} + 4999) "
        "INSERT INTO orders SELECT n, '2026-03-01 10:00:00' FROM s"
    )
    await service.sql(ORDERS)
    await watch(service)
    await service.sql(half.format(0))
    assert len(await got(service, 1)) == 5_000
    await service.stop()
    await connection.execute(half.format(5_000))
    await service.start()
    assert await got(service, 2) == list(range(10_000))


@pytest.mark.parametrize(
    ("kind", "values", "cast"),
    [
        ("bigint", (1_772_000_000_000, 1_772_000_060_000), "bigint"),
        ("timestamptz", ("'2026-03-01 10:00:00.123456+00:00'", "'2026-03-01 10:01:00+00:00'"), ""),
    ],
)
async def test_a_failed_range_is_widened_by_the_next(service, kind, values, cast):
    low = f"CAST(SYSTEM$EVENT('from') AS {cast})" if cast else "SYSTEM$EVENT('from')"
    await service.sql(
        f"CREATE TABLE orders (id integer, at {kind});"
        "CREATE EVENT e ON TABLE orders (at) EVERY = '20ms';"
        + COPY.replace("SYSTEM$EVENT('from')", low)
    )
    await service.sql(f"INSERT INTO orders VALUES (1, {values[0]})")
    assert (await service.runs("t"))[0]["status"] == "FAILED"
    await service.sql(f"CREATE TABLE got (id integer); INSERT INTO orders VALUES (2, {values[1]})")
    assert await got(service, 2) == [1, 2]


async def test_a_dropped_column_shows_is_reported_and_mends_by_itself(service):
    class Told(list):
        async def raised(self, incident):
            self.append((incident.kind, incident.subject, incident.schedules))

        async def cleared(self, kind, subject):
            self.append((kind, subject))

    await service.sql(ORDERS)
    await watch(service)
    told = next(iter(service.service.parts.events.listeners.values())).incidents = Told()
    await service.sql("ALTER TABLE orders DROP COLUMN at")
    await eventually(lambda: told)
    [row] = await service.sql("SHOW EVENTS")
    assert (row["health"], row["error"]) == ("BROKEN", 'table "orders" has no column "at".')
    assert "is broken" in str(await service.sql("EXPLAIN TASK t"))
    await service.sql("ALTER TABLE orders ADD COLUMN at timestamp")
    await eventually(lambda: told[1:])
    await order(service, 1, "10:00:00")
    assert await got(service, 1) == [1]
    assert told == [("watcher.broken", "e", ("task:t",)), ("watcher.broken", "e")]
    assert await service.column("SHOW EVENT HISTORY", "type") == ["CHANGED", "RECOVERED", "BROKEN"]


async def test_a_table_that_comes_later_has_only_new_rows(serve):
    service = await serve(more=DECLARED)
    assert "does not exist" in await service.value("SHOW EVENTS", "error")
    await service.sql(
        f"{COPY}; BEGIN; {ORDERS}; INSERT INTO orders VALUES (1, '2020-01-01'); COMMIT"
    )
    assert await got(service, 1) == [1]


@on_sqlite
async def test_a_row_from_before_the_first_window_fires_when_it_opens(serve):
    service = await serve(clock=(clock := ManualClock("2027-03-01T12:00:00+00:00")))
    await service.sql(ORDERS)
    await order(service, 1, "09:00:00")
    await watch(service, "WINDOWS = '22:00-23:00' TIMEZONE = 'Asia/Shanghai'")
    await order(service, 2, "10:00:00")
    await service.restart()
    assert await service.sql("SHOW EVENT HISTORY") == []
    clock.advance("2h")
    assert await got(service, 1) == [2]


@on_postgres
async def test_a_locked_table_holds_up_no_other_event(service, connection):
    await service.sql(f"{ORDERS}; CREATE TABLE other (at timestamp)")
    await service.sql("CREATE EVENT a ON TABLE other (at) EVERY = '10ms'")
    await watch(service)
    await connection.execute("BEGIN; LOCK other")
    await eventually(lambda: service.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    await order(service, 1, "10:00:00")
    assert await got(service, 1) == [1]
    await service.sql("DROP EVENT a")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("order_ (at)", 'table "order_" does not exist in warehouse "main"'),
        ("orders (att)", 'no column "att". Did you mean "at"'),
        ("notes (body)", 'holds "hello", which is not a time'),
        ("orders (at) WAREHOUSE = mian", 'Did you mean "main"'),
    ],
)
async def test_a_wrong_target_is_refused(service, target, message):
    await service.sql(
        f"{ORDERS}; CREATE TABLE notes (body text); INSERT INTO notes VALUES ('hello')"
    )
    with pytest.raises(HeadraceError, match=message):
        await service.sql(f"CREATE EVENT e ON TABLE {target}")
    assert await service.sql("SHOW EVENTS") == []
