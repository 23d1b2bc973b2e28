"""Bulk reads and writes on DuckDB. A column's values travel as one JSON array."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any

from anyio import to_thread

from engine.executors.duckdb.connection import DuckdbConnection
from engine.model.names import TableName, quote
from engine.warehouse.bulk import Bulk, Cells, RowStream, one_batch
from engine.warehouse.types import Kind, TypedColumns

_ROWS_A_FETCH = 20
_AS_TEXT = {
    Kind.ARRAY: "to_json(#{})::VARCHAR",
    **dict.fromkeys((Kind.UUID, Kind.OTHER), "#{}::VARCHAR"),
}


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
    begin_reading = "BEGIN TRANSACTION READ ONLY"

    async def columns(self, query: str) -> TypedColumns:
        connection = self.connection
        described = await connection.call(lambda: connection.session.describe(query))
        return [(name, connection.executor.types.exact(kind)) for name, kind in described]

    @asynccontextmanager
    async def read(
        self, query: str, columns: TypedColumns | None = None
    ) -> AsyncIterator[RowStream]:
        connection, session = self.connection, self.connection.session
        columns = columns or await self.columns(query)
        values = (
            _AS_TEXT.get(each.kind, "#{}").format(n) for n, (_, each) in enumerate(columns, 1)
        )
        query = f"SELECT {', '.join(values)} FROM (\n{query}\n)"
        await connection.call(lambda: session.users(query, exact=True))
        rows = chain.from_iterable(iter(partial(session.fetch, _ROWS_A_FETCH), []))
        yield RowStream(columns, lambda: connection.call(lambda: one_batch(rows)))

    async def insert(self, table: TableName, kinds: Mapping[str, Kind], columns: Cells) -> None:
        rows, arguments = await as_rows(kinds, columns)
        names = ", ".join(map(quote, columns))
        await self.connection.execute(f"INSERT INTO {table.sql} ({names}) {rows}", *arguments)
