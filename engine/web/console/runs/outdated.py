"""Tasks that were edited after a run began. The run keeps the definitions that it began with."""

from collections.abc import Iterable

from engine.catalog.flow import Flow, Member
from engine.model.names import Name
from engine.model.tasks import TASK
from engine.web.console.language import _
from engine.web.console.runs.flows import pinned_flow
from engine.web.console.visit import Visit


def outdated(visit: Visit, flow: Flow, keys: Iterable[str]) -> list[str]:
    """Return those of a pinned flow's tasks that have been changed, switched or dropped since."""
    tasks = visit.catalog.of(TASK)
    return [
        key
        for key in keys
        if key in flow.members
        and (key not in tasks or _behaviour(Member.of(tasks[key])) != _behaviour(flow.members[key]))
    ]


async def unfinished_run_notices(visit: Visit, name: Name) -> list[str]:
    """Return what to say once a task is saved, if a run will go on with what it was before."""
    for root in visit.catalog.forest.roots.get(name.key, ()):
        started = visit.session.runner.lane(root).started if visit.may("MONITOR", root) else {}
        for version in {driver.run.version for driver in started.values()}:
            if (flow := await pinned_flow(visit, version)) and outdated(visit, flow, [name.key]):
                return [
                    _(
                        "A run that has already begun keeps the earlier definition of “{name}”."
                        " To use the new one there, cancel that run and resume it.",
                        name=name,
                    )
                ]
    return []


def _behaviour(member: Member) -> tuple[object, ...]:
    """A comment changes nothing that runs, and a root runs whether or not it is disabled."""
    task = member.definition
    options = {name: value for name, value in task.options.items() if name != "comment"}
    return task.body, task.condition, task.links, options, member.active or task.is_root
