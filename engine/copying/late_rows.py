"""Find the rows that have come in behind an incremental copy's position.

The target keeps a hash of each older row's key and time, in pages. A check reads the newest pages'
rows again, and then those of the next others, so that checks go round the whole source. A row
whose hash is not in its page is late. A row that has left its page needs nothing.
"""

import math
from bisect import bisect_left
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import accumulate, groupby

from anyio import to_thread

from engine.copying.positions import Position
from engine.copying.row_hashes import Page, RowHashes, unpacked
from engine.copying.sources import WarehouseSource
from engine.model.words import counted
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType
from watchers.tables.older_rows import MAX_HASHES

#: Below every row's place.
LOWEST = -(10**38)
#: A page ends at the first change of place after so many rows.
PAGE_ROWS = 10_000
#: Every check reads at least so many of the newest rows.
NEWEST_ROWS = 20_000
#: A check may read so many rows, and more for each second since the last, as a table event's does.
FREE_ROWS, ROWS_A_SECOND = 10_000, 500
#: More ranges than this would make the copy's query too long, so the nearest are joined.
_MAX_RANGES = 50

#: The places from the first up to the second.
Range = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Axis:
    """SQL that puts the source's rows in order. A place is a whole second, or a whole number."""

    #: A row's place, before it is rounded down.
    place: str
    type: ColumnType
    #: Gives a test of the rows in a range. None is below every row.
    within: Callable[[int | None, int], str]
    #: A test of the rows that have no place, and are therefore read by every copy.
    unplaced: str

    def test(self, start: int, end: int) -> str:
        return f"({self.within(None if start == LOWEST else start, end)})"


@dataclass(slots=True)
class _Piece:
    """Some neighbouring rows. If they are too many, it has only the sum of their hashes."""

    first: int
    rows: int = 0
    places: list[int] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)

    def add(self, places: Sequence[int], hashes: Sequence[int]) -> None:
        self.rows += len(places)
        self.places += places
        self.hashes += hashes
        if self.rows > MAX_HASHES:
            self.places, self.hashes = [self.places[0], places[-1]], [sum(self.hashes) % 2**64]

    def late(self, known: set[int]) -> list[Range]:
        if known.issuperset(self.hashes):
            return []
        if self.rows > MAX_HASHES:
            return [(self.places[0], self.places[-1] + 1)]
        rows = zip(self.places, self.hashes, strict=True)
        runs = ([*run] for is_known, run in groupby(rows, lambda r: r[1] in known) if not is_known)
        return [(run[0][0], run[-1][0] + 1) for run in runs]


@dataclass(frozen=True, slots=True)
class Check:
    """Run it before the copy reads its rows, which then has every row that was hashed."""

    source: WarehouseSource
    axis: Axis
    #: The places of the key's columns among the source's.
    key: Sequence[int]
    store: RowHashes
    progress: Callable[[str], None]

    async def run(self, position: Position, now: float) -> tuple[Position, list[Range]]:
        """Hash the rows that the position's floor has passed, and check older ones if it is time.

        Give the ranges that have late rows.
        """
        pages, was_to = await self.store.pages(), position.hashed_to
        if was_to is None:
            for page in pages:
                await self.store.remove(page.first)
            if position.floor is None:
                return position, []
            pages, was_to, position = [], LOWEST, replace(position, checked_at=now, round_at=None)
        end = was_to if position.floor is None else max(was_to, math.ceil(position.floor))
        # The clock may have been set back.
        allowance = FREE_ROWS + abs(now - position.checked_at) * ROWS_A_SECOND
        newest, others = _due(pages, position.round_at, allowance)
        starts = [*(page.first for page in pages), was_to]
        ranges = [(starts[newest], end)]
        if newest < len(pages):
            round_at = starts[others.start] if others.start else None
            position = replace(position, checked_at=now, round_at=round_at)
            ranges = _joined([(starts[others.start], starts[others.stop]), *ranges])
        late: list[Range] = []
        for start, stop in ranges:
            if start < stop:
                stored = [page for page in pages if start <= page.first < stop]
                late = _joined([*late, *await self._compare(start, stop, stored, was_to)])
        return replace(position, hashed_to=end), late

    async def _compare(
        self, start: int, end: int, stored: Sequence[Page], was_to: int
    ) -> list[Range]:
        """Store a range's pages as they are now. The rows from `was_to` on are not late."""
        firsts = {page.first for page in stored}
        cuts = sorted(cut for cut in {*firsts, was_to} if start < cut < end)
        late: list[Range] = []
        known: set[int] = set()
        page, replaced, read = _Piece(start), list[int](), 0

        async def save() -> None:
            if replaced != [page.first] or known != {*page.hashes}:
                for first in replaced:
                    await self.store.remove(first)
                if page.rows or page.first == LOWEST:
                    await self.store.add(Page(page.first, page.rows), page.hashes)

        async with self.source.read(*await self._query(start, end)) as batches:
            async for piece in _pieces(batches, start, cuts):
                if page.rows and piece.rows and page.rows + piece.rows > PAGE_ROWS:
                    await save()
                    page, replaced = _Piece(piece.first), []
                if piece.first in firsts:
                    known = {*await self.store.read(piece.first)}
                    replaced.append(piece.first)
                if piece.first < was_to:
                    late = _joined([*late, *piece.late(known)])
                page.rows += piece.rows
                page.hashes += piece.hashes
                if (read := read + piece.rows) > NEWEST_ROWS + PAGE_ROWS:
                    self.progress(f"Checked {counted(read, 'row')} of {self.source.title}")
        await save()
        return late

    async def _query(self, start: int, end: int) -> tuple[str, list[tuple[str, ColumnType]]]:
        source, axis = self.source, self.axis
        key = await source.as_read(self.key)
        values = [axis.place, *(f"t.{source.connection.syntax.name(name)}" for name, _ in key)]
        columns = [(f"c{n}", each) for n, (_, each) in enumerate([("", axis.type), *key])]
        listed = ", ".join(f"{value} AS c{n}" for n, value in enumerate(values))
        where = axis.test(start, end)
        return f"SELECT {listed} FROM {source.relation} t WHERE {where} ORDER BY 1", columns


def _due(pages: Sequence[Page], round_at: int | None, allowance: float) -> tuple[int, range]:
    """Give the number of the first of the newest pages to check, and those of the others.

    There are none unless the allowance covers the newest and the next other.
    """
    newest, rows = len(pages), 0
    while newest and rows < NEWEST_ROWS:
        newest -= 1
        rows += pages[newest].rows
    stop = sum(round_at is None or page.first < round_at for page in pages[:newest])
    sizes = accumulate(page.rows for page in reversed(pages[:stop]))
    count = sum(rows + size <= allowance for size in sizes)
    if rows > allowance or (stop and not count):
        return len(pages), range(0)
    return newest, range(stop - count, stop)


async def _pieces(
    batches: AsyncIterable[Sequence[Row]], start: int, cuts: Iterable[int]
) -> AsyncIterator[_Piece]:
    """Divide rows that come in order. A piece begins at each of `cuts`, and no place is in two."""
    piece, limits = _Piece(start), iter(cuts)
    limit = next(limits, None)
    async for batch in batches:
        places, hashes = await to_thread.run_sync(_hashed, batch)
        at = 0
        while at < len(places):
            room = PAGE_ROWS - piece.rows
            if limit is not None and places[at] >= limit:
                yield piece
                piece, limit = _Piece(limit), next(limits, None)
            elif room <= 0 and places[at] > piece.places[-1]:
                yield piece
                piece = _Piece(places[at])
            else:
                most = at + room if room > 0 else bisect_left(places, places[at] + 1, at)
                upto = most if limit is None else min(most, bisect_left(places, limit, at))
                piece.add(places[at:upto], hashes[at:upto])
                at = upto
    yield piece
    for first in () if limit is None else (limit, *limits):
        yield _Piece(first)


def _hashed(batch: Sequence[Row]) -> tuple[list[int], Sequence[int]]:
    digests = [blake2b(repr(tuple(row)).encode(), digest_size=8).digest() for row in batch]
    return [math.floor(row[0]) for row in batch], unpacked(b"".join(digests))


def _joined(ranges: Sequence[Range]) -> list[Range]:
    """Join those that touch, and then the nearest until they are few. They come in order."""
    gaps = [(ranges[n][0] - ranges[n - 1][1], n) for n in range(1, len(ranges))]
    breaks = sorted(n for gap, n in sorted(gaps, reverse=True)[: _MAX_RANGES - 1] if gap > 0)
    runs = zip([0, *breaks], [*breaks, len(ranges)], strict=True) if ranges else ()
    return [(ranges[first][0], ranges[after - 1][1]) for first, after in runs]
