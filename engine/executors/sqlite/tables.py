"""The tables that copies write, on SQLite."""

import re
from collections.abc import Mapping, Sequence

from engine.executors.sqlite import time_keys
from engine.model.errors import HeadraceError
from engine.model.names import TableName, quote
from engine.warehouse.connection import Table
from engine.warehouse.rows import Row
from engine.warehouse.tables import Reference, Tables, UniqueIndex, joined
from engine.warehouse.types import ColumnType, Kind

_UNIQUE = """
    SELECT list.name, list.partial, part.name, part.coll,
           (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = list.name)
    FROM pragma_index_list($1) AS list, pragma_index_xinfo(list.name) AS part
    WHERE list."unique" AND part.key
"""
_REFERENCES = """
    SELECT link."to", child.name = $1 COLLATE NOCASE
    FROM sqlite_master AS child, pragma_foreign_key_list(child.name) AS link
    WHERE child.type = 'table' AND link."table" = $1 COLLATE NOCASE
"""
_PLAIN = {
    Kind.FLOAT: "REAL",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.INSTANT: "TIMESTAMPTZ",
    Kind.BINARY: "BLOB",
}
#: A decimal is kept as a double, which holds this many digits exactly.
_EXACT_DIGITS = 15
_HAS_POLICY = re.compile(r"\bON\s+CONFLICT\b", re.IGNORECASE)
_PLAIN_TYPE = re.compile(r"[A-Za-z][\w ]*(\([\d, ]+\))?")


class SqliteTables(Tables):
    def spell(self, column: ColumnType, key_columns: int = 0) -> str:
        kind, length = column.kind, column.length
        if column.native:
            return column.native if _PLAIN_TYPE.fullmatch(column.native) else quote(column.native)
        if kind is Kind.INTEGER and column.bits <= 64:
            return "INTEGER"
        if kind is Kind.DECIMAL and length and length <= _EXACT_DIGITS:
            return f"DECIMAL({length}, {column.scale or 0})"
        return _PLAIN.get(kind, "TEXT")

    async def allow_null(self, table: Table, name: str) -> None:
        raise HeadraceError(
            f'the source has no column "{name}", which is NOT NULL in table "{table.name}", and '
            "SQLite cannot change that. Drop the column, or make the table anew."
        )

    async def unique_indexes(self, table: Table) -> list[UniqueIndex]:
        """A key that is the rowid has no index."""
        found = {"": UniqueIndex(frozenset(table.primary_key), True)} if table.primary_key else {}
        for index, is_partial, name, _, sql in await self.connection.fetch(
            _UNIQUE, table.name.name
        ):
            columns, is_plain = found.get(index, (frozenset(), True))
            if is_partial or name is None:
                named = (each.name for each in table.columns if each.name.lower() in sql.lower())
                found[index] = UniqueIndex(columns.union(named), False)
            else:
                found[index] = UniqueIndex(columns | {name}, is_plain)
        return list(found.values())

    async def references(self, table: Table) -> list[Reference]:
        rows = await self.connection.fetch(_REFERENCES, table.name.name)
        return [
            Reference(name, bool(is_own))
            for column, is_own in rows
            for name in ([column] if column else table.primary_key)
        ]

    async def conflict_option(self, table: TableName) -> str:
        """It would also overrule the statements of triggers, so it is used only where needed."""
        look = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = $1"
        rows = await self.connection.fetch(look, table.name)
        return "OR ABORT" if rows and _HAS_POLICY.search(rows[0][0]) else ""

    async def collation(self, table: Table, column: str) -> str:
        rows = await self.connection.fetch(_UNIQUE, table.name.name)
        return next((str(row[3]) for row in rows if row[2] == column), "its collation")

    async def prepare_join(self, staging: TableName, key: Sequence[str], rows: int) -> None:
        index, columns = TableName(f"{staging.name}_key", "temp"), ", ".join(map(quote, key))
        await self.connection.execute(
            f"CREATE INDEX {index.sql} ON {quote(staging.name)} ({columns})"
        )

    async def respell_times(
        self,
        table: TableName,
        staging: TableName,
        key: Mapping[str, ColumnType],
        times: Sequence[str],
    ) -> Sequence[Row]:
        return await time_keys.respell(self.connection, table, staging, key, times)

    def delete(self, table: TableName, staging: str, key: Sequence[str], also: str = "") -> str:
        if also:
            staged = f"SELECT 1 FROM {staging} AS s WHERE {joined(key)} {also}"
            return f"DELETE FROM {table.sql} AS t WHERE EXISTS ({staged})"
        columns = ", ".join(map(quote, key))  # this form reads the table through its index
        return f"DELETE FROM {table.sql} WHERE ({columns}) IN (SELECT {columns} FROM {staging})"

    def differ(self, columns: Mapping[str, ColumnType]) -> str:
        """An OR for each column would nest deeper than SQLite allows."""
        ours = ", ".join(f"t.{quote(name)} COLLATE BINARY" for name in columns)
        return f"(({ours}) IS NOT ({', '.join(f's.{quote(name)}' for name in columns)}))"
