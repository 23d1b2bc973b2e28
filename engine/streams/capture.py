"""One stream's objects in its warehouse. Each database that has streams has a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    contextmanager,
    nullcontext,
)
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.streams.layout import COUNTED, FORMAT, NO_BOUND, ONCE, Field, Layout, Shape
from engine.warehouse.connection import LOCK_TIMED_OUT, Connection

T = TypeVar("T")

REGISTRY = "streams"

#: How long a statement that someone waits for keeps asking for the locks that it needs.
PATIENCE = 60
_TABLES_PER_QUERY = 200
TRIGGERS_WERE_MISSING = "its triggers were dropped or disabled, so changes may be missing"


def in_use() -> WarehouseError:
    return WarehouseError(
        "another transaction is using the stream or its table. Try again once it has ended.",
        LOCK_TIMED_OUT,
    )


@contextmanager
def suppress_codes(*codes: str) -> Iterator[None]:
    """End a block quietly at an error with one of these SQLSTATEs, or classes of them."""
    try:
        yield
    except WarehouseError as error:
        if not (error.code or "").startswith(codes):
            raise


def unless_in_use() -> AbstractContextManager[None]:
    """Leave a block's work for later if it gave up waiting for a lock."""
    return suppress_codes(LOCK_TIMED_OUT)


def snapshot_read(connection: Connection) -> AbstractAsyncContextManager[None]:
    """Read change tables at REPEATABLE READ, where the database has that level.

    Where the default is SERIALIZABLE, a read's predicate locks could abort a writer.
    """
    alone = connection.streams.reads_in_snapshot and not connection.in_transaction
    return connection.transaction(snapshot=True) if alone else nullcontext()


async def snapshot_fetch(connection: Connection, sql: str) -> list[tuple[Any, ...]]:
    async with snapshot_read(connection):
        return await connection.fetch(sql)


async def have_rows(connection: Connection, tables: Sequence[str]) -> list[bool]:
    """Say of each table whether it has any row, in few queries."""
    found: list[bool] = []
    for first in range(0, len(tables), _TABLES_PER_QUERY):
        some = tables[first : first + _TABLES_PER_QUERY]
        tests = ", ".join(f"(SELECT 1 FROM {table} LIMIT 1)" for table in some)
        [row] = await snapshot_fetch(connection, f"SELECT {tests}")
        found += map(bool, row)
    return found


class Capture(ABC):
    """Triggers write row images to a change table, and a view presents them.

    The view reads the change table and the registry alone, so it never stands in the way of a
    change to the source table.
    """

    #: SQL for the database's clock, in microseconds.
    now: ClassVar[str]

    def __init__(self, connection: Connection, stream_id: str) -> None:
        self.connection = connection
        self.id = stream_id
        self.changes = self.own("changes")
        self.registry = connection.own_table(REGISTRY)
        self.this_stream = f"{self.registry} WHERE id = '{stream_id}'"
        #: SQL for how much the waiting changes add to the table's version.
        self.counted = f"(SELECT coalesce(sum({COUNTED}), 0) FROM {self.changes})"

    def own(self, part: str) -> str:
        return self.connection.own_table(f"stream_{self.id}_{part}")

    async def run(self, *statements: str) -> None:
        for statement in statements:
            await self.connection.execute(statement)

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(sql, *args)

    async def fetch_int(self, sql: str) -> int:
        [(number,)] = await self.connection.fetch(sql)
        return int(number)

    async def has_images(self, where: str = "TRUE") -> bool:
        return bool(await self.fetch(f"SELECT 1 FROM {self.changes} WHERE {where} LIMIT 1"))

    async def fits(self, layout: Layout) -> bool:
        """Say whether the table, its triggers and the view are all as the layout has them."""
        table = layout.shape.table
        return (
            await self.locate(layout) == (table, True) and await self.inspect(table) == layout.shape
        )

    def past(self) -> Self:
        """Give the place where a replaced stream's changes wait, for its successor to copy."""
        return type(self)(self.connection, f"{self.id}_past")

    def own_name(self, part: str) -> TableName:
        """Name the table that `own` spells."""
        return TableName(f"_headrace_stream_{self.id}_{part}")

    async def has_registry(self) -> bool:
        return await self.connection.has_own_table(REGISTRY)

    @abstractmethod
    async def place_view(self, view: TableName) -> TableName:
        """Say where a view of this name would go, or refuse it if the name is taken."""

    @abstractmethod
    async def inspect(self, table: TableName) -> Shape | None:
        """Describe a table, or refuse it if its changes cannot be captured."""

    @abstractmethod
    async def locate(self, layout: Layout) -> tuple[TableName | None, bool]:
        """Find the table that has all the triggers, and say whether the view is there."""

    @abstractmethod
    async def reshaping(self, work: Callable[[], Awaitable[T]], seconds: float) -> T:
        """Do `work` atomically. It gives way to the application, and tries for `seconds`."""

    @abstractmethod
    async def sees_snapshot(self) -> bool:
        """Say whether the open transaction cannot see what others commit meanwhile."""

    async def lock(self, table: str, *, exclusive: bool) -> None:  # noqa: B027
        """Block DDL on a table, or with `exclusive` all other use, until the transaction ends.

        This does nothing where there is only one writer, or where our own DDL would end the lock.
        """

    async def lock_entry(self) -> bool:
        """Lock the stream's row in the registry, and say whether there is one."""
        touch = f"UPDATE {self.registry} SET opened = opened WHERE id = '{self.id}'"
        return bool(await self.connection.execute(touch))

    @abstractmethod
    async def create_changes(self, layout: Layout) -> None: ...

    @abstractmethod
    async def seed(self, layout: Layout) -> int:
        """Record every row of the source table as inserted, and return how many there are."""

    @abstractmethod
    async def copy_changes(self, source: Self, theirs: Layout, layout: Layout, where: str) -> None:
        """Start with some of the images that wait in another stream on the table."""

    def without_view(
        self, layout: Layout, renamed: dict[str, str]
    ) -> AbstractAsyncContextManager[None]:
        """Free the view's name for a block that creates it anew, with some columns `renamed`."""
        return nullcontext()

    @abstractmethod
    async def claim(self, upto: int | None) -> str:
        """Fix which changes the view shows, within any `upto`. Give SQL for its new `upto`."""

    async def mark(self, upto: int | None) -> int:
        """As `claim`, but so that it holds after the commit. Give the new `upto`."""
        return await self.fetch_int(f"SELECT {await self.claim(upto)}")

    async def unmark(self) -> None:  # noqa: B027
        """Undo whatever `mark` did besides giving an `upto`."""

    async def open_marked(self) -> None:
        """Claim the marked changes in the open transaction, which holds the stream."""
        await self.run(f"UPDATE {self.registry} SET opened = 1 WHERE id = '{self.id}'")

    def in_order(self, layout: Layout, upto: int | None) -> tuple[str, str]:
        """Give a relation `t` and any ORDER BY for an append-only batch's rows, oldest first."""
        return self.connection.spell(layout.view), ""

    def taken(self, upto: int | None) -> str:
        """Give a FROM and its WHERE for the changes that a consumer has claimed."""
        return f"{self.changes} WHERE _n < {upto}"

    async def count(self, where: str = ONCE) -> int:
        """Count the changes that wait or, with `where`, some of their images."""
        return await self.fetch_int(f"SELECT count(*) FROM {self.changes} WHERE {where}")

    async def remove_taken(self, upto: int | None) -> None:
        await self.run(f"DELETE FROM {self.taken(upto)}")

    async def blind_spots(self, layout: Layout) -> list[str]:
        """Warn of changes to this particular table that will not be captured."""
        return []

    async def tidy(self, over_bytes: int) -> None:  # noqa: B027
        """Free the space of consumed changes, where the database does not do so by itself."""

    @abstractmethod
    def timestamp(self, instant: str) -> str:
        """Give SQL that shows microseconds as the database's kind of timestamp."""


class AtomicCapture(Capture):
    """On a database whose DDL is transactional, a stream is rebuilt whole, by shared code."""

    async def claim(self, upto: int | None) -> str:
        # A stream that still has its initial rows to show is already bounded to those.
        return str(upto or await self.cut())

    def bound(self) -> str:
        """Give SQL over the stream's row in the registry, for the `_n` at which its view ends."""
        return f"coalesce(upto, {NO_BOUND})"

    @abstractmethod
    async def attach(self, layout: Layout) -> None:
        """Make the triggers fit the layout."""

    @abstractmethod
    async def detach(self) -> None:
        """Remove the triggers and their helper objects."""

    @abstractmethod
    async def cut(self) -> str:
        """Give SQL for a bound on `_n` that will hold just the changes that are visible now."""

    @abstractmethod
    def value(self, each: Field, layout: Layout) -> str:
        """Give SQL for a column's value in the change table."""

    @abstractmethod
    def image(self, fields: Sequence[Field]) -> str:
        """Give SQL by which equal rows group together, whatever their types."""

    @abstractmethod
    def digest(self, fields: Sequence[Field]) -> str:
        """Give SQL for text that stands for these values, alike in every session."""


class Survey(NamedTuple):
    """How a stream's table now compares with its layout."""

    #: The table as it is now, or None if it is gone.
    shape: Shape | None
    #: That table has the stream's triggers.
    attached: bool
    #: The stream must be rebuilt before it is read.
    behind: bool
    #: Why changes may be missing, if the layout does not record it yet.
    gap: str | None = None

    def applied_to(self, old: Layout) -> Layout:
        """Give the layout for the table as it is now."""
        assert self.shape
        first = old.first_name or old.shape.table
        first_name = first if first != self.shape.table else None
        layout = replace(old, shape=self.shape, first_name=first_name, format=FORMAT)
        return layout.with_gap(self.gap)


async def find_table(capture: Capture, layout: Layout) -> Survey:
    """A stream follows a renamed table until another table takes the name that it had.

    `behind` covers the triggers, the view and the format. The caller compares the shapes.
    """
    holder, has_view = await capture.locate(layout)
    for name in dict.fromkeys(filter(None, (layout.first_name, layout.shape.table))):
        if name == holder:
            break
        # A view under the old name is how a migration keeps old clients working.
        found = await capture.connection.describe(name)
        if found and found.name == holder:  # the name differs in letter case alone
            break
        if found and not found.is_view:
            taken = f'another table has taken the name "{name}", and its rows were not captured'
            gap = taken if holder else TRIGGERS_WERE_MISSING
            return Survey(await capture.inspect(name), attached=False, behind=True, gap=gap)
    shape = await capture.inspect(holder) if holder else None
    if shape is None:
        return Survey(None, attached=False, behind=False)
    return Survey(shape, attached=True, behind=not has_view or layout.format < FORMAT)


def table_is_gone(layout: Layout) -> HeadraceError:
    return HeadraceError(
        f'stream "{layout.name}" is stale: its table "{layout.shape.table}" no longer exists. '
        "Create the table again, or drop the stream."
    )
