"""Notice rows that come in behind the slices that a look reads, by counting them now and then.

The counts are kept for buckets of 2 ** `shift` slices, so that a gain can be given bounds and a
delete elsewhere does not hide it.
"""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from watchers.base import SECOND, Unwatchable
from watchers.changes import Bound
from watchers.stamps import Stamps

#: Only so many of the newest rows are counted, which bounds the cost.
MAX_ROWS = 200_000
MAX_BUCKETS = 256

_LEAST_REST, _REST_PER_COUNT, _REST_PER_ROW = 60 * SECOND, 2 * SECOND, 2_000

_Fetch = Callable[[str], Awaitable[Sequence[Sequence[Any]]]]


@dataclass(frozen=True, slots=True)
class Counts:
    shift: int = 0
    #: The first slice whose rows were all counted, or None if the table's first is.
    start: int | None = None
    buckets: dict[int, int] = field(default_factory=dict)
    #: The number of values that have digits and are no time.
    unreadable: int = 0

    @classmethod
    def load(cls, text: str) -> "Counts":
        shift, start, buckets, unreadable = json.loads(text)
        return cls(shift, start, dict(buckets), unreadable)

    def dump(self) -> str:
        return json.dumps([self.shift, self.start, sorted(self.buckets.items()), self.unreadable])

    def adding(self, slices: Iterable[tuple[int, int]]) -> "Counts":
        """Take in the number and the count of each slice that looks no longer read."""
        buckets = Counter(self.buckets)
        for number, count in slices:
            buckets[number >> self.shift] += count
        counts = replace(self, buckets=buckets)
        while len(counts.buckets) > 2 * MAX_BUCKETS:
            counts = counts.coarsened(counts.shift + 1)
        return counts

    def coarsened(self, shift: int) -> "Counts":
        buckets: Counter[int] = Counter()
        for number, count in self.buckets.items():
            buckets[number >> (shift - self.shift)] += count
        return replace(self, shift=shift, buckets=buckets)


def rest_after(rows: int, watchers: int) -> int:
    """Keep the counts of all watchers together well under a hundredth of a core.

    The cost is judged by the rows, since a measured time would include the wait for a connection.
    """
    return _LEAST_REST + watchers * (_REST_PER_COUNT + rows * _REST_PER_ROW)


async def recount(
    fetch: _Fetch, stamps: Stamps, width: int, end: int | None, before: Counts | None
) -> tuple[Counts, list[Bound], int]:
    """Count the rows before slice `end`.

    Also give bounds on the buckets that have gained some, and the number of rows that were read.
    """
    [(size, earliest)] = await fetch(stamps.extent(MAX_ROWS))
    first = int((earliest or 0) * SECOND // width)
    start = first + 1 if size == MAX_ROWS and earliest is not None else None
    shift = 0 if end is None else (max(end - first, 0) // MAX_BUCKETS).bit_length()
    since = None if start is None else start * width / SECOND
    rows = await fetch(stamps.counts(since, end, width, shift))
    unreadable = [(count, high) for number, count, *_, high in rows if number is None]
    readable = [row for row in rows if row[0] is not None]
    counts = Counts(
        shift, start, {row[0]: row[1] for row in readable}, sum(n for n, _ in unreadable)
    )
    if before is None:
        return counts, [], size
    reaches_further = before.start is not None and (start is None or start < before.start)
    if counts.unreadable > before.unreadable and not reaches_further:
        example = str(unreadable[0][1])[:60]
        raise Unwatchable(
            f"column {stamps.target.column} has gained a value that is not a time in the form of "
            f'the others. It now holds {counts.unreadable:,}, such as "{example}". '
            "Correct it or set it to NULL, and the watcher goes on."
        )
    gained = _gained(before, counts)
    bounds = [
        bound
        for number, _, *ends in readable
        if gained(number)
        for bound in ((ends[0], ends[1]), (ends[2], ends[3]))
    ]
    return counts, bounds, size


def _gained(before: Counts, after: Counts) -> Callable[[int], bool]:
    """Give a test for the buckets of `after`. One that `before` did not count whole fails it."""
    shift = max(before.shift, after.shift)
    were, are = (each.coarsened(shift).buckets for each in (before, after))

    def has_gained(number: int) -> bool:
        number >>= shift - after.shift
        is_whole = before.start is None or number << shift >= before.start
        return is_whole and are[number] > were.get(number, 0)

    return has_gained
