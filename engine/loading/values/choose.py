"""Choose the reader for a column's type."""

from typing import Any

from engine.loading.problems import Ambiguous, BadValue
from engine.loading.targets import Target
from engine.loading.values.date_readers import MomentReader, TimeReader
from engine.loading.values.numbers import NumberReader
from engine.loading.values.readers import (
    ArrayReader,
    BinaryReader,
    BooleanReader,
    JsonReader,
    Reader,
)
from engine.loading.values.style import Style
from engine.warehouse.types import MOMENTS, NUMBERS, Kind

_READERS: dict[Kind, type[Reader]] = {
    **dict.fromkeys(NUMBERS, NumberReader),
    **dict.fromkeys(MOMENTS, MomentReader),
    Kind.TIME: TimeReader,
    Kind.BOOLEAN: BooleanReader,
    Kind.JSON: JsonReader,
    Kind.BINARY: BinaryReader,
    Kind.ARRAY: ArrayReader,
}


def reader_for(target: Target, style: Style) -> Reader:
    return _READERS.get(target.kind, Reader)(target, style)


def fits(target: Target, style: Style, cell: Any) -> bool:
    """Say whether a cell could be of a column's type, under any convention."""
    try:
        reader_for(Target(target.name, target.kind), style).value(cell)
    except BadValue as fault:
        return isinstance(fault, Ambiguous)
    return True
