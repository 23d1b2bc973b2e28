"""Bulk reads and writes on SQLite."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from engine.executors.sqlite.connection import SqliteConnection
from engine.model.names import TableName, quote
from engine.warehouse.bulk import Bulk, RowStream
from engine.warehouse.types import Kind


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


class SqliteBulk(Bulk):
    connection: SqliteConnection

    @asynccontextmanager
    async def read(self, query: str) -> AsyncIterator[RowStream]:
        """An expression has no declared type, so its kind is OTHER."""
        connection = self.connection
        # The driver does not tell a result's declared types, but a view has them.
        await connection.execute(f"CREATE TEMP VIEW _headrace_read AS {query}")
        declared = await connection.fetch(
            "SELECT name, type FROM pragma_table_info('_headrace_read')"
        )
        await connection.execute("DROP VIEW temp._headrace_read")
        columns = [(name, connection.executor.types.of(kind)) for name, kind in declared]
        kinds = [each.kind for _, each in columns]
        async with connection.cursor(query, lambda row: tuple(map(_typed, kinds, row))) as fetch:
            yield RowStream(columns, fetch)

    async def insert(
        self, table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        marks = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
        await self.connection.execute_many(
            f"INSERT INTO {table.sql} ({', '.join(map(quote, columns))}) VALUES ({marks})",
            zip(*columns.values(), strict=True),
        )


def _typed(kind: Kind, value: Any) -> Any:
    try:
        return _READERS[kind](value) if kind in _READERS else value
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return value
