"""COPY INTO on PostgreSQL."""

import re
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

from engine.executors.postgres import sequences
from engine.executors.postgres.connection import PostgresConnection
from engine.loading.loader import Check, Loader
from engine.model.names import TableName, quote
from engine.warehouse.types import ColumnType, Kind

_WITH_PARTITIONS = """conrelid IN (
    SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1))
)"""
_DEFERRED = f"""
    SELECT DISTINCT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint
    WHERE condeferred AND {_WITH_PARTITIONS} AND has_schema_privilege(connamespace, 'USAGE')
"""
_LINKS_ITS_ROWS = f"""
    SELECT FROM pg_constraint WHERE {_WITH_PARTITIONS} AND (contype = 't' OR confrelid = conrelid)
"""
#: In bytes. Each TRUNCATE makes the next in its transaction slower.
_WORTH_TRUNCATING = 64 * 1024
_TYPES = {
    Kind.INTEGER: "bigint",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT: "float8",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.TIMESTAMP: "timestamp",
    Kind.INSTANT: "timestamptz",
    Kind.JSON: "jsonb",
}


class PostgresLoader(Loader):
    connection: PostgresConnection
    errors_fail_transaction = copies_csv = True

    @staticmethod
    def operand(place: int, kind: Kind, cast: str | None) -> str:
        unknown = cast if kind in (Kind.OTHER, Kind.ARRAY) else "text"
        return f"CAST(value ->> {place} AS {_TYPES.get(kind, unknown)})"

    async def compute(self, operands: str) -> Sequence[Sequence[Any]]:
        rows = "jsonb_array_elements($1::jsonb) WITH ORDINALITY AS r(value, key)"
        return await self.connection.fetch(f"{self.plan.select} FROM {rows} ORDER BY key", operands)

    @asynccontextmanager
    async def session(self, zone: str | None) -> AsyncIterator[None]:
        change = "SELECT current_setting('TimeZone'), set_config('TimeZone', $1, true)"
        changed = await self.connection.fetch(change, zone) if zone else []
        yield
        for before, _ in changed:
            await self.connection.fetch(change, before)

    async def copy_csv(self, columns: Sequence[str], data: AsyncIterator[bytes], by: str) -> int:
        return await self.connection.copy_in(self.table, columns, data, format="csv", delimiter=by)

    @asynccontextmanager
    async def temporary(
        self, purpose: str, query: str, key: Mapping[str, ColumnType], *, is_indexed: bool = False
    ) -> AsyncIterator[TableName]:
        """It is used again, since a transaction keeps a lock even on each table that it drops,
        and the server has room for only some thousands."""
        connection, table = self.connection, TableName(f"_headrace_{purpose}_{self._id}", "pg_temp")
        [(size,)] = await connection.fetch("SELECT pg_relation_size(to_regclass($1))", table.sql)
        if size is not None:
            empty = "TRUNCATE" if size > _WORTH_TRUNCATING else "DELETE FROM"
            await connection.execute(f"{empty} {table.sql}; INSERT INTO {table.sql} {query}")
        else:
            await connection.execute(f"CREATE TEMP TABLE {table.sql} ON COMMIT DROP AS {query}")
            if is_indexed:
                columns = ", ".join(map(quote, key))
                await connection.execute(f"CREATE INDEX ON {table.sql} ({columns})")
        yield table

    @cached_property
    def _id(self) -> str:
        return uuid.uuid4().hex[:16]

    async def deferred_check(self) -> Check | None:
        async def check() -> None:
            now, later = (f"SET CONSTRAINTS {names} {mode}" for mode in ("IMMEDIATE", "DEFERRED"))
            await self.connection.execute(f"{now}; {later}")

        names = ", ".join(row[0] for row in await self.connection.fetch(_DEFERRED, self.table.sql))
        return check if names else None

    async def links_its_rows(self) -> bool:
        return bool(await self.connection.fetch(_LINKS_ITS_ROWS, self.table.sql))

    async def sequences(self) -> list[tuple[str, str, int]]:
        return await sequences.of(self.connection, self.table)

    async def advance(self, sequence: str, step: int, value: int) -> None:
        await sequences.advance(self.connection, sequence, step, value)

    def _reason(self, message: str) -> str:
        said = message.partition("\nCONTEXT: ")[0]
        return re.sub(r"\n(?:DETAIL|HINT): ", ". ", said.replace(".\n", "\n"))
