"""Which flow each task belongs to. A change costs as much as the tasks that it moves."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter

Links = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Move:
    """What a change would do. A dropped task has None for its links, and no roots."""

    links: Mapping[str, Links | None]
    roots: Mapping[str, Links]
    growth: Counter[str]
    #: For a dropped root, the child that takes over its flow. `roots` leaves out the tasks that
    #: descend from that child alone, so that dropping a long chain from the top stays linear.
    heirs: Mapping[str, str]


@dataclass(eq=False, slots=True)
class _Label:
    """All the tasks of a flow share one, so one assignment gives them all a new root."""

    root: str


class _Roots(Mapping[str, Links]):
    def __init__(self, labels: Mapping[str, tuple[_Label, ...]]) -> None:
        self._labels = labels

    def __getitem__(self, task: str) -> Links:
        return tuple(label.root for label in self._labels[task])

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


class Forest:
    """Each task's links and root. It has several only if a drop has split the graph above it."""

    def __init__(self) -> None:
        self.links: dict[str, Links] = {}
        self._labels: dict[str, tuple[_Label, ...]] = {}
        self.roots: Mapping[str, Links] = _Roots(self._labels)
        self.sizes: Counter[str] = Counter()
        self._below: dict[str, dict[str, None]] = {}

    def copy(self) -> "Forest":
        other = Forest()
        twin = cache(lambda label: _Label(label.root))
        other._labels.update((task, tuple(map(twin, own))) for task, own in self._labels.items())
        other.links, other.sizes = dict(self.links), self.sizes.copy()
        other._below = {task: dict(below) for task, below in self._below.items()}
        return other

    def below(self, task: str) -> Mapping[str, None]:
        """The tasks that name this one, in the order in which they did."""
        return self._below.get(task, {})

    def reach(self, tasks: Iterable[str]) -> list[str]:
        """Return `tasks` and everything below them, nearest first."""
        return list(walk(tasks, self.below))

    def roots_after(self, move: Move, task: str) -> Links:
        return move.roots.get(task) or self._inherited(move.heirs, task)

    def _inherited(self, heirs: Mapping[str, str], task: str) -> Links:
        return tuple(heirs.get(root, root) for root in self.roots.get(task, ()))

    def _heirs(self, changed: Mapping[str, Links | None]) -> dict[str, str]:
        """If the change drops a root and no more, choose the child with most tasks below it."""
        root = next((task for task, links in changed.items() if links is None), "")
        if self.links.get(root) != () or changed.keys() != {root, *self.below(root)}:
            return {}
        orphans = (task for task, links in changed.items() if links == ())
        walks = {task: walk([task], self.below) for task in orphans if self.links[task] == (root,)}
        while len(walks) > 1:  # in step, so that the longest walk is never finished
            going = {task: rest for task, rest in walks.items() if next(rest, None) is not None}
            walks = going or dict([walks.popitem()])
        return {root: next(iter(walks))} if walks else {}

    def plan(self, changes: Mapping[str, Links | None]) -> Move:
        """Work out a change without making it. A cycle raises graphlib's CycleError."""
        changed = {task: links for task, links in changes.items() if links != self.links.get(task)}
        heirs = self._heirs(changed)
        below = self.reach(task for task in changed if task not in (*heirs, *heirs.values()))
        moved = {task: changed.get(task, self.links.get(task)) for task in below}
        inside = {task: [up for up in links or () if up in moved] for task, links in moved.items()}
        order = list(TopologicalSorter(inside).static_order())
        roots: dict[str, Links] = {}
        growth: Counter[str] = Counter()
        for dropped, heir in heirs.items():
            roots |= {dropped: (), heir: (heir,)}
            growth.update({dropped: -self.sizes[dropped], heir: self.sizes[dropped] - 1})
        for task in order:
            links = moved[task]
            above = (r for up in links or () for r in roots.get(up) or self._inherited(heirs, up))
            roots[task] = () if links is None else tuple(dict.fromkeys(above)) or (task,)
            growth.update(roots[task])
            growth.subtract(self._inherited(heirs, task))
        return Move(changed, roots, growth, heirs)

    def apply(self, move: Move) -> None:
        for task, links in move.links.items():
            for up in self.links.pop(task, ()):
                self._below[up].pop(task, None)
            if links is not None:
                self.links[task] = links
                for up in links:
                    self._below.setdefault(up, {})[task] = None
        for dropped, heir in move.heirs.items():
            self._labels[dropped][0].root = heir
        for task, roots in move.roots.items():  # each root comes before the tasks below it
            if roots == (task,):
                if self.roots.get(task) != roots:
                    self._labels[task] = (_Label(task),)
            elif roots:
                self._labels[task] = tuple(self._labels[root][0] for root in roots)
            else:
                self._labels.pop(task, None)
                self._below.pop(task, None)
        self.sizes.update(move.growth)


def walk(tasks: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> Iterator[str]:
    """Yield `tasks` and all that can be reached from them, breadth first."""
    found = list(dict.fromkeys(tasks))
    seen = set(found)
    for task in found:
        yield task
        fresh = [each for each in neighbours(task) if each not in seen]
        seen.update(fresh)
        found += fresh
