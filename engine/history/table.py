"""A query's result as a table can keep it: named, typed columns, and any number of rows."""

import math
import re
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any
from zoneinfo import ZoneInfo

from engine.history.query import decoded, fill, reader, translate
from engine.history.relations.relation import Filter
from engine.history.relations.viewer import Viewer
from engine.history.scratch import Scratch
from engine.history.translation.scopes import Field
from engine.history.translation.values import Kind, Value
from engine.model.errors import HeadraceError
from engine.model.time import SECOND
from engine.warehouse import types
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType, TypedColumns

#: The shortest limit among the databases.
_MAX_NAME_BYTES = 63
_TYPES = {
    Kind.TIME: ColumnType(types.Kind.INSTANT, scale=6),
    Kind.DATE: ColumnType(types.Kind.DATE),
    Kind.NUMBER: ColumnType(types.Kind.FLOAT),
    Kind.BOOLEAN: ColumnType(types.Kind.BOOLEAN),
    Kind.JSON: ColumnType(types.Kind.JSON),
}


class TypedQuery:
    """Its types follow from its text alone, so every run agrees on them whatever its rows."""

    def __init__(self, text: str) -> None:
        try:
            self._query = translate(text)
        except HeadraceError as error:
            # A mistake in it must not pass for the target's, or be placed outside its brackets.
            raise HeadraceError(error.message, near=["HISTORY", *error.near]) from None
        fields = enumerate(self._query.fields, 1)
        self.columns: TypedColumns = [(_name(f, place), _type(f.value)) for place, f in fields]

    def skip_below(self, place: int, floor: float) -> None:
        """Spare the state's rows that are below a floor, if the column is the history's own."""
        if origin := self._query.plain.get(place):
            source, column = origin
            scale = SECOND if source.relation.columns[column] is Kind.TIME else 1
            source.floor = Filter(column, ">=", [math.floor(floor * scale)], or_null=True)

    def rows(self, viewer: Viewer) -> Generator[Row, None, None]:
        """JSON comes as text. Use and close it in one thread."""
        query = self._query
        readers = [_reader(each, viewer.zone) for each in query.fields]
        with closing(Scratch(viewer)) as scratch:
            fill(scratch, query, viewer)
            for row in scratch.rows(query.prefix + query.sql):
                yield decoded(row, readers)


def _name(field: Field, place: int) -> str:
    """An expression with no alias gets a name that needs no quotes: max(x) becomes max_x."""
    if field.quoted:
        return field.quoted
    words = "_".join(re.findall(r"\w+", field.name.lower()))
    if not re.match(r"[^\W\d]", words):
        return f"column{place}"
    return words.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def _type(value: Value) -> ColumnType:
    if value.is_whole:
        return ColumnType(types.Kind.INTEGER)
    return _TYPES.get(value.kind, ColumnType(types.Kind.TEXT))


def _reader(field: Field, zone: ZoneInfo) -> Callable[[Any], Any]:
    def whole(number: float) -> int:
        # SQLite goes over to floating point where whole numbers overflow.
        if isinstance(number, float) and not (number.is_integer() and abs(number) <= 2**53):
            raise HeadraceError(
                f'column "{field.name}" holds whole numbers of 64 bits, and one value is '
                f"{number}. Cast it to FLOAT."
            )
        return int(number)

    if field.value.is_whole:
        return whole
    plain: dict[Kind, Callable[[Any], Any]] = {Kind.NUMBER: float, Kind.JSON: str}
    return plain.get(field.value.kind) or reader(field.value, zone)
