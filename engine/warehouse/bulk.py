"""Read and write any number of rows, with their types, a batch at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import simplejson
from anyio import to_thread

from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.warehouse.connection import Connection, Table
from engine.warehouse.rows import Row, size_of
from engine.warehouse.types import ColumnType, Kind, kind_of

_BATCH_BYTES = 1 << 20
_MAX_BATCH_ROWS = 10_000

#: Gives up to so many more rows, and none at the end.
Fetch = Callable[[int], Awaitable[Sequence[Row]]]
TypedColumns = list[tuple[str, ColumnType]]


@dataclass(frozen=True, slots=True)
class RowStream:
    """A query's rows. The next batch is fetched only when it is asked for.

    A value has its kind's Python type, and an instant has a zone. JSON is text, and so is a value
    that no Python type holds exactly.
    """

    columns: TypedColumns
    _fetch: Fetch

    async def __aiter__(self) -> AsyncIterator[Sequence[Row]]:
        count = 1  # the width of the rows is not known yet
        while batch := await self._fetch(count):
            yield batch
            fitting = _BATCH_BYTES // max(map(size_of, batch[:: len(batch) // 20 + 1]))
            count = max(min(fitting, 10 * count, _MAX_BATCH_ROWS), 1)


class Bulk(ABC):
    """It needs a direct connection, since rows never pass through Temporal."""

    def __init__(self, connection: Connection) -> None:
        if connection.is_remote:
            raise HeadraceError("moving rows in bulk needs the warehouse's URL in this config.")
        self.connection = connection

    @abstractmethod
    def read(self, query: str) -> AbstractAsyncContextManager[RowStream]:
        """Read a query from one snapshot. The connection can do nothing else meanwhile."""

    async def write(
        self, table: Table, columns: Sequence[str], batches: AsyncIterable[Sequence[Row]]
    ) -> int:
        """Append rows such as `read` gives, all of them or none, and count them."""
        table = await self.connection.with_standard_types(table)
        declared = {column.name: column.type for column in table.columns}
        kinds, count = {name: kind_of(declared[name]) for name in columns}, 0

        def by_column(batch: Sequence[Row]) -> dict[str, list[Any]]:
            values = zip(columns, zip(*batch, strict=True), strict=True)
            return {name: list(map(self._cell, each)) for name, each in values}

        async with self.connection.transaction(), self._strict():
            async for batch in batches:
                if batch:
                    await self.insert(table.name, kinds, await to_thread.run_sync(by_column, batch))
                    count += len(batch)
        return count

    @abstractmethod
    async def insert(
        self, table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        """Append one batch, given column by column in the form that `Types` describes."""

    def _strict(self) -> AbstractAsyncContextManager[None]:
        """Have the database refuse a value that does not fit."""
        return nullcontext()

    def _cell(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bytes | int):
            return int(value) if isinstance(value, bool) else value
        if isinstance(value, float):
            executor = self.connection.executor
            if not (executor.types.has_non_finite or math.isfinite(value)):
                raise WarehouseError(f"{executor.title} cannot store {value}.", "22003")
            return value
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC)
        return simplejson.dumps(value) if isinstance(value, list | dict) else str(value)
