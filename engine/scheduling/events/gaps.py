"""Keep track of the tasks whose share of an event's changes differs from their run's.

One was skipped in a run that succeeded, or committed in a run that failed.
"""

from dataclasses import replace

from engine.catalog.readers import readers_of
from engine.catalog.repeats import is_repeatable
from engine.model.runs import Run, Status
from engine.runs.progress import RunProgress
from engine.runs.runner import Runner
from engine.scheduling.events.backlog import Given, event_of
from engine.store.base import Row, Write
from engine.store.queries import event_handover, events
from engine.store.queries.runs import update
from watchers.changes import dump, load, merge


async def give(runner: Runner, run: Run, source: str, given: Given) -> tuple[Run, list[Write]]:
    """Give each task of a starting run what it has missed, and nothing that it has committed."""
    catalog = runner.env.catalog
    if run.continues or not catalog.schedules_of(run.flow_key):
        return run, []
    flow = catalog.flow(run.flow_key)
    tasks = [k for k in readers_of(flow).event if flow.members[k].active or k == run.flow_key]
    if not tasks:
        return run, []
    rows = await event_handover.read_gaps(runner.env.store, run.schedule, source, tasks)
    busy = {driver.run.group_id for driver in runner.flow_queue(run.flow_key)}
    free: dict[str, list[Row]] = {}
    for row in rows:
        if row["holder"] not in busy:
            free.setdefault(row["task_key"], []).append(row)
    owed = dict(run.owed)
    writes: list[Write] = []
    for task in tasks:
        changes = given.new_to(task)
        if missed := merge([load(row["change"]) for row in free.get(task, ())]):
            changes.insert(0, missed)
            writes += event_handover.take_gaps(free[task], run.group_id, dump(missed))
        if missed or len(changes) < len(given.changes):
            own = merge(changes)
            owed[task] = {**owed.get(task, {}), "event": event_of(own) if own else {}}
    if owed == run.owed:
        return run, []
    run = replace(run, owed=owed)
    return run, [*writes, update(run, "owed")]


def settle(run: Run, progress: RunProgress) -> list[Write]:
    """These go ahead of the write that settles the backlog of a successful run."""
    again = progress.verdict().again
    return [
        event_handover.close_gap(run.schedule, task, run.group_id)
        if progress.status(task) is Status.SUCCEEDED and task not in again
        else event_handover.open_gap(run.schedule, task, run.group_id)
        for task in sorted(readers_of(progress.flow).event)
    ]


def withhold(run: Run, progress: RunProgress) -> list[Write]:
    """Keep a failed run's changes from the tasks that committed them, if they would repeat rows."""
    flow, verdict = progress.flow, progress.verdict()
    ran = {key for key in flow.members if progress.status(key) is Status.SUCCEEDED}
    readers = readers_of(flow).event & ran
    if verdict.unsettled or is_repeatable(flow, readers, ran, progress.hidden):
        return []
    return [
        write
        for task in sorted(readers - verdict.again)
        for write in (
            events.mark_done(run.schedule, run.group_id, task),
            event_handover.close_gap(run.schedule, task, run.group_id),
        )
    ]
