"""End the sessions whose connections were lost.

The server may not know that one is gone. It would keep the session's transaction and locks, which
on MySQL lasts for hours.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from engine.model.errors import ConnectionLost, WarehouseError
from engine.warehouse.connection import Connection

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15


class LostSessions:
    def __init__(self, connect: Callable[[], Awaitable[Connection]]) -> None:
        self._connect = connect
        self._identities: set[tuple[str, str]] = set()
        self._ending: asyncio.Task[None] | None = None

    def add(self, lost: Connection) -> None:
        """It is ended in the background, as soon as the server can be reached."""
        if lost.session_origin:
            self._identities.add((lost.session_id, lost.session_origin))
            if self._ending is None or self._ending.done():
                self._ending = asyncio.create_task(self._keep_ending())

    async def close(self) -> None:
        self._identities.clear()
        if self._ending:
            self._ending.cancel()
            await asyncio.wait([self._ending])

    async def _keep_ending(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while self._identities:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            with suppress(ConnectionLost):
                await self._end_all()
                pause = _FIRST_PAUSE_SECONDS

    async def _end_all(self) -> None:
        connection = await self._connect()
        try:
            for identity in list(self._identities):
                try:
                    await connection.end_session(*identity)
                except ConnectionLost:
                    raise
                except WarehouseError:  # it has just ended, or the login may not end sessions
                    pass
                self._identities.discard(identity)
        finally:
            await connection.close()
