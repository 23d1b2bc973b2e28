"""SQLite's column types, which are only hints."""

from engine.warehouse.types import Types


class SqliteTypes(Types):
    is_dynamic = True
