"""Which tasks of a flow are due, given those that have finished."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Verdict(Enum):
    RUN = "run"
    SUSPENDED = "suspended"
    #: An active parent did not succeed.
    BLOCKED = "blocked"
    #: Every parent is suspended.
    ORPHANED = "orphaned"


class Decision(NamedTuple):
    task: str
    verdict: Verdict
    #: The parent to blame, for BLOCKED and ORPHANED.
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Graph:
    """A parent that is not itself in the graph never succeeds."""

    parents: Mapping[str, Sequence[str]]
    children: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, parents: Mapping[str, Sequence[str]]) -> "Graph":
        children: dict[str, list[str]] = {task: [] for task in parents}
        for task, above in parents.items():
            for parent in above:
                if parent in children:
                    children[parent].append(task)
        return cls(parents, children)

    def downstream(self, tasks: Iterable[str]) -> set[str]:
        """Return `tasks` and all that depends on them."""
        found = set(tasks)
        stack = list(found)
        while stack:
            fresh = [child for child in self.children[stack.pop()] if child not in found]
            found.update(fresh)
            stack += fresh
        return found


class Progress:
    """Decides which tasks of one run start. It visits each task and each edge once."""

    def __init__(self, graph: Graph, suspended: Collection[str]) -> None:
        self._graph = graph
        self._suspended = suspended
        self._decided: set[str] = set()
        self._blocker: dict[str, str] = {}
        self._waiting: dict[str, int] = {}
        for task, parents in graph.parents.items():
            inside = [parent for parent in parents if parent in graph.parents]
            self._waiting[task] = sum(parent not in suspended for parent in inside)
            if len(inside) < len(parents):
                self._blocker[task] = next(p for p in parents if p not in graph.parents)

    def begin(self, started: Iterable[str], finished: Mapping[str, bool]) -> list[Decision]:
        """Take over what is already known: nothing for a new run, more after a restart.

        `finished` says of each task whether it succeeded.
        """
        self._decided.update(started, finished)
        roots = [task for task, parents in self._graph.parents.items() if not parents]
        decisions = [Decision(root, Verdict.RUN) for root in roots if root not in self._decided]
        self._decided.update(roots)
        for task, succeeded in finished.items():
            decisions += self.finish(task, succeeded)
        return decisions

    def finish(self, task: str, succeeded: bool) -> list[Decision]:
        """Record a task's end. Tasks that it decides not to run count as finished too."""
        decisions = []
        ended = deque([(task, succeeded)])
        while ended:
            parent, succeeded = ended.popleft()
            for child in self._graph.children[parent]:
                if parent not in self._suspended:
                    self._waiting[child] -= 1
                    if not succeeded:
                        self._blocker.setdefault(child, parent)
                if self._waiting[child] == 0 and child not in self._decided:
                    self._decided.add(child)
                    decisions.append(self._decide(child, parent))
                    if decisions[-1].verdict is not Verdict.RUN:
                        ended.append((child, False))
        return decisions

    def _decide(self, task: str, last_parent: str) -> Decision:
        if task in self._suspended:
            return Decision(task, Verdict.SUSPENDED)
        if task in self._blocker:
            return Decision(task, Verdict.BLOCKED, self._blocker[task])
        if last_parent in self._suspended:  # an active parent would have been the last
            return Decision(task, Verdict.ORPHANED, last_parent)
        return Decision(task, Verdict.RUN)
