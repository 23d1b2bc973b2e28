"""Share out the connections that sessions may hold to each warehouse.

A session keeps its connection between statements, since any of them may leave something there
that the next needs. When all are held, another session waits, or is given an idle one's.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

import anyio

from engine.commands.sessions.transactions import Transaction
from engine.model.errors import WarehouseError
from engine.runs.environment import Environment
from engine.runs.parts import Part
from engine.warehouse.connection import CLEANUP_SECONDS, Connection
from engine.warehouse.pool import Warehouse

#: A session that is expected to go on may pause for this long without losing its connection.
GRACE_SECONDS = 5.0

_LOOK_SECONDS = 0.01


class Borrower(Protocol):
    #: Held while it runs a script.
    lock: asyncio.Lock
    #: Its client has asked to keep it, or has come back to it.
    is_claimed: bool


@dataclass(eq=False, slots=True)
class Loan:
    """A connection that a session holds."""

    warehouse: Warehouse
    connection: Connection
    borrower: Borrower
    #: The connection is known to hold a setting, a lock, a temporary table or the like.
    has_state: bool = False
    is_returned: bool = False
    #: The last transaction that the borrower opened on it.
    transaction: Transaction | None = None
    #: Held while the pool queries or resets the connection, so that the borrower waits.
    inspecting: asyncio.Lock = field(default_factory=asyncio.Lock)
    _uses: int = 0
    _used: float = field(default_factory=time.monotonic)

    @asynccontextmanager
    async def used(self) -> AsyncIterator[None]:
        self._uses += 1
        try:
            async with self.inspecting:
                pass
            yield
        finally:
            self._uses, self._used = self._uses - 1, time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._used

    @property
    def is_idle(self) -> bool:
        in_script = self.borrower.lock.locked() and self.idle_seconds < GRACE_SECONDS
        return not (self._uses or in_script)

    async def inspect(self) -> None:
        """Set `has_state` by asking the connection."""
        async with self.inspecting:
            if not (self.has_state or self.is_returned):
                found = True  # unless it says otherwise
                with anyio.move_on_after(CLEANUP_SECONDS), suppress(WarehouseError):
                    found = self.connection.in_transaction or await self.connection.has_state()
                self.has_state = found


@dataclass(slots=True)
class _Queue:
    loans: set[Loan] = field(default_factory=set)
    #: Connections that are being opened or reset.
    in_transit: int = 0
    #: Held by the session at its head.
    head: asyncio.Lock = field(default_factory=asyncio.Lock)


class SessionPool(Part):
    """Keeps sessions within each warehouse's `max_session_connections`."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._queues: dict[str, _Queue] = defaultdict(_Queue)

    async def borrow(
        self, name: str, borrower: Borrower, progress: Callable[[str], None] = lambda _: None
    ) -> Loan:
        """Use the loan before awaiting anything else, or it may be taken for an idle one."""
        queue = self._queues[name.casefold()]
        waiting = f'waiting for a connection to warehouse "{name}"'
        if told := queue.head.locked():
            progress(waiting)
        async with queue.head:
            while True:
                warehouse = self.env.warehouse(name)
                limit = warehouse.definition.max_session_connections
                if len(queue.loans) + queue.in_transit < limit:
                    break
                if not await self._make_room(queue, limit):
                    if not told:
                        told = True
                        progress(waiting)
                    await asyncio.sleep(_LOOK_SECONDS)
            queue.in_transit += 1
        try:
            queue.loans.add(loan := Loan(warehouse, await warehouse.acquire(), borrower))
        finally:
            queue.in_transit -= 1
        return loan

    @asynccontextmanager
    async def lend(self, name: str, borrower: Borrower) -> AsyncIterator[Connection]:
        """Lend a connection other than the borrower's own, for the length of a block."""
        loan = await self.borrow(name, borrower)
        try:
            async with loan.used():
                yield loan.connection
        finally:
            await self.give_back(loan)

    async def give_back(self, loan: Loan) -> None:
        """This rolls any open transaction back, or waits for the caller that is doing so."""
        if loan.is_returned:
            with anyio.CancelScope(shield=True):
                async with loan.inspecting:
                    return
        loan.is_returned = True
        queue = self._queues[loan.warehouse.name.casefold()]
        queue.loans.remove(loan)
        queue.in_transit += 1
        try:
            with anyio.CancelScope(shield=True):
                async with loan.inspecting:
                    with anyio.move_on_after(CLEANUP_SECONDS):
                        try:
                            if loan.transaction:
                                await loan.transaction.roll_back()
                        finally:
                            await loan.warehouse.release(loan.connection)
        finally:
            queue.in_transit -= 1

    async def _make_room(self, queue: _Queue, limit: int) -> bool:
        """Take an idle session's connection back, if possible one that holds no state."""
        idle = [loan for loan in queue.loans if loan.is_idle]
        idle.sort(key=lambda loan: (loan.borrower.is_claimed, -loan.idle_seconds))
        for loan in idle:
            if loan.is_idle and not loan.connection.in_transaction:
                await loan.inspect()
                if loan.is_idle and not loan.has_state:
                    await self.give_back(loan)
                    return True
        # A connection with state is taken only if idle sessions hold more than half of all.
        idle = [loan for loan in idle if loan.is_idle and not loan.is_returned]
        if len(idle) * 2 <= limit:
            return False
        for loan in sorted(idle, key=lambda loan: loan.connection.in_transaction):
            is_expected = loan.borrower.is_claimed or loan.connection.in_transaction
            if not is_expected or loan.idle_seconds >= GRACE_SECONDS:
                loan.has_state = True
                await self.give_back(loan)
                return True
        return False
