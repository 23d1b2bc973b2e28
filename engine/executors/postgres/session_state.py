"""Queries for what a PostgreSQL session holds from one transaction to the next."""

SETTINGS = """
    SELECT name, setting FROM pg_catalog.pg_settings
    WHERE source = 'session' AND name NOT LIKE 'transaction\\_%'
    UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
    UNION ALL SELECT 'session_authorization', session_user FROM pg_catalog.pg_stat_activity
    WHERE pid = pg_backend_pid() AND usename <> session_user
"""
#: What else may outlive a transaction: how to find it, and how to be rid of it.
LEFTOVERS = {
    "an advisory lock": (
        "pg_catalog.pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
        "SELECT pg_catalog.pg_advisory_unlock_all()",
    ),
    "a temporary table": (
        "pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_namespace'::regclass"
        " AND refobjid = pg_my_temp_schema()",
        "DISCARD TEMP",
    ),
    "a cursor": ("pg_catalog.pg_cursors WHERE is_holdable", "CLOSE ALL"),
    "a LISTEN": ("pg_catalog.pg_listening_channels()", "UNLISTEN *"),
}
#: $1 names the settings that are Headrace's own.
HAS_STATE = " UNION ALL ".join(
    (
        f"SELECT FROM ({SETTINGS}) AS settings WHERE name <> ALL ($1)",
        "SELECT FROM pg_catalog.pg_prepared_statements WHERE from_sql",
        *(f"SELECT FROM {where}" for where, _ in LEFTOVERS.values()),
    )
)
