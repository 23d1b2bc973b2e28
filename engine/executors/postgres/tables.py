"""The tables that copies write, on PostgreSQL."""

from collections.abc import Mapping, Sequence

from engine.executors.postgres import sequences
from engine.executors.postgres.types import resolved
from engine.model.names import TableName, quote
from engine.warehouse.connection import Table
from engine.warehouse.tables import Tables, UniqueIndex, digits_of
from engine.warehouse.types import ColumnType, Kind

_TYPES = """
    SELECT attname, atttypid::int8, atttypmod FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# An index depends on each column that its expressions or its condition name.
_UNIQUE = """
    SELECT ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (
            attnum = ANY (indkey[:indnkeyatts - 1]) OR (indexprs IS NOT NULL OR indpred IS NOT NULL)
            AND attnum IN (SELECT refobjsubid FROM pg_depend
                           WHERE classid = 'pg_class'::regclass AND objid = indexrelid))
    ), indisunique AND indexprs IS NULL AND indpred IS NULL AND indimmediate AND indisvalid
    FROM pg_index WHERE indrelid = to_regclass($1) AND (indisunique OR indisexclusion)
"""
_COLLATION = """
    SELECT coalesce(nullif(attcollation::regcollation::text, '"default"'), atttypid::regtype::text)
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = $2
"""
_PLAIN = {
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.TIMESTAMP: "timestamp",
    Kind.INSTANT: "timestamptz",
    Kind.INTERVAL: "interval",
    Kind.JSON: "jsonb",
    Kind.ARRAY: "jsonb",
    Kind.BINARY: "bytea",
    Kind.UUID: "uuid",
}
_INTEGERS = {16: "smallint", 32: "integer", 64: "bigint"}
#: With fewer rows, the planner's guess about a table with no statistics is near enough.
_WORTH_ANALYZING = 1_000


class PostgresTables(Tables):
    longest_name = 63
    folds_names = False
    insert_option = "OVERRIDING SYSTEM VALUE"
    _temporary_schema = "pg_temp"

    @staticmethod
    def length_of(name: str) -> int:
        return len(name.encode())

    async def types(self, table: Table) -> dict[str, ColumnType]:
        connection = self.connection
        return dict(await resolved(connection, await connection.fetch(_TYPES, table.name.sql)))

    def spell(self, column: ColumnType, key_columns: int = 0) -> str:
        kind, length = column.kind, column.length
        if column.native:
            return column.native
        if kind is Kind.INTEGER:
            fitting = (name for bits, name in _INTEGERS.items() if column.bits <= bits)
            return next(fitting, f"numeric({digits_of(column)}, 0)")
        if kind is Kind.DECIMAL:
            return f"numeric({length}, {column.scale or 0})" if length else "numeric"
        if kind is Kind.FLOAT:
            return "real" if column.bits == 32 else "double precision"
        return f"varchar({length})" if kind is Kind.TEXT and length else _PLAIN.get(kind, "text")

    async def unique_indexes(self, table: Table) -> list[UniqueIndex]:
        rows = await self.connection.fetch(_UNIQUE, table.name.sql)
        return [UniqueIndex(frozenset(columns), is_plain) for columns, is_plain in rows]

    async def is_referenced(self, table: Table) -> bool:
        look = "SELECT FROM pg_constraint WHERE confrelid = to_regclass($1)"
        return bool(await self.connection.fetch(look, table.name.sql))

    async def collation(self, table: Table, column: str) -> str:
        return str((await self.connection.fetch(_COLLATION, table.name.sql, column))[0][0])

    async def prepare_join(self, staging: TableName, key: Sequence[str], rows: int) -> None:
        if rows > _WORTH_ANALYZING:
            await self.connection.execute(f"ANALYZE {staging.sql} ({', '.join(map(quote, key))})")

    async def inserted(self, table: Table, columns: Sequence[str]) -> None:
        defaults = {each.name for each in table.columns if each.has_default}.intersection(columns)
        connection = self.connection
        for name, sequence, step in await sequences.of(connection, table.name) if defaults else ():
            if name in defaults and await sequences.may_advance(connection, sequence):
                last = f"SELECT {'max' if step > 0 else 'min'}({quote(name)}) FROM {table.name.sql}"
                [(value,)] = await connection.fetch(last)
                if isinstance(value, int):
                    await sequences.advance(connection, sequence, step, value)

    def differ(self, columns: Mapping[str, ColumnType]) -> str:
        """This compares the values' bytes, which works for every type."""
        ours, theirs = (", ".join(f"{row}.{quote(name)}" for name in columns) for row in "ts")
        return f"ROW({ours})::record *<> ROW({theirs})::record"
