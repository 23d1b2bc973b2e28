"""MaxCompute's partitions, on databases that have other kinds or none."""

import re
from collections.abc import Sequence

from engine.language.rewrites.maxcompute_tables import PARTITION_INDEX
from engine.model.errors import HeadraceError
from engine.model.names import quote
from engine.warehouse.connection import Column, Connection, Table

#: What MaxCompute's users call a partition column.
_USUAL_NAMES = ("ds", "pt", "dt")
_AT_ONCE = 200

_NATIVE_COLUMNS = """
    SELECT attname FROM pg_partition_tree(to_regclass($1))
    JOIN pg_partitioned_table ON partrelid = relid
    CROSS JOIN unnest(partattrs::int2[]) WITH ORDINALITY AS part (number, place)
    JOIN pg_attribute ON attrelid = relid AND attnum = number
    GROUP BY attname ORDER BY min(level), min(place)
"""
_INDEXED_COLUMNS = {
    "postgresql": """
        SELECT a.attname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
        JOIN pg_attribute a ON a.attrelid = indrelid AND a.attnum = number
        WHERE indrelid = to_regclass($1) AND starts_with(c.relname, $2) ORDER BY place
    """,
    "sqlite": """
        SELECT part.name FROM pragma_index_list($1) AS list, pragma_index_info(list.name) AS part
        WHERE instr(list.name, $2) = 1 ORDER BY part.seqno
    """,
}
_MYSQL_TABLE = "table_schema = coalesce($1, DATABASE()) AND table_name = $2"
_MYSQL_NATIVE = (
    f"SELECT partition_expression FROM information_schema.partitions WHERE {_MYSQL_TABLE} LIMIT 1"
)
_MYSQL_INDEXED = f"""
    SELECT column_name FROM information_schema.statistics
    WHERE {_MYSQL_TABLE} AND instr(index_name, $3) = 1 ORDER BY seq_in_index
"""
# Each partition with bounds of its own, and the number of columns that lead down to it.
_PARTITIONS = """
    SELECT relid::text, level, pg_get_expr(relpartbound, relid),
           pg_get_partition_constraintdef(relid),
           (SELECT count(DISTINCT attname) FROM pg_partition_ancestors(parentrelid) AS up
            JOIN pg_partitioned_table ON partrelid = up.relid
            JOIN pg_attribute ON attrelid = up.relid AND attnum = ANY (partattrs::int2[]))
    FROM pg_partition_tree(to_regclass($1)) JOIN pg_class ON oid = relid WHERE level > 0
"""


async def greatest(connection: Connection, table: Table) -> str:
    """Give the alphabetically greatest value of the first partition column."""
    column = (await _columns(connection, table))[0]
    value = quote(column.name)
    if connection.dialect == "postgresql":
        value = f'{value}::text COLLATE "C"'
    elif connection.dialect == "mysql":
        value = f"CAST({value} AS CHAR) COLLATE utf8mb4_bin"
    elif column.type.upper() != "TEXT":
        value = f"CAST({value} AS TEXT)"
    # One row speaks for a partition that holds a single value.
    queries = [
        f"(SELECT {value} FROM {name} LIMIT 1)"
        if bound.startswith("FOR VALUES IN") and "," not in bound
        else f"(SELECT max({value}) FROM {name})"
        for name, level, bound, _, _ in await _native(connection, table)
        if level == 1
    ] or [f"(SELECT max({value}) FROM {table.name.sql})"]
    values = [each for each in await _answers(connection, queries) if each is not None]
    if not values:
        raise HeadraceError(f'no partition of "{table.name}" holds data.')
    return str(max(values))


async def exists(connection: Connection, table: Table, values: Sequence[str]) -> bool:
    """Say whether rows have these values, or PostgreSQL has a partition meant for them."""
    columns = await _columns(connection, table)
    if len(values) > len(columns):
        names = ", ".join(column.name for column in columns)
        raise HeadraceError(
            f'"{table.name}" is partitioned by {names}, but {len(values)} values are given.'
        )
    pairs = [(column, connection.literal(v)) for column, v in zip(columns, values, strict=False)]
    bounds = [
        test
        for _, _, bound, test, depth in await _native(connection, table)
        if depth == len(values) and bound.startswith(("FOR VALUES IN", "FOR VALUES FROM"))
    ]
    row = ", ".join(
        f"CAST({value} AS {column.type}) AS {quote(column.name)}" for column, value in pairs
    )
    if any(await _answers(connection, bounds, f" FROM (SELECT {row}) AS wanted")):
        return True
    match = " AND ".join(f"{quote(column.name)} = {value}" for column, value in pairs)
    return bool(await connection.fetch(f"SELECT 1 FROM {table.name.sql} WHERE {match} LIMIT 1"))


async def _columns(connection: Connection, table: Table) -> list[Column]:
    by_name = {column.name: column for column in table.columns}
    names = await _declared(connection, table)
    names = names or [name for name in by_name if name.lower() in _USUAL_NAMES]
    if not names:
        raise HeadraceError(
            f'"{table.name}" has no partition column. Create it with PARTITIONED BY (..), '
            "or call the column ds, pt or dt."
        )
    return [by_name[name] for name in names]


async def _declared(connection: Connection, table: Table) -> list[str]:
    """List the columns of the database's own partitions, or else those of PARTITIONED BY."""
    if connection.dialect == "mysql":
        place = (table.name.schema, table.name.name)
        for (expression,) in await connection.fetch(_MYSQL_NATIVE, *place):
            named = (
                name.replace("``", "`") for name in re.findall("`((?:[^`]|``)+)`", expression or "")
            )
            if names := list(dict.fromkeys(named)):
                return names
        return [row[0] for row in await connection.fetch(_MYSQL_INDEXED, *place, PARTITION_INDEX)]
    native = connection.dialect == "postgresql"
    spelled = table.name.sql if native else table.name.name
    rows = await connection.fetch(_NATIVE_COLUMNS, spelled) if native else []
    rows = rows or await connection.fetch(
        _INDEXED_COLUMNS[connection.dialect], spelled, PARTITION_INDEX
    )
    return [row[0] for row in rows]


async def _native(connection: Connection, table: Table) -> list[tuple[str, int, str, str, int]]:
    is_postgres = connection.dialect == "postgresql"
    return await connection.fetch(_PARTITIONS, table.name.sql) if is_postgres else []


async def _answers(connection: Connection, expressions: Sequence[str], rest: str = "") -> list[str]:
    answers: list[str] = []
    for first in range(0, len(expressions), _AT_ONCE):
        some = ", ".join(expressions[first : first + _AT_ONCE])
        answers += (await connection.fetch(f"SELECT {some}{rest}"))[0]
    return answers
