"""The functions that ask the warehouse about its tables and streams."""

from datetime import datetime

from engine.gates import partitions
from engine.gates.context import GateContext
from engine.gates.function import Function
from engine.gates.strings import above_zero
from engine.gates.values import to_text, to_whole
from engine.language.syntax.cursor import parse_name, parse_table
from engine.model.errors import HeadraceError, NotFound
from engine.model.names import TableName
from engine.model.time import to_datetime
from engine.streams import history, registry, status
from engine.warehouse.connection import Table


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


async def _witnesses(context: GateContext, text: str) -> list[registry.Entry]:
    streams = await _streams_on(context, text)
    if not streams:
        context.connection.notices.append(
            f'WARNING: table "{text}" has no stream, so its changes are not counted or timed.'
        )
    return streams


async def _table_exists(context: GateContext, text: str) -> bool:
    return await _find(context, text) is not None


async def _max_pt(context: GateContext, text: str) -> str:
    return await partitions.greatest(context.connection, await _table(context, text))


async def _partition_exists(context: GateContext, text: str, *values: str) -> bool:
    table = await _find(context, text)
    return table is not None and await partitions.exists(context.connection, table, values)


async def _latest_version(context: GateContext, text: str, nth: int = 1) -> int | None:
    version = await history.latest_version(await _witnesses(context, text))
    earlier = version - above_zero(nth, "the second argument") + 1
    return earlier if earlier > 0 else None


async def _latest_timestamp(context: GateContext, text: str, nth: int = 1) -> datetime | None:
    if above_zero(nth, "the second argument") > history.REMEMBERED:
        raise HeadraceError(f"only the latest {history.REMEMBERED} times of change are kept.")
    instants = await history.latest_instants(await _witnesses(context, text))
    return to_datetime(instants[nth - 1]) if nth <= len(instants) else None


async def _needs_build(context: GateContext, text: str) -> bool:
    streams = await _streams_on(context, text)
    return any([(await entry.survey()).behind for entry in streams])


async def _stream_has_data(context: GateContext, text: str) -> bool:
    stream = context.stream(parse_name(text, context.project))
    return await status.has_data(stream, context.connection)


FUNCTIONS = {
    "TABLE_EXISTS": Function(_table_exists, [to_text], context=True),
    "MAX_PT": Function(_max_pt, [to_text], context=True),
    "PARTITION_EXISTS": Function(_partition_exists, [to_text], context=True),
    "GET_LATEST_VERSION": Function(_latest_version, [to_text, to_whole], context=True),
    "GET_LATEST_TIMESTAMP": Function(_latest_timestamp, [to_text, to_whole], context=True),
    "TABLE_NEED_CDC_BUILD": Function(_needs_build, [to_text], context=True),
    "STREAM_HAS_DATA": Function(_stream_has_data, [to_text], context=True),
}
