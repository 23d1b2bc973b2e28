"""Tell whether a file has the rows of an earlier one again. All this blocks."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import Any

from engine.loading.batches import Cells, Contents
from engine.loading.changes.samples import EMPTY, Sample, fingerprints, has_seconds
from engine.loading.values.readers import Reader

#: A column that is empty in this many of a file's first rows may have been lost.
_FIRST_ROWS = 100
#: Unless more than this share of it was empty before.
_SPARSE = 0.75
_NEARLY_ALL = 0.9

_Row = tuple[int, ...]


def most_repeated(
    contents: Contents, readers: Mapping[str, Reader], samples: Iterable[tuple[Sample, int]]
) -> int | None:
    """Return the place of the first sample whose file this one repeats.

    Each sample comes with the count of its file's bad rows.
    """
    read = contents.read(lambda _: f'[^"\n{contents.delimiter}]++')  # such lines split fastest
    batches = (each if isinstance(each, Cells) else each.cells(contents.delimiter) for each in read)
    first: list[Cells] = []
    while sum(len(each.lines) for each in first) < _FIRST_ROWS and (batch := next(batches, None)):
        first.append(batch)
    start: dict[str, list[Any]] = {}
    for batch in first:
        for name, cells in batch.columns.items():
            start.setdefault(name, []).extend(cells[:_FIRST_ROWS])
    empty = {n for n, cells in start.items() if set(fingerprints(cells, readers[n])) <= {EMPTY}}
    comparisons = [
        _Comparison(sample, errors, _lost_columns(sample, start, empty))
        for sample, errors in samples
    ]
    # Earlier files with the same columns share one search.
    wanted: dict[tuple[str, ...], set[_Row]] = {}
    for each in comparisons:
        wanted.setdefault(each.shared, set()).update(each.rows)
    searches = {names: _Search(names, rows, readers) for names, rows in wanted.items() if names}
    count = 0
    for batch in chain(first, batches):
        for names, search in searches.items():
            found = search.find(batch, count)
            for each in comparisons:
                each.note(found if each.shared == names else {})
        count += len(batch.lines)
    return next((place for place, each in enumerate(comparisons) if each.repeats(count)), None)


def _lost_columns(sample: Sample, start: Mapping[str, list[Any]], empty: set[str]) -> set[str]:
    """`start` has the file's first rows, and `empty` names the columns that they leave empty."""
    return {
        name
        for name, hashes in sample.columns.items()
        if name not in start
        or (name in empty and hashes.count(EMPTY) <= _SPARSE * len(hashes))
        or (name in sample.with_seconds and not has_seconds(start[name]))
    }


class _Search:
    """Finds certain rows. A column is hashed only in the rows that earlier ones let pass."""

    def __init__(
        self, names: Sequence[str], rows: set[_Row], readers: Mapping[str, Reader]
    ) -> None:
        self._names = names
        self._readers = readers
        values = zip(names, map(set, zip(*rows, strict=True)), strict=True)
        # A column of one value, such as the day, is quick to hash and may rule out every row.
        self._values = sorted(values, key=lambda each: (len(each[1]) > 1, -len(each[1])))

    def find(self, batch: Cells, before: int) -> dict[int, _Row]:
        """Return, by their numbers in the file, the rows whose every value is a wanted one."""
        places: Sequence[int] = range(len(batch.lines))
        for name, values in self._values:
            hashes = self._hashes(batch, name, places)
            if not (places := list(compress(places, map(values.__contains__, hashes)))):
                return {}
        rows = zip(*(self._hashes(batch, name, places) for name in self._names), strict=True)
        return {before + place: row for place, row in zip(places, rows, strict=True)}

    def _hashes(self, batch: Cells, name: str, places: Sequence[int]) -> list[int]:
        if name not in batch.columns:
            return [EMPTY] * len(places)
        return fingerprints(list(map(batch.columns[name].__getitem__, places)), self._readers[name])


class _Comparison:
    """Compares a file with one earlier file, in the columns that both fill."""

    def __init__(self, sample: Sample, errors: int, lost: set[str]) -> None:
        had = {name: hashes for name, hashes in sample.columns.items() if set(hashes) != {EMPTY}}
        self._columns = {name: had[name] for name in sorted(had.keys() - lost)}
        self.shared = tuple(self._columns)
        self.rows: list[_Row] = list(zip(*self._columns.values(), strict=True))
        self._has_lost_columns = len(self.shared) < len(had)
        self._sample = sample
        self._errors = errors
        self._missing = set(self.rows)
        self._in_place = 0

    def note(self, found: Mapping[int, _Row]) -> None:
        self._missing.difference_update(found.values())
        if found and self._has_lost_columns:
            step = self._sample.step
            self._in_place += sum(found.get(n * step) == row for n, row in enumerate(self.rows))

    def repeats(self, count: int) -> bool:
        """Say whether a file of `count` rows has enough of the earlier ones, or has no others."""
        sample, share = self._sample, 0.5
        if not (hits := sum(row not in self._missing for row in self.rows)):
            return False
        if self._has_lost_columns:
            if 2 * len(set(self.rows)) <= len(self.rows):
                # Any file has these few values, so only their order identifies it.
                return count == sample.rows and self._in_place >= _NEARLY_ALL * len(self.rows)
            # Daily files share their ids, and their other values then agree by chance.
            chance = math.prod(sorted(map(_chance_to_agree, self._columns.values()))[1:])
            share = min((1 + chance) / 2, _NEARLY_ALL)
        repeated = hits * sample.step
        return repeated >= share * (sample.rows - self._errors) or repeated + sample.step > count


def _chance_to_agree(hashes: Sequence[int]) -> float:
    pairs = sum(count * (count - 1) for count in Counter(hashes).values())
    return pairs / max(len(hashes) * (len(hashes) - 1), 1)
