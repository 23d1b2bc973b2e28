"""Locks and limits across nodes, as advisory locks in a PostgreSQL state."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

from engine.model.errors import StateUnavailable
from engine.model.time import MILLISECOND
from engine.store.postgres.backend import PostgresBackend, translated
from engine.store.postgres.channel import Channel
from engine.store.postgres.connecting import Driver

_CATALOG = 0x6865616463617461  # "headcata"
_TAKE = """
    SELECT n FROM unnest($2::int[]) n
    WHERE pg_try_advisory_lock(hashtext('headrace ' || $1), n) LIMIT 1
"""
_GIVE = "SELECT pg_advisory_unlock(hashtext('headrace ' || $1), $2)"
_TAKEN = """
    SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
    WHERE locktype = 'advisory' AND objsubid = 2 AND classid = hashtext('headrace ' || $1)::oid
    AND datname = current_database()
"""
_POLL_SECONDS = 0.01
#: A node does not retake a slot for this long after releasing it, or others could starve.
_YIELD_SECONDS = 0.025


class CatalogLock(asyncio.Lock):
    """An advisory lock for one edit at a time. A node that freezes loses it by a timeout."""

    def __init__(self, backend: PostgresBackend, lease: int) -> None:
        super().__init__()
        self._backend = backend
        self._begin = (
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {lease // MILLISECOND}; "
            f"SELECT pg_advisory_xact_lock({_CATALOG})"
        )
        self._connection: Driver | None = None
        self._unlocking: asyncio.Task[None] | None = None

    async def acquire(self) -> Literal[True]:
        await super().acquire()
        try:
            with translated():
                if self._connection is None or self._connection.is_closed():
                    self._connection = await self._backend.connect()
                await self._connection.execute(self._begin)
        except BaseException:
            self.close()
            super().release()
            raise
        return True

    def release(self) -> None:
        self._unlocking = asyncio.create_task(self._unlock())

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def _unlock(self) -> None:
        try:
            with translated():
                if self._connection:
                    await self._connection.execute("ROLLBACK")
        except StateUnavailable:
            self.close()
        finally:
            super().release()


class Slots:
    """Enforces each warehouse's limit, with an advisory lock for each running task."""

    def __init__(self, channel: Channel, has_peers: Callable[[], bool]) -> None:
        self._channel = channel
        self._has_peers = has_peers
        self._queues: dict[str, asyncio.Lock] = {}
        #: Until when this node will not take each slot. One that it holds has infinity.
        self._busy: dict[tuple[str, int], float] = {}
        self._requests: asyncio.Queue[
            tuple[str, int] | tuple[str, int, asyncio.Future[int | None]]
        ] = asyncio.Queue()

    @asynccontextmanager
    async def hold(
        self, warehouse: str, limit: int, may_start: Callable[[], bool]
    ) -> AsyncIterator[None]:
        slot = None
        async with self._queues.setdefault(warehouse, asyncio.Lock()):
            while slot is None:
                if may_start():
                    answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
                    self._requests.put_nowait((warehouse, limit, answer))
                    try:
                        slot = await answer
                    except asyncio.CancelledError:
                        if not answer.cancelled() and (taken := answer.result()) is not None:
                            self._requests.put_nowait((warehouse, taken))
                        raise
                if slot is None:
                    await asyncio.sleep(_POLL_SECONDS * (0.5 + random.random()))
        try:
            yield
        finally:
            self._requests.put_nowait((warehouse, slot))

    async def taken(self, warehouse: str) -> int:
        return int(await self._channel.ask(_TAKEN, warehouse))

    async def run(self) -> None:
        """Take and release slots in one task, which no task's cancellation can interrupt."""
        while True:
            match await self._requests.get():
                case warehouse, slot:
                    await self._give(warehouse, slot)
                case warehouse, limit, answer:
                    taken = await self._take(warehouse, limit)
                    if not answer.cancelled():
                        answer.set_result(taken)
                    elif taken is not None:
                        await self._give(warehouse, taken)

    async def _take(self, warehouse: str, limit: int) -> int | None:
        now = time.monotonic()
        free = [n for n in range(limit) if self._busy.get((warehouse, n), 0) <= now]
        with suppress(StateUnavailable):
            if free and (slot := await self._channel.ask(_TAKE, warehouse, free)) is not None:
                self._busy[warehouse, slot] = float("inf")
                return int(slot)
        return None

    async def _give(self, warehouse: str, slot: int) -> None:
        try:
            await self._channel.ask(_GIVE, warehouse, slot)
        except StateUnavailable:
            self._channel.close()  # which frees it for sure
        self._busy[warehouse, slot] = time.monotonic() + _YIELD_SECONDS * self._has_peers()
