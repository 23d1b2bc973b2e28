import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from engine.model.names import TableName
from engine.scheduling.events.tables import TableSource
from tests.support.marks import everywhere, on_every_executor, on_postgres, on_sqlite
from watchers.base import SECOND, WatchError, advance
from watchers.tables import slices
from watchers.tables.watcher import TableWatcher, is_starting

T = 1_800_000_000
HOUR = 3600


def iso(at, separator=" "):
    return datetime.fromtimestamp(at, UTC).isoformat(separator)[:-6]


#: A column's type, and how it holds a time.
COLUMNS = {
    "timestamptz": ("timestamptz", lambda at: f"'{iso(at)}+00:00'"),
    "timestamp": ("timestamp", lambda at: f"'{iso(at)}'"),
    "text": ("text", lambda at: f"'{iso(at, 'T')}Z'"),
    "seconds": ("bigint", int),
    "milliseconds": ("bigint", lambda at: int(at * 10**3)),
    "microseconds": ("numeric", lambda at: int(at * 10**6)),
    "nanoseconds": ("bigint", lambda at: min(int(at * 10**9), 2**63 - 1)),
    "real": ("double precision", lambda at: at + 0.123456),
    "digits": ("varchar(20)", lambda at: f"'{min(int(at), 9_999_999_999)}'"),
    "julian": ("double precision", lambda at: at / 86_400 + 2_440_587.5),
}
IN_MYSQL = {
    "timestamptz": ("timestamp(6) NULL", lambda at: f"'{iso(min(at, 2**31 - 1))}'"),
    "timestamp": ("datetime(6)", COLUMNS["timestamp"][1]),
    "text": ("varchar(40)", COLUMNS["text"][1]),
    "microseconds": ("decimal(30)", COLUMNS["microseconds"][1]),
}
OWN_TYPES = {"mysql": IN_MYSQL, "duckdb": {"microseconds": IN_MYSQL["microseconds"]}}
each_column = pytest.mark.parametrize("column", COLUMNS)


class Pages(dict):
    async def read(self, start, end):
        return b"".join(page for key, page in self.items() if start <= key < end)

    async def replace(self, start, end, page):
        for key in [key for key in self if start <= key < end]:
            del self[key]
        if page:
            self[start] = page


class Watched:
    def __init__(self, warehouse, connection, column):
        self.connection = connection
        self.type, self.stamp = (COLUMNS | OWN_TYPES.get(connection.dialect, {}))[column]
        self.source = TableSource(lambda: warehouse, TableName("orders"), "ts")
        self.now, self.cursor, self.pages = T + HOUR, {}, Pages()
        self.restart()

    def restart(self, lookback=300, zone=UTC):
        self.watcher = TableWatcher(
            self.source, self.pages, lookback * SECOND, lambda: self.now * SECOND, zone
        )

    async def put(self, *rows, on=None):
        values = ", ".join(f"({n}, {'NULL' if at is None else self.stamp(at)})" for n, at in rows)
        upsert = "ON CONFLICT (id) DO UPDATE SET ts = excluded.ts"
        if self.connection.dialect == "mysql":
            upsert = "ON DUPLICATE KEY UPDATE ts = VALUES(ts)"
        await (on or self.connection).execute(f"INSERT INTO orders VALUES {values} {upsert}")

    async def given(self):
        """Look, and return the ids that a body finds between the bounds, or None for silence."""
        self.look = await self.watcher.look(self.cursor)
        advance(self.cursor, self.look.moves)
        if is_starting(self.cursor):
            return await self.given()
        if not (span := self.look.change):
            return None
        low, high = (self.connection.literal(bound[1]) for bound in (span.low, span.high))
        sql = f"SELECT id FROM orders WHERE ts BETWEEN {low} AND {high}"
        return {n for (n,) in await self.connection.fetch(sql)}


@pytest.fixture
def column():
    return "timestamp"


@pytest.fixture(scope="module")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture
def address(dialect, request, tmp_path):
    """One PostgreSQL database serves the whole module, since making one is slow."""
    if dialect == "mysql":
        return request.getfixturevalue("mariadb").new_database()
    if dialect == "postgresql":
        return request.getfixturevalue("shared_database")
    return tmp_path / f"w.{dialect}"


@pytest.fixture
async def orders(warehouse, connection, column):
    watched = Watched(warehouse, connection, column)
    await connection.execute("DROP TABLE IF EXISTS orders")
    await connection.execute(f"CREATE TABLE orders (id integer PRIMARY KEY, ts {watched.type})")
    return watched


@on_every_executor
@each_column
@pytest.mark.slow
async def test_every_spelling_of_time_shows_the_same_changes(orders):
    await orders.put((1, T - 86_400), (2, T), (3, None))
    assert await orders.given() is None, "the first look only notes what is there"
    await orders.put((4, T))
    assert await orders.given() == {2, 4}, "an equal timestamp"
    assert await orders.given() is None
    assert not orders.look.moves
    await orders.put((5, T + 60), (6, None))
    assert await orders.given() == {5}
    await orders.put((7, 253_370_764_800))
    assert await orders.given() == {7}, "the year 9999"
    orders.restart()
    await orders.put((8, T - 200))
    assert await orders.given() == {8}, "a late commit"
    await orders.put((1, T + 120), (3, T + 121))
    assert await orders.given() == {1, 3}, "updates"
    await orders.put((9, T - 400))
    await orders.connection.execute("DELETE FROM orders WHERE id IN (2, 5)")
    assert await orders.given() is None, "deletes, and a commit beyond the lookback"
    await orders.connection.execute("DELETE FROM orders WHERE id = 4")
    await orders.put((10, T))
    assert await orders.given() == {10}, "a delete does not hide an insert"


@on_every_executor
@each_column
@pytest.mark.slow
async def test_bounds_reach_earlier_rows_only_when_they_say_so(orders):
    async def report(*rows):
        await orders.put(*rows)
        return await orders.given(), orders.look.change.again

    start = T + 1  # the next four seconds are in one slice
    await orders.put((1, start - 9), *((n, start) for n in range(100, 140)))
    await orders.given()
    assert await report((2, start + 1)) == ({2}, False)
    orders.restart()
    assert await report((3, start + 2), (4, start + 60)) == ({3, 4}, False)
    assert await report((4, start + 61)) == ({4}, False), "an update"
    assert await report((5, start + 61)) == ({4, 5}, True), "an equal timestamp"
    assert await report((6, start + 30), (7, start + 70)) == ({4, 5, 6, 7}, True), "a late commit"
    assert await report((8, T + 100 * HOUR)) == ({8}, False)
    assert await report((9, start + 71)) == ({9}, False), "after a row from the future"
    assert await report((10, start + 72), (11, T + 200 * HOUR)) == ({8, 10, 11}, True)


@on_every_executor
@pytest.mark.parametrize("column", ["nanoseconds"])
async def test_a_nanosecond_later_is_later(orders):
    await orders.given()
    for n in (1, 2):
        await orders.connection.execute(f"INSERT INTO orders VALUES ({n}, {T * 10**9 + n})")
        assert (await orders.given(), orders.look.change.again) == ({n}, False)


@on_every_executor
@pytest.mark.parametrize("column", ["timestamptz", "text", "milliseconds"])
@pytest.mark.slow
async def test_the_bounds_hold_every_changed_row(orders):
    chance, newest = random.Random(7), T
    assert await orders.given() is None
    for _ in range(60):
        rows = {
            chance.randrange(300): newest + chance.choice([0, 0, 1, chance.randrange(-290, 30)])
            for _ in range(chance.choice([1, 2, 90]))
        }
        before = dict(await orders.connection.fetch("SELECT id, ts FROM orders"))
        await orders.connection.execute(f"DELETE FROM orders WHERE id = {chance.randrange(300)}")
        await orders.put(*rows.items())
        after = dict(await orders.connection.fetch("SELECT id, ts FROM orders"))
        changed = {n for n in after if before.get(n) != after[n]}
        given = await orders.given() or set()
        assert changed <= given
        assert changed == given or orders.look.change.again
        orders.now += HOUR  # so the older rows are counted too
        assert await orders.given() is None
        newest = max(newest, *rows.values())
    assert len(orders.cursor) < 70


@on_postgres
async def test_a_transaction_that_commits_behind_the_cursor_is_noticed(orders, warehouse):
    await orders.given()
    async with warehouse.connect() as slow:
        await slow.begin()
        await orders.put((1, T), on=slow)
        await orders.put((2, T + 5))
        assert await orders.given() == {2}
        await slow.commit()
    assert [await orders.given(), await orders.given()] == [{1}, None]


@pytest.mark.parametrize(("ahead", "zone"), [(HOUR, "UTC"), (-HOUR, "America/New_York")])
async def test_a_row_a_little_in_the_future_hides_no_other(orders, ahead, zone):
    orders.restart(zone=ZoneInfo(zone))
    await orders.put((1, T - 5 * HOUR), (2, orders.now + ahead))
    await orders.given()
    await orders.put((3, T - 5 * HOUR + 60))
    assert await orders.given() == {3}


async def test_local_time_to_the_east_does_not_grow_the_cursor(orders):
    await orders.given()
    await orders.put(*((n, orders.now + 10 * n) for n in range(2_000)))
    assert len(await orders.given()) == 2_000
    assert len(orders.cursor) < 100


async def test_a_backlog_of_more_slices_than_are_read_is_given_whole(orders, monkeypatch):
    monkeypatch.setattr(slices, "MAX_SLICES", 50)
    await orders.put((0, T - 2 * HOUR))
    await orders.given()
    await orders.put(*((n, T - 60 * n) for n in range(1, 100)))
    assert await orders.given() >= set(range(1, 100))
    assert await orders.given() is None
    await orders.put(*((n, T + 86_400 * n) for n in range(100, 200)))
    with pytest.raises(WatchError, match="times in the future"):
        await orders.given()


@pytest.mark.parametrize("lookback", [0, 3 * HOUR])
async def test_a_new_lookback_loses_and_repeats_nothing(orders, lookback):
    await orders.put((1, T - HOUR), (2, T))
    await orders.given()
    await orders.put((3, T - 100))
    orders.restart(lookback)
    assert [await orders.given(), await orders.given()] == [{3}, None]


@on_every_executor
@pytest.mark.parametrize("column", ["text"])
async def test_text_that_is_no_time_is_told_of(orders):
    await orders.connection.execute("INSERT INTO orders VALUES (1, '31/01/2027'), (2, '')")
    with pytest.raises(WatchError, match='holds "31/01/2027", which is not a time'):
        await orders.given()
    await orders.put((3, T))
    await orders.given()
    await orders.put((4, T + 60))
    assert await orders.given() == {4}
    assert '"31/01/2027" are not watched' in orders.look.notice


@on_postgres
async def test_dates_and_infinity(orders):
    await orders.connection.execute("ALTER TABLE orders ALTER ts TYPE date")
    await orders.given()
    for n, value in enumerate(["2027-01-15", "infinity", "2027-01-16"]):
        await orders.connection.execute(f"INSERT INTO orders VALUES ({n}, '{value}')")
        assert await orders.given() == {n}


@on_sqlite
@pytest.mark.parametrize("shape", ["TABLE orders (id text PRIMARY KEY, ts) WITHOUT ROWID", "VIEW"])
async def test_sqlite_tables_with_no_rowid(orders, shape):
    await orders.connection.execute("ALTER TABLE orders RENAME TO base")
    is_view = shape == "VIEW"
    await orders.connection.execute(
        "CREATE VIEW orders AS SELECT * FROM base" if is_view else f"CREATE {shape}"
    )
    await orders.given()
    for n in (1, 2):
        target = "base" if is_view else "orders"
        await orders.connection.execute(f"INSERT INTO {target} VALUES ({n}, '{iso(T)}')")
        assert len(await orders.given()) == n


@on_every_executor
async def test_a_dropped_column_is_an_error_until_it_is_back(orders):
    await orders.put((1, T))
    await orders.given()
    await orders.connection.execute("ALTER TABLE orders RENAME COLUMN ts TO tss")
    with pytest.raises(WatchError, match=r'has no column "ts"\. Did you mean "tss"'):
        await orders.given()
    await orders.connection.execute(f"INSERT INTO orders VALUES (2, '{iso(T + 60)}')")
    await orders.connection.execute("ALTER TABLE orders RENAME COLUMN tss TO ts")
    assert await orders.given() == {2}


@everywhere
@pytest.mark.parametrize("column", ["timestamptz", "text", "milliseconds", "digits"])
async def test_polls_use_the_index_whose_lack_is_warned_of(orders, dialect, monkeypatch):
    monkeypatch.setattr("watchers.tables.older_rows.BUCKET_ROWS", 50)
    warning = await orders.source.missing_index()
    await orders.connection.execute(warning.partition("Add one: ")[2])
    assert await orders.source.missing_index() is None
    await orders.put(*((n, T - n * HOUR) for n in range(5_000)))
    if dialect == "postgresql":
        await orders.connection.execute("ANALYZE orders")
    asked, fetch = [], orders.source.fetch
    orders.source.finds = lambda sql: asked.append(sql) or fetch(sql)
    orders.source.fetch = lambda sql: asked.append(sql) or fetch(sql)
    await orders.given()
    await orders.given()
    orders.now += 60  # for a further step of the count
    await orders.given()
    orders.watcher._counting._count_due += HOUR * SECOND
    await orders.given()
    before = len(asked)
    await orders.given()
    assert [sql[:8] for sql in asked[before:]] == ["SELECT 1"], "a quiet table is only probed"
    for sql in asked:
        explain = "EXPLAIN QUERY PLAN" if dialect == "sqlite" else "EXPLAIN"
        plan = str(await orders.connection.fetch(f"{explain} {sql}"))
        assert "'t', 'ALL'" not in plan
        assert "orders_ts" in plan
        assert "SCAN t" not in plan
