"""Run one attempt's body on a connection, and keep its log."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from engine.language.body import Body, SetReturnValue, Step
from engine.language.sql import Sql
from engine.language.statements.copy import CopyInto
from engine.language.statements.runs import ExecuteTask
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import Name
from engine.model.results import Result, RunWarning
from engine.model.streams import STREAM, StreamDef
from engine.model.tasks import TaskDef
from engine.runs.warnings import bounded
from engine.steps.context import Rights, StatementContext
from engine.steps.warehouse_session import System, WarehouseSession, despite_conflicts
from engine.streams.consume import prepare_streams
from engine.streams.references import streams_read
from engine.warehouse.connection import NotReached
from engine.warehouse.receipts import Effects
from watchers.objects import Admits

MAX_RETURN_VALUE_BYTES = 10_240
MAX_LOG_ENTRIES = 1_000
MAX_LOGGED_CHARACTERS = 10_000
MAX_LOGGED_FILES = 100

_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE")
_ONLY_READS = frozenset({"SELECT", "VALUES", "TABLE", "SHOW", "EXPLAIN", "PRAGMA", "FETCH"})
#: The columns of a load's result that its warnings spell out.
_IN_WARNINGS = ("first_error", "first_error_line", "first_error_column_name", "first_error_value")


@dataclass(slots=True)
class BoundTask:
    """A task, and the definitions that it runs with."""

    env: StatementContext
    task: TaskDef
    body: Body
    #: Its owner's.
    access: Rights
    values: System
    #: Whether COPY INTO may take a file yet.
    admits: Admits
    #: Raises if EXECUTE TASK may not start a flow.
    may_start: Callable[[Name], None]


class Execution:
    def __init__(self, bound: BoundTask) -> None:
        self.log: list[dict[str, Any]] = []
        self.rows: int | None = None
        self.effects = Effects()
        #: What each COPY INTO said of itself. Files that it skipped must not go unnoticed.
        self.loads: list[str] = []
        #: COMMIT has been sent. If that goes unanswered, only the receipt knows the outcome.
        self.committing = False
        self.committed = False
        #: The receipt was there already.
        self.repeated = False
        self._bound = bound
        self._env = bound.env
        self._task = bound.task
        self._body = bound.body
        #: The warnings of the statements whose transaction is still open, and their log entries.
        self._uncommitted: list[RunWarning] = []
        self._open_entries: list[dict[str, Any]] = []

    @property
    def warnings(self) -> list[RunWarning]:
        return [RunWarning(*each) for each in self.effects.warnings]

    async def in_one_transaction(
        self,
        warehouse_session: WarehouseSession,
        receipt: str | None,
        claim: Callable[..., Awaitable[Effects | None]],
    ) -> None:
        connection = warehouse_session.connection
        streams = await self._streams(warehouse_session)
        await prepare_streams(streams, connection)
        connection.forbids_commits = any(map(connection.syntax.may_commit, self._body.sql))

        async def transact() -> None:
            self.rolled_back()  # an earlier try, after a conflict
            self.rows, self.effects, self.loads, self.committing = None, Effects(), [], False
            if receipt is None:
                await connection.begin(snapshot=bool(streams))
            elif (left := await claim(connection, receipt, snapshot=bool(streams))) is not None:
                self.found(left)
                return
            warehouse_session.purge = self.effects.purge
            await warehouse_session.open(streams)
            await self._steps(warehouse_session)
            await warehouse_session.consume()
            self._keep_warnings()
            if receipt and self.effects:
                await connection.receipts.carry(receipt, self.effects)
            self.committing = True
            await connection.commit(last=True)
            self.committed = True

        # Two bodies that load the same tables in opposite orders each wait for the other's turn.
        may_conflict = streams or self._body.loads or connection.executor.is_optimistic
        await (despite_conflicts(connection, transact) if may_conflict else transact())

    async def in_one_round_trip(self, warehouse_session: WarehouseSession, receipt: str) -> bool:
        """Send a body of one plain write with its receipt and its COMMIT, if that can be done.

        Return False if nothing was done.
        """
        connection, [step, *others] = warehouse_session.connection, self._body.steps
        is_write = isinstance(step.statement, Sql) and step.statement.tokens[0].word in _WRITES
        # With streams, a statement is followed by checks that come before its COMMIT.
        if others or not (is_write and connection.can_commit_at_once) or self._has_streams():
            return False
        warehouse_session.commits_after, self.committing = (
            connection.receipts.insertion(receipt),
            True,
        )
        try:
            await self._steps(warehouse_session)
        except NotReached:
            self.log.pop()
            warehouse_session.commits_after, self.committing = None, False
            await connection.rollback()
            return False
        self.committed = True
        return True

    async def statement_by_statement(self, warehouse_session: WarehouseSession) -> None:
        await self._steps(warehouse_session)
        if warehouse_session.connection.in_transaction:
            raise HeadraceError("the body left a transaction open, which was rolled back.")
        self.committed = True

    def found(self, effects: Effects) -> None:
        """Take over what a transaction that turns out to have committed left in its receipt."""
        self.repeated = not self.committing
        self.effects, self.committed = effects, True
        for entry in self.log[-1:]:  # a statement that was sent with the COMMIT did not fail
            entry.pop("error", None)

    def rolled_back(self) -> None:
        """Take the row counts and the warnings from the statements that did not commit."""
        for entry in self._open_entries:
            entry.pop("rows", None)
            entry.pop("warnings", None)
            entry["rolled_back"] = True
        self._uncommitted, self._open_entries = [], []

    def _has_streams(self) -> bool:
        return bool(self._env.catalog.of(STREAM) or self._task.settings.consumes)

    def _keep_warnings(self) -> None:
        if self._uncommitted:
            kept = bounded([*self.warnings, *self._uncommitted])
            self.effects.warnings = list(map(astuple, kept))
            self._uncommitted = []

    def _transaction_ended(self, step: Step) -> None:
        statement = step.statement
        if isinstance(statement, Sql) and statement.tokens[0].word in ("ROLLBACK", "ABORT"):
            self.rolled_back()
        self._keep_warnings()
        self._open_entries = []

    async def _streams(self, warehouse_session: WarehouseSession) -> Sequence[StreamDef]:
        catalog = self._env.catalog
        declared = map(parse_name, self._task.settings.consumes)
        streams = [catalog.require(STREAM, name).definition for name in declared]
        for step in self._body.steps:
            if isinstance(sql := step.statement, Sql):
                streams += streams_read(sql.tokens, await warehouse_session.streams_for(sql))
        return streams

    async def _steps(self, warehouse_session: WarehouseSession) -> None:
        notices = warehouse_session.connection.notices
        for step in self._body.steps:
            entry: dict[str, Any] = {
                "sql": step.text[:MAX_LOGGED_CHARACTERS],
                "start": self._env.clock.now(),
            }
            # A long body keeps its first statements and its latest.
            del self.log[MAX_LOG_ENTRIES - 1 :]
            self.log.append(entry)
            began = time.perf_counter_ns()
            try:
                self._count(step, await self._step(warehouse_session, step), entry)
            except HeadraceError as error:
                _advise(error, self._task)
                entry["error"] = error.message[:MAX_LOGGED_CHARACTERS]
                raise
            finally:
                entry["duration"] = (time.perf_counter_ns() - began) // 1_000
                if notices:
                    said = [notice[:MAX_LOGGED_CHARACTERS] for notice in notices]
                    entry["notices"] = [*entry.get("notices", ()), *said]
                    notices.clear()
            if warehouse_session.connection.in_transaction:
                del self._open_entries[MAX_LOG_ENTRIES - 1 :]
                self._open_entries.append(entry)
            else:
                self._transaction_ended(step)

    async def _step(self, warehouse_session: WarehouseSession, step: Step) -> Result:
        bound = self._bound
        match step.statement:
            case Sql() as sql:
                return await warehouse_session.run(sql)
            case CopyInto() as copy:
                is_last = step is self._body.steps[-1]
                return await warehouse_session.copy(
                    copy, bound.access, admits=bound.admits, is_last=is_last
                )
            case ExecuteTask(name, config):
                bound.may_start(name)
                self.effects.starts.append([name.sql, config])
            case SetReturnValue(expression):
                text = await warehouse_session.filled(warehouse_session.as_understood(expression))
                kind = warehouse_session.connection.syntax.text_type
                cast = f"SELECT CAST({text} AS {kind})"
                async with warehouse_session.guarding(cast):
                    [(value,)] = (await warehouse_session.connection.query(cast, 1)).rows
                if value and len(value.encode()) > MAX_RETURN_VALUE_BYTES:
                    raise HeadraceError(
                        f"a return value has at most {MAX_RETURN_VALUE_BYTES:,} bytes."
                    )
                self.effects.return_value = value
        return Result()

    def _count(self, step: Step, result: Result, entry: dict[str, Any]) -> None:
        statement = step.statement
        if result.rows_affected is not None:
            entry["rows"] = result.rows_affected
            if not (isinstance(statement, Sql) and statement.tokens[0].word in _ONLY_READS):
                self.rows = (self.rows or 0) + result.rows_affected
        if result.warnings:
            self._uncommitted += result.warnings
            entry["warnings"] = [w.message for w in bounded(result.warnings[:MAX_LOGGED_FILES])]
        if isinstance(statement, CopyInto):
            self.loads += filter(None, [result.message])
            files = (
                zip(result.columns, row, strict=True) for row in result.rows[:MAX_LOGGED_FILES]
            )
            lines = [
                ", ".join(f"{k}: {v}" for k, v in file if v is not None and k not in _IN_WARNINGS)
                for file in files
            ]
            entry["notices"] = [*filter(None, [result.message]), *result.notices, *lines]


def _advise(error: HeadraceError, task: TaskDef) -> None:
    code = error.code if isinstance(error, WarehouseError) else None
    if not task.autocommit and (
        code in ("25001", "2D000") or "within a transaction" in error.message
    ):
        error.message += "\nA task's body is one transaction. For this, set AUTOCOMMIT = TRUE."
