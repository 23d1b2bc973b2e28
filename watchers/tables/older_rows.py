"""Notice rows that come in behind the slices that a look reads, by counting them now and then.

The cursor sums the older rows up in buckets. A count compares the newest buckets with the table,
and then the next of the others, so that it goes round the whole table in steps of a bounded size.

No sum can tell a bucket that has only lost rows from one that has also gained some. So each row's
hash is stored too, apart from the cursor, and read when its bucket has changed.
"""

import json
import struct
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from watchers.base import SECOND, Unwatchable
from watchers.changes import Bound
from watchers.tables.stamps import Stamps

#: A bucket's size. One that holds a single slice may be larger.
BUCKET_ROWS = 50_000
#: A larger bucket's hashes are not stored: a worker could not pass them on in one message.
MAX_HASHES = 150_000
#: The buckets that a count reads: the newest, of which one is still filling, and the next others.
NEWEST_BUCKETS, OTHER_BUCKETS = 2, 3
#: Lower than any slice's number.
FIRST_SLICE = -(2**62)

_LEAST_REST, _REST_PER_COUNT, _REST_PER_ROW = 60 * SECOND, 2 * SECOND, 2_000
_HASH_RANGE = 2**32

Rows = Sequence[Sequence[Any]]
Fetch = Callable[[str], Awaitable[Rows]]


class HashStore(Protocol):
    """Holds pages of hashes under text keys. Its calls raise WatchError.

    Pages are not committed with the cursor, so one counts only if it adds up to its bucket.
    """

    async def read(self, start: str, end: str) -> bytes:
        """Join the pages from key `start` up to `end`."""

    async def replace(self, start: str, end: str, page: bytes) -> None:
        """Put one page, or none if it is empty, in place of those."""


class Bucket(NamedTuple):
    """The rows from slice `first` up to the next bucket."""

    first: int
    rows: int = 0
    checksum: int = 0


def load_buckets(text: str) -> list[Bucket]:
    return [Bucket(*each) for each in json.loads(text)]


def compacted(buckets: Iterable[Bucket]) -> list[Bucket]:
    """Join neighbours that are small."""
    kept: list[Bucket] = []
    for each in buckets:
        if kept and kept[-1].rows + each.rows <= max(BUCKET_ROWS, kept[-1].rows, each.rows):
            first, rows, checksum = kept.pop()
            kept.append(Bucket(first, rows + each.rows, checksum + each.checksum))
        else:
            kept.append(each)
    return kept


def totals(buckets: Sequence[Bucket]) -> tuple[int, int]:
    return sum(each.rows for each in buckets), sum(each.checksum for each in buckets)


class Counts(NamedTuple):
    """The stored result of the last count."""

    buckets: list[Bucket]
    #: The width of the slices that they go by.
    width: int
    #: The values that have digits and are no time: in the last whole round, and so far in this one.
    unreadable: int = 0
    unreadable_so_far: int = 0
    #: The slice below which this round goes on, or None if a round is to begin.
    place: int | None = None

    @classmethod
    def load(cls, text: str) -> "Counts":
        buckets, *rest = json.loads(text)
        return cls([Bucket(*each) for each in buckets], *rest)

    def dump(self) -> str:
        return json.dumps(self, separators=(",", ":"))


def rest_after(rows: int, watchers: int) -> int:
    """Keep the counts of all watchers together under a hundredth of a core.

    The cost is judged by the rows, since a measured time would include the wait for a connection.
    """
    return _LEAST_REST + watchers * (_REST_PER_COUNT + rows * _REST_PER_ROW)


@dataclass(slots=True)
class Count:
    """One count of the rows before slice `end`."""

    fetch: Fetch
    hashes: HashStore
    stamps: Stamps
    width: int
    end: int
    #: Bounds on the rows that are new, or may be.
    bounds: list[Bound] = field(default_factory=list)
    rows_read: int = 0

    async def note(self, start: int = FIRST_SLICE) -> Counts:
        """Take the rows from slice `start` on as they are."""
        buckets, unreadable, _ = await self._list(start, self.end, None)
        return Counts(buckets, self.width, unreadable)

    async def run(self, before: Counts, aged: Sequence[Bucket], *, is_whole: bool) -> Counts:
        """`aged` are the rows that looks have ceased to read since `before`."""
        buckets = compacted([*before.buckets, *aged])
        ends = [*(each.first for each in buckets[1:]), self.end]
        stored = set(before.buckets)
        for each, end in zip(buckets, ends, strict=True):
            if each not in stored:  # or there would be a page for every look
                keys = self._keys(each.first, end)
                await self.hashes.replace(*keys, await self.hashes.read(*keys))

        place = None if is_whole else before.place
        newest = range(len(buckets))[-NEWEST_BUCKETS:]
        due = [n for n, each in enumerate(buckets) if place is None or each.first < place]
        if not is_whole:
            due = due[-(OTHER_BUCKETS + (NEWEST_BUCKETS if place is None else 0)) :]
        unreadable = 0 if place is None else before.unreadable_so_far
        place = buckets[due[0]].first
        for n in sorted({*newest, *due}, reverse=True):
            buckets[n : n + 1], found = await self._compare(buckets[n], ends[n], before.unreadable)
            unreadable += found if n in due else 0
        if place == FIRST_SLICE:
            return Counts(buckets, self.width, unreadable)
        return before._replace(buckets=buckets, unreadable_so_far=unreadable, place=place)

    async def forget(self) -> None:
        await self.hashes.replace(*self._keys(FIRST_SLICE, -FIRST_SLICE), b"")

    async def add_bounds(self, start: int, end: int) -> None:
        """Take all the rows from slice `start` up to `end` as new."""
        for is_unreadable, _, _, *ends in await self._sums(start, end):
            if not is_unreadable:
                self.bounds += (tuple(ends[:2]), tuple(ends[2:]))

    async def _compare(self, was: Bucket, end: int, tolerated: int) -> tuple[list[Bucket], int]:
        """Add bounds on what a bucket has gained. Give it as it is now, and its unreadable rows."""
        now, unreadable = Bucket(was.first), 0
        for is_unreadable, rows, checksum, *_, example in await self._sums(was.first, end):
            if not is_unreadable:
                now = Bucket(was.first, int(rows), int(checksum))
            elif (unreadable := int(rows)) > tolerated:
                raise Unwatchable(
                    f"column {self.stamps.target.column} has gained a value that is not a time in "
                    f'the form of the others. It now holds {rows:,}, such as "{str(example)[:60]}".'
                    " Correct it or set it to NULL, and the watcher goes on."
                )
        self.rows_read += now.rows
        if now == was:
            return [was], unreadable
        page = await self.hashes.read(*self._keys(was.first, end))
        known: Sequence[int] = struct.unpack(f"<{len(page) // 8}Q", page)
        if len(known) != was.rows or (sum(known) - was.checksum) % _HASH_RANGE:
            known = []  # so all that is left of the bucket counts as new
        buckets, _, gained = await self._list(was.first, end, Counter(known))
        if gained:
            await self.add_bounds(min(gained), max(gained) + 1)
        return buckets, unreadable

    async def _list(
        self, start: int, end: int, known: Counter[int] | None
    ) -> tuple[list[Bucket], int, list[int]]:
        """Store the hashes from slice `start` up to `end`.

        Give their buckets, the number of unreadable rows, and the slices at the ends of each
        stretch that has gained rows over the `known` ones.
        """
        buckets: list[Bucket] = []
        gained: list[int] = []
        unreadable = 0
        while not buckets or end > start:
            first = await self._first_of_bucket(start, end)
            query = self.stamps.hashes(*self._range(first, end), MAX_HASHES + 1)
            rows = await self.fetch(query)
            if len(rows) > MAX_HASHES:
                sums = {bool(row[0]): row[1:3] for row in await self._sums(first, end)}
                bucket, hashes = Bucket(first, *map(int, sums.get(False, ()))), []
                unreadable += sums.get(True, [0])[0]
                gained += (first, end - 1)
            else:
                timed = [row for row in rows if row[0] is not None]
                bucket = Bucket(first, len(timed), sum(h for _, h in timed))
                # Among so many rows, two of different times would often share the hash alone.
                hashes = [n % 2**16 * _HASH_RANGE + h % _HASH_RANGE for n, h in timed]
                unreadable += len(rows) - len(timed)
                if known is not None:
                    new = self.stamps.target.gained(known, Counter(hashes))
                    slices = [n for (n, _), h in zip(timed, hashes, strict=True) if h in new]
                    gained += (min(slices), max(slices)) if slices else ()
            page = struct.pack(f"<{len(hashes)}Q", *hashes)
            await self.hashes.replace(*self._keys(first, end), page)
            buckets.append(bucket)
            end = first
        return buckets[::-1], unreadable, gained

    async def _first_of_bucket(self, start: int, end: int) -> int:
        if start == end:
            return start
        since, _, width, _ = self._range(start, end)
        [(size, first)] = await self.fetch(self.stamps.extent(since, end, width, BUCKET_ROWS))
        is_usable = size == BUCKET_ROWS and first * width / SECOND > self.stamps.lowest_bound
        if not is_usable:
            return start
        return min(first + 1, end - 1)  # the limit may have cut slice `first` short

    async def _sums(self, start: int, end: int) -> Rows:
        return await self.fetch(self.stamps.sums(*self._range(start, end)))

    def _range(self, start: int, end: int) -> tuple[int | None, int, int, bool]:
        return None if start == FIRST_SLICE else start, end, self.width, end == self.end

    def _keys(self, start: int, end: int) -> tuple[str, str]:
        """Give keys of equal length, which sort as their slices do."""
        low, high = (f"{self.width:016}{number - FIRST_SLICE:019}" for number in (start, end))
        return low, high
