"""The SQL worksheet. Its session lasts between runs, as the shell's does."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import anyio
from starlette.responses import Response

from engine.commands.open_sessions import OpenSessions, SessionExpired
from engine.commands.script import run_script
from engine.commands.session import Session
from engine.model.errors import HeadraceError
from engine.model.results import Result
from engine.web.console.language import _
from engine.web.console.values import cell
from engine.web.console.visit import Visit, refusal_status, route

ROWS_SHOWN = 1_000
RESULTS_SHOWN = 20


@dataclass(frozen=True, slots=True)
class _Shown:
    number: int
    result: Result
    total: int


class _Outcome:
    def __init__(self) -> None:
        self.results: deque[_Shown] = deque(maxlen=RESULTS_SHOWN)
        self.error: HeadraceError | None = None
        self.in_transaction = False

    async def collect(self, session: Session, text: str) -> None:
        number = 0
        try:
            async for result in run_script(session, text, "worksheet"):
                number += 1
                kept = replace(result, rows=await anyio.to_thread.run_sync(_first_rows, result))
                self.results.append(_Shown(number, kept, len(result.rows)))
        except HeadraceError as error:
            self.error = error
        self.in_transaction = session.in_transaction


def _first_rows(result: Result) -> list[list[Any]]:
    """Long values are cut now, so that only what the page shows stays in memory."""
    return [
        [cell(value) if isinstance(value, str | bytes | list) else value for value in row]
        for row in islice(result.rows, ROWS_SHOWN)
    ]


async def _open(visit: Visit) -> Response:
    return await visit.page("worksheet.html")


async def _run(visit: Visit) -> Response:
    sessions: OpenSessions = visit.request.app.state.sessions
    user, key, outcome = visit.session.user, visit.form["session"], _Outcome()
    try:
        if key:
            sessions.check(key, user)
    except SessionExpired:
        # Running on in a new one could use the wrong warehouse, or commit half a transaction.
        message = _("The session has expired, so nothing was run. Run it again in a new one.")
        key, outcome.error = "", HeadraceError(message)
    else:
        key = key or sessions.open(user)
        async with sessions.use(key, user) as session, anyio.create_task_group() as group:
            session.logged_in, session.is_claimed = visit.session.logged_in, True
            group.start_soon(_stop_when_abandoned, visit, group.cancel_scope)
            await outcome.collect(session, visit.form.raw("sql"))
            group.cancel_scope.cancel()
    return await visit.page(
        "worksheet_results.html",
        refusal_status(outcome.error),
        outcome=outcome,
        session=key,
        took=visit.env.clock.now() - visit.now,
    )


async def _stop_when_abandoned(visit: Visit, scope: anyio.CancelScope) -> None:
    """The Stop button closes the connection, which cancels the statement."""
    while (await visit.request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


ROUTES = [route("/worksheet", _open), route("/worksheet", _run, "POST")]
