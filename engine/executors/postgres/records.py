"""The record of loaded files on PostgreSQL. A table's id is its number."""

from collections.abc import Mapping

from engine.loading.record.backend import HASHED_CHARACTERS
from engine.loading.record.record import DETAILS, FILES, TABLES
from engine.loading.record.upkeep import TableChange, TransactionalRecords
from engine.model.names import TableName, quote
from engine.warehouse.connection import Column, Table
from engine.warehouse.types import Kind, kind_of

# The roles that could use the one table of 0.1.0 must be able to use the two beside it.
_SAME_GRANTS = f"""
    SELECT format('GRANT %s ON headrace.{DETAILS}, headrace.{TABLES} TO %s', privilege_type,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = 'headrace.{FILES}'::regclass AND grantee::regrole::text <> quote_ident(current_user)
"""
# A restore numbers every table anew, so the era is the creation of our own table. Its row in
# pg_class would not do, as GRANT and VACUUM FULL rewrite that.
_TABLE_ID = """
    SELECT concat(typrelid, '.', xmin, ':', to_regclass($1)::oid) FROM pg_type
    WHERE oid = (SELECT reltype FROM pg_class WHERE oid = to_regclass($2))
"""
_TABLE_NAME = """
    SELECT relname, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = $1::text::oid
"""
# The tables that go with one that is emptied or dropped: its partitions, and for
# TRUNCATE .. CASCADE those that refer to it.
_FOLLOWERS = """
    WITH RECURSIVE links AS (
        SELECT inhparent AS parent, inhrelid AS child FROM pg_inherits WHERE $2
        UNION SELECT confrelid, conrelid FROM pg_constraint WHERE contype = 'f' AND $3
    ), found AS (
        SELECT to_regclass($1)::oid AS id
        UNION SELECT child FROM links JOIN found ON parent = id
    )
    SELECT relname, nspname FROM found
    JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace
"""
# COPY may leave up to 64 empty pages at a table's end. A parent has its rows elsewhere.
_LAST_PAGES = """
    ctid >= (SELECT format('(%s,0)', greatest(
        pg_relation_size({0}::regclass) / current_setting('block_size')::int - 66, 0))::tid)
    AND (SELECT relkind = 'r' AND NOT relhassubclass FROM pg_class WHERE oid = {0}::regclass)
"""
# Unlike a cast to regclass, this does not fail for a role that may not use the schema.
_MAY_CHANGE = """
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'headrace' AND relname = $1
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'DELETE')
"""


class PostgresRecords(TransactionalRecords):
    async def create(self, tables: Mapping[str, str]) -> None:
        await super().create(tables)
        for (grant,) in await self.connection.fetch(_SAME_GRANTS):
            await self.connection.execute(grant)

    async def identify(self, table: Table | None) -> str:
        ours = self.connection.own_table(TABLES)
        return str((await self.connection.fetch(_TABLE_ID, table and table.name.sql, ours))[0][0])

    async def current_era(self) -> int | str:
        return self.era_of(await self.identify(None))

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        rows = await self.connection.fetch(_TABLE_NAME, table_id.partition(":")[2])
        return TableName(*rows[0]) if rows else None

    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        pages = _LAST_PAGES.format(self.connection.literal(table.name.sql))
        return [f"WHERE {pages} ORDER BY ctid DESC LIMIT 1"]

    def hash(self, column: Column) -> str:
        value = quote(column.name)
        value = f"({value} AT TIME ZONE 'UTC')" if kind_of(column.type) is Kind.INSTANT else value
        text = f"left(to_json({value})::text, {HASHED_CHARACTERS})"
        return f'coalesce(hashtext({text} COLLATE "C"), 0)::bigint'

    async def may_change(self, name: str) -> bool:
        return bool(await self.connection.fetch(_MAY_CHANGE, name))

    async def _emptied_with(self, table: TableName, change: TableChange) -> list[TableName]:
        rows = await self.connection.fetch(_FOLLOWERS, table.sql, not change.only, change.cascade)
        return [TableName(*row) for row in rows]
