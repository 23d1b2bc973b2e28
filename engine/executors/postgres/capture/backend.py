"""Create, follow, audit and drop streams on PostgreSQL."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from itertools import compress

from engine.executors.postgres.capture import attach, follow, lifecycle, retyping, scans
from engine.executors.postgres.capture.audit import Drift
from engine.executors.postgres.capture.catalog import progress_of
from engine.executors.postgres.capture.hidden_reads import PostgresHiddenReads
from engine.executors.postgres.capture.locks import briefly
from engine.executors.postgres.capture.objects import DRAWN, WRITERS, PostgresCapture
from engine.executors.postgres.capture.triggers import SEQUENCE
from engine.language.syntax.lexer import Token
from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.model.results import Finding
from engine.model.streams import StreamDef
from engine.streams import backend, registry
from engine.streams.backend import StreamBackend
from engine.streams.capture import REGISTRY, Survey, find_table, have_rows, snapshot_read
from engine.streams.layout import Layout
from engine.streams.registry import Entry
from engine.streams.signals import Signals
from engine.warehouse.connection import Connection

_DEFINITIONS = """
    SELECT 'view', nspname, relname, pg_get_viewdef(c.oid), pg_table_is_visible(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'v' AND relname IN ({views}) AND nspname <> 'pg_catalog'
    UNION ALL
    SELECT 'routine', nspname, proname,
           -- A compiled procedure has no text to show whether it commits.
           CASE WHEN prokind = 'p' AND probin IS NOT NULL THEN 'COMMIT'
                ELSE coalesce(pg_get_function_sqlbody(p.oid), prosrc) END,
           pg_function_is_visible(p.oid)
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE proname IN ({routines}) AND nspname <> 'pg_catalog'"""
_APPLICATION = "headrace upkeep"
# idle_in_transaction_session_timeout spares a session whose client fell silent between the parts
# of one statement.
_END_SILENT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $1 AND usename = session_user AND datname = current_database()
    AND state = 'active' AND wait_event = 'ClientRead'
    AND query_start < clock_timestamp() - $2::int * interval '1 second'
"""
# Any change to a row of the catalog gives it a new xmin. A crash empties an unlogged table without
# one. A table of ours that has no pages has no rows, and need not be read. Only the statistics
# show a replica's writes that a trigger does not fire for.
_VERSIONS = """
    SELECT s.id, s.xmin::text || ' ' || string_agg(concat_ws(':', t.oid, t.xmin, c.xmin,
               (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid),
               (SELECT sum(xmin::text::int8) FROM pg_index WHERE indrelid = c.oid),
               (SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhparent = c.oid),
               CASE tgenabled WHEN 'O' THEN pg_stat_get_tuples_inserted(c.oid)
                   + pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid) END,
               (SELECT xmin FROM pg_namespace WHERE oid = c.relnamespace)), ',' ORDER BY t.oid),
           pg_relation_size(to_regclass('headrace.stream_' || s.id || '_changes')) > 0,
           pg_relation_size(to_regclass('headrace.stream_' || s.id || '_notes')) > 0
    FROM headrace.streams s
    JOIN pg_proc p ON proname = 'stream_' || s.id || '_capture'
    JOIN pg_trigger t ON tgfoid = p.oid JOIN pg_class c ON c.oid = tgrelid
    GROUP BY s.id, s.xmin::text HAVING bool_and(relpersistence = 'p')
"""


class PostgresSignals(Signals):
    #: The snapshot at the last poll, while a writer may have yet to commit.
    _unsettled: str | None = None

    async def _anything_committed(self) -> bool:
        """The sequence moves at the write, and the snapshot when any transaction ends."""
        if self._version is not None and self._unsettled is None:
            # The usual case. A count of rows takes one round trip, where a fetch takes two.
            moved = f"SELECT FROM {SEQUENCE} WHERE {DRAWN} <> {self._version}"
            if not await self._connection.execute(moved):
                return False
        [(drawn, snapshot)] = await self._connection.fetch(
            f"SELECT {DRAWN}, pg_current_snapshot()::text FROM {SEQUENCE}"
        )
        if drawn == self._version and self._unsettled == snapshot:
            return False
        # While the sequence moves there will be another poll, so pg_locks is spared.
        writing = drawn != self._version or (await self._connection.fetch(WRITERS))[0][0]
        self._version, self._unsettled = drawn, snapshot if writing else None
        return True


class PostgresStreams(StreamBackend[PostgresCapture]):
    capture = PostgresCapture
    hidden_reads = PostgresHiddenReads
    signals = PostgresSignals
    own_tables = """SELECT relname FROM pg_catalog.pg_class
        WHERE relnamespace = to_regnamespace('headrace') AND relname"""
    definitions = _DEFINITIONS
    reads_in_snapshot = follows_first = True

    survey = staticmethod(follow.survey)
    examine = staticmethod(follow.examine)
    accept_gap = staticmethod(follow.accept_gap)
    follow = staticmethod(follow.follow)
    start = staticmethod(lifecycle.create)
    drop = staticmethod(lifecycle.drop)

    async def settle(self, capture: PostgresCapture, name: str) -> str | None:
        if (layout := (await registry.get(capture, name)).layout).interrupted:
            return None
        await scans.start(capture, layout, time.time_ns() // 1_000)
        return (await registry.get(capture, name)).layout.gap

    async def note_consumed(self, capture: PostgresCapture, entry: Entry) -> None:
        await scans.note_consumed(capture, entry.layout, capture.taken(entry.upto))

    async def begin_round(self) -> dict[str, str]:
        await self.connection.fetch(_END_SILENT, _APPLICATION, backend.SILENCE_SECONDS)
        return await versions(self.connection)

    async def look_after(self, capture: PostgresCapture, layout: Layout, found: Survey) -> bool:
        """No step of following may be left for later, and no old name may need watching."""
        if found.shape is None or found.behind or layout.first_name:
            return False
        drift = Drift(layout, found.shape)
        return progress_of(layout).settled and drift.before == drift.now

    async def is_audit_due(self, capture: PostgresCapture, layout: Layout, found: Survey) -> bool:
        is_followed = found.shape is not None and not found.behind
        return is_followed and await scans.is_due(capture, layout, time.time_ns() // 1_000)

    async def audit(self, capture: PostgresCapture, layout: Layout) -> None:
        await scans.check(capture, layout, time.time_ns() // 1_000)

    async def warnings(self, warehouse: str) -> list[Finding]:
        return [
            Finding(f"stream {entry.layout.name}", "warning", each)
            for entry in await registry.everything(self.connection)
            for each in await _warnings(entry)
        ]

    @asynccontextmanager
    async def own_transaction(self, *, snapshot: bool = False) -> AsyncIterator[None]:
        connection = self.connection
        is_ours = not (connection.in_transaction or connection.is_remote)
        async with connection.transaction(snapshot=snapshot):
            if is_ours:
                await connection.execute(
                    f"SET LOCAL idle_in_transaction_session_timeout = '{backend.SILENCE_SECONDS}s';"
                    f" SET LOCAL application_name = '{_APPLICATION}'"
                )
            yield

    async def has_rows(self, view: TableName) -> bool:
        """The view's lock is given back, since `hidden_reads` may take it for a read."""
        async with briefly(self.connection) if self.connection.in_transaction else nullcontext():
            return await super().has_rows(view)

    def around(
        self, tokens: Sequence[Token], read: list[StreamDef], changed: Sequence[Entry]
    ) -> AbstractAsyncContextManager[None]:
        return retyping.noting_kept_values(tokens, self.connection, changed)


async def _warnings(entry: Entry) -> list[str]:
    capture = entry.capture
    try:
        shape = (await find_table(capture, entry.layout)).shape
    except HeadraceError as error:
        return [error.message]
    if shape is None:
        return []
    hidden = await attach.hidden_rows(capture.connection, shape)
    missed = await capture.blind_spots(replace(entry.layout, shape=shape))
    return [hidden, *missed] if hidden else missed


async def versions(connection: Connection) -> dict[str, str]:
    """Give, by id, a version of each empty stream. It changes with the table or its triggers.

    That saves the dozen queries of examining one. Consumers and SHOW STREAMS never rely on it.
    """
    if not await connection.has_own_table(REGISTRY):
        return {}
    async with snapshot_read(connection):
        await connection.execute("SET LOCAL lock_timeout = '200ms'; SET LOCAL jit = off")
        rows = await connection.fetch(_VERSIONS)
        tables = {
            connection.own_table(f"stream_{stream}_{part}"): stream
            for stream, _, *has_pages in rows
            for part in compress(("changes", "notes"), has_pages)
        }
        busy = set(compress(tables.values(), await have_rows(connection, list(tables))))
    return {stream: version for stream, version, *_ in rows if stream not in busy}
