"""What streams ask of a database as a whole. Each one that has streams has a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Generic, TypeVar

from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.sql import Sql
from engine.language.syntax.lexer import Token
from engine.model.names import TableName
from engine.model.results import Finding
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.capture import PATIENCE, AtomicCapture, Capture, Survey, find_table
from engine.streams.hidden_reads import HiddenReads
from engine.streams.layout import Layout
from engine.streams.references import Reference, writes
from engine.streams.registry import Entry
from engine.streams.signals import Signals
from engine.streams.starting import Start
from engine.streams.view import create_view
from engine.warehouse.connection import Connection

#: None of our own transactions waits for anything but the server, so this long is no pause.
SILENCE_SECONDS = 10
_RUNS_CODE = frozenset(
    "CALL DO EXECUTE EXPLAIN FETCH LOAD MOVE SELECT TABLE TRUNCATE VALUES WITH (".split()  # noqa: SIM905
)
C = TypeVar("C", bound=Capture)
#: Finishes a new stream once its first transaction has committed. Gives the changes discarded.
Finish = Callable[[], Awaitable[int]]


class StreamBackend(ABC, Generic[C]):
    """Creates, follows, audits and drops streams. A `Capture` is the objects of one of them."""

    capture: Callable[[Connection, str], C]
    hidden_reads: type[HiddenReads]
    signals: type[Signals]
    registry_columns = registry.COLUMNS
    #: Selects the names of our own tables, and ends with that column, ready for a test.
    own_tables: str
    #: Selects the kind, schema, name and text of the views called {views} and the routines called
    #: {routines}, and whether the name finds it without the schema.
    definitions: str
    has_schemas_and_routines = True
    #: A transaction that writes keeps every other writer out.
    has_one_writer = False
    #: Nothing holds a table's definition still. So a consumer claims the changes before it looks
    #: at the table, or it could claim one that was written after an ALTER that it has not followed.
    claims_first = False
    #: Its change tables are read at REPEATABLE READ.
    reads_in_snapshot = False
    #: Following takes several transactions, so it is done before the one that makes a stream.
    follows_first = False
    #: A TRUNCATE fires no trigger, so `around` must see it.
    watches_truncate = False

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def survey(self, capture: C, layout: Layout) -> Survey:
        found = await self._find_table(capture, layout)
        if found.shape is None:
            return found
        behind = found.behind or found.shape != layout.shape
        if layout.as_text and not behind:
            behind = not await capture.has_images()
        return found._replace(behind=behind)

    async def examine(self, capture: C, layout: Layout) -> Survey:
        """Survey, and also look for gaps in ways that are too costly for a consumer."""
        return await self.survey(capture, layout)

    async def follow(self, capture: C, layout: Layout, seconds: float) -> Survey:
        """Rebuild whatever is out of date with the table, and say how things stood."""
        found = await self.survey(capture, layout)
        # An old snapshot does not show the changes that were committed since.
        if found.behind and not await capture.sees_snapshot():
            await capture.reshaping(lambda: self.rebuild(capture, layout.name), seconds)
            await self.settle(capture, layout.name)
        return found

    async def rebuild(self, capture: C, name: str) -> None:
        old = (await registry.hold(capture, name)).layout
        found = await self.survey(capture, old)
        if found.shape is not None and found.behind:
            await capture.lock(found.shape.table.sql, exclusive=False)
            found = await self.survey(capture, old)
        if found.shape is not None and found.behind:
            await self._reshape(capture, old, found.applied_to(old))

    async def accept_gap(self, capture: C, name: str) -> None:
        """Stop counting a stream as stale for the time when its triggers were missing."""

        async def work() -> None:
            await self.rebuild(capture, name)
            layout = (await registry.get(capture, name)).layout
            await self._restart_audit(capture, layout)
            await registry.save(capture, replace(layout, interrupted=False, gap=None))

        await capture.reshaping(work, PATIENCE)

    @abstractmethod
    async def start(
        self, capture: C, layout: Layout, old: Layout | None, start: Start, *, initial_rows: bool
    ) -> int | Finish:
        """Create a stream in the place of any `old` one. Count the changes that are discarded."""

    @abstractmethod
    async def drop(self, capture: C, layout: Layout) -> int:
        """Drop a stream's objects, and count the changes that went with them."""

    async def create_view(self, capture: C, layout: Layout) -> None:
        assert isinstance(capture, AtomicCapture)
        await create_view(capture, layout)

    async def settle(self, capture: C, name: str) -> str | None:
        """Take the sums that later audits compare. Give the reason if that made it stale."""
        return None

    async def prepare_batches(self) -> None:
        """Create whatever `Capture.mark` needs."""

    def showing_marked(self, captures: Mapping[str, C]) -> AbstractAsyncContextManager[None]:
        """Have views show their batches, given by id, in a block that changes nothing."""
        return self.connection.bulk.snapshot()

    async def end_showing(self, batch: str) -> None:
        """End a session that still holds a stream for a batch which it can no longer deliver."""

    async def note_consumed(self, capture: C, entry: Entry) -> None:
        """Account for the claimed changes, which are about to be removed."""

    async def missed_changes(self, capture: C, layout: Layout) -> str | None:
        """Audit a stream whose status is asked for. Give the reason if it is stale."""
        return None

    async def begin_round(self) -> dict[str, str]:
        """Start a round of upkeep. Give, by id, a version of each stream that may be idle."""
        return {}

    async def look_after(self, capture: C, layout: Layout, found: Survey) -> bool:
        """Do a round's work on a stream that was followed. Say whether nothing is left to do."""
        return not found.behind

    async def is_audit_due(self, capture: C, layout: Layout, found: Survey) -> bool:
        """Say whether `audit`, which may take minutes, is due."""
        return False

    async def audit(self, capture: C, layout: Layout) -> None:
        raise NotImplementedError

    async def warnings(self, warehouse: str) -> list[Finding]:
        """Say what `headrace check` should."""
        return []

    def own_transaction(self, *, snapshot: bool = False) -> AbstractAsyncContextManager[None]:
        """As `Connection.transaction`, but the server ends it if this process falls silent.

        These transactions hold up consumers, and some of them the application. Unlike a task's,
        they have no receipt by which a successor could find them.
        """
        return self.connection.transaction(snapshot=snapshot)

    def files_table(self, capture: C) -> tuple[str, str]:
        """Give the columns of the table that lists a stage's files, and the upsert of a row."""
        modified = capture.timestamp("CAST($3 AS BIGINT)")
        return (
            "(relative_path TEXT PRIMARY KEY, size BIGINT, last_modified TIMESTAMPTZ,"
            " file_url TEXT, etag TEXT)",
            f"AS listed VALUES ($1, $2, {modified}, $4, $5)"
            " ON CONFLICT (relative_path) DO UPDATE SET size = excluded.size, etag = excluded.etag,"
            " last_modified = excluded.last_modified WHERE listed.etag <> excluded.etag",
        )

    async def has_rows(self, view: TableName) -> bool:
        return bool(
            (await self.connection.fetch(f"SELECT EXISTS (SELECT 1 FROM {view.sql})"))[0][0]
        )

    def runs_code(self, tokens: Sequence[Token]) -> bool:
        """Say whether a statement evaluates anything now, unlike a CREATE VIEW or a COMMIT."""
        return tokens[0].word in _RUNS_CODE or writes(tokens)

    def check_statement(self, sql: Sql, *, reads: bool, holds: bool) -> None:
        """Refuse what would commit a stream's changes without consuming them in that commit."""

    def respell(self, tokens: Sequence[Token], reference: Reference) -> Iterable[Edit]:
        """Spell a stream's unqualified name as the database knows it."""
        return ()

    def around(
        self, tokens: Sequence[Token], read: list[StreamDef], changed: Sequence[Entry]
    ) -> AbstractAsyncContextManager[None]:
        """Wrap a user's statement, given the streams that it reads and that it may alter."""
        return nullcontext()

    async def _find_table(self, capture: C, layout: Layout) -> Survey:
        return await find_table(capture, layout)

    async def _reshape(self, capture: C, old: Layout, new: Layout) -> None:
        raise NotImplementedError

    async def _restart_audit(self, capture: C, layout: Layout) -> None:
        raise NotImplementedError
