"""Spell names and values for MySQL, so that they read the same in every sql_mode."""

import re
from collections.abc import Sequence
from typing import Any

from engine.model.names import TableName, quote_text

# Printable ASCII but for the backslash, which is an escape in some modes and not in others.
_PLAIN = re.compile(r"[ -\[\]-~]+")
_STANDARD = re.compile(r"""'[^']*+'|`[^`]*+`|"((?:[^"]++|"")*+)"|(?<![\w$])\$([0-9]+)""")
_SIMPLE_STATEMENT = re.compile(
    r"\W*(select|insert|replace|update|delete|set|do|call)\b", re.IGNORECASE
)
_ROW_COUNT = re.compile(
    r"""'[^']*+'|"[^"]*+"|`[^`]*+`|--\s[^\n]*+|/\*.*?\*/|(?<![\w.$])(row_count\s*\(\s*\))""",
    re.IGNORECASE | re.DOTALL,
)

#: Picks table $2 in information_schema, in schema $1 or else the current database.
HERE = "table_schema = coalesce($1, DATABASE()) AND table_name = $2"


def name(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def table(table: TableName) -> str:
    return ".".join(name(part) for part in (table.schema, table.name) if part)


def literal(value: Any) -> str:
    if isinstance(value, str):
        if _PLAIN.fullmatch(value):
            return quote_text(value)
        return f"_utf8mb4 X'{value.encode().hex()}'"
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, int | float):
        return f"({value})" if value < 0 else str(value)
    return literal(str(value))


def with_row_count(sql: str, count: int) -> str:
    """Answer ROW_COUNT() in a user's statement, where the server would count one of ours."""
    if "row_count" not in sql.lower() or not _SIMPLE_STATEMENT.match(sql):
        return sql
    return _ROW_COUNT.sub(lambda found: literal(count) if found[1] else found[0], sql)


def from_standard(sql: str, args: Sequence[Any]) -> str:
    """Headrace's own SQL has `"name"` and `$1`, as for the other warehouses."""

    def respell(found: re.Match[str]) -> str:
        if found[1] is not None:
            return name(found[1].replace('""', '"'))
        return literal(args[int(found[2]) - 1]) if found[2] else found[0]

    return _STANDARD.sub(respell, sql) if args or '"' in sql else sql
