"""Sum a table's rows up by slices of time, and find the bounds of what they have gained."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import anyio

from watchers.base import SECOND, Cursor
from watchers.changes import Bound, Span, span_over
from watchers.tables.older_rows import Bucket, Fetch, Rows
from watchers.tables.stamps import MAX_LISTED, Newest, Stamps

MAX_SLICES = 5_000
EASTMOST_OFFSET = 14 * 3600
#: The cursor's keys for the `Head` and the `Holds`.
HEAD, OPEN = "head", "open"

#: For each open transaction, the time from which it may have written rows. None is any time.
Holds = dict[str, float | None]
_DAY = 86_400
_STEP = 14 * _DAY  # no zone changes its clocks twice within this
_FIRST, _LAST = 0, 4_102_444_800  # 1970 and 2100


class Slice(NamedTuple):
    """A summary of the rows whose timestamps fall in one interval."""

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
class Head:
    """The cursor's header: how wide the slices are, and which are watched."""

    width: int
    #: The first slice that is watched, or None for all.
    floor: int | None = None
    spelling: str | None = None

    @property
    def since(self) -> float | None:
        return None if self.floor is None else self.floor * self.width / SECOND

    def dump(self) -> str:
        return json.dumps([self.width, self.floor, self.spelling])


def slices_of(rows: Rows, head: Head) -> tuple[dict[int, Slice], str | None]:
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


def _joined(parts: Mapping[bool, Sequence[Any]]) -> Slice:
    """Make one slice of its rows up to the newest of the last look, and of those that follow."""
    first, last = parts[min(parts)], parts[max(parts)]
    split = None
    if True in parts:
        split = (_digest([first]) if False in parts else None, (last[4], last[5]))
    digest = _digest(list(parts.values()))
    return Slice(digest, (first[4], first[5]), (last[6], last[7]), split)


def _digest(rows: Rows) -> str:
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


async def gains(
    fetch: Fetch,
    stamps: Stamps,
    old: Head,
    slices: dict[int, Slice],
    cursor: Cursor,
    newest: Newest | None,
) -> Span | None:
    gained = {n: s for n, s in slices.items() if _has_gained(stamps, cursor.get(str(n)), s.digest)}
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
        lowest = await fetch(stamps.lowest(old.since))
        bounds += map(tuple, lowest)
        again |= any(newest and rank <= newest.rank for rank, _ in lowest)
    return await span_of(stamps, bounds, again, newest)


def rescaled(end: int | None, width: int, new_width: int) -> int | None:
    return None if end is None else -(-end * width // new_width)


async def span_of(
    stamps: Stamps, bounds: list[Bound], again: bool, newest: Newest | None
) -> Span | None:
    if stamps.sorts_as_text:
        bounds = [(0, value) for _, value in bounds]
        again |= any(newest and str(value) <= newest.last_text for _, value in bounds)
    if stamps.target.is_local_instant:
        exact, bounds = bounds, [each for bound in bounds for each in await _unambiguous(bound)]
        again |= bounds != exact
    return span_over(bounds, stamps.target.is_local_instant, again)


def _first_new(
    stamps: Stamps, each: Slice, before: str | None, newest: Newest | None
) -> Bound | None:
    """Return a slice's first row after `newest`, if it has gained none up to there."""
    if not each.split or not newest:
        return None
    earlier, first = each.split
    # A float may compare as greater than its own text.
    if first[1] == newest.value or (earlier and _has_gained(stamps, before, earlier)):
        return None
    return first


def newest_of(
    stamps: Stamps, slices: dict[int, Slice], before: Newest | None, now: float
) -> Newest | None:
    """Leave out rows that are in the future in every zone, or all later ones would be late."""
    highs = {n: each.high for n, each in slices.items() if each.high[0] <= now + EASTMOST_OFFSET}
    if not highs:
        return before
    found = Newest(max(highs), *highs[max(highs)])
    newest = before if before and before.rank > found.rank else found
    if not stamps.sorts_as_text:
        return newest
    texts = [str(value) for _, value in highs.values()]
    return newest._replace(last_text=max(before.last_text if before else "", *texts))


async def repeated_hour(local: float) -> tuple[int, int] | None:
    return await anyio.to_thread.run_sync(repeated_around, local, abandon_on_cancel=True)


async def _unambiguous(bound: Bound) -> list[Bound]:
    """MySQL shows an instant in local time. If that occurs twice, take in both passes whole."""
    rank, value = bound
    with suppress(ValueError):  # a zero date
        local = datetime.fromisoformat(str(value)).replace(tzinfo=UTC).timestamp()
        if abs(local - rank) > 1 and (repeated := await repeated_hour(local)):
            start, end = repeated
            return [
                (rank + shift, f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}")
                for at, shift in ((start - 1, 2 * (start - end)), (end, 2 * (end - start)))
            ]
    return [bound]


def reaching(head: Head, times: Iterable[float | None]) -> Head:
    """Lower the floor to the earliest of some times."""
    floors = [head.floor, *(at if at is None else round(at * SECOND) // head.width for at in times)]
    known = [floor for floor in floors if floor is not None]
    return replace(head, floor=min(known) if len(known) == len(floors) else None)


def digests_behind(head: Head, holds: Holds, digests: Mapping[str, str]) -> dict[str, str]:
    """Return the digests below the floor that an open transaction may yet change.

    A slice that is left out here counts as new, so the limit widens bounds and loses nothing.
    """
    if not holds or head.floor is None:
        return {}
    lowest = reaching(head, holds.values()).floor
    numbers = sorted(int(key) for key in digests if key.lstrip("-").isdigit())
    below = [n for n in numbers if n < head.floor and (lowest is None or n >= lowest)]
    return {str(n): digests[str(n)] for n in below[-MAX_SLICES:]}


def repeated_around(local: float) -> tuple[int, int] | None:
    """Return the start and the end of the repeated times that `local` is among.

    All three are seconds since 1970, as if local time were UTC. Nothing says in which zone a
    column's local times are, so those of every zone count. The first call for a year reads every
    zone's file, which blocks.
    """
    if not _FIRST <= local < _LAST:
        return None
    year = datetime.fromtimestamp(local, UTC).year
    spans = [(start, end) for start, end in _repeated_in(year) if start <= local < end]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


@cache
def _repeated_in(year: int) -> set[tuple[int, int]]:
    first = int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
    samples = range(first - _DAY, first + 367 * _DAY + _STEP, _STEP)
    spans = set()
    # A research station there goes back two hours, which would double every look's cost.
    for name in (name for name in available_timezones() if not name.startswith("Antarctica/")):
        zone = ZoneInfo.no_cache(name)
        offsets = [(at, _offset(zone, at)) for at in samples]
        for (low, before), (high, after) in pairwise(offsets):
            if after < before:
                change = _first_with(after, zone, low, high)
                spans.add((change + after, change + before))
    return spans


def _first_with(offset: int, zone: ZoneInfo, low: int, high: int) -> int:
    return low + bisect_left(range(low, high), True, key=lambda at: _offset(zone, at) == offset)


def _offset(zone: ZoneInfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
