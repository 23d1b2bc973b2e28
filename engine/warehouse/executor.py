"""What a database's package gives the rest of Headrace."""

from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from engine.language.body import Body
from engine.language.warehouse_syntax import Syntax
from engine.model.errors import HeadraceError, OutcomeUnknown
from engine.model.results import RunWarning
from engine.model.tasks import TaskDef
from engine.warehouse.bulk import Bulk
from engine.warehouse.connection import Connection
from engine.warehouse.introspection import Introspection
from engine.warehouse.receipts import Receipts
from engine.warehouse.tables import Tables
from engine.warehouse.types import TypedColumns, Types
from watchers.tables.stamps import Stamps

if TYPE_CHECKING:
    from engine.loading.loader import Loader
    from engine.loading.record.backend import RecordBackend
    from engine.streams.backend import StreamBackend
    from engine.streams.listing import Listing

#: Takes a query, its columns, a delimiter and the zone for instants. Gives CSV, in whole rows.
ReadCsv = Callable[
    [Connection, str, TypedColumns, str, tzinfo], AbstractAsyncContextManager[AsyncIterable[bytes]]
]


class BodyGuard:
    """Checks one attempt's body for what this database could get wrong without an error."""

    def __init__(self, task: TaskDef, body: Body) -> None:
        self._task = task
        self._body = body

    async def check(self, connection: Connection) -> None:
        """Refuse the task before its gate is evaluated."""

    def watching(
        self, connection: Connection, unguarded: Callable[[], Awaitable[None]] | None
    ) -> AbstractAsyncContextManager[None]:
        """Wrap the body's transaction. `unguarded` is awaited if a crash would leave a doubt."""
        return nullcontext()

    def doubt(self, failure: HeadraceError) -> OutcomeUnknown | None:
        """Give the error for a failed attempt that must not be retried unasked."""
        return None

    def warnings(self) -> list[RunWarning]:
        """Give the warnings for a body that has committed."""
        return []


@dataclass(frozen=True, slots=True, kw_only=True)
class Executor:
    """One kind of database: a class for each concern, and what it can and cannot do."""

    #: Its name in messages.
    title: str
    #: Opens a connection to a file or a URL.
    connect: Callable[[Any], Awaitable[Connection]]
    syntax: Syntax
    types: Types
    receipts: type[Receipts]
    bulk: type[Bulk]
    tables: type[Tables]
    introspection: type[Introspection]
    listing: type["Listing"]
    loader: type["Loader"]
    records: type["RecordBackend"]
    #: Writes the queries of table events.
    stamps: type[Stamps]
    #: None if it cannot capture changes. `why_no_streams` then tells users why.
    streams: type["StreamBackend[Any]"] | None
    why_no_streams: str = ""
    #: For a database in a file, the suffixes of the files that it keeps beside that one.
    side_files: tuple[str, ...] = ()
    #: It locks its file for one process, and any other opening of it there would drop the lock.
    holds_file: bool = False

    #: None if its server cannot write an export's CSV itself.
    read_csv: ReadCsv | None = None
    body_guard: type[BodyGuard] = BodyGuard
    #: The codes of the error that ends an interrupted statement.
    interrupt_codes: tuple[str, ...]
    #: Some of its tables keep their writes when a transaction rolls back.
    may_keep_writes: bool = False
    #: A write to a row that another transaction has changed fails, where others would wait.
    is_optimistic: bool = False
