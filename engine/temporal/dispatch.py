"""An attempt that a worker runs. It is one activity, named after it, so a restart rejoins it."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio.client import ActivityFailureError, ActivityHandle, Client, PendingActivityState
from temporalio.common import ActivityIDConflictPolicy, ActivityIDReusePolicy, RawValue
from temporalio.exceptions import ActivityAlreadyStartedError, TerminatedError
from temporalio.service import RPCError, RPCStatusCode

from engine.catalog.access import usage
from engine.catalog.placement import placement_of
from engine.model.errors import HeadraceError, Stopped, WarehouseError
from engine.model.results import BodyResult
from engine.model.runs import Status
from engine.model.tasks import LONGEST_TIMEOUT
from engine.runs.attempts.body_run import SETTLE_SECONDS, BoundTask, is_guarded, unanswered, unknown
from engine.runs.attempts.runner import Outcome
from engine.runs.attempts.sql import STARTED, SqlAttemptRunner
from engine.store.queries.runs import update
from engine.temporal import jobs
from engine.temporal.link import Forgotten, ignore_error
from engine.temporal.messages import ATTEMPT, SETTLE, Answer, Job, side_queue
from engine.temporal.proxy import ask, retries
from engine.temporal.warehouses import QueuedWarehouse
from engine.temporal.wire import pack, unpack
from engine.warehouse.pool import Warehouse

#: A body that kills its worker must not be sent to one after another for ever.
MAX_DELIVERIES = 10

#: The gaps between looks at whether a worker has taken it. A quick task needs none.
_FIRST_LOOK_SECONDS = 0.5
_LONGEST_GAP_SECONDS = 2
#: Temporal refuses a summary whose payload, metadata included, is over 400 bytes.
_SUMMARY_BYTES = 350


class RoutedAttemptRunner(SqlAttemptRunner):
    """It is never `busy`: it goes on without the service, so a drain need not wait for it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._name = f"{self._env.store.id}:{self.attempt.id}"
        #: Set once Temporal may have the attempt.
        self._out: QueuedWarehouse | None = None
        self._sending: asyncio.Future[None] | None = None
        self._answer: Answer | None = None
        self._forgotten = False

    async def _recover(self) -> bool:
        warehouse = self._env.warehouse(self._task.warehouse)
        if not (isinstance(warehouse, QueuedWarehouse) and self._is_for_workers()):
            return await super()._recover()
        if self.attempt.status is not Status.PAUSED:
            self._out = warehouse
        return False

    async def _run_on(self, warehouse: Warehouse) -> None:
        if not (self._is_for_workers() and isinstance(warehouse, QueuedWarehouse)):
            return await super()._run_on(warehouse)
        env = self._env
        await warehouse.link.until_up()
        if env.draining:
            await asyncio.Event().wait()
        bound = self._bound()
        bound.access.require(usage("warehouse", warehouse.name))
        job = self._job(bound, warehouse)
        if self._admits:
            job = replace(job, unsettled=await jobs.unsettled_files(bound))
        if not is_guarded(bound, warehouse.definition):
            await self._mark_unguarded()
        while self._answer is None:
            try:
                await self._send(job, warehouse)
                self._answer = await self._follow(warehouse)
            except Forgotten:
                job, self._forgotten = replace(job, tried=True, again=True), True
            except ActivityFailureError as failure:
                raise _lost(failure) from None
        return None

    async def _conclude(self, failure: HeadraceError | None) -> Outcome:
        warehouse = self._out
        if warehouse is None or self._body_run:
            return await super()._conclude(failure)
        answer = self._answer or await self._recall(warehouse, failure or HeadraceError(""))
        self._warehouse = warehouse
        if isinstance(answer, HeadraceError):
            return self._outcome(answer, BodyResult())
        if answer.duration:
            self._started(warehouse, self._env.clock.now() - answer.duration)
        problem = answer.problem.error() if answer.problem else None
        if failure and isinstance(problem, Stopped):
            problem = failure
        return self._outcome(problem, answer)

    def _is_for_workers(self) -> bool:
        env, body = self._env, self._values.flow.body(self.attempt.task_key)
        return placement_of(self._task, body, env.config, env.catalog).queue is not None

    def _job(self, bound: BoundTask, warehouse: QueuedWarehouse) -> Job:
        attempt, service = self.attempt, self._env.config.service
        return Job(
            warehouse=warehouse.name,
            receipt=self._key,
            receipts=warehouse.definition.receipts,
            size=attempt.size or self._sizes.of(self._task),
            tried=self._is_receipt_used(),
            again=attempt.unguarded or attempt.status is Status.EXECUTING,
            project=service.project,
            zone=service.timezone.key,
            **jobs.run_facts(bound, self._values),
            **jobs.definitions(bound),
        )

    async def _send(self, job: Job, warehouse: QueuedWarehouse) -> None:
        raw, link = pack(job, "the task, with what it needs to know,"), warehouse.link
        once = self._task.autocommit or not job.receipts

        async def start(client: Client) -> None:
            with suppress(ActivityAlreadyStartedError):
                await client.start_activity(
                    ATTEMPT,
                    raw,
                    id=self._name,
                    task_queue=warehouse.queue,
                    summary=summary(self.attempt.task),
                    id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                    id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
                    # The worker keeps the task's own timeout, which leaves out waits for a slot.
                    start_to_close_timeout=timedelta(microseconds=2 * LONGEST_TIMEOUT),
                    heartbeat_timeout=link.heartbeat,
                    retry_policy=retries(1 if once else MAX_DELIVERIES),
                )

        def shielded(client: Client) -> asyncio.Future[None]:
            """A CANCEL must not overtake the request, and find nothing there to cancel."""
            self._sending = asyncio.ensure_future(start(client))
            self._sending.add_done_callback(ignore_error)
            return asyncio.shield(self._sending)

        before, self._out = self._out, warehouse
        try:
            await link.patiently(shielded)
        except WarehouseError:  # it was refused
            self._out = before
            raise

    async def _follow(self, warehouse: QueuedWarehouse) -> Answer:
        result = asyncio.ensure_future(self._result(warehouse))
        try:
            gap = _FIRST_LOOK_SECONDS
            while self.attempt.status is not Status.EXECUTING:
                if (await asyncio.wait([result], timeout=gap))[0]:
                    break
                gap = min(gap * 1.5, _LONGEST_GAP_SECONDS)
                with suppress(HeadraceError):
                    found = await warehouse.link.once(lambda c: self._handle(c).describe())
                    if found.run_state is PendingActivityState.STARTED:
                        self._started(warehouse, self._env.clock.now())
                        self._env.store.submit([update(self.attempt, *STARTED)])
            return await result
        finally:
            result.cancel()
            result.add_done_callback(ignore_error)

    async def _result(self, warehouse: QueuedWarehouse) -> Answer:
        return unpack(Answer, await warehouse.link.patiently(lambda c: self._handle(c).result()))

    async def _recall(
        self, warehouse: QueuedWarehouse, failure: HeadraceError
    ) -> Answer | HeadraceError:
        """Stop the activity, and learn how far it got. While Temporal is away, that has to wait."""
        link = warehouse.link
        if self._sending:
            await asyncio.wait([self._sending])
        try:
            await link.patiently(self._cancel)
            return await self._result(warehouse)
        except ActivityFailureError:
            with suppress(HeadraceError):
                found = await link.patiently(lambda client: self._handle(client).describe())
                begun = found.attempt > 1 or found.last_started_time or self.attempt.start_time
                if not (begun or self._forgotten):
                    return failure
        except Forgotten:
            if self._sending is None and not (self.attempt.start_time or self.attempt.unguarded):
                return failure
        except HeadraceError as error:
            failure = error
        return await self._settle(warehouse, failure)

    async def _settle(
        self, warehouse: QueuedWarehouse, failure: HeadraceError
    ) -> Answer | HeadraceError:
        """Its worker gave no answer, so ask any worker to look for the receipt."""
        cause = failure.message.rstrip(".")
        if self._task.autocommit or not warehouse.definition.receipts:
            return unknown(self._task, cause)
        try:
            raw = pack(self._job(self._bound(), warehouse), "the task")
            queue = side_queue(warehouse.queue)
            raw = await ask(
                warehouse.link, SETTLE, queue, raw, SETTLE_SECONDS, deliveries=MAX_DELIVERIES
            )
            answer = unpack(Answer, raw)
            if answer.problem:
                raise answer.problem.error()
        except Stopped:
            return failure
        except HeadraceError as error:
            if self.attempt.unguarded:
                return unknown(self._task, cause)
            why = error.message.rstrip(".")
            return unanswered(f"{cause}. Whether it committed is not known: {why}")
        return answer

    async def _cancel(self, client: Client) -> None:
        try:
            await self._handle(client).cancel(reason=self.cancelled_by and "ALTER RUN CANCEL")
        except RPCError as error:  # it has ended already
            if error.status not in (RPCStatusCode.FAILED_PRECONDITION, RPCStatusCode.NOT_FOUND):
                raise

    def _handle(self, client: Client) -> ActivityHandle[RawValue]:
        return client.get_activity_handle(self._name, result_type=RawValue)


def summary(name: str) -> str:
    """Cut a name to fit. The SDK sends it as JSON, with 6 or 12 bytes for what is not ASCII."""
    name = name[:_SUMMARY_BYTES]
    while len(json.dumps(name)) > _SUMMARY_BYTES:
        name = name[:-1]
    return name


def _lost(failure: ActivityFailureError) -> HeadraceError:
    if isinstance(failure.cause, TerminatedError):
        return HeadraceError("its activity was terminated in Temporal.")
    return HeadraceError(f"its worker was lost ({str(failure.cause).rstrip('.')}).")
