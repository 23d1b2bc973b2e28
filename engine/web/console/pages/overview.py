"""The first page: what is wrong, what is running and what is due."""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.responses import Response

from engine.commands.runs.history import monitored_flows
from engine.model.runs import Run, Status, Trigger
from engine.model.schedules import Schedule
from engine.model.tasks import TASK
from engine.model.time import DAY, MINUTE
from engine.notify.deadlines import due_time
from engine.store.queries import failures, reports, run_history
from engine.web.console.language import _
from engine.web.console.pages.warehouses import troubles
from engine.web.console.runs.waiting import breakpoints_of, why_queued
from engine.web.console.visit import Visit, route

#: A tick this far overdue is late.
_GRACE = MINUTE
_DUE_NEXT = _FINISHED = 8
#: How many rows each list shows.
_MOST = 20


class _Late(NamedTuple):
    flow: str
    run_id: str | None
    planned: int
    why: str


async def _overview(visit: Visit) -> Response:
    live, catalog = await visit.live(), visit.catalog
    runs = [driver.run for driver in visit.session.runner.drivers.values()]
    runs = [run for run in runs if not run.status.is_final and visit.may("MONITOR", run.flow_key)]
    going = (run for run in runs if run.status is not Status.PAUSED)
    running = sorted(going, key=lambda run: run.status is Status.SCHEDULED)
    paused = [run for run in runs if run.status is Status.PAUSED]
    ticks = visit.session.parts.clock.due
    due = [(tick, schedule) for key, tick in ticks.items() if (schedule := visit.schedule(key))]
    late = _late(visit, runs, due)
    store, flows = visit.env.store, monitored_flows(visit.session)
    alerts = await reports.delivery_troubles(store, flows, visit.now - DAY)
    return await visit.page(
        "overview.html",
        live=live,
        has_tasks=any(visit.may("MONITOR", key) for key in catalog.of(TASK)),
        failing=await _failing(visit, {run.flow_key for run in runs}),
        warned=await run_history.last_with_warnings(store, flows, visit.now - DAY),
        most=_MOST,
        running=running,
        queued=why_queued(visit, (run.id for run in running[:_MOST])),
        paused=paused,
        breakpoints=await breakpoints_of(visit, [run.id for run in paused[:_MOST]]),
        late=late,
        broken=[row for row in await visit.rows("SHOW EVENTS") if row["health"] == "BROKEN"],
        troubles=await troubles(visit),
        alerts=alerts,
        undelivered=sum(row["alerts"] for row in alerts),
        due=heapq.nsmallest(_DUE_NEXT, due, key=lambda pair: pair[0]),
        finished=await run_history.last_finished(store, flows, _FINISHED),
    )


async def _failing(visit: Visit, busy: set[str]) -> list[dict[str, Any]]:
    """Flows with a failure that no later success has cleared. A cancelled run clears none."""
    found = []
    for row in await failures.by_flow(visit.env.store):
        root = visit.catalog.of(TASK).get(key := row["flow_key"])
        if root and root.definition.is_root and visit.may("MONITOR", key):
            gave_up = root.marks.get("suspended_reason") == "SUSPENDED_DUE_TO_ERRORS"
            found.append({**row, "busy": key in busy, "gave_up": gave_up})
    return found


def _late(visit: Visit, runs: Sequence[Run], due: Sequence[tuple[int, Schedule]]) -> list[_Late]:
    """Return each late flow once."""
    late: dict[str, _Late] = {}
    for run in runs:
        if run.flow_key not in late and (reason := _lateness(visit, run)):
            late[run.flow_key] = _Late(run.flow, run.id, run.scheduled_time, reason)
    for tick, schedule in due:
        flow = schedule.flow
        if tick + _GRACE < visit.now:
            late.setdefault(flow.key, _Late(str(flow), None, tick, _("It has not started.")))
    return list(late.values())


def _lateness(visit: Visit, run: Run) -> str | None:
    if (deadline := due_time(visit.env, run)) and deadline < visit.now:
        return _("It has missed its deadline.")
    schedule = visit.catalog.schedule_of(run)
    if run.trigger is not Trigger.SCHEDULE or schedule is None or schedule.timing is None:
        return None
    if run.status is Status.SCHEDULED and run.scheduled_time + _GRACE < visit.now:
        return _("It has not started.")
    following = schedule.timing.next_after(run.scheduled_time)
    if following and following + _GRACE < visit.now:
        return _("It is still going, and its next run was due.")
    return None


ROUTES = [route("/", _overview)]
