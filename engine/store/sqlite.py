"""State in a SQLite file.

A whole commit is one call in the writer's thread. aiosqlite would take a hop for each statement.
"""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from engine.model.errors import StateConflict, StateUnavailable
from engine.store.base import Row, Write

_READERS = 3
_T = TypeVar("_T")


class SqliteBackend:
    dialect = "sqlite"
    now = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer = ThreadPoolExecutor(1, "state-writer")
        self._readers = ThreadPoolExecutor(_READERS, "state-reader")
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []

    async def commit(self, writes: Sequence[Write]) -> None:
        await self._call(self._writer, lambda connection: _commit(connection, writes))

    async def read(self, sql: str, args: Sequence[Any]) -> Sequence[Row]:
        def fetch(connection: sqlite3.Connection) -> list[Row]:
            cursor = connection.execute(sql, args)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        return await self._call(self._readers, fetch)

    async def close(self) -> None:
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._writer.shutdown()
        for connection in self._connections:
            connection.interrupt()
        self._readers.shutdown()
        for connection in self._connections:
            # The last to close folds the log into the file, unless it still counts as interrupted.
            with suppress(sqlite3.Error):
                connection.execute("SELECT 1")
            connection.close()

    def _call(
        self, threads: ThreadPoolExecutor, work: Callable[[sqlite3.Connection], _T]
    ) -> asyncio.Future[_T]:
        return asyncio.get_running_loop().run_in_executor(threads, self._in_thread, work)

    def _in_thread(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            return work(getattr(self._local, "connection", None) or self._connect())
        except sqlite3.IntegrityError as error:
            raise StateConflict(str(error)) from None
        except sqlite3.Error as error:
            raise StateUnavailable(f"the state in {self._path} failed: {error}.") from None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._connections.append(connection)
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        self._local.connection = connection
        return connection


def _commit(connection: sqlite3.Connection, writes: Sequence[Write]) -> None:
    connection.execute("BEGIN IMMEDIATE")
    try:
        for sql, args, expect_row in writes:
            if connection.execute(sql, args).rowcount == 0 and expect_row:
                raise StateConflict("the state has changed meanwhile.")
        connection.execute("COMMIT")
    except BaseException:
        connection.rollback()
        raise
