"""PostgreSQL's column types."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.loading.values.readers import as_array
from engine.warehouse.connection import Connection, Table
from engine.warehouse.types import (
    INTERVAL_SCALES,
    ColumnType,
    Kind,
    TypedColumns,
    Types,
    kind_of,
    sizes_of,
)

_BITS = {"smallint": 16, "integer": 32, "real": 32}
_KINDS = {
    r"uuid": Kind.UUID,
    r"interval( (year|month|day|hour|minute|second|to))*(\(\d\))?": Kind.INTERVAL,
    r'name|"char"': Kind.TEXT,
}
_SHORT_TEXTS = {"name": 63, '"char"': 1}
_TIMES = (Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT, Kind.INTERVAL)
# A domain is given as the type that it is made from. Numbers below 10,000 are the same on every
# server, but the values of reg* types are one database's own.
_RESOLVED = """
    WITH RECURSIVE resolved (place, id, modifier) AS (
        SELECT place, id::oid, modifier FROM (VALUES {}) AS given (place, id, modifier)
        UNION ALL SELECT place, typbasetype, typtypmod
        FROM resolved JOIN pg_catalog.pg_type ON oid = id WHERE typtype = 'd'
    )
    SELECT format_type(id, modifier),
           oid < 10000 AND typtype <> 'p' AND typname !~ '^_?(reg|pg_|acl)'
    FROM resolved JOIN pg_catalog.pg_type ON oid = id WHERE typtype <> 'd' ORDER BY place
"""
_DOMAINS = (
    "SELECT format_type(oid, NULL), format_type(typbasetype, typtypmod)"
    " FROM pg_type WHERE typtype = 'd'"
)


class PostgresTypes(Types):
    parses_text = has_non_finite = has_non_finite_decimals = True
    holds_nul = False

    def exact(self, declared: str) -> ColumnType:
        named = (kind for name, kind in _KINDS.items() if re.fullmatch(name, declared))
        kind, (length, scale) = next(named, kind_of(declared)), sizes_of(declared)
        if kind in _TIMES:
            finest = INTERVAL_SCALES.get(declared.rpartition(" ")[2], 6)
            length, scale = None, finest if length is None else length
        elif re.fullmatch(r"time\(\d\) with time zone", declared):
            length, scale = None, length
        elif declared in _SHORT_TEXTS:
            length = _SHORT_TEXTS[declared]
            return ColumnType(kind, length=length, most_bytes=length, native=declared)
        elif declared == "money":
            length, scale = 19, 2
        elif kind not in (Kind.TEXT, Kind.DECIMAL):
            length = scale = None
        return ColumnType(kind, _BITS.get(declared, 64), length, scale, native=declared)

    def array(self, items: Any) -> str | None:
        return as_array(items)

    async def standardise(self, connection: Connection, table: Table) -> Table:
        """Give each domain as the type that it is made from."""
        if not any(kind_of(column.type) is Kind.OTHER for column in table.columns):
            return table
        bases, columns = dict(await connection.fetch(_DOMAINS)), []
        for column in table.columns:
            while column.type in bases:
                column = replace(column, type=bases[column.type])
            columns.append(column)
        return replace(table, columns=tuple(columns))


async def resolved(connection: Connection, columns: Sequence[tuple[str, int, int]]) -> TypedColumns:
    """Describe columns that are given with their types' numbers and modifiers."""
    given = ", ".join(f"({n}, {id_}, {modifier})" for n, (_, id_, modifier) in enumerate(columns))
    rows = await connection.fetch(_RESOLVED.format(given)) if columns else []
    exact = connection.executor.types.exact
    return [
        (name, replace(exact(declared), native=declared if is_built_in else ""))
        for (name, *_), (declared, is_built_in) in zip(columns, rows, strict=True)
    ]
