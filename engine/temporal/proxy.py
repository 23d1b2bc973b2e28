"""A connection that a worker holds, for sessions, watchers and upkeep on a service with no URL.

Its first statement goes to any worker. The rest follow it there, until it is given back.
"""

import asyncio
import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import anyio
from temporalio.client import ActivityFailureError, Client
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import TimeoutError as TemporalTimeout
from temporalio.exceptions import TimeoutType

from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.model.tasks import LONGEST_TIMEOUT
from engine.temporal.link import Link
from engine.temporal.messages import CALL, INTERRUPT, RELEASE, Call, Reply, side_queue
from engine.temporal.wire import TooLarge, pack, tagged, unpack, untagged
from engine.warehouse.connection import Connection

#: How long a request waits for a worker to take it.
PICKUP_SECONDS = 5.0
#: A result is one message, which the worker and the service each hold in memory.
MAX_RELAYED_BYTES = 16 << 20

_PARTING_SECONDS = 2


class NoWorker(ConnectionLost):
    """Nobody took a request from its queue."""


async def ask(
    link: Link, activity: str, queue: str, raw: RawValue, pickup: float, *, deliveries: int = 1
) -> RawValue:
    """Have a worker do something, by default at most once. Cancelling this cancels it there."""
    name = f"{activity}:{uuid.uuid4().hex}"

    async def request(client: Client) -> RawValue:
        answer: RawValue = await client.execute_activity(
            activity,
            raw,
            id=name,
            task_queue=queue,
            result_type=RawValue,
            schedule_to_start_timeout=timedelta(seconds=pickup),
            start_to_close_timeout=timedelta(microseconds=LONGEST_TIMEOUT),
            heartbeat_timeout=link.heartbeat,
            retry_policy=retries(deliveries),
        )
        return answer

    try:
        return await link.once(request)
    except ActivityFailureError as failure:
        cause = failure.cause
        if isinstance(cause, TemporalTimeout) and cause.type is TimeoutType.SCHEDULE_TO_START:
            raise NoWorker(no_worker(queue)) from None
        raise ConnectionLost(f"the worker was lost: {cause}") from None
    except asyncio.CancelledError:
        with anyio.move_on_after(_PARTING_SECONDS, shield=True), suppress(HeadraceError):
            await link.once(lambda client: client.get_activity_handle(name).cancel())
        raise


def retries(deliveries: int) -> RetryPolicy:
    return RetryPolicy(
        initial_interval=timedelta(milliseconds=100),
        maximum_interval=timedelta(seconds=5),
        maximum_attempts=deliveries,
    )


def no_worker(queue: str) -> str:
    return (
        f'no worker is polling task queue "{queue.partition(":")[0]}". Start one: headrace worker'
    )


def _relayed(method: str) -> Any:
    """Make a method that the worker's connection runs with the same arguments."""
    return lambda self, *args, **keywords: self._call(method, *args, **keywords)


class RemoteConnection(Connection):
    is_remote = True
    execute = _relayed("execute")
    run = _relayed("run")
    fetch = _relayed("fetch")
    query = _relayed("query")
    describe = _relayed("describe")
    has_own_table = _relayed("has_own_table")
    create_own_table = _relayed("create_own_table")
    begin = _relayed("begin")
    commit = _relayed("commit")
    rollback = _relayed("rollback")
    has_state = _relayed("has_state")

    def __init__(self, link: Link, queue: str, template: Call, dialect: str) -> None:
        super().__init__()
        self.dialect = dialect  # type: ignore[misc]  # the others know theirs by their class
        self._link = link
        self._queue = queue
        self._template = template
        self._last = Reply()
        self._closed = False

    @property
    def in_transaction(self) -> bool:
        return not self._closed and self._last.in_transaction

    @property
    def is_closed(self) -> bool:
        return self._closed

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        await self._call("execute_many", sql, [list(row) for row in rows])

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        result: Result = await self._call("show", sql, max_rows, min(max_bytes, MAX_RELAYED_BYTES))
        return result

    async def configure(self, settings: Mapping[str, str]) -> None:
        if settings:
            await self._call("configure", settings)

    async def reset(self) -> bool:
        """Once it is back in the service's pool it is tied to no worker, and holds nothing."""
        last, self._last = self._last, Reply()
        self.notices.clear()
        self.may_open = lambda path: False
        await self._tell_holder(last, RELEASE)
        return not self._closed

    async def close(self) -> None:
        self._closed = True
        await self.reset()

    async def interrupt(self) -> None:
        """Until the first statement has been answered, it is not known which worker has it."""
        await self._tell_holder(self._last, INTERRUPT)

    async def _tell_holder(self, last: Reply, method: str) -> None:
        if last.connection:
            raw = pack(replace(self._template, method=method, connection=last.connection), "")
            with anyio.move_on_after(_PARTING_SECONDS, shield=True), suppress(HeadraceError):
                await ask(self._link, CALL, last.queue, raw, PICKUP_SECONDS)

    async def _call(self, method: str, *args: Any, **keywords: Any) -> Any:
        if self._closed:
            raise ConnectionLost("the connection was lost.")
        last = self._last
        call = replace(
            self._template,
            method=method,
            args=tagged(list(args)),
            keywords=keywords,
            connection=last.connection,
            opens_files=self.may_open(Path(os.devnull)),
            previews=self.previews,
        )
        try:
            raw = pack(call, "the statement")
        except TooLarge as error:
            raise WarehouseError(error.message) from None
        self._closed = True  # unless a reply says otherwise
        queue = last.queue or side_queue(self._queue)
        try:
            reply = unpack(Reply, await ask(self._link, CALL, queue, raw, PICKUP_SECONDS))
        except NoWorker:
            if last.connection is None:
                raise
            self._last = Reply()
            raise ConnectionLost("the worker that held the connection has gone.") from None
        self._last, self._closed = reply, reply.connection is None
        self.session_id = reply.session
        self.notices += reply.notices
        if reply.problem:
            raise reply.problem.error()
        if method == "show":  # its rows may take a second to decode
            return await asyncio.to_thread(untagged, reply.value)
        return untagged(reply.value)
