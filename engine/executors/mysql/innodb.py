"""InnoDB's own numbers for tables, which change when one is truncated, dropped or rebuilt."""

import re
from collections.abc import Iterable

from engine.model.errors import suppress_refusal
from engine.model.names import TableName
from engine.warehouse.connection import Connection


async def table_numbers(
    connection: Connection, tables: Iterable[TableName], *, is_mariadb: bool
) -> dict[str, list[int]]:
    """Give the numbers of each table's partitions, lowest first, by InnoDB's name for it.

    Each table needs its schema. A login without PROCESS gets none.
    """
    patterns = "|".join(f"{_encoded(t.schema or '')}/{_encoded(t.name)}" for t in tables)
    query = f"SELECT name, table_id FROM {_view(is_mariadb)} WHERE name REGEXP $1 ORDER BY 2"
    numbers: dict[str, list[int]] = {}
    with suppress_refusal():
        for name, number in await connection.fetch(query, f"(?-i)^({patterns})(#|$)"):
            numbers.setdefault(name.partition("#")[0], []).append(number)
    return numbers


async def numbered_table(
    connection: Connection, number: int, *, is_mariadb: bool
) -> TableName | None:
    """Give the name of the table that has a number. It takes PROCESS.

    InnoDB's short codes for accented letters are left as they are, so such a name finds no table.
    """
    query = f"SELECT name FROM {_view(is_mariadb)} WHERE table_id = $1"
    for (path,) in await connection.fetch(query, number):
        schema, _, name = path.partition("#")[0].partition("/")
        return TableName(_decoded(name), _decoded(schema))
    return None


def _view(is_mariadb: bool) -> str:
    return "information_schema." + ("innodb_sys_tables" if is_mariadb else "innodb_tables")


def _decoded(name: str) -> str:
    return re.sub(r"@([0-9a-f]{4})", lambda code: chr(int(code[1], 16)), name)


def _encoded(name: str) -> str:
    """InnoDB spells a name as it does that of its file."""
    return re.sub(r"\W", lambda c: f"(@{ord(c[0]):04x}|@..|\\Q{c[0]}\\E)", name, flags=re.ASCII)
