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
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import NamedTuple, Protocol

from watchers import changes
from watchers.base import SECOND, Cursor, Look, WatchError
from watchers.changes import Change
from watchers.tables import slices as table_slices
from watchers.tables.counts import CountScheduler, no_older_rows, older_entries, unreported
from watchers.tables.older_rows import HashStore, Rows
from watchers.tables.slices import (
    EASTMOST_OFFSET,
    HEAD,
    OPEN,
    Head,
    Holds,
    Slice,
    digests_behind,
    gains,
    newest_of,
    reaching,
    repeated_hour,
    rescaled,
    slices_of,
)
from watchers.tables.stamps import Newest, Spelling, Stamps, Target, spelling_of

SLICES_IN_LOOKBACK = 64

_NEWEST, _STARTING = "newest", "starting"


class OpenTransactions(NamedTuple):
    names: frozenset[str] = frozenset()
    #: Why they cannot be seen.
    notice: str | None = None


class Source(Protocol):
    """A table in a warehouse. Its calls raise WatchError."""

    async def describe(self) -> Target: ...

    async def fetch(self, sql: str) -> Rows: ...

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


class TableWatcher:
    """Watches one timestamp column. The first two looks only record the rows that are there."""

    def __init__(
        self,
        source: Source,
        hashes: HashStore,
        lookback: int,
        clock: Callable[[], int],
        zone: tzinfo,
    ) -> None:
        self._first_notice: str | None = None
        self._source = source
        self._counting = CountScheduler(source.fetch, hashes, clock)
        self._lookback = lookback
        self._width = max(lookback // SLICES_IN_LOOKBACK, SECOND)
        self._clock = clock
        self._zone = zone
        self._target: Target | None = None
        self._stamps: Stamps | None = None
        self._quiet: _Quiet | None = None

    def failed_start(self, cursor: Cursor) -> dict[str, str | None]:
        """Give the moves after which all the rows that could not be noted are new."""
        if not cursor:
            return {HEAD: Head(self._width).dump()}
        return {_STARTING: None, **no_older_rows(cursor)}

    async def look(self, cursor: Cursor) -> Look:
        if found := unreported(cursor):
            return found
        try:
            if _STARTING in cursor:
                return await self._note_older(cursor)
            look = await self._look_at_newest(cursor)
            if self._stamps and not cursor:
                self._first_notice = look.notice
                return replace(look, moves={**look.moves, _STARTING: "1"})
            if self._stamps and self._counting.is_due(cursor, look):
                return await self._counting.add_to(self._stamps, cursor, look)
            if self._counting.refusal:
                raise WatchError(self._counting.refusal)
            return look
        except WatchError:
            # The table may have changed its shape, and if so that is the better message.
            if self._target:
                self._target = self._stamps = self._quiet = None
                await self._source.describe()
            raise

    async def _note_older(self, cursor: Cursor) -> Look:
        if (stamps := await self._inspected()) is None:
            return Look(moves=self.failed_start(cursor))
        look = Look(moves={_STARTING: None}, notice=self._first_notice)
        return await self._counting.add_to(stamps, cursor, look)

    async def _inspected(self) -> Stamps | None:
        self._target = self._target or await self._source.describe()
        self._stamps = self._stamps or await inspect(self._source, self._target)
        return self._stamps

    async def _look_at_newest(self, cursor: Cursor) -> Look:
        quiet, self._quiet = self._quiet, None
        if quiet and quiet.cursor == cursor and await self._is_still(quiet):
            self._quiet = quiet
            return quiet.look
        if (stamps := await self._inspected()) is None:
            return Look(moves={} if cursor else self.failed_start(cursor))
        return await self._look(stamps, cursor)

    async def _is_still(self, quiet: _Quiet) -> bool:
        if quiet.awaited and not quiet.awaited <= (await self._source.open_transactions()).names:
            return False
        return not await self._source.finds(quiet.probe)

    async def _look(self, stamps: Stamps, cursor: Cursor) -> Look:
        old = Head(*json.loads(cursor[HEAD])) if cursor else None
        newest = Newest(*json.loads(cursor[_NEWEST])) if _NEWEST in cursor else None
        if old and old.spelling != stamps.spelling:
            old, newest = Head(self._width, None, stamps.spelling), None
        elif old and not newest:
            old, newest = await self._with_offsets(stamps, old)
        now = self._now(stamps)
        # This comes first, so that the reads below see all that an ended transaction wrote.
        open_now = await self._source.open_transactions()
        holds: Holds = json.loads(cursor.get(OPEN, "{}"))
        ended = [holds.pop(name) for name in holds.keys() - open_now.names]
        goes_on = old is not None and old.floor is not None and old.width == self._width
        head = old if old and goes_on else await self._begin(stamps, now)
        rows = await self._read(stamps, head, newest)
        slices, notice = slices_of(rows, head)
        change: Change | None = None
        digests, older, seen, reach = {}, {}, slices, head
        if old:
            # What the new cursor will hold was read first, so a row that comes between is not lost.
            reach = reaching(old, ended)
            if reach != head:
                seen, _ = slices_of(await self._read(stamps, reach, newest), reach)
            change = await gains(self._source.fetch, stamps, reach, seen, cursor, newest)
            if old.width == head.width:
                digests = {**cursor, **{str(n): each.digest for n, each in seen.items()}}
            else:
                newest = None
            older = older_entries(old, cursor)
        head = await self._raise_floor(stamps, head, slices, now)
        if old and old.since != head.since:
            holds = dict.fromkeys(open_now.names, old.since) | holds
        kept = {
            str(n): s.digest for n, s in slices.items() if head.floor is None or n >= head.floor
        }
        if len(kept) >= table_slices.MAX_SLICES:
            raise WatchError(
                f"column {stamps.target.column} holds thousands of times in the future. "
                "Watch a column that says when its row was written."
            )
        kept |= {**digests_behind(head, holds, digests), HEAD: head.dump()}
        if newest := newest_of(stamps, slices, newest, now):
            kept[_NEWEST] = json.dumps(newest)
        if older:
            end = rescaled(reaching(head, holds.values()).floor, head.width, reach.width)
            older, unseen = await self._counting.carry(stamps, older, reach, seen, end)
            kept |= older
            if unseen:
                change = changes.merge([change, unseen] if change else [unseen])
        if holds:
            kept[OPEN] = json.dumps(holds, sort_keys=True)
        moves: dict[str, str | None] = dict.fromkeys(cursor.keys() - kept.keys())
        moves.update(kept.items() - cursor.items())
        look = Look(change, moves, notice=notice or open_now.notice)
        if not change and not moves:
            sums = (sum(row[place] or 0 for row in rows) for place in (1, 2))
            probe = stamps.differs(head.since, *sums)
            self._quiet = _Quiet(dict(cursor), probe, frozenset(holds), look)
        return look

    async def _with_offsets(self, stamps: Stamps, old: Head) -> tuple[Head, Newest | None]:
        """Version 0.1.0 may have placed its slices by the local time in ISO 8601 text."""
        if old.floor is None or not (stamps.sorts_as_text and (query := stamps.last_offset())):
            return old, None
        for (offset,) in await self._source.fetch(query):
            if offset:
                floor = old.floor - int(offset) * SECOND // old.width - 1
                return replace(old, floor=floor), Newest(floor + 2 * SLICES_IN_LOOKBACK, 0, "")
        return old, None

    def _now(self, stamps: Stamps) -> float:
        """Return the time after which a stamp is in the future, in whichever zone it is meant."""
        now = self._clock() / SECOND
        offset = datetime.fromtimestamp(now, self._zone).utcoffset()
        return now + min(offset.total_seconds(), 0) if offset and stamps.may_be_local else now

    async def _begin(self, stamps: Stamps, now: float) -> Head:
        newest = await self._source.fetch(stamps.newest(now))
        floor = await self._floor(stamps, newest[0][0]) if newest else None
        return Head(self._width, floor, stamps.spelling)

    async def _floor(self, stamps: Stamps, newest: float) -> int:
        since = int(newest * SECOND) - self._lookback
        # Once the clocks have gone back, rows come with times from the start of the repeated hour.
        if stamps.may_be_local and (repeated := await repeated_hour(since / SECOND)):
            since = repeated[0] * SECOND
        return since // self._width

    async def _raise_floor(
        self, stamps: Stamps, head: Head, slices: dict[int, Slice], now: float
    ) -> Head:
        """Follow the newest row. One from the future is reported, but not followed."""
        times = [each.high[0] for each in slices.values()]
        past = [at for at in times if at <= now]
        # A steady run of them, up to 14 hours ahead, is local time in a zone to the east.
        ahead = [at for at in times if now < at <= now + EASTMOST_OFFSET]
        trusted = ahead[SLICES_IN_LOOKBACK:] or past
        if not trusted:
            return head
        floor = await self._floor(stamps, trusted[0])
        return replace(head, floor=floor if head.floor is None else max(floor, head.floor))

    async def _read(self, stamps: Stamps, head: Head, newest: Newest | None) -> Rows:
        # Two more, for the unreadable rows and for the slice that comes in two parts.
        sql = stamps.slices(head.since, head.width, table_slices.MAX_SLICES + 2, newest)
        return await self._source.fetch(sql)


def is_starting(cursor: Cursor) -> bool:
    """Say whether a look is due at once. The second may take long, so the first is stored."""
    return not cursor or _STARTING in cursor


async def inspect(source: Source, target: Target) -> Stamps | None:
    """Find out how a column spells time. An empty one may not show it yet."""
    if target.is_timestamp:
        return target.stamps(target, Spelling.TIMESTAMP)
    spelling = spelling_of(target, (value for (value,) in await source.fetch(target.sample())))
    return target.stamps(target, spelling) if spelling else None
