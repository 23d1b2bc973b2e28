"""A warehouse's connections, and its limit on tasks at once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError, suppress_refusal
from engine.warehouse.connection import LOCK_TIMED_OUT, Connection, cleaning_up
from engine.warehouse.databases import executor_of
from engine.warehouse.definition import WarehouseDef

#: How long SHOW WAREHOUSES waits for an answer, and how long a silence makes a warehouse DOWN.
STATUS_SECONDS = 1.0
_DOWN_AFTER_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15


class Slots:
    """A limit on tasks at once, which a reload may change while tasks hold or await slots."""

    def __init__(self, limit: int) -> None:
        self._limiter = anyio.CapacityLimiter(limit)

    @property
    def limit(self) -> int:
        return int(self._limiter.total_tokens)

    @property
    def running(self) -> int:
        return self._limiter.borrowed_tokens

    @property
    def queued(self) -> int:
        return self._limiter.statistics().tasks_waiting

    def locked(self) -> bool:
        return self.running >= self.limit

    def resize(self, limit: int) -> None:
        """Tasks that are running go on, and count against the new limit."""
        self._limiter.total_tokens = limit

    async def __aenter__(self) -> None:
        try:  # a free slot is taken without yielding to the event loop
            self._limiter.acquire_nowait()
        except anyio.WouldBlock:
            await self._limiter.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._limiter.release()


class Warehouse:
    """Connects on demand, so one that is down costs nothing until it is used.

    Tasks take one of its `slots` first. Watchers and sessions do not, so tasks never hold them up.
    """

    def __init__(self, definition: WarehouseDef, slots: Slots | None = None) -> None:
        self.definition = definition
        self.name = definition.name
        self.dialect = definition.dialect
        self.limit = definition.task_limit
        self.slots = slots or Slots(self.limit)
        self._idle: list[Connection] = []
        self._lost = LostSessions(self.open)
        self._closed = False
        self._status = "UNKNOWN"
        #: Why it was last found DOWN.
        self.failure = ""
        self._probing: asyncio.Task[None] | None = None
        self._probe_began = 0.0

    async def status(self, seconds: float | None = None) -> str:
        """Try it now, or join the try that is under way: UP, DOWN or UNKNOWN.

        Nobody waits for a try that began more than `seconds` ago, by default STATUS_SECONDS.
        """
        loop = asyncio.get_running_loop()
        if self._probing is None or self._probing.done():
            self._probing, self._probe_began = asyncio.create_task(self._probe()), loop.time()
        left = self._probe_began + (seconds or STATUS_SECONDS) - loop.time()
        done, _ = await asyncio.wait([self._probing], timeout=max(left, 0))
        if not done and self._status == "UP":
            self._status = "UNKNOWN"
        return self._status

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        """Lend a session that carries nothing over from its last borrower."""
        connection = await self.acquire()
        try:
            yield connection
        except BaseException:
            with cleaning_up():
                await self.release(connection)
            raise
        await self.release(connection)

    @asynccontextmanager
    async def connect_live(self) -> AsyncIterator[Connection]:
        """As `connect`, for a borrower that cannot start again if the session died while idle."""
        if self._idle and self.definition.address:
            try:
                await self._answer()
            except ConnectionLost:
                await self.forget_idle()
        async with self.connect() as connection:
            yield connection

    async def acquire(self) -> Connection:
        while self._idle:
            connection = self._idle.pop()
            if not connection.is_closed:
                return connection
            await connection.close()
        return await self.open()

    async def open(self) -> Connection:
        """Open a connection outside the pool. The caller discards it."""
        try:
            return await executor_of(self.dialect).connect(self.definition.address)
        except WarehouseError as error:
            code = error.code if error.code == LOCK_TIMED_OUT else None
            said = f'warehouse "{self.name}" cannot be reached: {error}'
            raise ConnectionLost(said, code) from None

    async def release(self, connection: Connection) -> None:
        reusable = False
        try:
            with suppress(WarehouseError):
                reusable = not connection.is_closed and await connection.reset()
                reusable &= not connection.in_transaction
        finally:
            if reusable and not self._closed and len(self._idle) <= self.limit:
                self._idle.append(connection)
            else:
                await self.discard(connection)

    async def discard(self, connection: Connection) -> None:
        if connection.is_closed and not self._closed:
            self._lost.add(connection)
        await connection.close()

    async def close(self) -> None:
        """Close idle connections now, and borrowed ones as they come back."""
        self._closed = True
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])
        await self._lost.close()
        await self.forget_idle()

    async def forget_idle(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def _probe(self) -> None:
        try:
            async with asyncio.timeout(_DOWN_AFTER_SECONDS):
                self._status = await self._reach()
        except HeadraceError as error:
            self._status, self.failure = "DOWN", error.message
        except TimeoutError:
            self._status = "DOWN"
            self.failure = f'Warehouse "{self.name}" gave no answer in {_DOWN_AFTER_SECONDS} s.'

    async def _reach(self) -> str:
        address = self.definition.address
        if isinstance(address, Path) and address.parent.is_dir() and not address.exists():
            return "UP"  # its first use will create it
        if self._idle:  # which may have died while the warehouse itself is well
            with suppress(ConnectionLost):
                return await self._answer()
            await self.forget_idle()
        return await self._answer()

    async def _answer(self) -> str:
        async with self.connect() as connection:
            await connection.execute("SELECT 1")
        return "UP"


class Warehouses:
    """A definition that a reload leaves unchanged keeps its pool.

    Slots go by name, so tasks that began under an earlier definition count against the limit.
    """

    def __init__(self) -> None:
        self._open: dict[WarehouseDef, Warehouse] = {}
        self._slots: dict[str, Slots] = {}

    def get(self, definition: WarehouseDef) -> Warehouse:
        if definition not in self._open:
            slots = self._slots.setdefault(definition.name.casefold(), Slots(definition.task_limit))
            self._open[definition] = self._build(definition, slots)
        return self._open[definition]

    async def adopt(self, definitions: Collection[WarehouseDef]) -> None:
        """Put a reloaded config's limits in force, and close the pools that it no longer has."""
        for definition in definitions:
            self.get(definition).slots.resize(definition.task_limit)
        for warehouse in [self._open.pop(old) for old in self._open.keys() - set(definitions)]:
            await warehouse.close()

    async def close(self) -> None:
        await self.adopt(())

    def _build(self, definition: WarehouseDef, slots: Slots) -> Warehouse:
        return Warehouse(definition, slots)


class LostSessions:
    """Ends the sessions of connections that were lost.

    The server may not know that one is gone. It would keep the session's transaction and locks,
    which on MySQL lasts for hours.
    """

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
                with suppress_refusal():  # it has just ended, or the login may not end sessions
                    await connection.end_session(*identity)
                self._identities.discard(identity)
        finally:
            await connection.close()
