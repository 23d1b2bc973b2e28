"""What must happen around a user's statement on MySQL, because of the limits of its triggers."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import takewhile

from engine.executors.mysql.capture import audit, triggers
from engine.executors.mysql.capture.cascade_triggers import starts
from engine.executors.mysql.capture.follow import column_changes, rebuild
from engine.executors.mysql.capture.locks import lock_tables, run_on_exit
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.layout import HEAD, PLAIN, image_columns, source_columns
from engine.warehouse.connection import Connection

_WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH")
_PATIENCE = 2


@asynccontextmanager
async def around(
    tokens: Sequence[Token], connection: Connection, read: Sequence[StreamDef]
) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if tokens[0].word == "TRUNCATE":
            entries = await _on_named_table(tokens, connection)
            if losing := [entry for entry in entries if not entry.layout.inserts_only]:
                await stack.enter_async_context(_truncating(connection, losing))
        if [token.word for token in tokens[:2]] == ["ALTER", "TABLE"]:
            for entry in await _on_named_table(tokens, connection):
                await stack.enter_async_context(_altering(tokens, entry))
        for stream in read if tokens[0].word in _WRITES else ():
            capture = registry.capture_of(connection, stream.name)
            layout = (await registry.get(capture, stream.name)).layout
            watched = [layout.shape.table, *(origin for origin, _ in starts(layout))]
            if {table.name.casefold() for table in watched} & _targets(tokens):
                # A trigger may not write to a table that its statement reads. A temporary table
                # hides the view of the same name. Its key is for sql_require_primary_key.
                view = layout.view.sql
                [(last_id,)] = await connection.fetch("SELECT LAST_INSERT_ID()")
                await capture.run(
                    f"CREATE TEMPORARY TABLE {view} (_headrace_row BIGINT AUTO_INCREMENT INVISIBLE"
                    f" PRIMARY KEY) SELECT * FROM {view}",
                    f"DO LAST_INSERT_ID({last_id})",  # which that key has changed
                )
                drop = run_on_exit(connection, f"DROP TEMPORARY TABLE {view}")
                await stack.enter_async_context(drop)
        yield


@asynccontextmanager
async def _altering(tokens: Sequence[Token], entry: registry.Entry) -> AsyncIterator[None]:
    """Tell the rebuild after an ALTER TABLE which images are older, and what it renames."""
    capture = MysqlCapture(entry.capture.connection, entry.capture.id)
    if not await capture.ledger.exists() or not await audit.mark_sound(capture, entry.layout):
        yield
        return
    changes = column_changes(tokens)

    async def rebuild_anyway() -> None:
        """A column that was dropped and added again leaves the table's shape as it was."""
        layout = (await registry.hold(capture, entry.layout.name)).layout
        if (await capture.ledger.read()).altering:
            await capture.ledger.update("generation = NULL")
            await rebuild(capture, layout, layout)

    await capture.ledger.update("altering = $1", json.dumps(changes))
    async with run_on_exit(
        capture.connection, f"UPDATE {capture.ledger.table} SET altering = NULL"
    ):
        yield
        # The statement has succeeded, and its caller reports a stream that stays behind.
        with suppress(HeadraceError):
            if not (await entry.follow(_PATIENCE)).behind and changes:
                await capture.reshaping(rebuild_anyway, _PATIENCE)


def _targets(tokens: Sequence[Token]) -> set[str]:
    """List names that include those of the tables that a statement writes."""
    is_insert = tokens[0].word in ("INSERT", "REPLACE")
    ends = ("SELECT", "WITH", "(") if is_insert else ("WHERE", "SET")
    head = tokens if tokens[0].word == "WITH" else takewhile(lambda t: t.word not in ends, tokens)
    return {token.value.casefold() for token in head}


async def _on_named_table(tokens: Sequence[Token], connection: Connection) -> list[registry.Entry]:
    cursor = Cursor(Source(""), tokens[1:])
    cursor.accept("TABLE")
    cursor.accept("IF", "EXISTS")
    try:
        name = cursor.table()
    except HeadraceError:
        return []  # the warehouse will say what is wrong
    if (table := await connection.describe(name)) is None:
        return []
    if connection.in_transaction:
        await connection.commit()  # as the statement is about to
    for entry in await registry.on_table(connection, table.name):
        if tokens[0].word == "TRUNCATE":
            await entry.follow()
    return await registry.on_table(connection, table.name)


@asynccontextmanager
async def _truncating(
    connection: Connection, entries: Sequence[registry.Entry]
) -> AsyncIterator[None]:
    """TRUNCATE fires no trigger, so record the rows that a block is about to remove."""
    streams = [(MysqlCapture(connection, each.capture.id), each.layout) for each in entries]
    first, table = streams[0][0], entries[0].layout.shape.table.sql
    ours = [each for capture, _ in streams for each in (capture.changes, capture.ledger.table)]
    async with lock_tables(first.session, table, *ours):
        [(number,)] = await connection.fetch(f"SELECT {triggers.NEXT_NUMBER}")
        try:
            for capture, layout in streams:
                fields = layout.shape.fields
                # After a crash between the record and the TRUNCATE, an audit finds them at odds.
                await capture.ledger.update("due_at = 0")
                await capture.run(
                    f"INSERT INTO {capture.changes} ({HEAD}, {image_columns(fields)})"
                    f" SELECT {number}, {capture.now}, -1, {PLAIN},"
                    f" {source_columns(fields)} FROM {table}"
                )
            yield
        except WarehouseError:
            for capture, _ in streams:
                await capture.run(f"DELETE FROM {capture.changes} WHERE _n = {number}")
            raise
