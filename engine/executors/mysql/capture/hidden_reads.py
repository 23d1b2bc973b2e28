"""Refuse a write on MySQL that reads a stream which its transaction will not consume.

A session holds a named lock while it writes. The view of a stream that it has not opened exchanges
that lock for one with the stream's id, by whichever trigger, routine or view it is reached. The
view must not raise an error instead: MariaDB crashes when it runs such a stored statement again.
"""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext

from engine.executors.mysql.capture.locks import run_on_exit
from engine.executors.mysql.capture.view import WRITING, read_lock
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.reach import Reach, reach
from engine.model.errors import HeadraceError, WarehouseError, suppress_refusal
from engine.model.streams import StreamDef
from engine.streams.hidden_reads import Code, HiddenReads, RefusedTooLate, unconsumed
from engine.streams.layout import stream_id
from engine.warehouse.connection import Connection

#: These count the statements inside routines and triggers too.
_WRITES_SO_FAR = """
    SHOW SESSION STATUS WHERE Variable_name IN ('Com_create_table', 'Com_create_temporary_table',
        'Com_delete', 'Com_delete_multi', 'Com_insert', 'Com_insert_select', 'Com_load',
        'Com_replace', 'Com_replace_select', 'Com_update', 'Com_update_multi')
"""
_CHANGE_TABLE = re.compile(r"_headrace_stream_(\w+)_changes")
_PLACES = "a trigger, a routine, a view or prepared SQL"


class MysqlHiddenReads(HiddenReads):
    @asynccontextmanager
    async def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AsyncIterator[str]:
        """Even with no stream at risk here, the code can reach those of another database."""
        connection, tokens = self._connection, codes[0].tokens
        is_write = codes[0].writing or tokens[0].word == "LOAD"
        runs_others = connection.syntax.may_commit(tokens)
        commits = runs_others or connection.syntax.commits(tokens)
        may_commit = commits and not connection.forbids_commits
        if may_commit or not (is_write or runs_others):
            found = await reach([tokens], connection, into_reads=True)
            if may_commit and (is_write or found.written):
                _refuse_beforehand(found, streams)
            if not (is_write or runs_others or found.written or found.is_partial):
                yield text
                return
        before = None if is_write else await connection.fetch(_WRITES_SO_FAR)
        [(_, autocommits)] = await connection.fetch(f"SELECT GET_LOCK({WRITING}, 0), @@autocommit")

        async def check() -> None:
            if await _release(connection, WRITING):
                return
            refusal = await _refusal(connection, codes, streams)
            if refusal and (is_write or before != await connection.fetch(_WRITES_SO_FAR)):
                if await _undo(connection, may_commit=may_commit):
                    raise refusal
                raise RefusedTooLate(
                    f"{refusal.message} It has committed some of its writes, or made them in a "
                    "table that cannot roll back. Look for repeated rows before you run it again."
                )

        # A procedure is left to commit as it goes, but EXECUTE runs a single statement.
        can_wrap = not may_commit or tokens[0].word == "EXECUTE"
        is_alone = autocommits and can_wrap and not connection.in_transaction
        async with _one_transaction(connection) if is_alone else nullcontext():
            try:
                if may_commit:
                    await connection.execute("SAVEPOINT headrace_guard")
                yield text
            except BaseException as error:
                async with run_on_exit(connection, f"DO RELEASE_LOCK({WRITING})"):
                    was_refused = isinstance(error, WarehouseError) and not connection.is_closed
                    if may_commit and was_refused:
                        await check()
                    raise
            await check()


def _refuse_beforehand(found: Reach, streams: Sequence[StreamDef]) -> None:
    for token in (token for code in found.codes if code.place for token in code.tokens):
        if table := _CHANGE_TABLE.fullmatch(token.value):
            stream = next((each for each in streams if stream_id(each.name) == table[1]), None)
            raise unconsumed(stream, _PLACES) if stream else _of_another_database()


async def _undo(connection: Connection, *, may_commit: bool) -> bool:
    """Roll back, and say whether that undid the whole statement. A commit ends any savepoint."""
    is_whole = False
    with suppress_refusal():
        if may_commit:
            await connection.execute("ROLLBACK TO headrace_guard")
        is_whole = True
    await connection.rollback()
    return is_whole and not (isinstance(connection, MysqlConnection) and connection.kept_writes)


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
        async with run_on_exit(connection, "ROLLBACK; SET autocommit = 1"):
            raise
    await connection.execute("SET autocommit = 1")


async def _refusal(
    connection: Connection, codes: Sequence[Code], streams: Sequence[StreamDef]
) -> HeadraceError | None:
    for stream in streams:
        if await _release(connection, read_lock(stream_id(stream.name))):
            return unconsumed(stream, _PLACES)
    if any(token.word == "RELEASE_ALL_LOCKS" for code in codes for token in code.tokens):
        return None
    return _of_another_database()


def _of_another_database() -> HeadraceError:
    return HeadraceError(
        "this statement reads a stream of another database, which it cannot consume, so its rows "
        "would be written again next time. Run it in that database's warehouse."
    )
