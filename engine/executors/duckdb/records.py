"""The record of loaded files on DuckDB. A table's id is its number since the file was opened."""

import uuid
from typing import Any

from engine.executors.duckdb.connection import DuckdbConnection, locate
from engine.loading.record.backend import HASHED_CHARACTERS, PLAIN_KINDS
from engine.loading.record.record import Record, Traced
from engine.loading.record.upkeep import TransactionalRecords
from engine.model.names import TableName, quote
from engine.warehouse.connection import Column, Table
from engine.warehouse.types import Kind, kind_of

_NAME = """
    SELECT table_name, CASE WHEN temporary THEN 'temp' ELSE schema_name END
    FROM duckdb_tables() WHERE table_oid = $1
"""


class DuckdbRecords(TransactionalRecords):
    # Of two loads that write a table's row, the second fails with a conflict.
    lock = ""
    restores_renumber = False

    def key(self, table: TableName) -> str:
        return table.sql.lower()

    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced:
        """A record from before the file was opened belongs to the table that has its name."""
        traced = await super().trace(table, record, notices)
        return Traced(traced.table_id) if traced.is_restored else traced

    async def identify(self, table: Table) -> str:
        [(*_, number)] = await locate(self.connection, table.name)
        return f"{self._era}:{number}"

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        era, _, number = table_id.partition(":")
        rows = await self.connection.fetch(_NAME, int(number)) if era == self._era else []
        return TableName(*rows[0]) if rows else None

    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        return ["ORDER BY rowid DESC LIMIT 1"]

    def hash(self, column: Column) -> str:
        value = quote(column.name)
        value = f"epoch_us({value})" if kind_of(column.type) is Kind.INSTANT else value
        text = f"left({value}::VARCHAR, {HASHED_CHARACTERS})"
        return f"coalesce(md5_number_lower({text}) % 2147483647, 0)::BIGINT"

    def literal(self, column: Column, value: Any) -> str | None:
        """A cast that failed would end the transaction."""
        if kind_of(column.type) not in PLAIN_KINDS or "\0" in str(value):
            return None
        declared = "hugeint" if kind_of(column.type) is Kind.INTEGER else column.type
        return f"TRY_CAST({self.connection.literal(str(value))} AS {declared})"

    @property
    def _era(self) -> str:
        """Through a worker it is unknown, so no stored id can be compared."""
        connection = self.connection
        if isinstance(connection, DuckdbConnection):
            return connection.session.database.era
        return uuid.uuid4().hex
