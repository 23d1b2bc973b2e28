"""One press of Run: its statements' results, and what became of the transaction."""

import asyncio
from collections import deque
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from itertools import islice

import anyio

from engine.commands.script import run_script
from engine.commands.sessions.session import Session
from engine.commands.sessions.transactions import COMMITS, ROLLS_BACK, Change, Transaction
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.results import Result
from engine.store.queries.audit import Outcome
from engine.warehouse.connection import CLEANUP_SECONDS, cleaning_up
from engine.warehouse.databases import DATABASES, executor_of
from engine.web.console.formats import cell
from engine.web.encoding import internal_error

ROWS_SHOWN = 1_000
RESULTS_SHOWN = 20
#: The name by which an error points into the editor's text.
SOURCE = "worksheet"

_LOOK_SECONDS = 0.25
#: How long a statement of Headrace's own, such as WAIT, has to finish before it is cancelled.
_GRACE_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Finished:
    """A statement that returned a result."""

    number: int
    verb: str
    #: Its values are text already.
    result: Result
    total_rows: int
    #: Its place among a transaction's changes.
    change: Change | None
    #: The transaction that it ended.
    ended: Transaction | None
    #: It is a COMMIT or a ROLLBACK, and no transaction was open.
    had_nothing_to_end: bool

    @property
    def failed_to_commit(self) -> bool:
        return bool(self.verb in COMMITS and self.ended and self.ended.outcome is not Outcome.DONE)

    @property
    def committed_unasked(self) -> bool:
        is_asked = self.verb in COMMITS | {"RELEASE", "XA"}
        return bool(self.ended and self.ended.outcome is Outcome.DONE and not is_asked)


class ScriptRun:
    """Runs a worksheet's text, can be stopped, and keeps what the page then shows."""

    def __init__(self, session: Session, text: str) -> None:
        self.text_hash = hash(text)
        self.finished: deque[Finished] = deque(maxlen=RESULTS_SHOWN)
        self.count = 0
        self.error: HeadraceError | None = None
        #: The transaction that the failed or stopped statement was in. It may have ended.
        self.transaction: Transaction | None = None
        self.is_stopped = False
        #: The failed or stopped statement may have taken effect, wholly or in part.
        self.is_in_doubt = False
        #: The stopped statement was one of Headrace's own, which may have been waiting for a run.
        self.left_waiting = False
        self.took = 0
        self.over = asyncio.Event()
        self._session = session
        self._stop = asyncio.Event()

    @property
    def was_interrupted(self) -> bool:
        """Its error is no more than the warehouse's answer to Stop."""
        error = self.error
        codes = {code for each in DATABASES for code in executor_of(each).interrupt_codes}
        return self.is_stopped and isinstance(error, WarehouseError) and error.code in codes

    def stop(self) -> None:
        self._stop.set()

    async def execute(self, text: str) -> None:
        clock = self._session.env.clock
        began = clock.now()
        async with anyio.create_task_group() as group:
            group.start_soon(self._stop_when_asked, group.cancel_scope)
            try:
                await self._collect(text)
            except HeadraceError as error:
                self.error = error
            except Exception as error:
                self.error = internal_error(error)
            group.cancel_scope.cancel()
        # On MySQL without autocommit, even a statement that fails opens one.
        self.transaction = self.transaction or self._session.open_transaction
        self.is_stopped, self.is_in_doubt = self._stop.is_set(), self._session.is_in_doubt
        self.took = clock.now() - began

    async def _collect(self, text: str) -> None:
        session = self._session
        self.transaction, session.is_in_doubt = session.open_transaction, False
        changes = len(self.transaction.changes) if self.transaction else 0
        if self._stop.is_set():
            return
        async with aclosing(run_script(session, text, SOURCE)) as results:
            async for result in results:
                before, now = self.transaction, session.open_transaction
                added = now.changes[changes if now is before else 0 :] if now else []
                self.transaction, changes = now, len(now.changes) if now else 0
                self.count += 1
                with anyio.CancelScope(shield=True):  # what has finished is shown, despite Stop
                    rows = await anyio.to_thread.run_sync(_as_text, result) if result.rows else []
                finished = Finished(
                    self.count,
                    session.verb,
                    replace(result, rows=rows),
                    len(result.rows) + result.rows_left_out,
                    change=next(iter(added), None),
                    ended=None if before is now else before,
                    had_nothing_to_end=session.verb in COMMITS | ROLLS_BACK and not before,
                )
                self.finished.append(finished)
                # The statements after a COMMIT assume that it succeeded.
                if self._stop.is_set() or finished.failed_to_commit:
                    return

    async def _stop_when_asked(self, scope: anyio.CancelScope) -> None:
        """Ask the warehouse first, since then its answer says what became of the statement."""
        session = self._session
        while not self._stop.is_set():
            with anyio.move_on_after(_LOOK_SECONDS):
                await self._stop.wait()
            if not session.logged_in():
                self.stop()
        asked = anyio.current_time()
        while anyio.current_time() - asked < (
            CLEANUP_SECONDS if session.interrupt else _GRACE_SECONDS
        ):
            if interrupt := session.interrupt:  # it is repeated, as one that comes early is lost
                # It is waited for, or it might strike the session's next statement.
                with cleaning_up(), suppress(WarehouseError):
                    await interrupt()
            await anyio.sleep(2 * _LOOK_SECONDS)
        self.left_waiting = not session.interrupt and session.verb in ("WAIT", "EXECUTE", "ALTER")
        scope.cancel()


def _as_text(result: Result) -> list[list[str | None]]:
    """Long values are cut now, so that only what the page shows stays in memory."""
    rows = islice(result.rows, ROWS_SHOWN)
    return [[None if value is None else cell(value) for value in row] for row in rows]
