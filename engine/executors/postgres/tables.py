"""The tables that copies write, on PostgreSQL."""

from collections.abc import Mapping, Sequence

from engine.executors.postgres import sequences
from engine.executors.postgres.types import resolved
from engine.model.names import TableName, quote
from engine.warehouse.connection import Table
from engine.warehouse.tables import Reference, Tables, UniqueIndex, digits_of
from engine.warehouse.types import ColumnType, Kind

_TYPES = """
    SELECT attname, atttypid::int8, atttypmod FROM pg_attribute
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_WITH_PARTITIONS = """
    SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1))
    UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass($1)
"""
# An index depends on each column that its expressions or its condition name.
_UNIQUE = f"""
    SELECT ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND (
            attnum = ANY (indkey[:indnkeyatts - 1]) OR (indexprs IS NOT NULL OR indpred IS NOT NULL)
            AND attnum IN (SELECT refobjsubid FROM pg_depend
                           WHERE classid = 'pg_class'::regclass AND objid = indexrelid))
    ), indisunique AND indexprs IS NULL AND indpred IS NULL AND indimmediate AND indisvalid
       AND (indrelid = to_regclass($1) OR indexrelid IN (SELECT inhrelid FROM pg_inherits))
    FROM pg_index WHERE indrelid IN ({_WITH_PARTITIONS}) AND (indisunique OR indisexclusion)
"""
_REFERENCES = f"""
    SELECT DISTINCT attname::text, conrelid IN ({_WITH_PARTITIONS}) FROM pg_constraint
    JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
    WHERE confrelid IN ({_WITH_PARTITIONS})
"""
# A view, a trigger, a policy or a generated column uses it, or the table is partitioned by it.
_PINS_TYPE = """
    SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = $2 AND (
        EXISTS (SELECT FROM pg_depend WHERE refobjid = attrelid AND refobjsubid = attnum
                AND (classid IN ('pg_rewrite'::regclass, 'pg_trigger'::regclass,
                                 'pg_policy'::regclass)
                     OR classid = 'pg_attrdef'::regclass AND deptype = 'n'))
        OR EXISTS (SELECT FROM pg_partitioned_table
                   WHERE partrelid = attrelid AND attnum = ANY (partattrs::int2[])))
"""
_NEEDS_INSERT = """
    SELECT FROM pg_class WHERE oid = to_regclass($1) AND (relhasrules OR row_security_active(oid))
"""
_OWN_COLLATION = """
    SELECT attcollation::regcollation::text FROM pg_attribute JOIN pg_type ON oid = atttypid
    WHERE attrelid = to_regclass($1) AND attname = $2 AND attcollation <> typcollation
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

    async def references(self, table: Table) -> list[Reference]:
        return [Reference(*row) for row in await self.connection.fetch(_REFERENCES, table.name.sql)]

    async def can_retype(self, table: Table, name: str) -> bool:
        return not await self.connection.fetch(_PINS_TYPE, table.name.sql, name)

    async def retype(self, table: Table, name: str, spelled: str) -> None:
        """Without its collation, the column would get the default one."""
        own = await self.connection.fetch(_OWN_COLLATION, table.name.sql, name)
        await super().retype(table, name, spelled + "".join(f" COLLATE {each}" for (each,) in own))

    async def takes_bulk(self, table: Table) -> bool:
        """COPY refuses a view and row-level security, and fires no rule."""
        return not await self.connection.fetch(_NEEDS_INSERT, table.name.sql)

    async def numbered(self, staging: TableName) -> str:
        column = "_headrace_place bigint GENERATED ALWAYS AS IDENTITY (CACHE 1000)"
        await self.connection.execute(f"ALTER TABLE {staging.sql} ADD {column}")
        return "_headrace_place"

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
