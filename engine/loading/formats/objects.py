"""Take the wanted values from the records of a JSON or Parquet file."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from engine.language.options.copy_select import Field
from engine.loading.batches import BATCH_ROWS, Batch, Cells, Contents, Wanted
from engine.loading.detect.names import NameMatcher
from engine.loading.problems import Problem, Refused, listed
from engine.loading.values.style import Style
from engine.model.words import shown
from engine.warehouse.types import Kind

_MAX_SHAPES = 1_000
_MAX_NOTED = 100
_NO_OBJECT = "is not an object. To pick from a list, use a transform such as SELECT $1[0], $1[1]."


def open_objects(batches: Callable[[], Iterator[Batch]], wanted: Wanted) -> Contents:
    style = Style(wanted.options, wanted.executor, wanted.zone, is_grid=False)
    notes: list[str] = []
    first = next((batch for batch in batches() if batch.records), Batch())
    keys = list({key: 0 for record in first.records if isinstance(record, dict) for key in record})
    names = NameMatcher(wanted)
    fields = wanted.fields
    if fields is None and _takes_whole(wanted, names, keys):
        fields = dict.fromkeys(names.absent(()), Field(1))
    if fields is not None:
        _check_paths(fields, first, notes)
        return Contents(style, lambda _: (_pick(batch, fields) for batch in batches()), notes)
    if len(first.records) == 1 and not names.count(keys) and (key := _wrapper(first.records[0])):
        contents = open_objects(lambda: _unwrapped(batches(), key), wanted)
        contents.notes.append(f'Took the rows from "{shown(key)}".')
        return contents
    if len(first.records) == 1 and names.mode is None and _holds_columns(first.records[0], wanted):
        raise Refused(
            "it seems to hold a list for each column. Write an object for each row "
            "(in pandas, orient='records') or, if this is one row, set MATCH_BY_COLUMN_NAME.",
            first.lines[0],
        )
    matcher = _Matcher(wanted, names, notes)
    if keys:
        matcher.introduce(keys, first.lines[0])
    return Contents(style, lambda _: (c for b in batches() for c in matcher.cells(b)), notes)


def _takes_whole(wanted: Wanted, names: NameMatcher, keys: Sequence[str]) -> bool:
    """A table of one column that no key names takes each record whole."""
    expected = [target for target in wanted.targets if not target.automatic]
    if len(expected) != 1 or names.mode not in (None, "NONE"):
        return False
    holds_json = expected[0].kind in (Kind.JSON, Kind.TEXT, Kind.OTHER)
    return not keys or (holds_json and (names.mode == "NONE" or not names.places(keys, None)))


def _wrapper(record: Any) -> str | None:
    """Return the key of the one list of objects in a reply such as {"data": [..], "page": 1}."""
    found = [
        key
        for key, value in (record.items() if isinstance(record, dict) else ())
        if isinstance(value, list) and all(isinstance(item, dict) for item in value[:1])
    ]
    found = [key for key in found if record[key]] or found
    return found[0] if len(found) == 1 else None


def _holds_columns(record: Any, wanted: Wanted) -> bool:
    """Recognise {"id": [1, 2], "name": ["a", "b"]}, as pandas writes a table by default."""
    values = list(record.values()) if isinstance(record, dict) else []
    nests = any(target.kind in (Kind.JSON, Kind.ARRAY) for target in wanted.targets)
    if nests or len(values) < 2 or not all(isinstance(value, list | dict) for value in values):
        return False
    return len(set(map(len, values))) == 1


def _unwrapped(batches: Iterator[Batch], key: str) -> Iterator[Batch]:
    for batch in batches:
        yield Batch(problems=batch.problems)
        for line, record in zip(batch.lines, batch.records, strict=True):
            rows = record.get(key) if isinstance(record, dict) else None
            if not isinstance(rows, list):
                raise Refused(
                    f'this record has no list under "{shown(key)}", as the first has.', line
                )
            for start in range(0, len(rows), BATCH_ROWS):
                some = rows[start : start + BATCH_ROWS]
                yield Batch([line] * len(some), some)


def _follow(record: Any, path: Sequence[str | int]) -> Any:
    for step in path:
        if isinstance(record, dict) and isinstance(step, str):
            if step not in record:
                step = next((key for key in record if key.casefold() == step.casefold()), step)
            record = record.get(step)
        elif isinstance(record, list) and isinstance(step, int) and step < len(record):
            record = record[step]
        else:
            return None
    return record


def _check_paths(fields: Mapping[str, Field], first: Batch, notes: list[str]) -> None:
    for field in fields.values():
        if field.position != 1:
            raise Refused(f"each record is the one value $1, so there is no {field}. Use $1:key.")
        if first.records and all(_follow(record, field.path) is None for record in first.records):
            notes.append(f"The first records have no value at {field}.")


def _pick(batch: Batch, fields: Mapping[str, Field]) -> Cells:
    columns = {
        key: [_follow(record, field.path) for record in batch.records]
        for key, field in fields.items()
    }
    return Cells(batch.lines, columns, batch.problems)


class _Matcher:
    """Matches keys with columns once for each set of keys that the file has."""

    def __init__(self, wanted: Wanted, names: NameMatcher, notes: list[str]) -> None:
        self._targets = wanted.targets
        self._names = names
        self._notes = notes
        self._shapes: dict[tuple[str, ...], dict[str, str]] = {}
        self._noted: set[str] = set()
        #: The columns that no record has named so far, if a merge is to leave those as they are.
        self._unnamed = {t.name for t in wanted.targets if wanted.options.merge_on}

    def introduce(self, keys: Sequence[str], line: int) -> None:
        present = {found[1] for found in map(self._names.column, keys) if found}
        if present.isdisjoint(target.name for target in self._targets):
            raise Refused(
                f"none of the keys {listed(list(keys))} names a column. Pick values with a "
                "transform, such as FROM (SELECT $1:key FROM @stage).",
                line,
            )
        unknown = [key for key in keys if not self._names.column(key)]
        self._noted.update(unknown)
        self._notes += self._names.describe_mismatch(unknown, self._names.absent(present), line)

    def cells(self, batch: Batch) -> Iterator[Cells]:
        rows = []
        problems = batch.problems
        for line, record in zip(batch.lines, batch.records, strict=True):
            keys = self._keys(record, line) if isinstance(record, dict) else None
            if keys:
                rows.append((line, record, keys))
            else:
                reason = _NO_OBJECT if keys is None else "has no key that names a column."
                problems.append(Problem(reason, line, None, shown(record)))
        yield Cells([], {}, problems)
        # A column whose key is absent takes its default, so it is left out of those rows' INSERT.
        defaults = [
            target.name
            for target in self._targets
            if (target.has_default or target.name in self._unnamed) and not target.is_key
        ]
        for absent, run in groupby(rows, lambda row: [n for n in defaults if n not in row[2]]):
            some = list(run)
            columns = {
                target.name: [record.get(keys.get(target.name)) for _, record, keys in some]
                for target in self._targets
                if target.name not in absent
            }
            yield Cells([row[0] for row in some], columns)

    def _keys(self, record: dict[str, Any], line: int) -> dict[str, str]:
        shape = tuple(record)
        if shape not in self._shapes:
            if len(self._shapes) > _MAX_SHAPES:
                self._shapes.clear()
            places = self._names.places(shape, line)
            new = [k for k in self._names.unknown(shape, places.values()) if k not in self._noted]
            self._check_spelling(shape, self._names.absent(places), line)
            if new and len(self._noted) < _MAX_NOTED:
                self._noted.update(new)
                self._notes.append(f"The table has no column for {listed(new)} (line {line}).")
            self._unnamed -= places.keys()
            self._shapes[shape] = {column: shape[place] for column, place in places.items()}
        return self._shapes[shape]

    def _check_spelling(self, keys: Sequence[str], absent: list[str], line: int) -> None:
        if absent and self._names.mode is None:
            for key in keys:
                is_unknown = not self._names.column(key)
                if is_unknown and (near := difflib.get_close_matches(key[:99], absent, 1, 0.8)):
                    self._names.describe_mismatch([key], near, line)
