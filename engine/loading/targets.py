"""The columns that a load fills, and what their declared types say about reading a value."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from engine.executors.mysql import types
from engine.model.errors import (
    ConnectionLost,
    HeadraceError,
    NotFound,
    WarehouseError,
    did_you_mean,
)
from engine.model.names import TableName
from engine.warehouse.connection import CONFLICTS, Column, Connection, Table


class Kind(Enum):
    TEXT = "text"
    INTEGER = "a whole number"
    DECIMAL = "a number"
    FLOAT = "a floating-point number"
    BOOLEAN = "true or false"
    DATE = "a date"
    TIME = "a time"
    TIMESTAMP = "a date and time"
    INSTANT = "an instant"
    JSON = "JSON"
    BINARY = "binary data"
    ARRAY = "an array"
    #: A type that only the warehouse can read, or none at all.
    OTHER = "other"


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)

_KINDS = {
    r".*\[\]": Kind.ARRAY,
    r"(tiny|small|medium|big|byte|unsigned big )?int(eger|\d+)?( unsigned)?|(big)?serial": (
        Kind.INTEGER
    ),
    r"numeric|decimal|dec|number|money": Kind.DECIMAL,
    r"real|double( precision)?|float\d*": Kind.FLOAT,
    r"bool(ean)?": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"time( without time zone)?": Kind.TIME,
    r"timestamp( without time zone|_ntz)?|datetime2?": Kind.TIMESTAMP,
    r"timestamp( with time zone|tz|_l?tz)": Kind.INSTANT,
    r"jsonb?|variant|object|array": Kind.JSON,
    r"bytea|blob|(var)?binary": Kind.BINARY,
    r"(tiny|medium|long|ci)?text|string|clob|(n|var|nvar|bp)?char2?": Kind.TEXT,
    r"(\w+ )?character( \w+)?": Kind.TEXT,
}
_DOMAINS = (
    "SELECT format_type(oid, NULL), format_type(typbasetype, typtypmod)"
    " FROM pg_type WHERE typtype = 'd'"
)
_BITS = {"smallint": 16, "integer": 32, "bigint unsigned": 65}
_SIZE = re.compile(r"\s*\(\s*(\d+)[^)]*\)")


@dataclass(frozen=True, slots=True)
class Target:
    """A column, or a value on its way into a transform."""

    name: str
    kind: Kind
    bits: int = 64
    length: int | None = None
    required: bool = False
    has_default: bool = False
    #: A serial key or a time stamp: nobody expects a file to supply it.
    automatic: bool = False
    #: It is filled by name only, unless the statement lists it.
    invisible: bool = False


async def describe(connection: Connection, name: TableName) -> Table:
    table = await connection.describe(name)
    if table is None:
        raise NotFound(f'table "{name}" does not exist. Create it before loading it.')
    if connection.dialect == "mysql":
        await types.check_engine(connection, table)
    return await with_standard_types(connection, table)


async def with_standard_types(connection: Connection, table: Table) -> Table:
    """Give each domain as the type that it is made from, and MySQL's types their usual names."""
    if connection.dialect == "mysql":
        return await types.standardised(connection, table)
    unknown = any(kind_of(column.type) is Kind.OTHER for column in table.columns)
    if connection.dialect != "postgresql" or not unknown:
        return table
    bases = dict(await connection.fetch(_DOMAINS))
    columns = []
    for column in table.columns:
        while column.type in bases:
            column = replace(column, type=bases[column.type])
        columns.append(column)
    return replace(table, columns=tuple(columns))


async def first_rows(
    connection: Connection, table: Table, columns: str, count: int
) -> list[tuple[Any, ...]] | None:
    return await readable(connection, f"SELECT {columns} FROM {table.name.sql} LIMIT {count}")


async def is_empty(connection: Connection, table: Table) -> bool:
    return await first_rows(connection, table, "1", 1) == []


async def readable(connection: Connection, query: str) -> list[tuple[Any, ...]] | None:
    """Give None if the login may not read the table, which a load does not need."""
    spoils_transaction = connection.dialect == "postgresql"  # as any error there does
    try:
        async with connection.transaction() if spoils_transaction else nullcontext():
            return await connection.fetch(query)
    except WarehouseError as error:
        if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
            raise
        return None


def kind_of(declared: str) -> Kind:
    plain = _SIZE.sub("", declared.lower()).strip()
    return next((kind for name, kind in _KINDS.items() if re.fullmatch(name, plain)), Kind.OTHER)


def targets(table: Table, names: Sequence[str], dialect: str) -> list[Target]:
    """Describe the named columns or, if none is named, all that can be written."""
    columns = [find_column(table, name) for name in names]
    if len(set(columns)) < len(columns):
        raise HeadraceError("the list of columns names one twice.")
    columns = [replace(column, invisible=False) for column in columns]
    columns = columns or [column for column in table.columns if not column.generated]
    return [_target(column, table, dialect) for column in columns]


def by_position(columns: Sequence[Target], count: int) -> Sequence[Target]:
    """Return the columns that so many values fill. Automatic ones at the end may be left out."""
    columns = [column for column in columns if not column.invisible]
    suffices = count > 0 and all(column.automatic for column in columns[count:])
    return columns[:count] if suffices else columns


def find_column(table: Table, name: str) -> Column:
    for spelling in (name, name.lower()):
        for column in table.columns:
            if spelling in (column.name, column.name.lower()):
                if column.generated:
                    raise HeadraceError(f'column "{column.name}" is generated. Leave it out.')
                return column
    hint = did_you_mean(name, [column.name for column in table.columns])
    raise HeadraceError(f'table "{table.name}" has no column "{name}".{hint}')


def _target(column: Column, table: Table, dialect: str) -> Target:
    kind = kind_of(column.type)
    size = _SIZE.search(column.type)
    is_key = table.primary_key == (column.name,)
    is_rowid = dialect == "sqlite" and is_key and column.type.lower() == "integer"
    has_default = column.has_default or is_rowid
    return Target(
        column.name,
        kind,
        bits=_BITS.get(column.type, 64) if dialect != "sqlite" else 64,
        length=int(size[1]) if size and kind is Kind.TEXT else None,
        # SQLite would make up a rowid for an empty value, or let NULL into any other key.
        required=not column.nullable or column.name in table.primary_key,
        has_default=has_default,
        automatic=column.invisible or (has_default and (is_key or kind in MOMENTS)),
        invisible=column.invisible,
    )
