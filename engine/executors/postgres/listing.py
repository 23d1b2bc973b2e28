"""The users' tables in a schema, on PostgreSQL."""

from engine.streams.listing import Listing


class PostgresListing(Listing):
    query = """
        SELECT nspname::text, relname::text, CASE relkind WHEN 'v' THEN 'view' ELSE 'table' END,
               (SELECT parent.relname::text
                FROM pg_inherits JOIN pg_class parent ON parent.oid = inhparent
                WHERE inhrelid = c.oid AND c.relispartition AND parent.relnamespace = n.oid),
               has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'f', 'm', 'v')
          AND nspname NOT IN ('headrace', 'headrace_state')
          AND CASE $1 WHEN '' THEN nspname = current_schema() ELSE lower(nspname::text) = $1 END
    """
