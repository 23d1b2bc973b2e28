"""The functions that ask the warehouse about its tables, partitions and streams."""

from collections.abc import Sequence
from datetime import datetime

from engine.gates.function import Function, GateContext
from engine.gates.strings import above_zero
from engine.gates.values import to_text, to_whole
from engine.language.syntax.cursor import parse_name, parse_table
from engine.model.errors import HeadraceError, NotFound
from engine.model.names import TableName, quote
from engine.model.time import to_datetime
from engine.streams import history, registry, status
from engine.warehouse.connection import Column, Connection, Table

#: What MaxCompute's users call a partition column.
_USUAL_NAMES = ("ds", "pt", "dt")
_AT_ONCE = 200


async def _find(context: GateContext, text: str) -> Table | None:
    """`project.table` is MaxCompute's spelling."""
    name = parse_table(text, context.project)
    found = await context.connection.describe(name)
    if found is None and (name.schema or "").casefold() == context.project.casefold():
        return await context.connection.describe(TableName(name.name))
    return found


async def _table(context: GateContext, text: str) -> Table:
    table = await _find(context, text)
    if table is None:
        raise NotFound(f'table "{text[:200]}" does not exist.')
    return table


async def _streams_on(context: GateContext, text: str) -> list[registry.Entry]:
    return await registry.on_table(context.connection, (await _table(context, text)).name)


async def _streams_or_warn(context: GateContext, text: str) -> list[registry.Entry]:
    streams = await _streams_on(context, text)
    if not streams:
        context.connection.notices.append(
            f'WARNING: table "{text}" has no stream, so its changes are not counted or timed.'
        )
    return streams


async def _table_exists(context: GateContext, text: str) -> bool:
    return await _find(context, text) is not None


async def _latest_version(context: GateContext, text: str, nth: int = 1) -> int | None:
    version = await history.latest_version(await _streams_or_warn(context, text))
    earlier = version - above_zero(nth, "the second argument") + 1
    return earlier if earlier > 0 else None


async def _latest_timestamp(context: GateContext, text: str, nth: int = 1) -> datetime | None:
    if above_zero(nth, "the second argument") > history.REMEMBERED:
        raise HeadraceError(f"only the latest {history.REMEMBERED} times of change are kept.")
    instants = await history.latest_instants(await _streams_or_warn(context, text))
    return to_datetime(instants[nth - 1]) if nth <= len(instants) else None


async def _needs_build(context: GateContext, text: str) -> bool:
    streams = await _streams_on(context, text)
    return any([(await entry.survey()).behind for entry in streams])


async def _stream_has_data(context: GateContext, text: str) -> bool:
    stream = context.stream(parse_name(text, context.project))
    if context.connect is None or stream.warehouse.casefold() == context.warehouse.casefold():
        return await status.has_data(stream, context.connection)
    async with context.connect(stream.warehouse) as connection:
        return await status.has_data(stream, connection)


async def _max_pt(context: GateContext, text: str) -> str:
    """Give the alphabetically greatest value of the first partition column."""
    connection, table = context.connection, await _table(context, text)
    column = (await _partition_columns(connection, table))[0]
    value = connection.syntax.sortable_text(quote(column.name), column.type)
    # In a partition for a single value, any one row gives the greatest.
    queries = [
        f"(SELECT {value} FROM {name} LIMIT 1)"
        if bound.startswith("FOR VALUES IN") and "," not in bound
        else f"(SELECT max({value}) FROM {name})"
        for name, level, bound, _, _ in await connection.introspection.partitions(table)
        if level == 1
    ] or [f"(SELECT max({value}) FROM {table.name.sql})"]
    values = [each for each in await _select(connection, queries) if each is not None]
    if not values:
        raise HeadraceError(f'no partition of "{table.name}" holds data.')
    return str(max(values))


async def _partition_exists(context: GateContext, text: str, *values: str) -> bool:
    """Say whether rows have these values, or the table has a partition meant for them."""
    connection, table = context.connection, await _find(context, text)
    if table is None:
        return False
    columns = await _partition_columns(connection, table)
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
    if any(await _select(connection, bounds, f" FROM (SELECT {row}) AS wanted")):
        return True
    match = " AND ".join(f"{quote(column.name)} = {value}" for column, value in pairs)
    return bool(await connection.fetch(f"SELECT 1 FROM {table.name.sql} WHERE {match} LIMIT 1"))


async def _partition_columns(connection: Connection, table: Table) -> list[Column]:
    by_name = {column.name: column for column in table.columns}
    names = await connection.introspection.partition_columns(table)
    names = names or [name for name in by_name if name.lower() in _USUAL_NAMES]
    if not names:
        raise HeadraceError(
            f'"{table.name}" has no partition column. Create it with PARTITIONED BY (..), '
            "or call the column ds, pt or dt."
        )
    return [by_name[name] for name in names]


async def _select(connection: Connection, expressions: Sequence[str], rest: str = "") -> list[str]:
    answers: list[str] = []
    for first in range(0, len(expressions), _AT_ONCE):
        some = ", ".join(expressions[first : first + _AT_ONCE])
        answers += (await connection.fetch(f"SELECT {some}{rest}"))[0]
    return answers


FUNCTIONS = {
    "TABLE_EXISTS": Function(_table_exists, [to_text], context=True),
    "MAX_PT": Function(_max_pt, [to_text], context=True),
    "PARTITION_EXISTS": Function(_partition_exists, [to_text], context=True),
    "GET_LATEST_VERSION": Function(_latest_version, [to_text, to_whole], context=True),
    "GET_LATEST_TIMESTAMP": Function(_latest_timestamp, [to_text, to_whole], context=True),
    "TABLE_NEED_CDC_BUILD": Function(_needs_build, [to_text], context=True),
    "STREAM_HAS_DATA": Function(_stream_has_data, [to_text], context=True),
}
