"""The users' tables in a schema, on DuckDB."""

from engine.streams.listing import Listing


class DuckdbListing(Listing):
    query = """
        SELECT table_schema, table_name, CASE table_type WHEN 'VIEW' THEN 'view' ELSE 'table' END,
               NULL, TRUE
        FROM information_schema.tables
        WHERE table_catalog = current_database() AND NOT starts_with(table_name, '_headrace_')
          AND lower(table_schema) = CASE $1 WHEN '' THEN lower(current_schema()) ELSE $1 END
    """
