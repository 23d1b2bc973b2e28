"""MaxCompute's partitions, on databases that have other kinds or none."""

from collections.abc import Sequence

from engine.model.errors import HeadraceError
from engine.model.names import quote
from engine.warehouse.connection import Column, Connection, Table

#: What MaxCompute's users call a partition column.
_USUAL_NAMES = ("ds", "pt", "dt")
_AT_ONCE = 200


async def greatest(connection: Connection, table: Table) -> str:
    """Give the alphabetically greatest value of the first partition column."""
    column = (await _columns(connection, table))[0]
    value = connection.syntax.sortable_text(quote(column.name), column.type)
    # One row speaks for a partition that holds a single value.
    queries = [
        f"(SELECT {value} FROM {name} LIMIT 1)"
        if bound.startswith("FOR VALUES IN") and "," not in bound
        else f"(SELECT max({value}) FROM {name})"
        for name, level, bound, _, _ in await connection.introspection.partitions(table)
        if level == 1
    ] or [f"(SELECT max({value}) FROM {table.name.sql})"]
    values = [each for each in await _answers(connection, queries) if each is not None]
    if not values:
        raise HeadraceError(f'no partition of "{table.name}" holds data.')
    return str(max(values))


async def exists(connection: Connection, table: Table, values: Sequence[str]) -> bool:
    """Say whether rows have these values, or the table has a partition meant for them."""
    columns = await _columns(connection, table)
    if len(values) > len(columns):
        names = ", ".join(column.name for column in columns)
        raise HeadraceError(
            f'"{table.name}" is partitioned by {names}, but {len(values)} values are given.'
        )
    pairs = [(column, connection.literal(v)) for column, v in zip(columns, values, strict=False)]
    bounds = [
        test
        for _, _, bound, test, depth in await connection.introspection.partitions(table)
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
    names = await connection.introspection.partition_columns(table)
    names = names or [name for name in by_name if name.lower() in _USUAL_NAMES]
    if not names:
        raise HeadraceError(
            f'"{table.name}" has no partition column. Create it with PARTITIONED BY (..), '
            "or call the column ds, pt or dt."
        )
    return [by_name[name] for name in names]


async def _answers(connection: Connection, expressions: Sequence[str], rest: str = "") -> list[str]:
    answers: list[str] = []
    for first in range(0, len(expressions), _AT_ONCE):
        some = ", ".join(expressions[first : first + _AT_ONCE])
        answers += (await connection.fetch(f"SELECT {some}{rest}"))[0]
    return answers
