"""The rows that a copy reads: a warehouse's table, stream or query, or a query of the history."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from engine.model.errors import HeadraceError, WarehouseError
from engine.runtime.pump import Put, pumped
from engine.warehouse.bulk import Raw, RowStream
from engine.warehouse.connection import Connection, Table
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType, Kind, TypedColumns
from watchers.tables.stamps import Spelling


@dataclass(frozen=True, slots=True)
class HistoryStream(RowStream):
    #: Lets it leave out the rows that are below a floor in the column at some place. A time's
    #: floor is in seconds since 1970. Call it before the first batch.
    skip_below: Callable[[int, float], None]


#: Reads a query of the history, as far as the `Access` that is given may see it.
HistoryReader = Callable[[str, Any], AbstractAsyncContextManager[HistoryStream]]
#: The last column of a stream's changes: 1 for a row that is deleted, and otherwise 0.
DELETED = "_headrace_deleted"

_T = TypeVar("_T")


class SourceError(HeadraceError):
    """It is no WarehouseError, which would be taken for one of the target's."""

    def __init__(self, warehouse: str, cause: WarehouseError) -> None:
        super().__init__(f'reading warehouse "{warehouse}" failed: {cause.message}')
        self.code = cause.code


@contextmanager
def blaming(warehouse: str) -> Iterator[None]:
    try:
        yield
    except WarehouseError as error:
        raise SourceError(warehouse, error) from None


@dataclass(kw_only=True)
class Source(ABC):
    #: What it is, in a message.
    title: str
    #: With the types that a new table's columns get.
    columns: TypedColumns
    #: The columns that identify a row.
    key: tuple[str, ...] = ()
    #: A constraint keeps two rows from having the same key.
    trusts_key: bool = True
    #: Columns of a stream's own, which are copied only to a table that has them.
    optional: tuple[str, ...] = ()
    #: Its rows end with DELETED.
    has_deletes: bool = False
    #: It is a standard stream, in which an update is a delete and an insert.
    is_net_change: bool = False
    #: Of two rows with one key, the later counts, or that with more in this column.
    is_ordered: bool = False
    newest_by: str = ""
    #: How that column spells time, if it does so in text.
    newest_as: Spelling | None = None
    connection: Connection | None = None
    #: Holds its snapshot, and the locks that go with it.
    reading: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def release(self) -> None:
        """Call this once its rows have been read, so that its application waits no longer."""
        await self.reading.aclose()

    async def collation(self, column: str) -> str | None:
        return None

    async def as_read(self, places: Sequence[int]) -> TypedColumns:
        """Give the types in which the values of some columns come, and then that of DELETED."""
        return [self.columns[place] for place in places]

    @abstractmethod
    def rows(
        self, places: Sequence[int], columns: TypedColumns
    ) -> AbstractAsyncContextManager[AsyncIterable[Sequence[Row]]]:
        """Read some columns. It may be done again, after a failure."""

    def raw(
        self, places: Sequence[int], columns: TypedColumns, form: Raw
    ) -> AbstractAsyncContextManager[AsyncIterable[bytes]]:
        raise NotImplementedError


@dataclass(kw_only=True)
class WarehouseSource(Source):
    connection: Connection
    warehouse: str
    #: What follows FROM, where it is called `t`.
    relation: str
    #: The user's own, if the relation is one.
    query: str | None = None
    #: What follows that, and what follows WHERE.
    join: str = ""
    where: str = ""
    #: Ends the query, if the order of the rows matters.
    order: str = ""
    #: SQL for DELETED.
    deleted: str = ""
    #: The table whose rows they are.
    table: Table | None = None

    async def collation(self, column: str) -> str | None:
        if self.table is None or column not in {each.name for each in self.table.columns}:
            return None
        with blaming(self.warehouse):
            return await self.connection.tables.collation(self.table, column)

    async def as_read(self, places: Sequence[int]) -> TypedColumns:
        """A stream's view may have wider types than its table. They still hold the same values."""
        declared = await super().as_read(places)
        if self.query is not None:
            return declared
        with blaming(self.warehouse):
            found = await self.connection.bulk.columns(self._select(places))
        narrowed = (
            _narrowed(new, old) for (_, new), (_, old) in zip(found, declared, strict=False)
        )
        return [*zip((name for name, _ in declared), narrowed, strict=True), *found[len(places) :]]

    def rows(
        self, places: Sequence[int], columns: TypedColumns
    ) -> AbstractAsyncContextManager[AsyncIterable[Sequence[Row]]]:
        return self.read(self._select(places), columns)

    def read(
        self, query: str, columns: TypedColumns
    ) -> AbstractAsyncContextManager[AsyncIterable[Sequence[Row]]]:
        return self._ahead(self.connection.bulk.read(query, columns))

    def raw(
        self, places: Sequence[int], columns: TypedColumns, form: Raw
    ) -> AbstractAsyncContextManager[AsyncIterable[bytes]]:
        return self._ahead(self.connection.bulk.read_raw(self._select(places), columns, form))

    def _select(self, places: Sequence[int]) -> str:
        if self.query and not self.where and list(places) == list(range(len(self.columns))):
            return self.query
        spell = self.connection.syntax.name
        values = [f"t.{spell(self.columns[place][0])}" for place in places]
        values += [f"{self.deleted} AS {DELETED}"] * self.has_deletes
        where = f"{self.join} WHERE {self.where}" if self.where else ""
        return f"SELECT {', '.join(values)} FROM {self.relation} t{where}{self.order}"

    def _ahead(
        self, reading: AbstractAsyncContextManager[AsyncIterable[_T]]
    ) -> AbstractAsyncContextManager[AsyncIterable[_T]]:
        async def produce(put: Put[_T]) -> None:
            with blaming(self.warehouse):
                async with reading as items:
                    async for item in items:
                        await put(item)

        return pumped(produce)


@dataclass(kw_only=True)
class HistorySource(Source):
    stream: HistoryStream
    #: Says whether a whole row is wanted.
    keeps: Callable[[Row], bool] = lambda row: True

    @asynccontextmanager
    async def rows(
        self, places: Sequence[int], columns: TypedColumns
    ) -> AsyncIterator[AsyncIterable[Sequence[Row]]]:
        """With no key of its own and no raw form, it is never read twice."""

        async def batches() -> AsyncIterator[Sequence[Row]]:
            async for batch in self.stream:
                yield [[row[place] for place in places] for row in batch if self.keeps(row)]

        yield batches()


def _narrowed(found: ColumnType, declared: ColumnType) -> ColumnType:
    if (found.kind, declared.kind) == (Kind.TEXT, Kind.JSON):
        return declared
    if found.kind is not declared.kind:
        return found
    scale = declared.scale if found.kind is not Kind.FLOAT else found.scale
    return replace(found, length=declared.length, scale=scale)
