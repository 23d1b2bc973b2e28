"""Learn soon, by polling, which streams have changes.

A trigger cannot announce them: NOTIFY holds one lock across the commit, so the application's
commits would queue. No query here keeps anything in the session, so a pooler may stand between.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from itertools import compress

from engine.executors.postgres.capture.triggers import SEQUENCE
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import Name
from engine.streams import registry
from engine.streams.capture import have_rows
from engine.warehouse.connection import Connection

POLL_SECONDS = 0.1
#: Every change table is read this often, for changes that did not come through a trigger.
SWEEP_SECONDS = 5.0
_SWEEP_SECONDS_PER_STREAM = 0.05
_REMOTE_POLL_SECONDS = 2
#: Added to the next wait for each change table that was read. MySQL has no cheaper question to
#: ask first, so there they are read even when nothing is written.
_REST_SECONDS = {"postgresql": 0.0005, "sqlite": 0.0005, "mysql": 0.002}

_DRAWN = "last_value + is_called::int"
# A transaction that has drawn a number holds a lock on the sequence until it ends.
_WRITERS = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks WHERE relation = '{SEQUENCE}'::regclass AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""


class Signals:
    """Polls one warehouse. It needs a connection to itself."""

    def __init__(self, connection: Connection, wake: asyncio.Event) -> None:
        self._connection = connection
        self._wake = wake
        self._poll_at = self._sweep_at = 0.0
        #: SQLite's data_version, or the last number that a trigger on PostgreSQL has drawn.
        self._version: object = None
        #: On PostgreSQL, the snapshot at the last poll, while a writer may have yet to commit.
        self._unsettled: str | None = None

    async def wait(self, seconds: float) -> bool:
        """Wait for `wake`, for `seconds` or for the time to poll. Say whether that has come."""
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(self._poll_at, loop.time() + seconds)):
                await self._wake.wait()
        self._wake.clear()
        if loop.time() + 0.002 < self._poll_at:  # timers are a millisecond coarse
            return False
        remote = self._connection.is_remote
        self._poll_at = loop.time() + (_REMOTE_POLL_SECONDS if remote else POLL_SECONDS)
        return True

    async def poll(self, streams: Collection[Name]) -> set[str]:
        """Give the keys of those that hold changes, unless nothing is new since the last poll."""
        now = asyncio.get_running_loop().time()
        try:
            if not (await self._anything_committed() or now >= self._sweep_at):
                return set()
            self._sweep_at = now + SWEEP_SECONDS + len(streams) * _SWEEP_SECONDS_PER_STREAM
            self._poll_at += len(streams) * _REST_SECONDS[self._connection.dialect]
            return await self._holding(list(streams))
        except ConnectionLost:
            raise
        except WarehouseError:  # a look at each will show which one is broken
            return {name.key for name in streams}

    async def _holding(self, streams: list[Name]) -> set[str]:
        tables = [registry.capture_of(self._connection, name).changes for name in streams]
        found = await have_rows(self._connection, tables)
        return {name.key for name in compress(streams, found)}

    async def _anything_committed(self) -> bool:
        if self._connection.dialect == "postgresql":
            return await self._captured_on_postgres()
        if self._connection.dialect == "mysql":
            return True
        last, self._version = self._version, await self._connection.fetch("PRAGMA data_version")
        return last != self._version

    async def _captured_on_postgres(self) -> bool:
        """The sequence moves at the write, and the snapshot when any transaction ends."""
        if self._version is not None and self._unsettled is None:
            # The usual case. A count of rows takes one round trip, where a fetch takes two.
            moved = f"SELECT FROM {SEQUENCE} WHERE {_DRAWN} <> {self._version}"
            if not await self._connection.execute(moved):
                return False
        [(drawn, snapshot)] = await self._connection.fetch(
            f"SELECT {_DRAWN}, pg_current_snapshot()::text FROM {SEQUENCE}"
        )
        if drawn == self._version and self._unsettled == snapshot:
            return False
        # While the sequence moves there will be another poll, so pg_locks is spared.
        writing = drawn != self._version or (await self._connection.fetch(_WRITERS))[0][0]
        self._version, self._unsettled = drawn, snapshot if writing else None
        return True
