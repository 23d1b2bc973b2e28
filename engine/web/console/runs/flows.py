"""Flows as pages show them: their graphs, and the versions that runs have pinned."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from engine.catalog.flow import Flow, Member
from engine.language.statements.copy import CopyInto
from engine.model.errors import NotFound
from engine.model.objects import Entry
from engine.model.schedules import SCHEDULE, Schedule
from engine.model.tasks import TASK
from engine.web.console.runs.layout import Layout, box_width, caption, lay_out, short_names
from engine.web.console.visit import Visit

_KEPT_VERSIONS = 64
#: A version is named by a hash of its content, so one that has been read never goes stale.
_versions: dict[str, Flow] = {}


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    status: str
    caption: str
    #: It follows the caption if there is room.
    detail: str
    href: str
    menu: str
    breakpoint: bool = False


@dataclass(frozen=True, slots=True)
class Graph:
    layout: Layout
    nodes: Mapping[str, Node]
    #: The two lines in each task's box.
    texts: Mapping[str, tuple[str, str]]


def graph_of(flow: Flow, nodes: Mapping[str, Node]) -> Graph:
    """Draw the tasks that have nodes. A finalizer comes after all that nothing else follows."""
    links = {key: tuple(above) for key, above in flow.graph.parents.items() if key in nodes}
    if flow.finalizer and flow.finalizer in nodes:
        links[flow.finalizer] = tuple(key for key in links if not flow.graph.children[key])
    names = short_names([node.name for node in nodes.values()])
    width = box_width(names)
    texts = {
        key: (names[node.name], caption(node.caption, node.detail, width))
        for key, node in nodes.items()
    }
    return Graph(lay_out(tuple(links.items()), width), nodes, texts)


def entry_of(visit: Visit, schedule: Schedule) -> Entry[Any]:
    """Return the object that holds a schedule's options: itself, or its root task."""
    entries = visit.catalog.of(TASK) if schedule.is_own else visit.catalog.of(SCHEDULE)
    return entries[schedule.name.key]


def task_type(flow: Flow, key: str) -> str:
    body = flow.body(key)
    if body.flow:
        return "FLOW"
    return "LOAD" if any(isinstance(step.statement, CopyInto) for step in body.steps) else "SQL"


async def pinned_flow(visit: Visit, version: str | None) -> Flow | None:
    """Return the flow as a run had it, unless the run never began or that has been pruned."""
    if version and version not in _versions:
        try:
            _versions[version] = await visit.session.runner.versions.load(version)
        except NotFound:
            return None
        if len(_versions) > _KEPT_VERSIONS:
            del _versions[next(iter(_versions))]
    return _versions.get(version or "")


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
