"""Choose the rows that an incremental copy reads, and work out its next position.

It reads from LOOKBACK behind the newest row that it has seen. A transaction may stay open for
longer than that, so the position also notes where it stood when each was first seen, and one copy
reads from there once that has ended. Rows with no value are read every time, and `late_rows` finds
any others that come in behind the position.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

import anyio

from engine.copying.late_rows import Axis, Range
from engine.copying.positions import Position
from engine.copying.sources import HistorySource, WarehouseSource
from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError
from engine.model.time import MINUTE, SECOND, parse_duration
from engine.warehouse.connection import Connection
from engine.warehouse.rows import Row
from engine.warehouse.types import MOMENTS, NUMBERS, ColumnType, Kind
from watchers.base import Unwatchable
from watchers.tables.slices import repeated_hour
from watchers.tables.stamps import Spelling, Stamps, Target, spelling_of

_DEFAULT_SPAN = 5 * MINUTE
_DEFAULT_COUNT = 1_000
_NUMBER = "number"
#: A transaction that ends within this time does not make a second copy read the whole source.
_BRIEF_SECONDS = 0.12


@dataclass(frozen=True, slots=True)
class Increment:
    column: str
    type: ColumnType
    lookback: str | int | None
    #: In seconds since 1970.
    now: float
    zone: tzinfo

    @property
    def counts(self) -> bool:
        """It is a number that rises, and not a time. With a duration, a number is a time."""
        return self.type.kind in NUMBERS and not isinstance(self.lookback, str)

    @property
    def margin(self) -> float:
        if self.counts:
            return _DEFAULT_COUNT if self.lookback is None else int(self.lookback)
        if isinstance(self.lookback, int) and self.lookback:
            raise HeadraceError(
                f"column \"{self.column}\" holds times, so LOOKBACK is a duration, such as '5m'.",
                near=["LOOKBACK"],
            )
        span = (
            _DEFAULT_SPAN if self.lookback is None else parse_duration(f"{self.lookback or '0s'}")
        )
        return span / SECOND


async def open_transactions(
    source: Connection, target: Connection, old: Position, notices: list[str]
) -> set[str]:
    """Call this before the source's snapshot, which then has all that an ended one wrote."""

    async def look() -> set[str]:
        rows = await source.introspection.open_transactions_now()
        is_ours = source.introspection.is_transaction_of
        return {name for (name,) in rows if not is_ours(name, target)}

    if not source.introspection.has_late_commits:
        return set()
    try:
        if (found := await look()) and old.floor is None:
            await anyio.sleep(_BRIEF_SECONDS)
            return found & await look()
        return found
    except ConnectionLost:
        raise
    except WarehouseError as error:
        notices.append(
            "The copy cannot see the source's open transactions, so the rows of one that lasts "
            f"longer than LOOKBACK wait for a check of older rows. To mend that: {error.message}"
        )
        return set()


async def narrow(
    source: WarehouseSource, by: Increment, old: Position, still_open: Collection[str]
) -> tuple[Position, Axis | None]:
    """Leave the source only the rows to copy now, and give the position after them.

    There is no axis while an empty column does not show how it spells time.
    """
    connection, margin = source.connection, by.margin
    old = _reaching(old, margin)
    column = f"t.{connection.syntax.name(by.column)}"

    async def fetch(sql: str) -> Sequence[Row]:
        return (await connection.query(sql, 1_000)).rows

    newest: Any
    floor: float | None
    if by.counts:
        unit, since = _NUMBER, _since(old, _NUMBER, still_open)
        # In a column that takes any value, text sorts after every number.
        numbers = f"{column} BETWEEN {'-1e38' if since is None else int(since)} AND 1e38"
        [(newest,)] = await fetch(f"SELECT max({column}) FROM {source.relation} t WHERE {numbers}")
        # The numbers may have started again, as after a TRUNCATE.
        if since is not None and (newest is None or int(newest) < _whole(old.newest)):
            return await narrow(source, by, Position(), still_open)
        where = f"{column} >= {int(since)}" if since is not None else ""
        floor = None if newest is None else int(newest) - int(margin)
        axis = Axis(column, by.type, partial(_numbers_within, column), f"{column} IS NULL")
    else:
        stamps = await _stamps(source, by, fetch)
        if stamps is None:
            return Position(), None
        axis = Axis(stamps.seconds, ColumnType(Kind.FLOAT), stamps.within, stamps.no_time)
        if stamps.is_in_text:
            source.newest_as = stamps.spelling
        unit, since = stamps.spelling, _since(old, stamps.spelling, still_open)
        where = stamps.since(since) if since is not None else ""
        # A row from the future is copied, but must not hide those that come before its time.
        now = await _local_now(connection, by) if stamps.may_be_local else by.now
        found = await fetch(stamps.newest(now))
        floor = newest = None
        if found and found[0][0] is not None:
            floor, newest = (
                float(found[0][0]) - margin,
                _as_time(float(found[0][0]), stamps.may_be_local),
            )
            if stamps.may_be_local and (repeated := await repeated_hour(floor)):
                floor = repeated[0]  # once the clocks have gone back, its times come again
    source.where = where and f"({where}) OR {column} IS NULL"
    return _following(old, unit, newest, floor, still_open), axis


async def add_late(
    source: WarehouseSource, axis: Axis, late: Sequence[Range], key: Sequence[str]
) -> None:
    """Have a narrowed source give its late rows too. `key` has the source's names for it.

    Where a key may repeat, a row that is late or has no time must not replace a newer one. So all
    rows with its key are read, for the merge to choose among.
    """
    tests = [axis.test(*each) for each in late]
    source.where = " OR ".join([source.where, *tests])
    if source.key and {*source.key} <= {*key}:
        return
    odd_rows = f"FROM {source.relation} t WHERE {' OR '.join([axis.unplaced, *tests])}"
    if late or (await source.connection.query(f"SELECT 1 {odd_rows} LIMIT 1", 1)).rows:
        names = [f"t.{source.connection.syntax.name(name)}" for name in key]
        listed = ", ".join(f"{name} AS k{n}" for n, name in enumerate(names))
        same = " AND ".join(f"{name} = odd.k{n}" for n, name in enumerate(names))
        source.join = f" LEFT JOIN (SELECT DISTINCT {listed} {odd_rows}) odd ON {same}"
        source.where += " OR odd.k0 IS NOT NULL"


def narrow_history(source: HistorySource, by: Increment, old: Position) -> Callable[[], Position]:
    """As `narrow`. What it returns gives the position once the rows have been read."""
    if not (by.counts or by.type.kind in MOMENTS):
        raise _unfit(by)
    unit, margin = _NUMBER if by.counts else Spelling.TIMESTAMP, by.margin
    old = _reaching(old, margin)
    since, place = _since(old, unit, ()), [name for name, _ in source.columns].index(by.column)
    top: Any = None

    def keeps(row: Row) -> bool:
        nonlocal top
        if (value := row[place]) is None:
            return True
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            value = moment.replace(tzinfo=moment.tzinfo or by.zone).timestamp()
        if (top is None or value > top) and (by.counts or value <= by.now):
            top = value
        return since is None or bool(value >= since)

    def following() -> Position:
        newest = top if by.counts or top is None else _as_time(top, is_local=False)
        return _following(old, unit, newest, None if top is None else int(top - margin), ())

    source.keeps = keeps
    if since is not None:
        source.stream.skip_below(place, since)
    return following


def _numbers_within(column: str, start: int | None, end: int) -> str:
    return f"{column} >= {'-1e38' if start is None else start} AND {column} < {end}"


def _whole(number: str | None) -> int:
    return int(Decimal(number or 0))


def _reaching(old: Position, lookback: float) -> Position:
    """A longer LOOKBACK counts at once, since it is how a user fetches rows that were missed."""
    floor = None if old.floor is None else old.floor - int(max(lookback - old.lookback, 0))
    return replace(old, floor=floor, lookback=lookback)


def _since(old: Position, unit: str, still_open: Collection[str]) -> float | None:
    ended = (floor for name, floor in old.holds.items() if name not in still_open)
    floors = [old.floor, *ended]
    known = [floor for floor in floors if floor is not None]
    return min(known) if old.unit == unit and len(known) == len(floors) else None


def _following(
    old: Position, unit: str, newest: Any, floor: float | None, still_open: Collection[str]
) -> Position:
    old = old if old.unit == unit else Position(unit=unit, lookback=old.lookback)
    holds = {name: old.holds.get(name, old.floor) for name in still_open}
    if floor is None:
        return replace(old, holds=holds)
    return replace(old, newest=str(newest), floor=floor, holds=holds)


async def _stamps(
    source: WarehouseSource, by: Increment, fetch: Callable[[str], Any]
) -> Stamps | None:
    """Find out how the column spells time. An empty one may not show it yet."""
    connection, kind = source.connection, by.type.kind
    is_untyped = connection.executor.types.is_dynamic and kind is Kind.OTHER
    if not (is_untyped or kind in (*MOMENTS, *NUMBERS, Kind.TEXT)):
        raise _unfit(by)
    declared = "text" if kind is Kind.TEXT else by.type.native.lower() or kind.name.lower()
    stamps = connection.executor.stamps
    target = Target(stamps, source.relation, connection.syntax.name(by.column), declared)
    if target.is_timestamp:
        return stamps(target, Spelling.TIMESTAMP)
    try:
        spelling = spelling_of(target, [value for (value,) in await fetch(target.sample())])
    except Unwatchable:
        raise _unfit(by) from None
    return stamps(target, spelling) if spelling else None


async def _local_now(connection: Connection, by: Increment) -> float:
    """Give the time that the source's clock shows, read as if it were UTC."""
    if (offset := await connection.introspection.clock_offset()) is None:
        local = datetime.fromtimestamp(by.now, by.zone).utcoffset()
        offset = min(local.total_seconds(), 0) if local else 0
    return by.now + offset


def _as_time(seconds: float, is_local: bool) -> str:
    try:
        moment = datetime.fromtimestamp(seconds, UTC)
    except (ValueError, OverflowError):
        return str(seconds)
    return str(moment.replace(tzinfo=None) if is_local else moment)


def _unfit(by: Increment) -> HeadraceError:
    return HeadraceError(
        f'INCREMENTAL_BY needs a timestamp or a number that rises, and column "{by.column}" '
        "holds neither.",
        near=["INCREMENTAL_BY"],
    )
