"""Find the earlier load of a file that has grown, moved or been corrected. All this blocks."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

from engine.loading.batches import Cells, Contents
from engine.loading.changes.arrival import STALLED_SECONDS, Arrival, seconds_still, wait_for_quiet
from engine.loading.changes.samples import EMPTY, Sample, fingerprints, has_seconds
from engine.loading.plan import Plan
from engine.loading.problems import Refused
from engine.loading.record.record import Entry
from engine.loading.source import Source, prefix_digests
from engine.loading.values.converter import readers_of
from engine.loading.values.readers import Reader
from engine.model.time import SECOND
from engine.stages.storage import NO_SUCH_FILE

_FOLDERS_UP = 4
#: Fewer rows than this may well recur by chance in one of the many earlier files of a name.
_MIN_ROWS_TO_MATCH = 10
_IF_A_COPY = (
    "If it is that file again, take it out of the stage or leave it out with PATTERN. "
    "If its rows are new, load it with FILES = (..) FORCE = TRUE."
)
_SUFFIX = re.compile(r"[-._]")
_DIGITS = re.compile(r"\d+")
# Where a file may once have ended: beside a line end, in UTF-16 too, or before a gzip member.
_BOUNDARY = re.compile(rb"(?=\0?[\r\n]|\x1f\x8b)|(?<=[\r\n])|(?<=[\r\n]\0)")
#: A column that is empty in this many of a file's first rows may have been lost.
_FIRST_ROWS = 100
#: Unless more than this share of it was empty before.
_SPARSE = 0.75
_NEARLY_ALL = 0.9

_Row = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class LoadedPrefix:
    """An entry whose content is the first `length` bytes of the file's."""

    entry: Entry
    length: int
    is_all: bool


def former_paths(path: str) -> list[str]:
    """List where a file would have been before it was put in a subfolder or given a suffix.

    So `done/app.log.1` gives `done/app.log`, `app.log.1` and `app.log`.
    """
    *folders, name = path.split("/")
    ends = [mark.start() for mark in _SUFFIX.finditer(name, name.find(".") + 1 or len(name))]
    names = [name, *(name[:end] for end in ends[:4])]
    depths = range(len(folders), max(len(folders) - _FOLDERS_UP, 0) - 1, -1)
    return ["/".join([*folders[:depth], each]) for depth in depths for each in names][1:]


def find_earlier(arrival: Arrival, entries: Sequence[Entry]) -> LoadedPrefix | None:
    """Find the longest start of the file that was loaded, from its path or from one it has left."""
    candidates = [
        entry
        for entry in entries
        if entry.rows or entry.sample.rows or not entry.content  # a header alone tells nothing
        if entry.path == arrival.path
        or any(_is_same_file(arrival, entry, is_equal=equal) for equal in (True, False))
    ]
    found = sorted(
        _starts(arrival, candidates),
        key=lambda each: (-each.length, each.entry.path != arrival.path),
    )
    for earlier in found:
        entry = earlier.entry
        if entry.path == arrival.path or (
            _is_same_file(arrival, entry, is_equal=earlier.is_all) and _has_left(arrival, entry)
        ):
            return earlier
    return None


def find_corrected(
    arrival: Arrival, entries: Sequence[Entry], contents: Contents, plan: Plan
) -> Entry | None:
    """Find an earlier content of this file, many of whose rows are there again."""
    latest = next((entry for entry in entries if entry.path == arrival.path), None)

    def may_be_it(entry: Entry) -> bool:
        if _same_inode(arrival, entry) and not entry.is_moved:
            return entry.path == arrival.path or _has_left(arrival, entry)
        if entry.is_purged:
            return False
        if entry.path == arrival.path:
            return entry is latest or entry.sample.rows >= _MIN_ROWS_TO_MATCH
        is_related = entry.path in former_paths(arrival.path) or _same_inode_number(arrival, entry)
        return is_related and not entry.is_moved and _has_left(arrival, entry)

    candidates = [entry for entry in entries if entry.sample.rows and may_be_it(entry)]
    return _first_repeated(contents, plan, candidates) if candidates else None


def find_original(arrival: Arrival, entries: Sequence[Entry]) -> Entry | None:
    """Find a loaded file of which this is a fresh copy, as in the first step of a move.

    Refuse the file if it seems to be a copy, and waiting would not settle that.
    """
    for entry in entries:
        path = entry.path
        is_related = path in former_paths(arrival.path) or arrival.path in former_paths(path)
        is_gone = entry.is_purged or entry.is_moved
        if is_gone or not entry.rows or _differs_in_digits(arrival, entry):
            continue
        # On a disk, a move to an unrelated name shows in the file's inode or its time.
        if (arrival.is_local and not is_related) or (
            entry.digest != arrival.digest and entry.content != arrival.content()[1]
        ):
            continue
        if not is_related:  # a rename's delete follows its copy at once
            wait_for_quiet(arrival.file, is_blind=True)
        if not _is_still_there(arrival, entry):
            if arrival.is_local:
                continue
            raise Refused(f"it is equal to {path}, which was loaded and is gone. {_IF_A_COPY}")
        if is_related:
            if seconds_still(arrival.file) < STALLED_SECONDS:
                return entry
            raise Refused(f"it is equal to {path}, which was loaded. {_IF_A_COPY}")
    return None


def was_purged(arrival: Arrival, entry: Entry) -> bool:
    """Say whether PURGE did delete the entry's file. It spares one that has changed by then."""
    return entry.is_purged and not _same_inode(arrival, entry)


def loaded_lines(source: Source, length: int, end: str) -> tuple[int, bool]:
    """Count the lines in a file's first bytes, and say whether the last has been continued."""
    count, characters, last = 0, 0, ""
    for chunk in source.text(translate=end == "\n", length=length):
        characters += len(chunk)
        count += (last + chunk).count(end)
        last = (last + chunk).rpartition(end)[2]
    if not last.strip(" \t\x1a"):
        return count, False
    following = ""
    for chunk in source.text(translate=end == "\n"):
        following += chunk[max(characters, 0) :]
        characters -= len(chunk)
        if len(following) >= len(end):
            break
    return count + 1, not end.startswith(following[: len(end)])


def _same_inode(arrival: Arrival, entry: Entry) -> bool:
    """Say whether the inode's number and its generation are both the entry's."""
    return "." in arrival.inode and arrival.inode == entry.inode


def _same_inode_number(arrival: Arrival, entry: Entry) -> bool:
    """Compare inode numbers for an entry with no generation. The number may have been reused."""
    return bool(entry.inode) and entry.inode == arrival.inode.partition(".")[0]


def _differs_in_digits(arrival: Arrival, entry: Entry) -> bool:
    """Paths that differ only in their digits are those of two days, or of two parts."""
    return _DIGITS.sub("0", arrival.path) == _DIGITS.sub("0", entry.path)


def _is_same_file(arrival: Arrival, entry: Entry, *, is_equal: bool) -> bool:
    """Say whether the file came from the entry's path, and is not just equal or alike."""
    if entry.is_moved:
        return False
    if _same_inode(arrival, entry):
        return True
    if is_equal and arrival.is_local:
        modified = arrival.file.modified
        is_older = entry.modified is None and modified <= entry.loaded_at + 2 * SECOND
        if modified == entry.modified or is_older:
            return True
    if _differs_in_digits(arrival, entry):
        return False
    if entry.path in former_paths(arrival.path):
        return not (is_equal and entry.is_purged)
    if entry.is_purged or (is_equal and arrival.is_local):
        return False
    return _name(arrival.path) == _name(entry.path) or _same_inode_number(arrival, entry)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _has_left(arrival: Arrival, entry: Entry) -> bool:
    """Say whether an entry's path no longer holds its content."""
    is_its_only_path = _same_inode(arrival, entry) and not arrival.has_hard_links
    if is_its_only_path or not _is_still_there(arrival, entry):
        return True
    if entry.path not in former_paths(arrival.path):
        return False
    wait_for_quiet(arrival.file)  # a move by copying, and copytruncate, take two steps
    return not _is_still_there(arrival, entry)


def _is_still_there(arrival: Arrival, entry: Entry) -> bool:
    if (folder := arrival.storage.folder_of(entry.path)) is None:
        return True
    with closing(folder):
        file = folder.look(_name(entry.path))
        if file.refusal:
            return file.refusal != NO_SUCH_FILE
        with closing(Source(folder, file, arrival.source.options)) as source:
            try:
                return any(_starts(Arrival(folder, source), [entry]))
            except Refused:
                return False


def _starts(arrival: Arrival, entries: Sequence[Entry]) -> Iterator[LoadedPrefix]:
    """Yield the entries whose content the file starts with."""
    source = arrival.source
    if equal := [entry for entry in entries if entry.digest == arrival.digest]:
        yield from (LoadedPrefix(entry, arrival.content()[0], True) for entry in equal)
    if not (entries := [each for each in entries if each not in equal]) or not source.start():
        return
    whole = arrival.content()[0]
    current = [entry for entry in entries if entry.content and entry.length <= whole]
    if current := [each for each in current if each.length == whole or source.is_text()]:
        digests = prefix_digests(source.blocks(), (entry.length for entry in current))
        for entry in current:
            if digests.get(entry.length) == entry.content:
                yield LoadedPrefix(entry, entry.length, entry.length == whole)
    latest = {entry.path: entry for entry in reversed(entries)}.values()
    if (old := [entry for entry in latest if not entry.content]) and source.is_text():
        for entry, size in _old_sizes(source, old):
            length = sum(map(len, source.blocks(size))) if source.packing() else size
            yield LoadedPrefix(entry, length, length == whole)


def _old_sizes(source: Source, entries: Collection[Entry]) -> Iterator[tuple[Entry, int]]:
    """Find the starts of a file that 0.1.0 recorded. It kept no size for a file that was fresh."""
    if sized := {entry.size: entry for entry in entries if entry.size}:
        digests = prefix_digests(source.raw(), sized)
        yield from ((e, size) for size, e in sized.items() if digests.get(size) == e.digest)
    if not (unsized := {bytes.fromhex(e.digest): e for e in entries if not e.size}):
        return
    hashed, done, before = hashlib.sha256(), 0, b""
    for block in source.raw():
        # Any length is tried in the first block, which finds a last line that was continued too.
        marks = (mark.start() - len(before) for mark in _BOUNDARY.finditer(before + block))
        start = 0
        for stop in (each for each in marks if each >= 0) if done else range(1, len(block) + 1):
            hashed.update(block[start:stop])
            start = stop
            if entry := unsized.pop(hashed.digest(), None):
                yield entry, done + stop
            if not unsized:
                return
        hashed.update(block[start:])
        done, before = done + len(block), block[-2:]


def _first_repeated(contents: Contents, plan: Plan, entries: Sequence[Entry]) -> Entry | None:
    """Return the first entry whose sample of rows this file repeats."""
    readers = readers_of(plan, contents.style)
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
    comparisons = [_Comparison(each, _lost_columns(each.sample, start, empty)) for each in entries]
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
    return next((each.entry for each in comparisons if each.repeats(count)), None)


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

    def __init__(self, entry: Entry, lost: set[str]) -> None:
        self.entry = entry
        had = {name: each for name, each in entry.sample.columns.items() if set(each) != {EMPTY}}
        self._columns = {name: had[name] for name in sorted(had.keys() - lost)}
        self.shared = tuple(self._columns)
        self.rows: list[_Row] = list(zip(*self._columns.values(), strict=True))
        self._has_lost_columns = len(self.shared) < len(had)
        self._missing = set(self.rows)
        self._in_place = 0

    def note(self, found: Mapping[int, _Row]) -> None:
        self._missing.difference_update(found.values())
        if found and self._has_lost_columns:
            step = self.entry.sample.step
            self._in_place += sum(found.get(n * step) == row for n, row in enumerate(self.rows))

    def repeats(self, count: int) -> bool:
        """Say whether a file of `count` rows has enough of the earlier ones, or has no others."""
        sample, share = self.entry.sample, 0.5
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
        good_rows = sample.rows - self.entry.errors
        return repeated >= share * good_rows or repeated + sample.step > count


def _chance_to_agree(hashes: Sequence[int]) -> float:
    pairs = sum(count * (count - 1) for count in Counter(hashes).values())
    return pairs / max(len(hashes) * (len(hashes) - 1), 1)
