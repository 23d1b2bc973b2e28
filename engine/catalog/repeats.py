"""Whether tasks may be given the same input again: a window of time, or an event's changes.

Giving it again repeats the rows that a task appended. Withholding it loses the rows that a task
only staged, in a table that the next run empties, for another that has not had them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from engine.catalog.catalog import Catalog
from engine.catalog.flow import Flow
from engine.catalog.readers import readers_of, upstream
from engine.language.lexer import Source, tokenize
from engine.language.writes import RETURN_VALUE, Effect, Write, names_in, writes_of
from engine.model.errors import HeadraceError
from engine.model.runs import Status
from engine.model.schedules import Overlap, Schedule

_FILLS = (Effect.APPENDS, Effect.ADDS_UP, Effect.MERGES, Effect.LOGS)

_known: WeakKeyDictionary[Flow, dict[str, list[Write]]] = WeakKeyDictionary()


class Verdict(NamedTuple):
    """What follows from a run for the tasks that read its input and committed."""

    #: Those that are given it again.
    again: frozenset[str] = frozenset()
    #: One for which neither that nor going on is known to be right, so the flow must stop.
    unsettled: str | None = None
    #: A suspended task that will not get the rows that were staged for it.
    deprived: str | None = None


class _Work:
    """What some tasks of a flow wrote, given all those that `ran` with them."""

    def __init__(self, flow: Flow, tasks: Iterable[str], ran: Collection[str]) -> None:
        self._flow = flow
        self._own = [write for key in tasks for write in _writes(flow, key)]
        self._all = [write for key in ran for write in _writes(flow, key)]
        self._filled = _tables(self._all, *_FILLS)
        self._namesakes: defaultdict[str, set[str]] = defaultdict(set)
        for table in self._filled:
            self._namesakes[table.rpartition(".")[2]].add(table)
        self._emptied = _tables(self._all, Effect.EMPTIES)
        # A delete that picks its rows from a staging table makes room for those same rows.
        staging = self._emptied & self._filled
        matched = _tables((w for w in self._all if w.reads & staging), Effect.DELETES)
        thinned = _tables((w for w in self._all if not w.reads & staging), Effect.DELETES)
        self._renewed = self._emptied | matched | _tables(self._all, Effect.REPLACES)
        self._staged = _tables(self._own, *_FILLS) & self._meant_by(self._emptied | thinned)

    @property
    def is_repeatable(self) -> bool:
        added = _tables(self._own, Effect.APPENDS, Effect.ADDS_UP)
        return added <= self._renewed and not _tables(self._own, Effect.UNKNOWN)

    @property
    def only_staged(self) -> bool:
        return all(w.table in self._emptied or w.effect is Effect.LOGS for w in self._own)

    def keeps_all_for(self, waiting: Collection[str]) -> bool:
        """Tell whether all that the waiting tasks may need is still there after the next run."""
        # A table that nothing has read by its name may be read through a view.
        read = self._meant_by(name for write in self._all for name in write.reads)
        return not (
            _tables(self._all, Effect.UNKNOWN)
            or self._staged - read - {RETURN_VALUE}
            or any(map(self.staged_for, waiting))
        )

    def staged_for(self, task: str) -> set[str]:
        writes = _writes(self._flow, task)
        if _tables(writes, Effect.UNKNOWN):
            return self._staged
        return self._meant_by(name for write in writes for name in write.reads) & self._staged

    def emptied_by(self, task: str) -> set[str]:
        return self._meant_by(_tables(_writes(self._flow, task), Effect.EMPTIES))

    def was_declined_by(self, task: str) -> bool:
        """Tell whether a task's WHEN has looked at the staged rows."""
        names = names_in(list(tokenize(Source(self._flow.task(task).condition or ""))))
        return bool(self._meant_by(names) & self._staged)

    def _meant_by(self, names: Iterable[str]) -> set[str]:
        """Return the filled tables that names may stand for, with their schemas or without."""
        found = set()
        for name in names:
            if name in self._filled:
                found.add(name)
            else:
                bare = name.rpartition(".")[2]
                found |= {t for t in self._namesakes.get(bare, ()) if bare in (name, t)}
        return found


def judge(
    flow: Flow, statuses: Mapping[str, Status | None], in_doubt: Collection[str] = ()
) -> Verdict:
    """`in_doubt` has the failed tasks that may have committed. No status counts as a failure."""
    readers = readers_of(flow).tasks
    ran = {key for key, status in statuses.items() if status is Status.SUCCEEDED}
    failed = {key for key, status in statuses.items() if status is None or status.is_failure}
    missed = flow.graph.downstream(failed - {flow.finalizer}) - ran
    skipped = flow.graph.parents.keys() - ran - missed
    for key in sorted(set(in_doubt) - {flow.finalizer}):
        is_fed = readers & upstream(flow, [key])
        if is_fed and not _Work(flow, [key], {*ran, key}).is_repeatable:
            return Verdict(unsettled=key)
    again: set[str] = set()
    if missed and flow.finalizer in ran and _Work(flow, [flow.finalizer], ran).is_repeatable:
        again.add(flow.finalizer)
    if above := readers & ran & upstream(flow, missed):
        fed = flow.graph.downstream(above) & ran
        if (work := _Work(flow, fed, ran)).is_repeatable:
            again |= fed
        elif not work.keeps_all_for(missed):
            return Verdict(unsettled=min(above))
    deprived = None
    if above := readers & ran & upstream(flow, skipped):
        below = flow.graph.downstream(above)
        work = _Work(flow, below & ran, ran)
        waiting = set(filter(work.staged_for, below & skipped))
        suspended = {key for key in waiting if not flow.members[key].active}
        # Tasks that take turns by WHEN would otherwise keep the input from ever moving on.
        unused = waiting and work.only_staged and not any(map(work.was_declined_by, below - ran))
        if unused or (suspended and work.is_repeatable):
            again |= below & ran
        else:
            deprived = min(suspended, default=None)
    return Verdict(frozenset(again & readers), deprived=deprived)


class Staging(NamedTuple):
    """A table in which a task has staged its input for one that is still to run."""

    task: str
    table: str
    is_emptied_by_finalizer: bool


def staging(flow: Flow, ran: Collection[str], waiting: Collection[str]) -> Staging | None:
    readers = readers_of(flow).tasks
    if not (above := readers.intersection(ran) & upstream(flow, waiting)):
        return None
    last = {flow.finalizer} if flow.finalizer else set()
    work = _Work(flow, flow.graph.downstream(above).intersection(ran), {*ran, *last})
    needed = {table for task in waiting for table in work.staged_for(task)} - {RETURN_VALUE}
    gone = {table for task in last for table in work.emptied_by(task)} & needed
    first = min(above - flow.graph.downstream(c for a in above for c in flow.graph.children[a]))
    return Staging(first, min(gone or needed), bool(gone)) if needed else None


def is_repeatable(flow: Flow, readers: Collection[str], ran: Collection[str]) -> bool:
    """Tell whether those that `ran` could be given the input of `readers` again, to no effect."""
    fed = flow.graph.downstream(set(readers) - {flow.finalizer}) | set(readers)
    return _Work(flow, fed.intersection(ran), ran).is_repeatable


def overlap_of(catalog: Catalog, schedule: Schedule) -> Overlap:
    """Runs that overlap have ranges that overlap, so those that would repeat rows take turns."""
    if schedule.overlap is Overlap.NONE:
        return Overlap.NONE
    flow = catalog.flow(schedule.flow.key)
    ranged = readers_of(flow).window | readers_of(flow).bounds
    if ranged and not is_repeatable(flow, ranged, flow.members):
        return Overlap.NONE
    return schedule.overlap


def appended_to(flow: Flow, task: str) -> str | None:
    """Name a table that is sure to get the rows within an event's bounds as often as they come."""
    writes = [write for key in flow.members for write in _writes(flow, key)]
    if _tables(writes, Effect.UNKNOWN):
        return None
    cleared = _tables(writes, Effect.EMPTIES, Effect.REPLACES, Effect.DELETES)
    direct = {write.table for write in _writes(flow, task) if "system$event" in write.reads}
    sources = {"system$event"} | (direct & _tables(writes, Effect.EMPTIES))
    below = flow.graph.downstream({task} - {flow.finalizer}) | {task}
    appended = (
        write.table
        for key in below
        for write in _writes(flow, key)
        if write.effect is Effect.APPENDS and write.table not in cleared and write.reads & sources
    )
    return min(appended, default=None)


def _tables(writes: Iterable[Write], *effects: Effect) -> set[str]:
    return {write.table for write in writes if write.effect in effects}


def _writes(flow: Flow, task: str) -> list[Write]:
    known = _known.setdefault(flow, {})
    if task not in known:
        try:
            known[task] = writes_of(flow.body(task))
        except HeadraceError:  # its attempts fail with the same error, and write nothing
            known[task] = []
    return known[task]
