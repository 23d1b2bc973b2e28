"""Refuse a write that takes a stream's rows in a trigger, or in SQL that a routine builds as text.

The statement's text does not lead to such a read, so `indirect` cannot find it. PostgreSQL counts
the scans that a statement made, and SQLite lists the triggers that a statement would fire.
Code that commits on PostgreSQL cannot be undone afterwards, so there the stream's view stops it.
"""

import json
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from engine.executors.mysql.capture import hidden_reads
from engine.executors.postgres.capture.objects import READS_NO_STREAM, REFUSED_READ
from engine.language.syntax.lexer import Token
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.streams import StreamDef
from engine.streams.indirect import (
    Code,
    find_read,
    reached,
    read_code,
    refuse_indirect_reads,
    runs_code,
    unconsumed,
)
from engine.streams.layout import stream_id
from engine.streams.resolving import in_database
from engine.warehouse.connection import Connection

#: Wraps the sending of a statement. It takes the statement's text, and yields the text to send.
Guard = Callable[[str], AbstractAsyncContextManager[str]]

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
_TRIGGERS = """
    SELECT name, sql FROM (SELECT * FROM sqlite_master UNION ALL SELECT * FROM sqlite_temp_master)
    WHERE type = 'trigger' AND name NOT GLOB '_headrace_*'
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


class HiddenReads:
    """Guards the statements of one connection."""

    def __init__(self, connection: Connection, warehouse: str) -> None:
        self._connection = connection
        self._warehouse = warehouse.casefold()
        #: The other warehouses' streams when we last looked, and those of them in this database.
        self._others: list[StreamDef] = []
        self._beside: list[StreamDef] = []
        #: The streams that a deferred trigger must not read when the open transaction commits.
        self._at_commit: dict[str, StreamDef] = {}

    async def guard(
        self, tokens: Sequence[Token], known: Sequence[StreamDef], consumed: Collection[str]
    ) -> Guard:
        """Refuse a statement whose text leads to a read, and otherwise give what to send it in.

        `known` has all the service's streams, and `consumed` the keys of those that the
        transaction will consume.
        """
        if not (known and runs_code(tokens, self._connection.dialect)):
            return nullcontext
        here = await self._here(known)
        unread = [each for each in here if each.name.key not in consumed]
        codes = await refuse_indirect_reads(tokens, self._connection, here, unread)
        return partial(self._refusing, codes, unread)

    async def before_commit(self, consumed: Collection[str]) -> None:
        """Fire deferred triggers while a refusal can still undo the transaction."""
        waiting, self._at_commit = self._at_commit, {}
        if streams := [each for key, each in waiting.items() if key not in consumed]:
            async with self._counting(streams, is_write=True):
                await self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            self._at_commit = {}

    async def _here(self, known: Sequence[StreamDef]) -> list[StreamDef]:
        """URLs cannot say which warehouses share a database, since a pooler may rename it."""
        others = [each for each in known if each.warehouse.casefold() != self._warehouse]
        if others != self._others:
            self._beside = await in_database(others, self._connection) if others else []
            self._others = others
        return [s for s in known if s.warehouse.casefold() == self._warehouse] + self._beside

    @asynccontextmanager
    async def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AsyncIterator[str]:
        connection = self._connection
        if connection.dialect == "mysql":  # there it can reach the streams of another database
            async with hidden_reads.refusing(connection, codes, streams):
                yield text
        elif connection.dialect == "postgresql" and streams:
            async with self._on_postgres(codes, streams, text) as marked:
                yield marked
        else:
            if streams and codes[0].writing:
                await _refuse_triggers(connection, text, streams)
            yield text

    @asynccontextmanager
    async def _on_postgres(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AsyncIterator[str]:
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


async def _refuse_triggers(connection: Connection, text: str, streams: Sequence[StreamDef]) -> None:
    """EXPLAIN is asked only if some trigger does read one of the streams."""
    triggers = {name: _trigger(name, sql) for name, sql in await connection.fetch(_TRIGGERS)}
    together = Code("a trigger", [t for each in triggers.values() for t in each.tokens], True)
    if not find_read(await reached([together], connection, streams), streams):
        return
    # The driver would reuse a program from before a change of schema if the text were the same.
    program = await connection.fetch(f"/* {uuid.uuid4()} */ EXPLAIN {text}")
    titles = {operand for _, opcode, _, _, _, operand, *_ in program if opcode == "Init"}
    fired = [code for name, code in triggers.items() if f"-- TRIGGER {name}" in titles]
    if refusal := find_read(await reached(fired, connection, streams), streams):
        raise refusal


@lru_cache(maxsize=256)
def _trigger(name: str, sql: str) -> Code:
    return read_code(f'trigger "{name}"', f"{sql};", writing=True)
