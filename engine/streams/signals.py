"""Learn soon, by polling, which streams have changes.

A trigger cannot announce them: NOTIFY holds one lock across the commit, so the application's
commits would queue. No query here keeps anything in the session, so a pooler may stand between.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from itertools import compress

from engine.model.errors import suppress_refusal
from engine.model.names import Name
from engine.streams import registry
from engine.streams.capture import have_rows
from engine.warehouse.connection import Connection

POLL_SECONDS = 0.1
#: Every change table is read this often, for changes that did not come through a trigger.
SWEEP_SECONDS = 5.0
_SWEEP_SECONDS_PER_STREAM = 0.05
_REMOTE_POLL_SECONDS = 2


class Signals:
    """Polls one warehouse. It needs a connection to itself."""

    #: Added to the next wait for each change table that was read.
    rest_seconds = 0.0005

    def __init__(self, connection: Connection, wake: asyncio.Event) -> None:
        self._connection = connection
        self._wake = wake
        self._poll_at = self._sweep_at = 0.0
        #: What `_anything_committed` saw at the last poll.
        self._version: object = None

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
        with suppress_refusal():
            if not (await self._anything_committed() or now >= self._sweep_at):
                return set()
            self._sweep_at = now + SWEEP_SECONDS + len(streams) * _SWEEP_SECONDS_PER_STREAM
            self._poll_at += len(streams) * self.rest_seconds
            names = list(streams)
            tables = [registry.capture_of(self._connection, name).changes for name in names]
            return {name.key for name in compress(names, await have_rows(self._connection, tables))}
        return {name.key for name in streams}  # checking each will show which one is broken

    async def _anything_committed(self) -> bool:
        """Ask a question that is cheaper than reading the change tables, if there is one."""
        return True
