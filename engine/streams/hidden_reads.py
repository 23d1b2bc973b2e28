"""Refuse a write that takes a stream's rows in a trigger, or in SQL that a routine builds as text.

The statement's text does not lead to such a read, so `indirect` cannot find it. PostgreSQL counts
the scans that a statement made, and SQLite lists the triggers that a statement would fire.
"""

import json
import re
import uuid
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from engine.executors.base import Connection
from engine.language.lexer import Kind, Token
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.streams import StreamDef
from engine.streams import mysql_hidden_reads
from engine.streams.indirect import Code, find_read, reached, read_code, unconsumed
from engine.streams.layout import stream_id

# Names are compared as text, since to_regclass fails for a role that may not use the schema.
_COUNTERS = """
    SELECT (SELECT json_object_agg(relname, pg_stat_get_xact_numscans(oid))::text
            FROM pg_catalog.pg_class
            WHERE relname = ANY ($1::text[]::name[]) AND relnamespace = to_regnamespace('headrace')
              AND pg_stat_get_xact_numscans(oid) > 0),
           (SELECT sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)
                       + pg_stat_get_xact_tuples_deleted(oid))
            FROM pg_catalog.pg_class WHERE $2 AND relkind = 'r'),
           EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgdeferrable AND NOT tgisinternal)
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
    #: The number of rows written to any table, if that was asked for.
    written: int | None
    has_deferred_triggers: bool


class HiddenReads:
    """Guards the statements of one connection."""

    def __init__(self, connection: Connection, *, has_streams: bool) -> None:
        self._connection = connection
        #: The service has some. On MySQL a statement can reach those of another database.
        self._has_streams = has_streams
        #: The streams that a deferred trigger must not read when the open transaction commits.
        self._at_commit: dict[str, StreamDef] = {}

    @asynccontextmanager
    async def refusing(
        self, codes: Sequence[Code], text: str, streams: Sequence[StreamDef]
    ) -> AsyncIterator[None]:
        """Wrap a statement, given with the code that it reaches. Nothing consumes `streams`."""
        dialect = self._connection.dialect if streams else None
        if dialect == "sqlite" and codes[0].writing:
            await _refuse_triggers(self._connection, text, streams)
        guard = self._on_postgres(codes, streams) if dialect == "postgresql" else nullcontext()
        if self._connection.dialect == "mysql" and (streams or self._has_streams):
            guard = mysql_hidden_reads.refusing(self._connection, codes, streams)
        async with guard:
            yield

    async def before_commit(self, consumed: Collection[str]) -> None:
        """Fire deferred triggers while a refusal can still undo the transaction."""
        waiting, self._at_commit = self._at_commit, {}
        if streams := [each for key, each in waiting.items() if key not in consumed]:
            async with self._counting(streams, is_write=True):
                await self._connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            self._at_commit = {}

    def _on_postgres(
        self, codes: Sequence[Code], streams: Sequence[StreamDef]
    ) -> AbstractAsyncContextManager[None]:
        _, tokens, is_write = codes[0]
        if tokens[0].word == "TRUNCATE":  # capturing it scans the change tables of its own streams
            named, is_write = {token.value.casefold() for token in tokens}, True
            streams = [s for s in streams if not s.table or s.table.name.casefold() not in named]
        if not (is_write or codes[1:] or tokens[0].word == "EXECUTE"):
            return nullcontext()
        if self._connection.in_transaction:
            return self._counting(streams, is_write=is_write)
        if tokens[0].word in ("CALL", "DO") and any(_may_commit(each.tokens) for each in codes):
            _refuse_mentions(codes, streams)
            return nullcontext()
        return self._alone(streams, is_write=is_write)

    @asynccontextmanager
    async def _alone(self, streams: Sequence[StreamDef], *, is_write: bool) -> AsyncIterator[None]:
        async with self._connection.transaction():
            async with self._counting(streams, is_write=is_write):
                yield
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
        if after.has_deferred_triggers:
            self._at_commit |= {each.name.key: each for each in streams}
        scanned = [tables[name] for name, _ in sorted(after.scans.items() - before.scans.items())]
        if not scanned or not (is_write or after.written != before.written):
            return
        # The trigger that captures a TRUNCATE scans the change table too, but not through the view.
        locked = {name for (name,) in await connection.fetch(_LOCKED_VIEWS)}
        for stream in scanned:
            if stream.view and stream.view.name in locked:
                # A user's transaction must fail as after any error, or it could still commit.
                with suppress(WarehouseError):
                    await connection.execute("SELECT 1 / 0")
                raise unconsumed(stream, "a trigger, a routine or prepared SQL")


def _may_commit(tokens: Sequence[Token]) -> bool:
    """Code that could not be read has no tokens."""
    words = ["", *(token.word for token in tokens)]
    return not tokens or any(
        word.endswith(("COMMIT", "ROLLBACK")) and before != "ON" for before, word in pairwise(words)
    )


def _refuse_mentions(codes: Sequence[Code], streams: Sequence[StreamDef]) -> None:
    """Code that commits cannot be undone afterwards, so it is judged by its strings."""
    if codes[0].tokens[0].word == "DO":  # its string is the next of the codes
        codes = codes[1:]
    tokens = [token for each in codes for token in each.tokens]
    if any(token.word == "EXECUTE" for token in tokens):
        strings = " ".join(token.value for token in tokens if token.kind is Kind.STRING)
        for stream in streams:
            name = re.escape(stream.view.name if stream.view else stream.name.name)
            if re.search(rf"(?<![\w%$]){name}(?!\w)", strings, re.IGNORECASE):
                raise HeadraceError(
                    f'stream "{stream.name}" is named in SQL that a routine builds as text, where '
                    "it would not be consumed. Take COMMIT and ROLLBACK out of the routine, and "
                    f"call it in a task with CONSUMES = ({stream.name})."
                )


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
