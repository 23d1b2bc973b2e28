"""Read the status of many streams at once, or the like, without being held up by any warehouse."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskStatus

from engine.model.errors import ConnectionLost, HeadraceError
from engine.model.streams import StreamDef
from engine.runs.environment import Environment
from engine.runs.parts import Part
from engine.streams.status import Status, status
from engine.warehouse.connection import Connection

#: The most connections that readings hold to one warehouse, however many ask.
_CONNECTIONS = 6
#: When no stream has answered for this long, the rest are tried on one more connection.
_STEP_SECONDS = 0.5

#: By each stream's key. A ConnectionLost says that nothing is known of the stream.
Readings = dict[str, Status | HeadraceError]
_T = TypeVar("_T")


class StreamReadings(Part):
    """Reads in background tasks, because cancelling a statement in a warehouse that hangs takes
    seconds too, and the caller must not wait for that."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._readers: set[asyncio.Task[Any]] = set()
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_CONNECTIONS))

    async def run(self, task_status: TaskStatus[None]) -> None:
        task_status.started()
        try:
            await anyio.sleep_forever()
        finally:
            for reader in self._readers:
                reader.cancel()
            with anyio.move_on_after(1, shield=True):
                await asyncio.gather(*self._readers, return_exceptions=True)

    async def read(
        self, streams: Iterable[StreamDef], silence: float, limit: float = math.inf
    ) -> Readings:
        """Give a warehouse up when it has answered for no stream in `silence` seconds, or after
        `limit` seconds in all."""
        by_warehouse: dict[str, list[StreamDef]] = defaultdict(list)
        for stream in streams:
            by_warehouse[stream.warehouse].append(stream)
        asked = (self._ask(name, some, silence, limit) for name, some in by_warehouse.items())
        return {key: each for found in await asyncio.gather(*asked) for key, each in found.items()}

    async def glance(
        self, warehouse: str, read: Callable[[Connection], Awaitable[_T]], seconds: float
    ) -> _T | None:
        """Read something else in a warehouse. Give None if that fails, or takes too long."""

        async def attempt() -> _T | None:
            with suppress(HeadraceError):
                async with (
                    self._slots[warehouse],
                    self.env.warehouse(warehouse).connect_live() as connection,
                ):
                    return await read(connection)
            return None

        reader = self._start(attempt())
        try:
            done, _ = await asyncio.wait([reader], timeout=seconds)
            return reader.result() if done else None
        finally:
            reader.cancel()

    async def _ask(
        self, warehouse: str, streams: Sequence[StreamDef], silence: float, limit: float
    ) -> Readings:
        found: Readings = {}
        unread = deque(streams)
        readers = {self._start(self._read(warehouse, unread, found))}
        waited = silent = 0.0
        try:
            while readers and silent < silence and waited < limit:
                if silent and unread and len(readers) < _CONNECTIONS:
                    readers.add(self._start(self._read(warehouse, unread, found)))
                answers = len(found)
                ended, readers = await asyncio.wait(readers, timeout=_STEP_SECONDS)
                for reader in ended:
                    reader.result()  # raises any internal error
                waited += _STEP_SECONDS
                silent = 0 if len(found) > answers else silent + _STEP_SECONDS
        finally:
            for reader in readers:
                reader.cancel()
        late = ConnectionLost(
            f'warehouse "{warehouse}" gave no answer about this stream in time. It may be down or '
            "busy, or a table may be locked. DESC STREAM waits for the answer."
        )
        return {stream.name.key: found.get(stream.name.key, late) for stream in streams}

    def _start(self, reading: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        reader = asyncio.create_task(reading)
        self._readers.add(reader)
        reader.add_done_callback(self._readers.discard)
        return reader

    async def _read(self, name: str, unread: deque[StreamDef], found: Readings) -> None:
        try:
            async with self._slots[name], self.env.warehouse(name).connect() as connection:
                while unread:
                    stream = unread.popleft()
                    try:
                        now = self.env.clock.now()
                        found[stream.name.key] = await status(stream, connection, now)
                    except HeadraceError as error:
                        found[stream.name.key] = error
                        if isinstance(error, ConnectionLost):
                            raise
        except HeadraceError as error:
            while unread:
                found[unread.popleft().name.key] = error
