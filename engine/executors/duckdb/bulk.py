"""Bulk reads and writes on DuckDB. A column's values travel as one JSON array."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from anyio import to_thread

from engine.executors.duckdb.connection import DuckdbConnection
from engine.executors.duckdb.types import standard_name
from engine.model.names import TableName, quote
from engine.warehouse.bulk import Bulk, RowStream
from engine.warehouse.types import Kind


def _as_json(kind: Kind, values: Sequence[Any]) -> str:
    if kind is Kind.BINARY:
        values = [value.hex() if isinstance(value, bytes) else value for value in values]
    return json.dumps([None if value is None else str(value) for value in values])


async def as_rows(
    kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
) -> tuple[str, list[str]]:
    """Give a query for a batch, as text or bytes in columns v1, v2 and so on, and its arguments."""
    values = []
    for number, name in enumerate(columns, 1):
        text = f"""unnest(from_json(${number}, '["VARCHAR"]'))"""
        values.append(f"{'unhex' * (kinds[name] is Kind.BINARY)}({text}) AS v{number}")
    arguments = await to_thread.run_sync(
        lambda: [_as_json(kinds[n], v) for n, v in columns.items()]
    )
    return f"SELECT {', '.join(values)}", arguments


class DuckdbBulk(Bulk):
    connection: DuckdbConnection

    @asynccontextmanager
    async def read(self, query: str) -> AsyncIterator[RowStream]:
        connection, session = self.connection, self.connection.session
        await connection.call(lambda: session.users(query, exact=True))
        of = connection.executor.types.of
        columns = [(name, of(standard_name(kind.lower()))) for name, kind in session.columns]
        yield RowStream(columns, lambda count: connection.call(lambda: session.fetch(count)))

    async def insert(
        self, table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        rows, arguments = await as_rows(kinds, columns)
        names = ", ".join(map(quote, columns))
        await self.connection.execute(f"INSERT INTO {table.sql} ({names}) {rows}", *arguments)
