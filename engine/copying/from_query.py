"""Copy a table or a query, whole or from its position on."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from engine.copying import incremental, positions
from engine.copying.copy import Copy
from engine.copying.incremental import Increment
from engine.copying.positions import Kept, Position
from engine.copying.sources import HistorySource, HistoryStream, Source, WarehouseSource, blaming
from engine.copying.target import Target, find
from engine.loading.targets import is_empty
from engine.model.errors import NotFound
from engine.model.names import TableName
from engine.model.results import Result
from engine.model.time import SECOND
from engine.warehouse.connection import Connection


async def table_source(connection: Connection, warehouse: str, name: TableName) -> WarehouseSource:
    with blaming(warehouse):
        if (table := await connection.describe(name)) is None:
            raise NotFound(
                f'warehouse "{warehouse}" has no table or stream "{name}".',
                near=["FROM", name.name],
            )
        types = await connection.tables.types(table)
    return WarehouseSource(
        title=f'table "{name}"',
        columns=[(each.name, types[each.name]) for each in table.columns],
        key=table.primary_key,
        connection=connection,
        warehouse=warehouse,
        relation=connection.spell(table.name),
    )


async def query_source(connection: Connection, warehouse: str, query: str) -> WarehouseSource:
    with blaming(warehouse):
        columns = await connection.bulk.columns(query)
    return WarehouseSource(
        title="the query",
        columns=columns,
        connection=connection,
        warehouse=warehouse,
        relation=f"({query}\n)",
        query=query,
    )


@asynccontextmanager
async def entered(warehouse: str, block: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
    """Blame the source for a failure to begin a block, and not for those inside it."""
    async with AsyncExitStack() as stack:
        with blaming(warehouse):
            await stack.enter_async_context(block)
        yield


async def copy_rows(copy: Copy, source: WarehouseSource, now: int) -> Result:
    reading = entered(source.warehouse, source.connection.bulk.snapshot())
    target = await copy.prepare(source)
    if not copy.statement.options.incremental_by:
        async with reading:
            return await copy.write(source, target, copy.key_of(source, target, None))
    key, by = copy.key_of(source, target, "INCREMENTAL_BY"), _increment(copy, source, now)
    kept, old = await _position(copy, target, by)
    with blaming(source.warehouse):
        still_open = await incremental.open_transactions(
            source.connection, copy.connection, old, copy.notices
        )
    async with reading:
        with blaming(source.warehouse):
            new = await incremental.narrow(source, by, old, still_open)
        is_whole = not source.where
        result = await copy.write(source, target, key, is_whole=is_whole, newest_by=by.column)
    await kept.save(new, now)
    return result


async def copy_history(copy: Copy, stream: HistoryStream, now: int) -> Result:
    source = HistorySource(title="the history's query", columns=stream.columns, stream=stream)
    target = await copy.prepare(source)
    if not copy.statement.options.incremental_by:
        return await copy.write(source, target, copy.key_of(source, target, None))
    key, by = copy.key_of(source, target, "INCREMENTAL_BY"), _increment(copy, source, now)
    kept, old = await _position(copy, target, by)
    following = incremental.narrow_history(source, by, old)
    result = await copy.write(source, target, key, is_whole=old.floor is None, newest_by=by.column)
    await kept.save(following(), now)
    return result


def _increment(copy: Copy, source: Source, now: int) -> Increment:
    options, types = copy.statement.options, dict(source.columns)
    column = find(options.incremental_by or "", list(types), source.title)
    return Increment(column, types[column], options.lookback, now / SECOND, copy.zone)


async def _position(copy: Copy, target: Target, by: Increment) -> tuple[Kept, Position]:
    """A table that is empty, or has a new column to fill, gets all the rows again."""
    statement, connection, table = copy.statement, copy.connection, target.table
    if target.added or await is_empty(connection, table):
        await positions.forget(connection, table.name)
    source = str(statement.source_table or statement.source.text)
    kept = Kept(connection, table.name, statement.warehouse or "", source, by.column)
    old = await kept.hold()
    return kept, Position() if statement.options.force else old
