"""Keep a body on MySQL from being repeated when a rollback does not undo its writes.

A table such as MyISAM's keeps them. Where the catalog shows such a write, the body is refused.
Otherwise the server says so at the rollback, unless the session is lost first.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import anyio

from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.reach import CANNOT_ROLL_BACK, Reach, reach
from engine.executors.mysql.zone_check import check_zone
from engine.language.body import Body
from engine.language.statements.copy import CopyInto
from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import HeadraceError, OutcomeUnknown, WarehouseError, interrupted
from engine.model.results import RunWarning
from engine.model.tasks import TaskDef
from engine.warehouse.connection import CLEANUP_SECONDS, Connection
from engine.warehouse.executor import BodyGuard

_ANY_WITHOUT_ROLLBACK = f"""
    SELECT 1 FROM information_schema.tables
    WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE' AND {CANNOT_ROLL_BACK} LIMIT 1
"""
_WROTE = "wrote a table that cannot roll back, such as a MyISAM or MEMORY table"
_ADVICE = "Convert the table to InnoDB, or set AUTOCOMMIT = TRUE on the task."
_LOOK = "Look at the warehouse, then use RETRY LAST or FORCE SUCCESS."


class MysqlBodyGuard(BodyGuard):
    def __init__(self, task: TaskDef, body: Body) -> None:
        super().__init__(task, body)
        #: The server also warns of a temporary MEMORY table, which ends with the session.
        self._only_temporary = False
        self._at_risk = False
        self._wrote = False
        self._was_lost = False

    async def check(self, connection: Connection) -> None:
        await check_zone(self._task, self._body, connection)

    @asynccontextmanager
    async def watching(
        self, connection: Connection, unguarded: Callable[[], Awaitable[None]] | None
    ) -> AsyncIterator[None]:
        assert isinstance(connection, MysqlConnection)
        await self._look_ahead(connection)
        if self._at_risk and unguarded:
            await unguarded()
        connection.refuses_repeat = not self._only_temporary
        try:
            yield
        except BaseException:
            with anyio.move_on_after(CLEANUP_SECONDS, shield=True), suppress(WarehouseError):
                await connection.try_rollback()
            self._was_lost = connection.is_closed
            raise
        finally:
            self._wrote = connection.kept_writes and not self._only_temporary

    def doubt(self, failure: HeadraceError) -> OutcomeUnknown | None:
        cause = failure.message.rstrip(".")
        if self._wrote:
            return OutcomeUnknown(
                f"outcome unknown: {cause}. Before that, the body {_WROTE}, so a retry would "
                f"repeat those writes. {_LOOK} {_ADVICE}"
            )
        return interrupted(cause) if self._at_risk and self._was_lost else None

    def warnings(self) -> list[RunWarning]:
        message = f"the body {_WROTE}, so it does not commit exactly once. {_ADVICE}"
        return [RunWarning(_WROTE, message)] * self._wrote

    async def _look_ahead(self, connection: Connection) -> None:
        found = await self._reach(connection)
        for table, engine, place in found.without_rollback:
            raise HeadraceError(
                f'table "{table}"{place and f", which {place} writes,"} uses {engine}, which '
                "cannot roll back, so a failure or a crash could leave this body's writes there "
                f"and repeat them. {_ADVICE}"
            )
        has_temporary = any(t.word == "TEMPORARY" for code in found.codes for t in code.tokens)
        if found.is_partial or has_temporary:
            is_possible = bool(await connection.fetch(_ANY_WITHOUT_ROLLBACK))
            self._at_risk = is_possible and found.is_partial
            self._only_temporary = has_temporary and not is_possible

    async def _reach(self, connection: Connection) -> Reach:
        loads = (s.statement for s in self._body.steps if isinstance(s.statement, CopyInto))
        inserts = (list(tokenize(Source(f"INSERT INTO {load.table.sql}"))) for load in loads)
        return await reach([*self._body.sql, *inserts], connection)
