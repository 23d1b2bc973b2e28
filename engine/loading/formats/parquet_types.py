"""Parquet's types, in the model from which a warehouse's columns are made."""

from typing import Any

import pyarrow
from pyarrow import types

from engine.warehouse.types import ColumnType, Kind

#: The digits of a second. No column is made for nanoseconds, which few databases have.
_DECIMALS = {"s": 0, "ms": 3, "us": 6, "ns": 6}
_LOGICAL = {"JSON": Kind.JSON, "UUID": Kind.UUID, "INTERVAL": Kind.INTERVAL}
_PLAIN = {
    types.is_boolean: Kind.BOOLEAN,
    types.is_date: Kind.DATE,
    types.is_binary: Kind.BINARY,
    types.is_large_binary: Kind.BINARY,
    types.is_fixed_size_binary: Kind.BINARY,
    types.is_binary_view: Kind.BINARY,
}


def column_type(kind: Any, leaf: Any) -> ColumnType | None:
    """`kind` is Arrow's type. `leaf` is Parquet's own column, which says more, unless it nests."""
    if isinstance(kind, pyarrow.BaseExtensionType):
        return column_type(kind.storage_type, leaf)
    if types.is_dictionary(kind):
        return column_type(kind.value_type, leaf)
    if types.is_null(kind):
        return None
    if types.is_nested(kind):
        return ColumnType(Kind.JSON)
    if leaf.physical_type == "INT96":
        return ColumnType(Kind.INSTANT, scale=6)
    if logical := _LOGICAL.get(leaf.logical_type.type) or _LOGICAL.get(leaf.converted_type):
        return ColumnType(logical)
    if types.is_integer(kind):
        is_unsigned = types.is_unsigned_integer(kind)
        return ColumnType(Kind.INTEGER, kind.bit_width + is_unsigned, is_unsigned=is_unsigned)
    if types.is_floating(kind):
        return ColumnType(Kind.FLOAT, max(kind.bit_width, 32))
    if types.is_decimal(kind):
        return ColumnType(Kind.DECIMAL, length=kind.precision, scale=kind.scale)
    if types.is_timestamp(kind):
        return ColumnType(Kind.INSTANT if kind.tz else Kind.TIMESTAMP, scale=_DECIMALS[kind.unit])
    if types.is_time(kind) or types.is_duration(kind):
        span = Kind.TIME if types.is_time(kind) else Kind.INTERVAL
        return ColumnType(span, scale=_DECIMALS[kind.unit])
    return ColumnType(next((each for test, each in _PLAIN.items() if test(kind)), Kind.TEXT))
