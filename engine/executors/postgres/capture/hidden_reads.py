"""Notice a hidden read of a stream by the scans that PostgreSQL counts for a statement.

Code that commits cannot be undone afterwards, so there the stream's view stops it.
"""

import json
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import pairwise
from typing import NamedTuple

from engine.executors.postgres.capture.objects import READS_NO_STREAM, REFUSED_READ
from engine.language.syntax.lexer import Token
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.streams import StreamDef
from engine.streams.hidden_reads import Code, HiddenReads, unconsumed
from engine.streams.layout import stream_id
from engine.warehouse.connection import Connection

# Names are compared as text, since to_regclass fails for a role that may not use the schema.
_COUNTERS = """
    SELECT (SELECT json_object_agg(relname, pg_stat_get_xact_numscans(oid))::text
            FROM pg_catalog.pg_class
            WHERE relname = ANY ($1::text[]::name[]) AND relnamespace = to_regnamespace('headrace')
              AND pg_stat_get_xact_numscans(oid) > 0),
           (SELECT sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
                       + pg_stat_get_xact_tuples_deleted(oid))
            FROM pg_catalog.pg_class
            WHERE $2 AND (SELECT pg_current_xact_id_if_assigned()) IS NOT NULL AND relkind = 'r'),
           EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgdeferrable AND NOT tgisinternal),
           current_setting('track_counts')::boolean
"""
_HAS_WRITTEN = """
    SELECT FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND relkind IN ('r', 'p', 'f', 'v') AND mode LIKE '%ExclusiveLock'
      AND relnamespace <> to_regnamespace('headrace') LIMIT 1
"""
_HAS_WRITTEN_ELSEWHERE = """
    SELECT FROM pg_catalog.pg_foreign_table WHERE ftrelid IN (
        SELECT relation FROM pg_catalog.pg_locks
        WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
    ) LIMIT 1
"""
_LOCKED_VIEWS = """
    SELECT relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
    WHERE pid = pg_backend_pid() AND relkind = 'v'
"""


class _Counters(NamedTuple):
    #: By name, how often this session has scanned each change table.
    scans: dict[str, int]
    #: The number of rows written to any table, if that was asked for. The sum takes a scan of the
    #: catalog, so it is also None while the transaction has no id, and so has written nothing.
    written: int | None
    has_deferred_triggers: bool
    #: False if track_counts is off, so that `scans` and `written` stand still.
    are_kept: bool


class PostgresHiddenReads(HiddenReads):
    def __init__(self, connection: Connection, warehouse: str) -> None:
        super().__init__(connection, warehouse)
        #: The streams that a deferred trigger must not read when the open transaction commits.
        self._at_commit: dict[str, StreamDef] = {}

    async def before_commit(self, consumed: Collection[str]) -> None:
        """Fire deferred triggers while a refusal can still undo the transaction."""
        waiting, self._at_commit = self._at_commit, {}
        if streams := [each for key, each in waiting.items() if key not in consumed]:
            async with self._counting(streams, is_write=True):
                await self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            self._at_commit = {}

    @asynccontextmanager
    async def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AsyncIterator[str]:
        if not streams:
            yield text
            return
        tokens, is_write = codes[0].tokens, codes[0].writing
        if tokens[0].word == "TRUNCATE":  # capturing it scans the change tables of its own streams
            named, is_write = {token.value.casefold() for token in tokens}, True
            streams = [s for s in streams if not s.table or s.table.name.casefold() not in named]
        if self._connection.in_transaction:
            async with self._counting(streams, is_write=is_write):
                yield text
        elif tokens[0].word in ("CALL", "DO") and any(_may_commit(each.tokens) for each in codes):
            with _explaining_refusal(streams):
                yield f"{text}\n{READS_NO_STREAM}"
        else:
            async with self._connection.transaction():
                async with self._counting(streams, is_write=is_write):
                    yield text
                await self.before_commit(())

    @asynccontextmanager
    async def _counting(
        self, streams: Sequence[StreamDef], *, is_write: bool
    ) -> AsyncIterator[None]:
        """Unless the block `is_write` by its text, it is refused only if it did write."""
        connection = self._connection
        tables = {f"stream_{stream_id(each.name)}_changes": each for each in streams}

        async def count() -> _Counters:
            [(scans, *rest)] = await connection.fetch(_COUNTERS, list(tables), not is_write)
            return _Counters(json.loads(scans or "{}"), *rest)

        before = await count()
        yield
        after = await count()
        if is_counted := before.are_kept and after.are_kept:
            wrote = is_write or after.written != before.written
            if wrote and not is_write and before.written is None:  # FOR UPDATE takes an id too
                wrote = bool(await connection.fetch(_HAS_WRITTEN))
            suspects = [tables[n] for n, _ in sorted(after.scans.items() - before.scans.items())]
            if suspects and not wrote:  # nothing counts the rows written to a foreign table
                wrote = bool(await connection.fetch(_HAS_WRITTEN_ELSEWHERE))
        else:  # locks are all there is to go by, and they may be those of earlier statements
            wrote, suspects = bool(await connection.fetch(_HAS_WRITTEN)), list(streams)
        if wrote and after.has_deferred_triggers:
            self._at_commit |= {each.name.key: each for each in streams}
        if not (wrote and suspects):
            return
        # The trigger that captures a TRUNCATE scans the change table too, but not through the view.
        locked = {name for (name,) in await connection.fetch(_LOCKED_VIEWS)}
        for stream in suspects:
            if stream.view and stream.view.name in locked:
                # A user's transaction must fail as after any error, or it could still commit.
                with suppress(WarehouseError):
                    await connection.execute("SELECT 1 / 0")
                if is_counted:
                    raise unconsumed(stream, "a trigger, a routine or prepared SQL")
                raise HeadraceError(
                    f'this transaction writes, and reads stream "{stream.name}" without consuming '
                    "it. As track_counts is off, Headrace cannot tell whether one statement does "
                    "both, and so would write the stream's rows again next time. Turn track_counts "
                    f"on, or give the task CONSUMES = ({stream.name})."
                )


def _may_commit(tokens: Sequence[Token]) -> bool:
    """Code that could not be read has no tokens."""
    words = ["", *(token.word for token in tokens)]
    return not tokens or any(
        word.endswith(("COMMIT", "ROLLBACK")) and before != "ON" for before, word in pairwise(words)
    )


@contextmanager
def _explaining_refusal(streams: Sequence[StreamDef]) -> Iterator[None]:
    try:
        yield
    except WarehouseError as error:
        for stream in streams:
            if f"{REFUSED_READ}{stream_id(stream.name)}" in error.message:
                raise HeadraceError(
                    f'stream "{stream.name}" is read inside code that commits, where it would not '
                    "be consumed, so the code was stopped there. Take COMMIT and ROLLBACK out of "
                    f"it, and run it in a task with CONSUMES = ({stream.name})."
                ) from None
        if REFUSED_READ in error.message:
            raise HeadraceError(
                "this code commits, and reads a stream of another Headrace service, which it "
                "cannot consume. It was stopped there. Run it in that service."
            ) from None
        raise
