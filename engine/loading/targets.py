"""The columns that a load fills, and what their declared types say about reading a value."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError, did_you_mean
from engine.warehouse.connection import CONFLICTS, Column, Connection, Table
from engine.warehouse.types import MOMENTS, Kind, Types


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
    #: MERGE_ON names it, so each row must give it a value, and no default does.
    is_key: bool = False


async def first_rows(
    connection: Connection, table: Table, columns: str, count: int
) -> list[tuple[Any, ...]] | None:
    return await readable(connection, f"SELECT {columns} FROM {table.name.sql} LIMIT {count}")


async def is_empty(connection: Connection, table: Table) -> bool:
    return await first_rows(connection, table, "1", 1) == []


async def readable(connection: Connection, query: str) -> list[tuple[Any, ...]] | None:
    """Run a query, or give None if the login may not read the table, which a load permits."""
    spoils_transaction = connection.executor.loader.errors_fail_transaction
    try:
        async with connection.transaction() if spoils_transaction else nullcontext():
            return await connection.fetch(query)
    except WarehouseError as error:
        if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
            raise
        return None


def targets(table: Table, names: Sequence[str], types: Types) -> list[Target]:
    """Describe the named columns or, if none is named, all that can be written."""
    columns = [find_column(table, name) for name in names]
    if len(set(columns)) < len(columns):
        raise HeadraceError("the list of columns names one twice.")
    columns = [replace(column, invisible=False) for column in columns]
    columns = columns or [column for column in table.columns if not column.generated]
    return [_target(column, table, types) for column in columns]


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


def _target(column: Column, table: Table, types: Types) -> Target:
    declared = types.of(column.type)
    kind = declared.kind
    is_key = table.primary_key == (column.name,)
    is_rowid = types.is_dynamic and is_key and column.type.lower() == "integer"
    has_default = column.has_default or is_rowid
    return Target(
        column.name,
        kind,
        bits=declared.bits,
        length=declared.length if kind is Kind.TEXT else None,
        # SQLite would make up a rowid for an empty value, or let NULL into any other key.
        required=not column.nullable or column.name in table.primary_key,
        has_default=has_default,
        automatic=column.invisible or (has_default and (is_key or kind in MOMENTS)),
        invisible=column.invisible,
    )
