"""DuckDB's column types."""

from dataclasses import replace

from engine.warehouse.connection import Connection, Table
from engine.warehouse.types import Types

_STANDARD = {
    "tinyint": "smallint",
    "utinyint": "smallint",
    "usmallint": "integer",
    "uinteger": "bigint",
    "ubigint": "bigint unsigned",
    **dict.fromkeys(("hugeint", "uhugeint", "bignum"), "decimal"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms"), "timestamp"),
}


def standard_name(declared: str) -> str:
    """DuckDB itself checks the range of a type that is given here as a wider one."""
    return (
        "text"
        if declared.startswith("enum(") and declared[-1] == ")"
        else _STANDARD.get(declared, declared)
    )


class DuckdbTypes(Types):
    has_non_finite = True

    async def standardise(self, connection: Connection, table: Table) -> Table:
        columns = (replace(each, type=standard_name(each.type)) for each in table.columns)
        return replace(table, columns=tuple(columns))
