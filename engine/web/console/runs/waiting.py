"""What things wait for: a queued run, a paused one, and a schedule whose event starts nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from engine.model.events import EVENT, Health
from engine.model.runs import Attempt, Status
from engine.model.schedules import Schedule
from engine.runs.breakpoints import paused_in
from engine.store.queries.runs import attempts_of
from engine.web.console.language import _, later
from engine.web.console.runs.flows import added, outdated, pinned_flow
from engine.web.console.visit import Visit

_DEAF = {
    Health.SUSPENDED: later("Its event “{name}” is disabled."),
    Health.BROKEN: later("Its event “{name}” is broken."),
    Health.NODE_AWAY: later("Its event “{name}” waits for a node that is away."),
}


@dataclass(frozen=True, slots=True)
class Reason:
    text: str
    #: The page that has more, if the viewer may open it.
    href: str | None = None


@dataclass(frozen=True, slots=True)
class Breakpoint:
    attempt: Attempt
    #: The viewer may see its task, which can be in a nested flow.
    is_seen: bool
    #: Tasks still to come have been edited, and the run would go on with what they were before.
    is_outdated: bool


async def breakpoints_of(visit: Visit, run_ids: Sequence[str]) -> dict[str, list[Breakpoint]]:
    paused = await paused_in(visit.session.runner, run_ids)
    return {key: [await _breakpoint(visit, each) for each in paused[key]] for key in run_ids}


async def _breakpoint(visit: Visit, attempt: Attempt) -> Breakpoint:
    is_seen = visit.may("MONITOR", attempt.flow_key)
    driver = visit.session.runner.drivers.get(attempt.run_id)
    flow = await pinned_flow(visit, driver.run.version) if driver and is_seen else None
    changed = set(outdated(visit, flow, flow.members)) if flow else set()
    for each in await attempts_of(visit.env.store, attempt.run_id, logs=False) if changed else ():
        if each.status in (Status.SUCCEEDED, Status.SKIPPED):
            changed.discard(each.task_key)
    return Breakpoint(attempt, is_seen, bool(changed or (flow and added(visit, flow))))


def why_queued(visit: Visit, run_ids: Iterable[str]) -> dict[str, Reason]:
    """Return a reason for each of these runs that waits its turn, with no query."""
    return {run_id: reason for run_id in run_ids if (reason := _why_queued(visit, run_id))}


def _why_queued(visit: Visit, run_id: str) -> Reason | None:
    runner = visit.session.runner
    driver = runner.drivers.get(run_id)
    if driver is None or driver.run.status is not Status.SCHEDULED:
        return None
    run, flow_queue = driver.run, runner.flow_queue(driver.run.flow_key)
    if run.id in flow_queue.started or not visit.may("MONITOR", run.flow_key):
        return None
    if ahead := flow_queue.ahead_of(run):
        if ahead.run.status is Status.PAUSED:
            text = _("It waits for a run that is paused at a breakpoint.")
        elif ahead.run.id in flow_queue.started:
            text = _("It waits for a run that is still going.")
        else:
            text = _("It waits for a run that is ahead of it in the queue.")
        return Reason(text, f"/runs/{ahead.run.id}")
    node = runner.absent_node(run)
    return Reason(_("It waits for node “{name}”, which is away.", name=node)) if node else None


async def event_troubles(visit: Visit, schedules: Iterable[Schedule]) -> dict[str, Reason]:
    """Return a reason, by the schedule's key, for each whose event cannot start it now."""
    bound = {schedule.key: schedule.event for schedule in schedules if schedule.event}
    listeners, reasons = visit.session.parts.events.listeners, {}
    for event in set(bound.values()):
        if (listener := listeners.get(event.key)) is None:
            reasons[event] = Reason(_("Its event “{name}” does not exist.", name=event))
        elif text := _DEAF.get((await listener.status())[0]):
            is_seen = visit.access.sees(EVENT.name, listener.entry)
            reasons[event] = Reason(_(text, name=event), "/events" if is_seen else None)
    return {key: reasons[event] for key, event in bound.items() if event in reasons}
