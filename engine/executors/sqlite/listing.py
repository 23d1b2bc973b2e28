"""The users' tables, on SQLite."""

from engine.streams.listing import Listing


class SqliteListing(Listing):
    query = """
        SELECT schema, name,
               CASE type WHEN 'view' THEN 'view' WHEN 'shadow' THEN 'part of a virtual table'
                         ELSE 'table' END,
               NULL, TRUE
        FROM pragma_table_list
        WHERE schema = 'main' AND $1 IN ('', 'main')
          AND name NOT GLOB '_headrace_*' AND name NOT GLOB 'sqlite_*'
    """
