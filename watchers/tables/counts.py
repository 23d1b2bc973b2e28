"""Schedule the counts of `older_rows` between a table's looks."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakSet

from watchers import changes
from watchers.base import SECOND, Cursor, Look, Unwatchable, advance
from watchers.changes import Span
from watchers.tables import slices
from watchers.tables.older_rows import (
    FIRST_SLICE,
    Bucket,
    Count,
    Counts,
    Fetch,
    HashStore,
    compacted,
    load_buckets,
    rest_after,
    totals,
)
from watchers.tables.slices import HEAD, OPEN, Head, Slice, reaching, rescaled, span_of
from watchers.tables.stamps import Stamps

#: A count that failed is tried again after this many times its duration.
_BROKEN_REST_FACTOR = 20
#: The cursor's keys: the last count, the rows that have grown old since, and unreported changes.
_OLDER, _AGED, _FOUND = "older", "aged", "found"


class CountScheduler:
    """Runs one watcher's counts when they are due, and keeps their results in its cursor."""

    def __init__(self, fetch: Fetch, hashes: HashStore, clock: Callable[[], int]) -> None:
        #: Why the last count failed.
        self.refusal: str | None = None
        self._fetch = fetch
        self._hashes = hashes
        self._clock = clock
        _watchers.add(self)
        self._count_due = clock() + rest_after(0, len(_watchers))

    def is_due(self, cursor: Cursor, look: Look) -> bool:
        return self._clock() >= self._count_due or (
            not self.refusal and _lacks_baseline(cursor, look)
        )

    async def add_to(self, stamps: Stamps, cursor: Cursor, look: Look) -> Look:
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
                ends = (_end_of_older(cursor)[1], rescaled(end, width, before.width))
                end = max((each for each in ends if each is not None), default=None)
                count = self._count(stamps, before.width, end)
                await count.run(before, aged, is_whole=True)
                await count.forget()
                count.rows_read = 0
        except Unwatchable as error:
            self.refusal = str(error)
            self._count_due = self._clock() + int(
                (time.monotonic() - began) * _BROKEN_REST_FACTOR * SECOND
            )
            raise
        self.refusal = None
        self._count_due = self._clock() + rest_after(count.rows_read, len(_watchers))
        moves = dict(look.moves)
        if counts.dump() != moved.get(_OLDER):
            moves[_OLDER] = counts.dump()
        if _AGED in moved:
            moves[_AGED] = None
        older = await span_of(stamps, count.bounds, True, None)
        if older and look.change:  # bounds over both would hold all the rows between them
            return replace(look, moves={**moves, _FOUND: changes.dump(older)}, again_in=0)
        return replace(look, change=older or look.change, moves=moves)

    def _count(self, stamps: Stamps, width: int, end: int | None) -> Count:
        """With no `end`, the looks read every slice, so there is nothing to count."""
        return Count(self._fetch, self._hashes, stamps, width, FIRST_SLICE if end is None else end)

    async def carry(
        self,
        stamps: Stamps,
        older: dict[str, str],
        reach: Head,
        seen: Mapping[int, Slice],
        end: int | None,
    ) -> tuple[dict[str, str], Span | None]:
        """Add the slices up to `end`, which looks will read no more, to the `older` entries.

        Also give bounds on any rows in them that were not `seen`.
        """
        start = FIRST_SLICE if reach.floor is None else reach.floor
        if end is None or end <= start:
            return older, None
        passed = [each.as_bucket(number) for number, each in seen.items() if number < end]
        is_cut_off = len(seen) >= slices.MAX_SLICES
        if not passed and not is_cut_off:
            return older, None
        count = self._count(stamps, reach.width, end)
        buckets = (await count.note(start)).buckets
        if totals(buckets) != totals(passed):
            await count.add_bounds(start, end)
        aged = compacted([*load_buckets(older.get(_AGED, "[]")), *buckets])
        unseen = await span_of(stamps, count.bounds, not is_cut_off, None)
        return {**older, _AGED: json.dumps(aged)}, unseen


#: All in this process, which share the time that counts of older rows may take.
_watchers: WeakSet[CountScheduler] = WeakSet()


def unreported(cursor: Cursor) -> Look | None:
    return Look(changes.load(cursor[_FOUND]), {_FOUND: None}) if _FOUND in cursor else None


def no_older_rows(cursor: Cursor) -> dict[str, str]:
    return {_OLDER: Counts([Bucket(FIRST_SLICE)], _end_of_older(cursor)[0]).dump()}


def older_entries(old: Head, cursor: Cursor) -> dict[str, str]:
    """While every slice is watched there are no older rows, whatever an earlier spelling gave."""
    if old.floor is not None:
        return {key: cursor[key] for key in (_OLDER, _AGED) if key in cursor}
    unreadable = Counts.load(cursor[_OLDER]).unreadable if _OLDER in cursor else 0
    return {_OLDER: Counts([Bucket(FIRST_SLICE)], old.width, unreadable).dump()}


def _lacks_baseline(cursor: Cursor, look: Look) -> bool:
    """Tell whether the older rows have yet to be noted, in slices of the present width."""
    older, head = (look.moves.get(key, cursor.get(key)) for key in (_OLDER, HEAD))
    if head == cursor[HEAD] or not head:  # most looks, which need not parse the buckets
        return not older
    return not older or json.loads(head)[0] != Counts.load(older).width


def _end_of_older(cursor: Cursor) -> tuple[int, int | None]:
    """Give the width of the slices, and the first that looks may yet read."""
    head = Head(*json.loads(cursor[HEAD]))
    return head.width, reaching(head, json.loads(cursor.get(OPEN, "{}")).values()).floor
