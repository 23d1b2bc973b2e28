"""Run a task's gate and body on a warehouse, and find out whether it committed.

This knows nothing of runs or of the state, so the service and its workers run the same code.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from engine.config.stages import bucket_of
from engine.loading.purge import purge
from engine.model.errors import ConnectionLost, HeadraceError, OutcomeUnknown, WarehouseError
from engine.model.results import RunWarning
from engine.model.runs import UNANSWERED
from engine.model.tasks import TaskDef
from engine.runs.attempts import eviction, sizing
from engine.runs.attempts.execution import BoundTask, Execution
from engine.runs.attempts.implicit_commits import implicit_commit
from engine.runs.warnings import bounded
from engine.steps.warehouse_session import WarehouseSession
from engine.warehouse.connection import Connection
from engine.warehouse.databases import executor_of
from engine.warehouse.definition import WarehouseDef
from engine.warehouse.pool import Warehouse
from engine.warehouse.receipts import Effects


@dataclass(frozen=True, slots=True)
class Report:
    """What became of a body. After a failure only its log, session and warnings count."""

    failure: HeadraceError | None = None
    log: Sequence[Mapping[str, Any]] = ()
    session: str | None = None
    rows: int | None = None
    return_value: str | None = None
    starts: Sequence[Any] = ()
    notes: Sequence[str] = ()
    #: An earlier try had committed it.
    repeated: bool = False
    warnings: Sequence[RunWarning] = ()


def is_guarded(bound: BoundTask, warehouse: WarehouseDef) -> bool:
    """Say whether a body is sure to commit a receipt, so that it is safe to run it again."""
    commits = (implicit_commit(bound.task, bound.body, e) for e in warehouse.possible_executors)
    return warehouse.receipts and not (bound.task.autocommit or any(commits))


def unknown(task: TaskDef, cause: str) -> OutcomeUnknown:
    why = (
        "AUTOCOMMIT = TRUE"
        if task.autocommit
        else "receipts = false, or DDL that commits by itself,"
    )
    return OutcomeUnknown(
        f"outcome unknown: {cause}, and with {why} there is no receipt. Look at the "
        "warehouse, then use RETRY LAST or FORCE SUCCESS."
    )


def unanswered(cause: str) -> WarehouseError:
    return WarehouseError(
        f"{cause}. A retry looks for the receipt first, so it cannot commit twice.", UNANSWERED
    )


class Performance:
    def __init__(self, bound: BoundTask, warehouse: Warehouse, key: str, patience: float) -> None:
        """The warehouse has `patience` seconds to come back and say whether a commit happened."""
        self._executor = executor = executor_of(warehouse.dialect)
        self._forced = implicit_commit(bound.task, bound.body, executor)
        self._autocommit = bound.task.autocommit or bool(self._forced)
        #: It commits a receipt, under `key`.
        self.guarded = is_guarded(bound, warehouse.definition)
        self._bound = bound
        self._warehouse = warehouse
        self._key = key
        self._patience = patience
        self._execution = Execution(bound)
        self._guard = executor.body_guard(bound.task, bound.body)
        self._session: str | None = None
        #: The sessions in which it has held its key, or tried to.
        self._sessions: set[str] = set()
        #: Once it has had the key, a stranger who holds it has taken over, and must be left be.
        self._had_key = False

    async def run(
        self,
        size: str | None,
        receipt_used_before: bool,
        unguarded: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`unguarded` is awaited between the gate and a body that will leave no receipt."""
        try:
            await self._connected(size, receipt_used_before, unguarded)
        except ConnectionLost:
            # A pooled connection may have died while idle, which is no failure of the task's.
            if self._execution.log or self._session is None:
                raise
            await self._warehouse.forget_idle()
            await self._connected(size, True, unguarded)

    async def settle(self) -> bool:
        """Say whether it has committed, once any transaction that holds its key has ended."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._patience
        while True:
            try:
                async with self._warehouse.connect() as connection:
                    return await self._look(connection)
            except ConnectionLost:
                if loop.time() > deadline:
                    raise
                await asyncio.sleep(0.25)

    async def report(self, failure: HeadraceError | None) -> Report:
        """Call this once it has ended, in whatever way, and where nothing cancels it."""
        execution = self._execution
        doubt = await self._doubt(failure) if failure and not execution.committed else None
        if not execution.committed:
            doubt = (failure and self._guard.doubt(failure)) or doubt
            if doubt is None:
                execution.rolled_back()
            # With AUTOCOMMIT, what the statements before the failure did stays done.
            warnings = execution.warnings if self._autocommit else []
            return Report(doubt or failure, execution.log, self._session, warnings=warnings)
        effects = execution.effects
        bucket = partial(bucket_of, self._bound.env.config)
        unpurged = await purge(effects.purge, bucket)
        notes = [*execution.loads, *unpurged]
        if execution.repeated:
            notes.insert(0, "It had committed before it was interrupted, so it was not run again.")
        warnings = [*execution.warnings, *self._guard.warnings()]
        return Report(
            None,
            execution.log,
            self._session,
            execution.rows,
            effects.return_value,
            effects.starts,
            notes,
            execution.repeated,
            bounded([*warnings, *(RunWarning(text, text) for text in unpurged)]),
        )

    async def _connected(
        self,
        size: str | None,
        receipt_used_before: bool,
        unguarded: Callable[[], Awaitable[None]] | None,
    ) -> None:
        bound, warehouse = self._bound, self._warehouse
        async with warehouse.connect() as connection:
            self._session = connection.session_id
            connection.may_open = bound.access.may_open
            await connection.configure(self._settings())
            warehouse_session = WarehouseSession(
                bound.env, warehouse.name, connection, bound.values, bound.task
            )
            await sizing.apply(size, warehouse.definition, connection)
            # Before the gate, which an earlier try that committed may itself have closed.
            if self.guarded and receipt_used_before and await self._look(connection):
                return
            # A lost session that was waiting for the key takes it as soon as the look lets go.
            only = self._sessions if self._had_key else None
            claim = partial(eviction.claim, warehouse, only) if receipt_used_before else _claim
            self._sessions.add(connection.session_id)
            self._had_key = True
            await self._guard.check(connection)
            if bound.task.condition:
                await warehouse_session.pass_gate(bound.task.condition, bound.access)
            if self._forced:
                self._forced.refuse_consumes(bound.task)
                connection.notices.append(self._forced.notice)
            if unguarded and not self.guarded:
                await unguarded()
            if self._autocommit:
                await self._execution.statement_by_statement(warehouse_session)
                return
            receipt = self._key if self.guarded else None
            if (
                receipt
                and not receipt_used_before
                and await self._execution.in_one_round_trip(warehouse_session, receipt)
            ):
                return
            async with self._guard.watching(connection, unguarded):
                await self._execution.in_one_transaction(warehouse_session, receipt, claim)

    async def _doubt(self, failure: HeadraceError) -> HeadraceError | None:
        """Find out whether a failure left the body committed. Return an error if none can say."""
        execution = self._execution
        if self.guarded:
            try:
                if execution.committing:
                    await self.settle()
                elif self._sessions and isinstance(failure, ConnectionLost):
                    await eviction.evict(self._warehouse, self._key, self._sessions)
            except WarehouseError as error:
                return unanswered(f"the commit went unanswered, and {error.message}")
            return None
        refused = isinstance(failure, WarehouseError) and not isinstance(failure, ConnectionLost)
        lost = self._autocommit and execution.log and isinstance(failure, ConnectionLost)
        if lost or (execution.committing and not refused):
            return unknown(self._bound.task, failure.message.rstrip("."))
        may_have_written = execution.rows or any(
            map(self._executor.syntax.may_commit, self._bound.body.sql)
        )
        if self._forced and execution.log and may_have_written:
            return self._forced.after(failure)
        return None

    async def _look(self, connection: Connection) -> bool:
        self._sessions.add(connection.session_id)
        only = self._sessions if self._had_key else None
        left = await eviction.look(self._warehouse, connection, self._key, only)
        if left is not None:
            self._execution.found(left)
        return left is not None

    def _settings(self) -> dict[str, str]:
        settings = self._bound.task.settings
        named = {"TimeZone": settings.timezone, "application_name": settings.query_tag}
        return {name: value for name, value in named.items() if value}


async def _claim(connection: Connection, key: str, *, snapshot: bool) -> Effects | None:
    return await connection.receipts.claim(key, snapshot=snapshot)
