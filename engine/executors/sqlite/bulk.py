"""Bulk reads and writes on SQLite."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from engine.executors.sqlite.connection import SqliteConnection
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.bulk import Bulk, Cells, RowStream
from engine.warehouse.connection import cleaning_up
from engine.warehouse.types import Kind, TypedColumns

_FINER_THAN_PYTHON = re.compile(r"[.,][0-9]{6}0*[1-9]")
_VIEW = "temp._headrace_read"


def _instant(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)


#: SQLite keeps these as text or as other numbers. A value in another form stays as it is.
_READERS: dict[Kind, Callable[[Any], Any]] = {
    Kind.DECIMAL: lambda value: Decimal(repr(value)),
    Kind.BOOLEAN: {0: False, 1: True}.__getitem__,
    Kind.DATE: date.fromisoformat,
    Kind.TIME: time.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
    Kind.INSTANT: _instant,
}
#: From version 3.41, a view says BLOB for a column that has no type or is a union of several, and
#: NUM for a cast to a number.
_UNTYPED = ("", "ANY", "BLOB", "NUM")
#: The kind of a column with no type, by the sorts of value that it holds. Any other mix is text.
_BY_VALUES = {
    frozenset({"integer"}): Kind.INTEGER,
    frozenset({"real"}): Kind.FLOAT,
    frozenset({"integer", "real"}): Kind.FLOAT,
    frozenset({"blob"}): Kind.BINARY,
}


class SqliteBulk(Bulk):
    connection: SqliteConnection
    begin_reading = "BEGIN DEFERRED"  # a query cannot write here

    async def columns(self, query: str) -> TypedColumns:
        """An expression has no declared type, so the query is run to see what it gives."""
        connection = self.connection
        # The driver does not tell a result's declared types, but a view has them.
        await connection.execute(f"DROP VIEW IF EXISTS {_VIEW}")
        await connection.execute(f"CREATE VIEW {_VIEW} AS {query}")
        try:
            return await self._columns_of_view()
        finally:
            # One that names a missing table would fail each later ALTER TABLE of the session.
            with cleaning_up(), suppress(WarehouseError):
                await connection.execute(f"DROP VIEW {_VIEW}")

    async def _columns_of_view(self) -> TypedColumns:
        connection = self.connection
        declared = await connection.fetch(
            "SELECT name, type FROM pragma_table_info('_headrace_read')"
        )
        columns = {name: connection.executor.types.exact(kind) for name, kind in declared}
        if untyped := [name for name, kind in declared if kind.upper() in _UNTYPED]:
            sorts = (f"group_concat(DISTINCT nullif(typeof({quote(n)}), 'null'))" for n in untyped)
            [found] = await connection.fetch(f"SELECT {', '.join(sorts)} FROM {_VIEW}")
            for name, listed in zip(untyped, found, strict=True):
                held, column = frozenset(listed.split(",") if listed else ()), columns[name]
                if held and not (column.kind is Kind.BINARY and "blob" in held):
                    columns[name] = replace(column, kind=_BY_VALUES.get(held, Kind.TEXT))
        return list(columns.items())

    @asynccontextmanager
    async def read(
        self, query: str, columns: TypedColumns | None = None
    ) -> AsyncIterator[RowStream]:
        columns = columns or await self.columns(query)
        kinds = [each.kind for _, each in columns]
        typed = (lambda row: tuple(map(_typed, kinds, row))) if _READERS.keys() & kinds else tuple
        async with self.connection.batches(query, typed) as next_batch:
            yield RowStream(columns, next_batch)

    async def write(
        self, table: TableName, kinds: Mapping[str, Kind], batches: AsyncIterable[Cells]
    ) -> None:
        option = await self.connection.tables.conflict_option(table)
        async for batch in batches:
            await self._insert(table, batch, option)

    async def insert(self, table: TableName, kinds: Mapping[str, Kind], columns: Cells) -> None:
        await self._insert(table, columns, "")

    async def _insert(self, table: TableName, columns: Cells, option: str) -> None:
        marks = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
        await self.connection.execute_many(
            f"INSERT {option} INTO {table.sql} ({', '.join(map(quote, columns))}) VALUES ({marks})",
            zip(*columns.values(), strict=True),
        )


def _typed(kind: Kind, value: Any) -> Any:
    if kind not in _READERS or (type(value) is str and _FINER_THAN_PYTHON.search(value)):
        return value
    try:
        return _READERS[kind](value)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return value
