"""How DuckDB spells and reads SQL."""

import re
from types import MappingProxyType

from engine.language.sql import Sql
from engine.language.warehouse_syntax import Syntax
from engine.model.errors import WarehouseError

_SLASHES = re.compile(r"""'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/|(//)""", re.DOTALL)


class DuckdbSyntax(Syntax):
    tables_query = (
        "SELECT table_name AS name FROM information_schema.tables"
        " WHERE table_schema = current_schema() AND NOT starts_with(table_name, '_headrace_')"
        " ORDER BY 1"
    )
    vendor_types = MappingProxyType({"TIMESTAMP_NTZ": "TIMESTAMP"})

    def own_table(self, name: str) -> str:
        return f"main.{super().own_table(name)}"

    def reread(self, sql: Sql, *, backslashes: bool) -> Sql:
        if sql.slashes is not None:
            raise _ambiguous(sql.slashes)
        return sql

    def check_fragment(self, text: str, *, backslashes: bool) -> None:
        if any(found[2] for found in _SLASHES.finditer(text)):
            raise _ambiguous(None)

    def has_statement(self, first: str, second: str) -> bool:
        return first == "USE"


def _ambiguous(offset: int | None) -> WarehouseError:
    return WarehouseError(
        "// starts a comment in Headrace, and is a division in DuckDB. Write divide(a, b) for the "
        "division, or start the comment with --.",
        offset=offset,
    )
