"""A worker's side of the connections that the service borrows."""

import asyncio
import uuid
from dataclasses import dataclass, replace
from typing import Any

from temporalio import activity
from temporalio.common import RawValue

from engine.model.errors import ConnectionLost, HeadraceError
from engine.temporal.activities import Served, heartbeating
from engine.temporal.messages import CALL, HELLO, INTERRUPT, PING, RELEASE, Call, Reply
from engine.temporal.wire import Problem, TooLarge, pack, tagged, unpack, untagged
from engine.warehouse.connection import Connection, cleaning_up
from engine.warehouse.pool import Warehouse

_METHODS = frozenset(
    {"execute", "run", "execute_many", "fetch", "query", "show", "describe", "configure"}
    | {"has_own_table", "create_own_table", "begin", "commit", "rollback", "has_state"}
)
_SWEEP_SECONDS = 5


@dataclass(slots=True)
class _Loan:
    warehouse: Warehouse
    connection: Connection
    until: float = 0


class ConnectionHost:
    """Runs the service's calls on this worker's connections, and holds them between calls."""

    def __init__(self, served: Served) -> None:
        #: Only this process polls it.
        self.queue = f"headrace:{served.worker}:{uuid.uuid4().hex[:8]}"
        self._served = served
        #: Those that are between calls.
        self._loans: dict[str, _Loan] = {}
        #: Those that are in the middle of one.
        self._busy: dict[str, Connection] = {}

    @activity.defn(name=CALL)
    async def call(self, raw: RawValue) -> RawValue:
        try:
            with heartbeating():
                reply = await self._reply(unpack(Call, raw))
        except HeadraceError as error:
            reply = Reply(Problem.of(error))
        try:
            return pack(reply, "the result")
        except TooLarge as error:
            said = f"the statement ran, but {error.message} Add a LIMIT or a filter."
            return pack(replace(reply, value=None, problem=Problem("WarehouseError", said)), "")

    async def sweep(self) -> None:
        """Take back, until cancelled, what a service that has died was holding."""
        try:
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                await self.take_back(asyncio.get_running_loop().time())
        finally:
            await self.take_back(float("inf"))

    async def take_back(self, now: float) -> None:
        for name in list(self._loans):
            if name in self._loans and self._loans[name].until <= now:
                await _release(self._loans.pop(name))

    async def _reply(self, call: Call) -> Reply:
        warehouse = self._served.get(call.warehouse)
        if call.method in (PING, HELLO):
            return Reply(dialect=warehouse.dialect)
        if call.method == INTERRUPT:
            if busy := self._busy.get(call.connection or ""):
                await busy.interrupt()
            return Reply()
        if call.connection is None:
            loan = _Loan(warehouse, await warehouse.acquire())
        elif call.connection in self._loans:
            loan = self._loans.pop(call.connection)
        else:
            raise ConnectionLost("the connection was unused for too long, so the worker closed it.")
        connection, name = loan.connection, call.connection or uuid.uuid4().hex
        self._busy[name] = connection
        try:
            value, problem = await self._run(call, connection)
            notices, connection.notices[:] = list(connection.notices), []
            if call.method == RELEASE or connection.is_closed:
                return Reply(problem, value, notices=notices)
            loan.until = asyncio.get_running_loop().time() + call.keep[connection.in_transaction]
            self._loans[name] = loan
            return Reply(
                problem,
                value,
                connection=name,
                queue=self.queue,
                session=connection.session_id,
                in_transaction=connection.in_transaction,
                notices=notices,
            )
        finally:
            del self._busy[name]
            if name not in self._loans:
                await _release(loan)

    async def _run(self, call: Call, connection: Connection) -> tuple[Any, Problem | None]:
        if call.method == RELEASE:
            return None, None
        if call.method not in _METHODS:
            raise HeadraceError("the worker is older than the service. Run one version on both.")
        config = self._served.config
        connection.may_open = lambda path: call.opens_files and config.worker_may_open(path)
        connection.previews = call.previews
        try:
            method = getattr(connection, call.method)
            value = await method(*untagged(call.args), **call.keywords)
            if call.method == "show":  # its rows may take a second to encode
                return await asyncio.to_thread(tagged, value), None
            return tagged(value), None
        except HeadraceError as error:
            return None, Problem.of(error)
        finally:
            connection.previews = False


async def _release(loan: _Loan) -> None:
    with cleaning_up():
        await loan.warehouse.release(loan.connection)
