"""DuckDB's column types."""

import re
from dataclasses import replace

from engine.warehouse.connection import Connection, Table
from engine.warehouse.types import ColumnType, Kind, Types, kind_of, sizes_of

_STANDARD = {
    "tinyint": "smallint",
    "utinyint": "smallint",
    "usmallint": "integer",
    "uinteger": "bigint",
    "ubigint": "bigint unsigned",
    **dict.fromkeys(("hugeint", "uhugeint", "bignum"), "decimal"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms"), "timestamp"),
}
_INTEGER = re.compile(r"(u?)(tinyint|smallint|integer|bigint|hugeint)")
_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64, "hugeint": 128}
_NESTED = re.compile(r".*\]|(struct|map|union)\(.*|variant", re.DOTALL)
_TIMES = {
    "time": (Kind.TIME, 6),
    "time_ns": (Kind.TIME, 9),
    "timestamp_s": (Kind.TIMESTAMP, 0),
    "timestamp_ms": (Kind.TIMESTAMP, 3),
    "timestamp": (Kind.TIMESTAMP, 6),
    "timestamp_ns": (Kind.TIMESTAMP, 9),
    "timestamp with time zone": (Kind.INSTANT, 6),
    "interval": (Kind.INTERVAL, 6),
    "uuid": (Kind.UUID, None),
}


def standard_name(declared: str) -> str:
    """DuckDB itself checks the range of a type that is given here as a wider one."""
    return (
        "text"
        if declared.startswith("enum(") and declared[-1] == ")"
        else _STANDARD.get(declared, declared)
    )


class DuckdbTypes(Types):
    has_non_finite = True

    def exact(self, declared: str) -> ColumnType:
        name = declared.lower()
        if whole := _INTEGER.fullmatch(name):
            bits = _BITS[whole[2]] + len(whole[1])
            return ColumnType(Kind.INTEGER, bits, is_unsigned=bool(whole[1]), native=declared)
        if _NESTED.fullmatch(name):
            return ColumnType(Kind.ARRAY, native=declared)
        if name.startswith("enum("):  # it may gain members, so a copy of it is plain text
            return ColumnType(Kind.TEXT)
        if name in _TIMES:
            return ColumnType(_TIMES[name][0], scale=_TIMES[name][1], native=declared)
        bits = 32 if name == "float" else 64
        return ColumnType(kind_of(name), bits, *sizes_of(name), native=declared)

    async def standardise(self, connection: Connection, table: Table) -> Table:
        columns = (replace(each, type=standard_name(each.type)) for each in table.columns)
        return replace(table, columns=tuple(columns))
