"""What Headrace asks DuckDB's catalog."""

from typing import Any

from engine.executors.duckdb.connection import DuckdbConnection
from engine.language.rewrites.maxcompute_tables import PARTITION_INDEX
from engine.model.errors import WarehouseError
from engine.warehouse.connection import Table
from engine.warehouse.introspection import Introspection

# A macro cannot write, and a foreign key cannot cascade, so triggers are all that there is.
_CODE = """
    SELECT 'trigger', schema_name, table_name, schema_name IN (current_schema(), 'main'),
           trigger_name, concat_ws(' ', action_timing, event_manipulation, for_each),
           regexp_replace(sql, '(?s)^.*? FOR EACH (ROW|STATEMENT) ', '')
    FROM duckdb_triggers() WHERE lower(table_name) IN ({})
"""
_INDEXED_COLUMNS = """
    SELECT unnest(expressions::VARCHAR[]) FROM duckdb_indexes()
    WHERE schema_name = $1 AND table_name = $2 AND starts_with(index_name, $3)
"""


class DuckdbIntrospection(Introspection):
    async def code_behind(self, tables: str, functions: str, schemas: str) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(_CODE.format(tables))

    async def partition_columns(self, table: Table) -> list[str]:
        name, known = table.name, {column.name.lower(): column.name for column in table.columns}
        rows = await self.connection.fetch(
            _INDEXED_COLUMNS, name.schema, name.name, PARTITION_INDEX
        )
        return [known[column.strip('"').replace('""', '"').lower()] for (column,) in rows]

    async def finds_quickly(self, table: Table, column: str) -> bool:
        """It skips blocks by their least and greatest value, and uses no index for a range."""
        return True

    async def open_transactions(self) -> list[tuple[Any, ...]]:
        """No other process can have one."""
        if not isinstance(self.connection, DuckdbConnection):
            raise WarehouseError("keep transactions on this warehouse shorter than LOOKBACK.")
        session = self.connection.session
        others = session.database.transactions.copy().items()
        return [(name,) for holder, name in others if holder != session.id]
