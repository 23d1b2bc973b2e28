"""Tasks that were edited after a run began. The run keeps the definitions that it began with."""

from collections.abc import Iterable

from engine.catalog.flow import Flow, Member
from engine.model.tasks import TASK
from engine.web.console.visit import Visit


def outdated(visit: Visit, flow: Flow, keys: Iterable[str]) -> list[str]:
    """Return those of a pinned flow's tasks that have been changed, switched or dropped since."""
    tasks = visit.catalog.of(TASK)
    return [
        key
        for key in keys
        if key in flow.members
        and (key not in tasks or Member.of(tasks[key]).behaviour != flow.members[key].behaviour)
    ]


def added(visit: Visit, flow: Flow) -> list[str]:
    """Return the names of the tasks that have joined a pinned flow since."""
    tasks, root = visit.catalog.of(TASK), flow.root.name.key
    keys = visit.catalog.forest.reach([root]) if root in tasks else ()
    return [str(tasks[k].name) for k in keys if k not in flow.members and visit.may("MONITOR", k)]
