"""Bulk reads and writes on PostgreSQL, through a cursor and COPY."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from engine.executors.postgres.connection import PostgresConnection
from engine.loading.batches import as_csv
from engine.loading.values.readers import as_array
from engine.model.names import TableName
from engine.warehouse.bulk import Bulk, RowStream
from engine.warehouse.rows import Row
from engine.warehouse.types import Kind

_STANDARD = {"int2": "smallint", "int4": "integer"}


class PostgresBulk(Bulk):
    connection: PostgresConnection

    @asynccontextmanager
    async def read(self, query: str) -> AsyncIterator[RowStream]:
        connection = self.connection

        async def fetch(count: int) -> Sequence[Row]:
            return list((await connection.show(f"FETCH {count} FROM headrace_read", count)).rows)

        async with connection.transaction():
            described = await connection.result_types(query)
            await connection.execute(f"DECLARE headrace_read NO SCROLL CURSOR FOR {query}")
            of = connection.executor.types.of
            yield RowStream([(n, of(_STANDARD.get(t, t))) for n, t in described], fetch)
            await connection.execute("CLOSE headrace_read")

    async def insert(
        self, table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        async def data() -> AsyncIterator[bytes]:
            yield as_csv(columns, ",").data

        await self.connection.copy_in(table, list(columns), data(), format="csv")

    def _cell(self, value: Any) -> str | None:
        if isinstance(value, bytes):
            return f"\\x{value.hex()}"
        if isinstance(value, list):
            return as_array(value)
        return None if value is None else str(super()._cell(value))
