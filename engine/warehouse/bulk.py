"""Read and write any number of rows, with their types, a batch at a time."""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.warehouse.connection import Connection, cleaning_up
from engine.warehouse.rows import Row, size_of
from engine.warehouse.types import Kind, TypedColumns

BATCH_BYTES = 256 << 10

#: Gives up to so many more rows, and none at the end.
Fetch = Callable[[int], Awaitable[Sequence[Row]]]
#: A batch to write, column by column. A value is None, an int, a float, text or bytes.
Cells = Mapping[str, Sequence[Any]]

_SINGLE = struct.Struct("f")


class Raw(Enum):
    """A form in which rows pass between two databases with no Python object for a value."""

    #: A line for each row, with tabs between values, backslash escapes, and \N for NULL.
    LINES = auto()
    #: The database's own binary form, which only the same types of the same database can take.
    BINARY = auto()


@dataclass(frozen=True, slots=True)
class RowStream:
    """A query's rows. The next batch is fetched only when it is asked for.

    A value has its kind's Python type, and an instant has a zone. An array is JSON text. JSON, an
    interval and a UUID are text, and so is a value that no Python type holds exactly.
    """

    columns: TypedColumns
    #: Gives about BATCH_BYTES of rows, and none at the end.
    next_batch: Callable[[], Awaitable[Sequence[Row]]]

    async def __aiter__(self) -> AsyncIterator[Sequence[Row]]:
        while batch := await self.next_batch():
            yield batch


def one_batch(rows: Iterable[Row]) -> list[Row]:
    """Take rows until they fill a batch. Any one of them may be far wider than those before."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + size_of(row)) >= BATCH_BYTES:
            break
    return batch


def as_single(value: float) -> float:
    """Round to the nearest 32-bit number. Raise OverflowError if there is none."""
    return float(_SINGLE.unpack(struct.pack("=f", value))[0])


def shortest_single(value: float) -> float:
    """Give the shortest decimal that stands for a 32-bit number, as people write it."""
    for digits in (6, 7, 8, 9) if math.isfinite(value) else ():
        with suppress(OverflowError):
            if as_single(short := float(f"{value:.{digits}g}")) == as_single(value):
                return short
    return value


class Bulk(ABC):
    """It needs a direct connection, since rows never pass through Temporal."""

    #: The forms of `read_raw` and of `write_raw`.
    reads_raw: ClassVar[tuple[Raw, ...]] = ()
    writes_raw: ClassVar[tuple[Raw, ...]] = ()
    #: Begins a transaction whose reads see one state, and that cannot write.
    begin_reading: ClassVar[str]

    def __init__(self, connection: Connection) -> None:
        if connection.is_remote:
            raise HeadraceError(
                "only workers can reach this warehouse, and they move rows in tasks alone. Put "
                "the COPY INTO in a task, or give the service a url for the warehouse."
            )
        self.connection = connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Have a block only read, and from one state of the database."""
        try:
            await self.connection.run(self.begin_reading)
            yield
        finally:
            with cleaning_up(), suppress(WarehouseError):
                await self.connection.rollback()

    @abstractmethod
    async def columns(self, query: str) -> TypedColumns:
        """Give the names and types of a query's columns."""

    @abstractmethod
    def read(
        self, query: str, columns: TypedColumns | None = None
    ) -> AbstractAsyncContextManager[RowStream]:
        """Read a query from one snapshot. The connection can do nothing else meanwhile.

        `columns` are the query's, if they are known. An array that is given there as OTHER comes
        in the database's own spelling.
        """

    async def numbered(self, query: str, name: str) -> str:
        """Give a query whose first column, `name`, has each row's place in another's order."""
        # It comes first, since one server sorts an unordered window by the column before it.
        return f"SELECT row_number() OVER () AS {name}, t.* FROM ({query}\n) AS t"

    def read_raw(
        self, query: str, columns: TypedColumns, form: Raw
    ) -> AbstractAsyncContextManager[AsyncIterable[bytes]]:
        raise NotImplementedError

    async def write(
        self, table: TableName, kinds: Mapping[str, Kind], batches: AsyncIterable[Cells]
    ) -> None:
        """Append rows in the open transaction, inside `Tables.writing`."""
        async for batch in batches:
            await self.insert(table, kinds, batch)

    async def write_raw(
        self, table: TableName, columns: Sequence[str], chunks: AsyncIterable[bytes], form: Raw
    ) -> int:
        """Append what `read_raw` gives, and count the rows."""
        raise NotImplementedError

    @abstractmethod
    async def insert(self, table: TableName, kinds: Mapping[str, Kind], columns: Cells) -> None:
        """Append one batch, in the form that `Types` describes."""
