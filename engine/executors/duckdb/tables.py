"""The tables that copies write, on DuckDB."""

from collections.abc import Mapping

from engine.executors.duckdb.connection import locate
from engine.model.names import quote
from engine.warehouse.connection import Table
from engine.warehouse.tables import Reference, Tables, UniqueIndex
from engine.warehouse.types import ColumnType, Kind

_TYPES = "SELECT column_name, data_type FROM duckdb_columns() WHERE table_oid = $1"
_CONSTRAINTS = """
    SELECT constraint_column_names FROM duckdb_constraints()
    WHERE table_oid = $1 AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')
"""
_INDEXES = "SELECT expressions::VARCHAR FROM duckdb_indexes() WHERE table_oid = $1 AND is_unique"
_REFERENCES = """
    SELECT unnest(referenced_column_names), table_name = $1 FROM duckdb_constraints()
    WHERE lower(referenced_table) = lower($1)
"""
_PINS_TYPE = """
    SELECT 1 FROM duckdb_indexes() WHERE table_oid = $1
    UNION ALL SELECT 1 FROM duckdb_constraints() WHERE lower(referenced_table) = lower($3) OR (
        table_oid = $1 AND constraint_type <> 'NOT NULL'
        AND list_contains(constraint_column_names, $2))
"""
_PLAIN = {
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.INSTANT: "TIMESTAMPTZ",
    Kind.INTERVAL: "INTERVAL",
    Kind.JSON: "JSON",
    Kind.ARRAY: "JSON",
    Kind.BINARY: "BLOB",
    Kind.UUID: "UUID",
}
_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT", 128: "HUGEINT"}
_MOST_DIGITS = 38


class DuckdbTables(Tables):
    tries_appending = False  # it has no savepoints

    async def types(self, table: Table) -> dict[str, ColumnType]:
        """`describe` gives a type in lower case, which would change the names in a STRUCT."""
        rows = await self.connection.fetch(_TYPES, await self._number(table))
        return {name: self.connection.executor.types.exact(kind) for name, kind in rows}

    def spell(self, column: ColumnType, key_columns: int = 0) -> str:
        kind, length, scale = column.kind, column.length, column.scale or 0
        if column.native:
            return column.native
        if kind is Kind.INTEGER:
            needed = column.bits - column.is_unsigned
            fitting = (name for bits, name in _INTEGERS.items() if needed <= bits)
            return "U" * column.is_unsigned + next(fitting)
        if kind is Kind.DECIMAL and length is None:
            return f"DECIMAL({_MOST_DIGITS}, 20)"
        if kind is Kind.DECIMAL and length and 0 <= scale <= length <= _MOST_DIGITS:
            return f"DECIMAL({length}, {scale})"
        if kind is Kind.FLOAT:
            return "FLOAT" if column.bits == 32 else "DOUBLE"
        return _PLAIN.get(kind, "VARCHAR")

    async def unique_indexes(self, table: Table) -> list[UniqueIndex]:
        fetch, number = self.connection.fetch, await self._number(table)
        found = [
            UniqueIndex(frozenset(names), True) for (names,) in await fetch(_CONSTRAINTS, number)
        ]
        for (text,) in await fetch(_INDEXES, number):
            named = (each.name for each in table.columns if each.name.lower() in text.lower())
            found.append(UniqueIndex(frozenset(named), False))
        return found

    async def references(self, table: Table) -> list[Reference]:
        return [
            Reference(*row) for row in await self.connection.fetch(_REFERENCES, table.name.name)
        ]

    async def can_retype(self, table: Table, name: str) -> bool:
        number = await self._number(table)
        return not await self.connection.fetch(_PINS_TYPE, number, name, table.name.name)

    def differ(self, columns: Mapping[str, ColumnType]) -> str:
        def exactly(row: str, name: str) -> str:
            is_loose = columns[name].kind in (Kind.TEXT, Kind.INTERVAL, Kind.ARRAY, Kind.OTHER)
            value = f"{row}.{quote(name)}"
            return f"encode({value}::VARCHAR)" if is_loose else value

        tests = (f"{exactly('t', name)} IS DISTINCT FROM {exactly('s', name)}" for name in columns)
        return f"({' OR '.join(tests)})"

    async def _number(self, table: Table) -> int:
        return int((await locate(self.connection, table.name))[0][3])
