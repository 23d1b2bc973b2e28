"""Report the rows of a table whose timestamp column is new since the cursor.

The highest timestamp alone would miss a late commit and a second row with the same stamp. So the
cursor keeps a checksum for each slice of time from `lookback` behind the newest row onwards, and
a look reports the slices that have gained something. It also keeps the newest row, so that the rows
which only follow it are reported without the rest of its slice.

A transaction may stay open for longer than that. So the cursor also notes where the watched slices
began when each was first seen, and a look reads from there once it has ended. Rows that come in
further back are found by `older_rows`.
"""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple, Protocol
from weakref import WeakSet

import anyio

from watchers import changes
from watchers.base import SECOND, Cursor, Look, Unwatchable, WatchError, advance
from watchers.changes import Bound, Change, Span, span_over
from watchers.older_rows import (
    FIRST_SLICE,
    Bucket,
    Count,
    Counts,
    HashStore,
    compacted,
    load_buckets,
    rest_after,
    totals,
)
from watchers.repeated_hours import repeated_around
from watchers.stamps import MAX_LISTED, Newest, Spelling, Stamps, Target, spelling_of

SLICES_IN_LOOKBACK = 64
MAX_SLICES = 5_000
#: A count that broke the watcher is made again after so many times its length.
_BROKEN_REST_FACTOR = 20

_EASTMOST_OFFSET = 14 * 3600
_HEAD, _OPEN, _NEWEST = "head", "open", "newest"
#: The last count, the rows that have grown old since, and what it found if that is yet to be told.
_OLDER, _AGED, _FOUND = "older", "aged", "found"
_Rows = Sequence[Sequence[Any]]


#: For each open transaction, the time from which it may have written rows. None is any time.
_Holds = dict[str, float | None]


class OpenTransactions(NamedTuple):
    names: frozenset[str] = frozenset()
    #: Why they cannot be seen.
    notice: str | None = None


class Source(Protocol):
    """A table in a warehouse. Its calls raise WatchError."""

    async def describe(self) -> Target: ...

    async def fetch(self, sql: str) -> _Rows: ...

    async def finds(self, sql: str) -> bool:
        """Tell whether a query gives any row."""

    async def open_transactions(self) -> OpenTransactions: ...


class _Quiet(NamedTuple):
    """A look that found nothing. Most repeat it, which a cheaper query can tell."""

    cursor: Cursor
    probe: str
    #: The transactions whose end calls for a full look.
    awaited: frozenset[str]
    look: Look


class _Slice(NamedTuple):
    #: The count, the checksum and perhaps each row's hash, as the cursor keeps them.
    digest: str
    low: Bound
    high: Bound
    #: If rows follow the newest of the last look: the digest of the others, and the first of them.
    split: tuple[str | None, Bound] | None = None

    def as_bucket(self, number: int) -> Bucket:
        rows, checksum, _ = self.digest.split(" ")
        return Bucket(number, int(rows), int(checksum))


@dataclass(frozen=True, slots=True)
class _Head:
    width: int
    #: The first slice that is watched, or None for all.
    floor: int | None = None
    spelling: str | None = None

    @property
    def since(self) -> float | None:
        return None if self.floor is None else self.floor * self.width / SECOND

    def dump(self) -> str:
        return json.dumps([self.width, self.floor, self.spelling])


class TableWatcher:
    """With an empty cursor, a look only notes the newest rows, and the next one the others."""

    def __init__(
        self,
        source: Source,
        hashes: HashStore,
        lookback: int,
        clock: Callable[[], int],
        zone: tzinfo,
    ) -> None:
        #: The next look is due at once. It may take long, so the first is stored before it.
        self.is_starting = False
        self._first_notice: str | None = None
        self._source = source
        self._hashes = hashes
        self._lookback = lookback
        self._width = max(lookback // SLICES_IN_LOOKBACK, SECOND)
        self._clock = clock
        self._zone = zone
        self._target: Target | None = None
        self._stamps: Stamps | None = None
        self._quiet: _Quiet | None = None
        _watchers.add(self)
        self._count_due = clock() + rest_after(0, len(_watchers))
        #: Why the last count broke the watcher.
        self._refusal: str | None = None

    def blank(self) -> dict[str, str]:
        """Return a cursor to which every row is new, for a table that could not be noted."""
        return {_HEAD: _Head(self._width).dump()}

    async def look(self, cursor: Cursor) -> Look:
        if _FOUND in cursor:
            return Look(changes.load(cursor[_FOUND]), {_FOUND: None})
        try:
            if self.is_starting and self._stamps and cursor:
                self.is_starting = False
                return await self._count_older(
                    self._stamps, cursor, Look(notice=self._first_notice)
                )
            look = await self._look_at_newest(cursor)
            is_due = self._clock() >= self._count_due
            if not cursor:
                self.is_starting, self._first_notice = self._stamps is not None, look.notice
            elif self._stamps and (is_due or (not self._refusal and _is_unnoted(cursor, look))):
                return await self._count_older(self._stamps, cursor, look)
            if self._refusal:
                raise WatchError(self._refusal)
            return look
        except WatchError:
            # The table may have changed its shape, and if so that is the better message.
            if self._target:
                self._target = self._stamps = self._quiet = None
                await self._source.describe()
            raise

    async def _look_at_newest(self, cursor: Cursor) -> Look:
        quiet, self._quiet = self._quiet, None
        if quiet and quiet.cursor == cursor and await self._is_still(quiet):
            self._quiet = quiet
            return quiet.look
        self._target = self._target or await self._source.describe()
        self._stamps = self._stamps or await inspect(self._source, self._target)
        if self._stamps is None:
            return Look(moves={} if cursor else self.blank())
        return await self._look(self._stamps, cursor)

    async def _count_older(self, stamps: Stamps, cursor: Cursor, look: Look) -> Look:
        """Add to a look what has come in behind the slices that it read."""
        advance(moved := dict(cursor), look.moves)
        width, end = _end_of_older(moved)
        before = Counts.load(moved[_OLDER]) if _OLDER in moved else None
        aged = load_buckets(moved.get(_AGED, "[]"))
        count, began = self._count(stamps, width, end), time.monotonic()
        try:
            if before and before.width == width:
                counts = await count.run(before, aged, is_whole=False)
            else:
                counts = await count.note()
            if before and before.width != width:
                # This comes second, so it reports every new row that has just been noted.
                ends = (_end_of_older(cursor)[1], _rescaled(end, width, before.width))
                end = max((each for each in ends if each is not None), default=None)
                count = self._count(stamps, before.width, end)
                await count.run(before, aged, is_whole=True)
                await count.forget()
                count.rows_read = 0
        except Unwatchable as error:
            self._refusal = str(error)
            self._count_due = self._clock() + int(
                (time.monotonic() - began) * _BROKEN_REST_FACTOR * SECOND
            )
            raise
        self._refusal = None
        self._count_due = self._clock() + rest_after(count.rows_read, len(_watchers))
        moves = dict(look.moves)
        if counts.dump() != moved.get(_OLDER):
            moves[_OLDER] = counts.dump()
        if _AGED in moved:
            moves[_AGED] = None
        older = await _span(stamps, count.bounds, True, None)
        if older and look.change:  # bounds over both would hold all the rows between them
            return replace(look, moves={**moves, _FOUND: changes.dump(older)}, again_in=0)
        return replace(look, change=older or look.change, moves=moves)

    def _count(self, stamps: Stamps, width: int, end: int | None) -> Count:
        return Count(self._source.fetch, self._hashes, stamps, width, end)

    async def _note_aged(
        self, stamps: Stamps, reach: _Head, seen: Mapping[int, _Slice], end: int | None
    ) -> tuple[list[Bucket], Span | None]:
        """Note the slices up to `end`, which looks will read no more, and any rows not `seen`."""
        start = FIRST_SLICE if reach.floor is None else reach.floor
        if end is None or end <= start:
            return [], None
        passed = [each.as_bucket(number) for number, each in seen.items() if number < end]
        is_cut_off = len(seen) >= MAX_SLICES
        if not passed and not is_cut_off:
            return [], None
        count = self._count(stamps, reach.width, end)
        buckets = (await count.note(start)).buckets
        if totals(buckets) != totals(passed):
            await count.add_bounds(start, end)
        return buckets, await _span(stamps, count.bounds, not is_cut_off, None)

    async def _is_still(self, quiet: _Quiet) -> bool:
        if quiet.awaited and not quiet.awaited <= (await self._source.open_transactions()).names:
            return False
        return not await self._source.finds(quiet.probe)

    async def _look(self, stamps: Stamps, cursor: Cursor) -> Look:
        old = _Head(*json.loads(cursor[_HEAD])) if cursor else None
        newest = Newest(*json.loads(cursor[_NEWEST])) if _NEWEST in cursor else None
        if old and old.spelling != stamps.spelling:
            old, newest = _Head(self._width, None, stamps.spelling), None
        elif old and not newest:
            old, newest = await self._with_offsets(stamps, old)
        now = self._now(stamps)
        # This comes first, so that the reads below see all that an ended transaction wrote.
        open_now = await self._source.open_transactions()
        holds: _Holds = json.loads(cursor.get(_OPEN, "{}"))
        ended = [holds.pop(name) for name in holds.keys() - open_now.names]
        goes_on = old is not None and old.floor is not None and old.width == self._width
        head = old if old and goes_on else await self._begin(stamps, now)
        rows = await self._read(stamps, head, newest)
        slices, notice = _slices(rows, head)
        change: Change | None = None
        digests, older, seen, reach = {}, {}, slices, head
        if old:
            # What the new cursor will hold was read first, so a row that comes between is not lost.
            reach = _reaching(old, ended)
            if reach != head:
                seen, _ = _slices(await self._read(stamps, reach, newest), reach)
            change = await self._gained(stamps, reach, seen, cursor, newest)
            if old.width == head.width:
                digests = {**cursor, **{str(n): each.digest for n, each in seen.items()}}
            else:
                newest = None
            older = _older(old, cursor)
        head = await self._raise_floor(stamps, head, slices, now)
        if old and old.since != head.since:
            holds = dict.fromkeys(open_now.names, old.since) | holds
        kept = {
            str(n): s.digest for n, s in slices.items() if head.floor is None or n >= head.floor
        }
        if len(kept) >= MAX_SLICES:
            raise WatchError(
                f"column {stamps.target.column} holds thousands of times in the future. "
                "Watch a column that says when its row was written."
            )
        kept |= {**_behind(head, holds, digests), _HEAD: head.dump()}
        if newest := _newest(stamps, slices, newest, now):
            kept[_NEWEST] = json.dumps(newest)
        if older:
            kept |= older
            end = _rescaled(_reaching(head, holds.values()).floor, head.width, reach.width)
            aged, unseen = await self._note_aged(stamps, reach, seen, end)
            if aged:
                kept[_AGED] = json.dumps(compacted([*load_buckets(older.get(_AGED, "[]")), *aged]))
            if unseen:
                change = changes.merge([change, unseen] if change else [unseen])
        if holds:
            kept[_OPEN] = json.dumps(holds, sort_keys=True)
        moves: dict[str, str | None] = dict.fromkeys(cursor.keys() - kept.keys())
        moves.update(kept.items() - cursor.items())
        look = Look(change, moves, notice=notice or open_now.notice)
        if not change and not moves:
            sums = (sum(row[place] or 0 for row in rows) for place in (1, 2))
            probe = stamps.differs(head.since, *sums)
            self._quiet = _Quiet(dict(cursor), probe, frozenset(holds), look)
        return look

    async def _with_offsets(self, stamps: Stamps, old: _Head) -> tuple[_Head, Newest | None]:
        """On MySQL, version 0.1.0 placed its slices by the local time in ISO 8601 text."""
        if old.floor is None or not (stamps.sorts_as_text and stamps.target.dialect == "mysql"):
            return old, None
        for (offset,) in await self._source.fetch(stamps.last_offset()):
            if offset:
                floor = old.floor - int(offset) * SECOND // old.width - 1
                return replace(old, floor=floor), Newest(floor + 2 * SLICES_IN_LOOKBACK, 0, "")
        return old, None

    def _now(self, stamps: Stamps) -> float:
        """Return the time after which a stamp is in the future, in whichever zone it is meant."""
        now = self._clock() / SECOND
        offset = datetime.fromtimestamp(now, self._zone).utcoffset()
        return now + min(offset.total_seconds(), 0) if offset and stamps.may_be_local else now

    async def _begin(self, stamps: Stamps, now: float) -> _Head:
        newest = await self._source.fetch(stamps.newest(now))
        floor = await self._floor(stamps, newest[0][0]) if newest else None
        return _Head(self._width, floor, stamps.spelling)

    async def _floor(self, stamps: Stamps, newest: float) -> int:
        since = int(newest * SECOND) - self._lookback
        # Once the clocks have gone back, rows come with times from the start of the repeated hour.
        if stamps.may_be_local and (repeated := await _repeated(since / SECOND)):
            since = repeated[0] * SECOND
        return since // self._width

    async def _raise_floor(
        self, stamps: Stamps, head: _Head, slices: dict[int, _Slice], now: float
    ) -> _Head:
        """Follow the newest row. One from the future is reported, but not followed."""
        times = [each.high[0] for each in slices.values()]
        past = [at for at in times if at <= now]
        # A steady run of them, up to 14 hours ahead, is local time in a zone to the east.
        ahead = [at for at in times if now < at <= now + _EASTMOST_OFFSET]
        trusted = ahead[SLICES_IN_LOOKBACK:] or past
        if not trusted:
            return head
        floor = await self._floor(stamps, trusted[0])
        return (
            head if head.floor is not None and floor <= head.floor else replace(head, floor=floor)
        )

    async def _read(self, stamps: Stamps, head: _Head, newest: Newest | None) -> _Rows:
        # Two more, for the unreadable rows and for the slice that comes in two parts.
        sql = stamps.slices(head.since, head.width, MAX_SLICES + 2, newest)
        return await self._source.fetch(sql)

    async def _gained(
        self,
        stamps: Stamps,
        old: _Head,
        slices: dict[int, _Slice],
        cursor: Cursor,
        newest: Newest | None,
    ) -> Span | None:
        gained = {
            n: s for n, s in slices.items() if _has_gained(stamps, cursor.get(str(n)), s.digest)
        }
        bounds: list[Bound] = []
        again = False
        for number, each in gained.items():
            first = _first_new(stamps, each, cursor.get(str(number)), newest)
            bounds += (first or each.low, each.high)
            again |= bool(newest and number <= newest.slice and not first)
        if gained:  # rows from the future are not counted as the newest
            start = max(min(gained), newest.slice + 1) if newest else min(gained)
            again |= any(start <= n <= max(gained) and str(n) in cursor for n in slices)
        if len(slices) >= MAX_SLICES:  # the older ones were cut off, so take them all as new
            lowest = await self._source.fetch(stamps.lowest(old.since))
            bounds += map(tuple, lowest)
            again |= any(newest and rank <= newest.rank for rank, _ in lowest)
        return await _span(stamps, bounds, again, newest)


#: All in this process, which share the time that counts of older rows may take.
_watchers: WeakSet[TableWatcher] = WeakSet()


def _older(old: _Head, cursor: Cursor) -> dict[str, str]:
    """While every slice is watched there are no older rows, whatever an earlier spelling gave."""
    if old.floor is not None:
        return {key: cursor[key] for key in (_OLDER, _AGED) if key in cursor}
    unreadable = Counts.load(cursor[_OLDER]).unreadable if _OLDER in cursor else 0
    return {_OLDER: Counts([Bucket(FIRST_SLICE)], old.width, unreadable).dump()}


def _is_unnoted(cursor: Cursor, look: Look) -> bool:
    """Tell whether the older rows have yet to be noted, in slices of the present width."""
    older, head = (look.moves.get(key, cursor.get(key)) for key in (_OLDER, _HEAD))
    if head == cursor[_HEAD] or not head:  # most looks, which need not parse the buckets
        return not older
    return not older or json.loads(head)[0] != Counts.load(older).width


def _end_of_older(cursor: Cursor) -> tuple[int, int | None]:
    """Give the width of the slices, and the first that looks may yet read."""
    head = _Head(*json.loads(cursor[_HEAD]))
    return head.width, _reaching(head, json.loads(cursor.get(_OPEN, "{}")).values()).floor


def _rescaled(end: int | None, width: int, new_width: int) -> int | None:
    return None if end is None else -(-end * width // new_width)


async def _span(
    stamps: Stamps, bounds: list[Bound], again: bool, newest: Newest | None
) -> Span | None:
    if stamps.sorts_as_text:
        bounds = [(0, value) for _, value in bounds]
        again |= any(newest and str(value) <= newest.last_text for _, value in bounds)
    if stamps.target.is_mysql_instant:
        exact, bounds = bounds, [each for bound in bounds for each in await _unambiguous(bound)]
        again |= bounds != exact
    return span_over(bounds, stamps.target.is_mysql_instant, again)


def _first_new(
    stamps: Stamps, each: _Slice, before: str | None, newest: Newest | None
) -> Bound | None:
    """Return a slice's first row after `newest`, if it has gained none up to there."""
    if not each.split or not newest:
        return None
    earlier, first = each.split
    # A float may compare as greater than its own text.
    if first[1] == newest.value or (earlier and _has_gained(stamps, before, earlier)):
        return None
    return first


def _newest(
    stamps: Stamps, slices: dict[int, _Slice], before: Newest | None, now: float
) -> Newest | None:
    """Leave out rows that are in the future in every zone, or all later ones would be late."""
    highs = {n: each.high for n, each in slices.items() if each.high[0] <= now + _EASTMOST_OFFSET}
    if not highs:
        return before
    found = Newest(max(highs), *highs[max(highs)])
    newest = before if before and before.rank > found.rank else found
    if not stamps.sorts_as_text:
        return newest
    texts = [str(value) for _, value in highs.values()]
    return newest._replace(last_text=max(before.last_text if before else "", *texts))


async def _repeated(local: float) -> tuple[int, int] | None:
    return await anyio.to_thread.run_sync(repeated_around, local, abandon_on_cancel=True)


async def _unambiguous(bound: Bound) -> list[Bound]:
    """MySQL shows an instant in local time. If that occurs twice, take in both passes whole."""
    rank, value = bound
    with suppress(ValueError):  # a zero date
        local = datetime.fromisoformat(str(value)).replace(tzinfo=UTC).timestamp()
        if abs(local - rank) > 1 and (repeated := await _repeated(local)):
            start, end = repeated
            return [
                (rank + shift, f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}")
                for at, shift in ((start - 1, 2 * (start - end)), (end, 2 * (end - start)))
            ]
    return [bound]


def _reaching(head: _Head, times: Iterable[float | None]) -> _Head:
    """Lower the floor to the earliest of some times."""
    floors = [head.floor, *(at if at is None else round(at * SECOND) // head.width for at in times)]
    known = [floor for floor in floors if floor is not None]
    return replace(head, floor=min(known) if len(known) == len(floors) else None)


def _behind(head: _Head, holds: _Holds, digests: Mapping[str, str]) -> dict[str, str]:
    """Return the digests below the floor that an open transaction may yet change.

    A slice that is left out here counts as new, so the limit widens bounds and loses nothing.
    """
    if not holds or head.floor is None:
        return {}
    lowest = _reaching(head, holds.values()).floor
    numbers = sorted(int(key) for key in digests if key.lstrip("-").isdigit())
    below = [n for n in numbers if n < head.floor and (lowest is None or n >= lowest)]
    return {str(n): digests[str(n)] for n in below[-MAX_SLICES:]}


async def inspect(source: Source, target: Target) -> Stamps | None:
    """Find out how a column spells time. An empty one may not show it yet."""
    if target.is_timestamp:
        return Stamps(target, Spelling.TIMESTAMP)
    spelling = spelling_of(target, (value for (value,) in await source.fetch(target.sample())))
    return Stamps(target, spelling) if spelling else None


def _slices(rows: _Rows, head: _Head) -> tuple[dict[int, _Slice], str | None]:
    """Return the slices from the floor on, newest first, and a word on what is unreadable."""
    parts: dict[int, dict[bool, Sequence[Any]]] = {}
    notice = None
    for row in rows:
        number, *_, high, follows = row
        if number is None:
            if high != "":
                notice = f'rows such as "{str(high)[:60]}" are not watched: that is not a time.'
        elif head.floor is None or number >= head.floor:
            parts.setdefault(number, {})[bool(follows)] = row
    return {number: _joined(each) for number, each in parts.items()}, notice


def _joined(parts: Mapping[bool, Sequence[Any]]) -> _Slice:
    """Make one slice of its rows up to the newest of the last look, and of those that follow."""
    first, last = parts[min(parts)], parts[max(parts)]
    split = None
    if True in parts:
        split = (_digest([first]) if False in parts else None, (last[4], last[5]))
    digest = _digest(list(parts.values()))
    return _Slice(digest, (first[4], first[5]), (last[6], last[7]), split)


def _digest(rows: _Rows) -> str:
    count, checksum = (sum(row[place] for row in rows) for place in (1, 2))
    hashes = ",".join(row[3] for row in rows) if count <= MAX_LISTED else ""
    return f"{count} {checksum} {','.join(sorted(hashes.split(',')))}"


def _has_gained(stamps: Stamps, before: str | None, after: str) -> bool:
    if before is None or before == after:
        return before is None
    were, are = (digest.rpartition(" ")[2] for digest in (before, after))
    if not (were and are):
        return True
    return bool(stamps.target.gained(Counter(were.split(",")), Counter(are.split(","))))
