"""InnoDB's own numbers for tables, which change when one is truncated, dropped or rebuilt."""

import re
from collections.abc import Iterable

from engine.executors.base import Connection
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName


async def table_numbers(
    connection: Connection, tables: Iterable[TableName], *, is_mariadb: bool
) -> dict[str, list[int]]:
    """Give the numbers of each table's partitions, lowest first, by InnoDB's name for it.

    Each table needs its schema. A login without PROCESS gets none.
    """
    view = "innodb_sys_tables" if is_mariadb else "innodb_tables"
    patterns = "|".join(f"{_encoded(t.schema or '')}/{_encoded(t.name)}" for t in tables)
    query = f"SELECT name, table_id FROM information_schema.{view} WHERE name REGEXP $1 ORDER BY 2"
    try:
        rows = await connection.fetch(query, f"(?-i)^({patterns})(#|$)")
    except ConnectionLost:
        raise
    except WarehouseError:
        return {}
    numbers: dict[str, list[int]] = {}
    for name, number in rows:
        numbers.setdefault(name.partition("#")[0], []).append(number)
    return numbers


def _encoded(name: str) -> str:
    """InnoDB spells a name as it does that of its file."""
    return re.sub(r"\W", lambda c: f"(@{ord(c[0]):04x}|@..|\\Q{c[0]}\\E)", name, flags=re.ASCII)
