"""The one protocol behind which every kind of warehouse sits."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import anyio

from engine.language.warehouse_syntax import Syntax
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.warehouse.databases import executor_of

if TYPE_CHECKING:
    from engine.loading.record.backend import RecordBackend
    from engine.streams.backend import StreamBackend
    from engine.warehouse.bulk import Bulk
    from engine.warehouse.executor import Executor
    from engine.warehouse.introspection import Introspection
    from engine.warehouse.outlet import Outlet
    from engine.warehouse.receipts import Receipts
    from engine.warehouse.tables import Tables

#: How long a cancelled statement has to stop before its connection is cut.
CLEANUP_SECONDS = 5
#: The SQLSTATE for a wait for a lock that was given up.
LOCK_TIMED_OUT = "55P03"
#: The codes of a transaction that lost to another: a serialization failure, and a deadlock.
CONFLICTS = ("40001", "40P01")
#: What one statement's notices may come to. Later ones are left out.
MAX_NOTICES = 1_000
MAX_NOTICE_CHARACTERS = 200_000

_NOTICES_CUT = "NOTICE: there were more notices, which were left out."


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: str  # as the warehouse spells it
    nullable: bool
    has_default: bool
    generated: bool
    #: MySQL leaves it out of `SELECT *`, and out of an INSERT that lists no columns.
    invisible: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    name: TableName  # as the warehouse's catalog spells it
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]
    is_view: bool


class NotReached(WarehouseError):
    """A statement did not start, because of what was sent with it or of its own syntax."""


class Connection(ABC):
    """One session in a warehouse. Cancelling a call stops its statement in the database.

    Every method raises WarehouseError, never a driver's error.
    """

    #: Its key in DATABASES.
    dialect: ClassVar[str]
    #: A worker holds it, so that each call is a round trip through Temporal.
    is_remote: ClassVar[bool] = False
    #: A pooler lends the server's session to others between transactions.
    is_pooled: ClassVar[bool] = False

    def __init__(self) -> None:
        #: What the server has said besides results. Whoever shows them clears the list.
        self.notices: list[str] = []
        #: Names the session in the warehouse's own monitoring.
        self.session_id = ""
        #: Tells it from a later session with the same id. Empty if it cannot be ended from outside.
        self.session_origin = ""
        #: Which other files on the service's machine the borrower's statements may open.
        self.may_open: Callable[[Path], bool] = lambda path: False
        #: Makes transactions refuse a procedure's COMMIT, on a warehouse that would allow it.
        self.forbids_commits = False
        #: Makes `show` read a result to its end, keep its first rows and count the others.
        self.previews = False
        #: Makes `show` hand a long result's rows over as they come, and return only the rest.
        self.outlet: Outlet | None = None
        self._savepoints = 0

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    @abstractmethod
    def is_closed(self) -> bool: ...

    @property
    def reads_backslashes(self) -> bool:
        """Whether a backslash in a string is an escape, which may depend on the session."""
        return False

    @cached_property
    def executor(self) -> "Executor":
        return executor_of(self.dialect)

    @cached_property
    def syntax(self) -> Syntax:
        return self.executor.syntax

    @property
    def receipts(self) -> "Receipts":
        return self.executor.receipts(self)

    @property
    def bulk(self) -> "Bulk":
        return self.executor.bulk(self)

    @property
    def tables(self) -> "Tables":
        return self.executor.tables(self)

    @property
    def introspection(self) -> "Introspection":
        return self.executor.introspection(self)

    @property
    def records(self) -> "RecordBackend":
        return self.executor.records(self)

    @property
    def streams(self) -> "StreamBackend[Any]":
        if self.executor.streams is None:
            raise HeadraceError(self.executor.why_no_streams)
        return self.executor.streams(self)

    @abstractmethod
    async def execute(self, sql: str, *args: Any) -> int | None:
        """Run a statement of ours, with `$1` for its first argument. Return any row count."""

    async def run(self, sql: str) -> int | None:
        """Run a user's statement as it is written, and count its rows without keeping them."""
        return await self.execute(sql)

    @abstractmethod
    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        """Run a query of ours, whose answer is known to be small."""

    async def query(self, sql: str, limit: int) -> Result:
        """Run a user's query for our own use. More than `limit` rows is an error."""
        result = await self.show(sql, limit)
        return replace(result, rows=list(result.rows))

    @abstractmethod
    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        """Run a user's statement for the user to see. A result past a limit changes nothing.

        Many rows wait on disk. A value that no Python type holds exactly is the warehouse's text.
        """

    @abstractmethod
    async def describe(self, table: TableName) -> Table | None: ...

    async def with_standard_types(self, table: Table) -> Table:
        return await self.executor.types.standardise(self, table)

    def literal(self, value: str | int | float | bool | None) -> str:
        return self.syntax.literal(value)

    def spell(self, table: TableName) -> str:
        return self.syntax.spell(table)

    def own_table(self, name: str) -> str:
        return self.syntax.own_table(name)

    @abstractmethod
    async def has_own_table(self, name: str) -> bool: ...

    @abstractmethod
    async def create_own_table(self, name: str, columns: str) -> None:
        """Create one of Headrace's tables unless it is there; safe when others do it too."""

    @abstractmethod
    async def configure(self, settings: Mapping[str, str]) -> None:
        """Apply `TimeZone` and `application_name`, as far as this warehouse has them."""

    @abstractmethod
    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        """Open a transaction that will write. With `snapshot`, all its reads see one state.

        `first` is run at once, in the same round trip where that is possible, and its row count
        is returned.
        """

    @abstractmethod
    async def commit(self, *, last: bool = False) -> None:
        """Commit. With `last`, the session may be reset in the same round trip, so an error
        then leaves it open whether the commit happened."""

    @property
    def can_commit_at_once(self) -> bool:
        return False

    async def commit_at_once(self, first: str, sql: str) -> int | None:
        """Send BEGIN, `first`, `sql` and the last COMMIT in one round trip. Count `sql`'s rows.

        Raise NotReached if the server stopped before `sql`, and so did nothing.
        """
        raise NotImplementedError

    @abstractmethod
    async def rollback(self) -> None:
        """Roll back, once any cancelled statement has stopped. No transaction need be open."""

    @abstractmethod
    async def has_state(self) -> bool:
        """Say whether the session is known to hold something that another would lack."""

    @abstractmethod
    async def reset(self) -> bool:
        """Undo all that the borrower did to the session, or return False if that cannot be done."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def interrupt(self) -> None:
        """Ask the warehouse to stop the statement that another asyncio task is waiting for.

        That call then fails, or succeeds if it was too late. So, unlike cancelling the call, this
        leaves no doubt whether the statement took effect.
        """

    def take_kept_writes(self) -> bool:
        """Say whether a rollback has left writes in place since this was last asked."""
        return False

    async def end_session(self, session_id: str, origin: str) -> None:
        """End another session of this login's, if it is still there."""
        raise NotImplementedError

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[None]:
        """Make a block atomic. Inside an open transaction it is a savepoint."""
        # On MySQL a savepoint replaces an outer one of the same name.
        nested = f"SAVEPOINT headrace_{self._savepoints}" if self.in_transaction else None
        await (self.execute(nested) if nested else self.begin(snapshot=snapshot))
        self._savepoints += 1
        try:
            yield
            await (self.execute(f"RELEASE {nested}") if nested else self.commit())
        except BaseException:
            await self._undo(nested)
            raise
        finally:
            self._savepoints -= 1

    def _note(self, notice: str) -> None:
        notices = self.notices
        if notices[-1:] != [_NOTICES_CUT]:
            full = len(notices) >= MAX_NOTICES or sum(map(len, notices)) > MAX_NOTICE_CHARACTERS
            notices.append(_NOTICES_CUT if full else notice)

    async def _undo(self, nested: str | None) -> None:
        with cleaning_up():
            try:
                if nested and self.in_transaction:
                    await self.execute(f"ROLLBACK TO {nested}")
                    await self.execute(f"RELEASE {nested}")
                else:
                    await self.rollback()
            except WarehouseError:
                await self.close()


def too_many_rows(limit: int) -> HeadraceError:
    return WarehouseError(f"the result has more than {limit:,} rows. Add a LIMIT or a filter.")


def cleaning_up() -> anyio.CancelScope:
    """Let a block run although its task has been cancelled, for up to CLEANUP_SECONDS."""
    return anyio.move_on_after(CLEANUP_SECONDS, shield=True)
