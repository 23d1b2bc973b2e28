"""Refuse a write on MySQL that reads a stream which its transaction will not consume.

A session holds a named lock while it writes. The view of a stream that it has not opened exchanges
that lock for one with the stream's id, by whichever trigger, routine or view it is reached. The
view must not raise an error instead: MariaDB crashes when it runs such a stored statement again.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext

from engine.executors.base import Connection
from engine.language import mysql
from engine.model.errors import HeadraceError
from engine.model.streams import StreamDef
from engine.streams.indirect import Code, calls, unconsumed
from engine.streams.layout import stream_id
from engine.streams.mysql_locks import afterwards
from engine.streams.mysql_reach import reach
from engine.streams.mysql_view import WRITING, read_lock
from engine.streams.statements import HAS_DATA


@asynccontextmanager
async def refusing(
    connection: Connection, codes: Sequence[Code], streams: Sequence[StreamDef]
) -> AsyncIterator[None]:
    """Wrap a statement, given with the code that it reaches. Nothing consumes `streams`."""
    if not await _writes(codes, connection):
        yield
        return
    tokens = codes[0].tokens
    [(_, autocommits)] = await connection.fetch(f"SELECT GET_LOCK({WRITING}, 0), @@autocommit")
    may_commit = mysql.commits(tokens) or mysql.may_commit(tokens)
    is_alone = autocommits and not (connection.in_transaction or may_commit)
    async with _one_transaction(connection) if is_alone else nullcontext():
        try:
            yield
        except BaseException:
            async with afterwards(connection, f"DO RELEASE_LOCK({WRITING})"):
                raise
        was_read = not await _release(connection, WRITING)
        if was_read and (refusal := await _refusal(connection, codes, streams)):
            await connection.rollback()
            raise refusal


async def _release(connection: Connection, lock: str) -> bool:
    """Say whether the session held it."""
    return await connection.fetch(f"SELECT RELEASE_LOCK({lock})") == [(1,)]


@asynccontextmanager
async def _one_transaction(connection: Connection) -> AsyncIterator[None]:
    """START TRANSACTION would release the session's LOCK TABLES."""
    await connection.execute("SET autocommit = 0")
    try:
        yield
    except BaseException:
        async with afterwards(connection, "ROLLBACK; SET autocommit = 1"):
            raise
    await connection.execute("SET autocommit = 1")


async def _refusal(
    connection: Connection, codes: Sequence[Code], streams: Sequence[StreamDef]
) -> HeadraceError | None:
    for stream in streams:
        if await _release(connection, read_lock(stream_id(stream.name))):
            return unconsumed(stream, "a trigger, a routine, a view or prepared SQL")
    if any(token.word == "RELEASE_ALL_LOCKS" for code in codes for token in code.tokens):
        return None
    return HeadraceError(
        "this statement reads a stream of another database, which it cannot consume, so its rows "
        "would be written again next time. Run it in that database's warehouse."
    )


async def _writes(codes: Sequence[Code], connection: Connection) -> bool:
    tokens = codes[0].tokens
    if any(token.word in HAS_DATA for token in tokens):  # it reads the view, and takes no rows
        return False
    if any(code.writing for code in codes):
        return True
    if not (mysql.may_commit(tokens) or codes[1:] or any(parts[1:] for parts in calls(tokens))):
        return False
    found = await reach([tokens], connection)
    return found.is_partial or bool(found.written)
