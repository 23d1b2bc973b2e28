"""Answer one query, in a thread."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from engine.history import limits
from engine.history.parsing import parse
from engine.history.relations.relation import Filter, Request, Source
from engine.history.relations.viewer import Viewer
from engine.history.scratch import Scratch
from engine.history.translation.queries import Translation
from engine.history.translation.values import Kind, Value
from engine.model.errors import HeadraceError
from engine.model.results import MAX_ROWS, Result
from engine.model.time import to_datetime
from engine.warehouse.rows import Rows

#: A longer list of values is no quicker to look up than the history is to read.
_MAX_FILTER_VALUES = 20_000


def translate(text: str) -> Translation:
    try:
        return Translation(parse(text))
    except RecursionError:
        raise limits.too_complex() from None


def answer(text: str, viewer: Viewer, preview_rows: int | None = None) -> Result:
    viewer.deadline.check()
    query = translate(text)
    with closing(Scratch(viewer)) as scratch:
        fill(scratch, query, viewer)
        rows = _results(query, scratch, viewer.zone, preview_rows)
    notices = list(viewer.notices)
    return Result(query.names, rows.finished(), notices=notices, rows_left_out=rows.left_out)


def fill(scratch: Scratch, query: Translation, viewer: Viewer) -> None:
    # What is small goes first, so that its keys can narrow what it is joined to.
    for source in sorted(query.sources, key=_likely_size):
        _load(source, query.prefix, scratch, viewer)


def _likely_size(source: Source) -> int:
    return 0 if source.relation.parameters else 1 if source.is_narrowed else 2


def _load(source: Source, prefix: str, scratch: Scratch, viewer: Viewer) -> None:
    relation = source.relation
    arguments = {}
    for name, value in source.arguments.items():
        try:
            [(found,)] = scratch.rows(f"{prefix}SELECT {value.sql}")
        except HeadraceError as error:
            raise HeadraceError(f"{name.upper()}: {error.message}", near=[name]) from None
        if found is not None:
            arguments[name] = found
    names = list(relation.columns)
    places = [place for place, name in enumerate(names) if name in source.used] or [0]
    request = Request(viewer, [names[place] for place in places], arguments)
    if relation.parameters is None:  # a function's own limit comes before the query's filters
        filters = [f for each in source.conditions if (f := _filter(each, prefix, scratch))]
        top = source.top if len(filters) == len(source.conditions) else None
        filters += [source.floor] if source.floor else []
        request = replace(request, filters=filters, top=top)
    scratch.load(source, places, relation.rows(request))


def _filter(condition: tuple[str, str, str], prefix: str, scratch: Scratch) -> Filter | None:
    column, operator, sql = condition
    try:
        rows = list(islice(scratch.rows(prefix + sql), _MAX_FILTER_VALUES + 1))
    except HeadraceError:
        # It reads the row itself, or a table that is not filled yet. A real fault will recur.
        return None
    values = [value for (value,) in rows if value is not None]
    return Filter(column, operator, values) if len(rows) <= _MAX_FILTER_VALUES else None


def _results(
    query: Translation, scratch: Scratch, zone: ZoneInfo, preview_rows: int | None
) -> Rows:
    readers = [reader(value, zone) for value in query.values]
    most, previews = preview_rows or MAX_ROWS, bool(preview_rows)
    with Rows(most, limits.MAX_RESULT_BYTES, decode=list, previews=previews) as rows:
        for row in scratch.rows(query.prefix + query.sql):
            size = sum(len(value) if isinstance(value, str) else 8 for value in row)
            rows.add(decoded(row, readers), size)
        return rows


def decoded(row: Sequence[Any], readers: Sequence[Callable[[Any], Any]]) -> list[Any]:
    try:
        return [v if v is None else read(v) for read, v in zip(readers, row, strict=True)]
    except (OverflowError, ValueError):
        raise HeadraceError("a value in this history query is out of range.") from None


def reader(value: Value, service_zone: ZoneInfo) -> Callable[[Any], Any]:
    zone = ZoneInfo(value.zone) if value.zone else service_zone
    readers: dict[Kind, Callable[[Any], Any]] = {
        Kind.TIME: lambda instant: to_datetime(instant, zone),
        Kind.DATE: lambda instant: to_datetime(instant, zone).date(),
        Kind.BOOLEAN: bool,
        Kind.JSON: json.loads,
    }
    return readers.get(value.kind, lambda found: found)
