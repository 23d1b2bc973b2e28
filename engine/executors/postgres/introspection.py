"""What Headrace asks PostgreSQL's catalog."""

from typing import Any

from engine.language.rewrites.maxcompute_tables import PARTITION_INDEX
from engine.warehouse.connection import Table
from engine.warehouse.introspection import Introspection, Partition

# A foreign key's ON DELETE and a column's default are given as the rules that would do the same.
_CODE = """
    WITH RECURSIVE written AS (
        SELECT c.oid, nspname::text, relname::text,
               pg_table_is_visible(c.oid) OR to_regclass(quote_ident(relname)) IS NULL AS is_found
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE lower(relname) IN ({tables}) AND relkind <> 'm'
        UNION
        SELECT inhrelid, nspname, relname, is_found FROM written JOIN pg_inherits ON inhparent = oid
    )
    SELECT 'trigger', nspname, relname, is_found, tgname::text, pg_get_triggerdef(t.oid),
           CASE WHEN lanname = 'plpgsql' THEN prosrc END
    FROM written w JOIN pg_trigger t ON tgrelid = w.oid
    JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang
    WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND left(tgname, 10) <> '_headrace_'
      -- A compiled BEFORE trigger, such as moddatetime, is there to change the row itself.
      AND NOT (lanname IN ('c', 'internal') AND tgtype & 2 = 2)
    UNION ALL
    SELECT CASE WHEN ev_type = '1' THEN 'view' ELSE 'rule' END, nspname, relname, is_found,
           rulename::text, (ARRAY['', 'UPDATE', 'INSERT', 'DELETE'])[ev_type::text::int],
           pg_get_ruledef(r.oid)
    FROM written w JOIN pg_rewrite r ON ev_class = w.oid WHERE ev_enabled IN ('O', 'A')
    UNION ALL
    SELECT 'rule', nspname, relname, is_found, conname::text, 'DELETE',
           format(CASE confdeltype WHEN 'c' THEN 'DELETE FROM %s WHERE true'
                  ELSE 'UPDATE %s SET k = NULL' END, conrelid::regclass)
    FROM written w JOIN pg_constraint ON confrelid = w.oid WHERE confdeltype IN ('c', 'n', 'd')
    UNION ALL
    SELECT 'rule', nspname, relname, is_found, '', 'INSERT', pg_get_expr(adbin, adrelid)
    FROM written w JOIN pg_attrdef ON adrelid = w.oid
    UNION ALL
    SELECT 'function', nspname::text, proname::text, true, proname::text, '',
           CASE WHEN lanname IN ('sql', 'plpgsql')
                THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) END
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    JOIN pg_language l ON l.oid = prolang
    WHERE lower(proname) IN ({functions}) AND provolatile = 'v' AND nspname <> 'pg_catalog'
      AND lanname NOT IN ('c', 'internal')"""
_NATIVE_COLUMNS = """
    SELECT attname FROM pg_partition_tree(to_regclass($1))
    JOIN pg_partitioned_table ON partrelid = relid
    CROSS JOIN unnest(partattrs::int2[]) WITH ORDINALITY AS part (number, place)
    JOIN pg_attribute ON attrelid = relid AND attnum = number
    GROUP BY attname ORDER BY min(level), min(place)
"""
# Each partition with bounds of its own, and the number of columns that lead down to it.
_PARTITIONS = """
    SELECT relid::text, level, pg_get_expr(relpartbound, relid),
           pg_get_partition_constraintdef(relid),
           (SELECT count(DISTINCT attname) FROM pg_partition_ancestors(parentrelid) AS up
            JOIN pg_partitioned_table ON partrelid = up.relid
            JOIN pg_attribute ON attrelid = up.relid AND attnum = ANY (partattrs::int2[]))
    FROM pg_partition_tree(to_regclass($1)) JOIN pg_class ON oid = relid WHERE level > 0
"""
_INDEXED_COLUMNS = """
    SELECT a.attname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
    JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = number
    WHERE indrelid = to_regclass($1) AND starts_with(c.relname, $2) ORDER BY place
"""
_LEADS_AN_INDEX = """
    SELECT 1 FROM pg_index i
    JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
    WHERE i.indrelid = to_regclass($1) AND a.attname = $2
      AND pg_index_column_has_property(i.indexrelid, 1, 'orderable') IS NOT FALSE
"""
# Every role may read all of this. A transaction has fixed its now() before it has written, and
# until then it has only a virtual id. A prepared one has only a real id, and a standby knows only
# the oldest of its primary's.
_TRANSACTIONS = """
    SELECT l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.locktype = 'virtualxid' AND l.granted AND l.pid <> pg_backend_pid()
      AND a.datname = current_database() AND a.usesysid IS NOT NULL
    UNION SELECT transaction::text FROM pg_prepared_xacts WHERE database = current_database()
    UNION SELECT pg_snapshot_xmin(s)::text FROM pg_current_snapshot() s
    WHERE pg_is_in_recovery() AND pg_snapshot_xmin(s) < pg_snapshot_xmax(s)
"""
_POWERS = """
    SELECT rolsuper, EXISTS (
        SELECT FROM pg_namespace WHERE nspname = $1 AND has_schema_privilege(oid, 'USAGE')
    ) FROM pg_roles WHERE rolname = current_user
"""


class PostgresIntrospection(Introspection):
    async def code_behind(self, tables: str, functions: str, schemas: str) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(_CODE.format(tables=tables, functions=functions))

    async def partition_columns(self, table: Table) -> list[str]:
        fetch, name = self.connection.fetch, table.name.sql
        rows = await fetch(_NATIVE_COLUMNS, name)
        return [row[0] for row in rows or await fetch(_INDEXED_COLUMNS, name, PARTITION_INDEX)]

    async def partitions(self, table: Table) -> list[Partition]:
        return await self.connection.fetch(_PARTITIONS, table.name.sql)

    async def finds_quickly(self, table: Table, column: str) -> bool:
        return bool(await self.connection.fetch(_LEADS_AN_INDEX, table.name.sql, column))

    async def open_transactions(self) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(_TRANSACTIONS)

    async def clock_offset(self) -> float | None:
        return float((await self.connection.fetch("SELECT extract(timezone FROM now())"))[0][0])

    async def login_powers(self, schema: str) -> tuple[bool, bool]:
        [(is_superuser, may_use)] = await self.connection.fetch(_POWERS, schema)
        return is_superuser, may_use
