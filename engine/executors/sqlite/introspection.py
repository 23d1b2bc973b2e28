"""What Headrace asks SQLite's catalog."""

from typing import Any

from engine.language.rewrites.maxcompute_tables import PARTITION_INDEX
from engine.warehouse.connection import Table
from engine.warehouse.introspection import Introspection

# Foreign keys are left out, since SQLite does not enforce them unless it is asked to.
_CODE = """
    SELECT 'trigger', 'main', tbl_name, 1, name, sql, sql FROM sqlite_master
    WHERE type = 'trigger' AND lower(tbl_name) IN ({tables})
      AND substr(name, 1, 10) <> '_headrace_'"""
_INDEXED_COLUMNS = """
    SELECT part.name FROM pragma_index_list($1) AS list, pragma_index_info(list.name) AS part
    WHERE instr(list.name, $2) = 1 ORDER BY part.seqno
"""
_LEADS_AN_INDEX = """
    SELECT 1 FROM pragma_index_list($1) i, pragma_index_info(i.name) c
    WHERE c.seqno = 0 AND c.name = $2
"""


class SqliteIntrospection(Introspection):
    has_late_commits = False

    async def code_behind(self, tables: str, functions: str, schemas: str) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(_CODE.format(tables=tables))

    async def partition_columns(self, table: Table) -> list[str]:
        rows = await self.connection.fetch(_INDEXED_COLUMNS, table.name.name, PARTITION_INDEX)
        return [row[0] for row in rows]

    async def finds_quickly(self, table: Table, column: str) -> bool:
        return bool(await self.connection.fetch(_LEADS_AN_INDEX, table.name.name, column))

    async def row_key(self, table: Table) -> tuple[str, ...]:
        """The rowid comes first, since any other column may hold any value."""
        # Only a WITHOUT ROWID table answers to its own name as an index.
        as_index = "SELECT 1 FROM pragma_index_info($1)"
        if table.is_view or await self.connection.fetch(as_index, table.name.name):
            return await super().row_key(table)
        return ("rowid",)

    async def has_rows(self, query: str) -> bool:
        return bool(await self.connection.fetch(query))
