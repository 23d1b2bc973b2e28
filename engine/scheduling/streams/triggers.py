"""Start a root that has no schedule when a stream in its WHEN gets changes."""

import asyncio
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import anyio
import structlog
from anyio.abc import TaskStatus

from engine.catalog.catalog import Catalog, Change
from engine.gates.evaluate import forecast
from engine.language.conditions.reader import parse_condition
from engine.language.conditions.tree import Condition
from engine.model.errors import ConnectionLost, HeadraceError
from engine.model.runs import Run, Status, Trigger
from engine.model.schedules import Schedule
from engine.model.streams import STREAM, StreamDef
from engine.model.tasks import TASK, TaskDef
from engine.model.time import MINUTE, SECOND
from engine.runs.environment import Environment
from engine.runs.parts import RunnerPart
from engine.runs.runner import Runner
from engine.streams.signals import Signals
from engine.streams.status import Mark, has_data, mark
from engine.warehouse.connection import Connection

RECONNECT_SECONDS = 1
#: A backlog that was counted and started no run is left alone this long for each of its images.
#: So counting takes a small, fixed share of the time, however many commits there are.
_REST_SECONDS_PER_IMAGE = 20e-6
#: How soon streams are looked at again after an error, or while others' may decide with them.
_LOOK_AGAIN = 5 * SECOND

#: After a run that consumed nothing, new changes wait this long at first, and at most.
PAUSE = (SECOND, MINUTE)
#: Likewise for the same changes again, after a run that failed or was skipped.
RETRY = (30 * SECOND, 5 * MINUTE)

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class LastRun:
    #: Each stream's mark as the run was started.
    marks: Mapping[str, Mark]
    started: int
    ended: int
    succeeded: bool = False
    #: How many runs in a row before it had consumed nothing.
    idle_runs: int = 0

    def consumed(self, marks: Mapping[str, Mark]) -> bool:
        return any(
            key not in self.marks or mark.consumed_at != self.marks[key].consumed_at
            for key, mark in marks.items()
        )


@dataclass(slots=True)
class _Watch:
    """A task that streams start. It has a `_Source` for each warehouse that they are in."""

    task: TaskDef
    schedule: Schedule
    condition: Condition
    streams: Sequence[StreamDef]
    #: By the warehouse's name in lower case.
    sources: dict[str, "_Source"] = field(default_factory=dict)
    last: LastRun | None = None
    #: A run is being stored, and is not yet in its flow's queue.
    is_starting: bool = False

    def __post_init__(self) -> None:
        for stream in self.streams:
            self.sources.setdefault(stream.warehouse.casefold(), _Source()).streams.append(stream)


@dataclass(slots=True)
class _Source:
    """A task's streams in one warehouse.

    Only that warehouse's loop reads them, so one that hangs holds up no other's.
    """

    streams: list[StreamDef] = field(default_factory=list)
    #: By key, as they were at the last look.
    marks: Mapping[str, Mark] = field(default_factory=dict)
    #: The keys of those that then had data, unless a run or an error has come since.
    holding: Collection[str] = ()
    #: When to look again even without a signal.
    due: int | None = 0
    problem: str | None = None
    #: A poll found changes, and they have not been looked at since.
    signalled: bool = False
    #: By the loop's clock, when a signal is next worth a look.
    rests_until: float = 0.0

    async def read(self, connection: Connection) -> None:
        marks = {each.name.key: await mark(each, connection) for each in self.streams}
        rest = sum(each.size for each in marks.values()) * _REST_SECONDS_PER_IMAGE
        self.rests_until = asyncio.get_running_loop().time() + rest
        self.holding = {
            each.name.key
            for each in self.streams
            if marks[each.name.key].net > 0
            or (marks[each.name.key].size and await has_data(each, connection))
        }
        self.marks = marks


def trigger_of(catalog: Catalog, root: str) -> Condition | None:
    """Give a task's WHEN if it is also the trigger."""
    schedules = catalog.schedules_of(root)
    if not schedules or any(each.timing or each.event for each in schedules):
        return None
    text = catalog.of(TASK)[root].definition.condition
    condition = parse_condition(text) if text else None
    return condition if condition and condition.streams else None


class StreamTriggers(RunnerPart):
    """Holds a connection to each warehouse concerned, on which it waits for changes."""

    def __init__(self, env: Environment, runner: Runner) -> None:
        super().__init__(env, runner)
        self._watches: dict[str, _Watch] = {}
        self._wakes: dict[str, asyncio.Event] = {}
        self._replanned = asyncio.Event()

    async def run(self, task_status: TaskStatus[None]) -> None:
        self.env.catalog.subscribe(self._changed)
        self.env.node.wake_on(self._look_at_all, "nodes")
        self._plan(self.env.catalog.of(TASK))
        task_status.started()
        async with anyio.create_task_group() as group:
            while True:
                await self._replanned.wait()
                self._replanned.clear()
                needed = {name for each in self._watches.values() for name in each.sources}
                for name in needed - self._wakes.keys():
                    self._wakes[name] = asyncio.Event()
                    group.start_soon(self._serve, name)

    def ended(self, run: Run) -> None:
        if watch := self._watches.get(run.flow_key):
            if watch.last and run.trigger is Trigger.STREAM:
                succeeded = run.status is Status.SUCCEEDED
                watch.last = replace(watch.last, ended=self.env.clock.now(), succeeded=succeeded)
            self._look_afresh(watch)

    async def explain(self, schedule: Schedule) -> Sequence[str]:
        condition = trigger_of(self.env.catalog, schedule.flow.key)
        if condition is None or not schedule.is_own:
            return ()
        names = " or ".join(f'"{name}"' for name in condition.streams)
        lines = [f"It runs when stream {names} gets changes."]
        lines += [
            f'Stream "{name}" does not exist.'
            for name in condition.streams
            if not self.env.catalog.get(STREAM, name)
        ]
        watch = self._watches.get(schedule.flow.key)
        problems = (
            [each.problem for each in watch.sources.values() if each.problem] if watch else []
        )
        lines += [f"Its streams cannot be read: {problem}" for problem in problems]
        if not problems and watch and watch.last and watch.last.idle_runs:
            lines.append("Its last runs consumed nothing, so it waits longer between them.")
        return lines

    def _changed(self, change: Change) -> None:
        catalog = self.env.catalog
        changed = (catalog.schedules[key] for key in change.schedules & catalog.schedules.keys())
        roots = change.keys(TASK) | {schedule.flow.key for schedule in changed}
        if streams := change.keys(STREAM):
            for key in catalog.of(TASK):
                condition = trigger_of(catalog, key)
                if condition and not streams.isdisjoint(name.key for name in condition.streams):
                    roots.add(key)
        self._plan(roots)

    def _plan(self, tasks: Iterable[str]) -> None:
        catalog = self.env.catalog
        for key in tasks:
            if old := self._watches.pop(key, None):
                self._wake(old)
            if (condition := trigger_of(catalog, key)) is None:
                continue
            schedule = catalog.schedules_of(key)[0]
            found = (catalog.get(STREAM, name) for name in condition.streams)
            streams = [entry.definition for entry in found if entry]
            if not (schedule.active and streams):
                continue
            task = catalog.of(TASK)[key].definition
            # Changing or resuming a task ends its backoff. Other edits must not.
            is_same = old and old.task == task and old.streams == streams
            if old and is_same and old.schedule.since == schedule.since:
                old.schedule, watch = schedule, old
            else:
                watch = _Watch(task, schedule, condition, streams)
            self._watches[key] = watch
            self._wake(watch)
            self._replanned.set()

    def _look_at_all(self) -> None:
        for watch in self._watches.values():
            self._look_afresh(watch)

    def _look_afresh(self, watch: _Watch) -> None:
        for source in watch.sources.values():
            source.due, source.holding = 0, ()
        self._wake(watch)

    def _wake(self, watch: _Watch) -> None:
        for warehouse in watch.sources.keys() & self._wakes.keys():
            self._wakes[warehouse].set()

    def _of(self, warehouse: str) -> list[tuple[_Watch, _Source]]:
        watches = self._watches.values()
        return [(each, each.sources[warehouse]) for each in watches if warehouse in each.sources]

    async def _serve(self, name: str) -> None:
        """Watch one warehouse for as long as a task needs it."""
        while self._of(name):
            try:
                await self._watch_over(name)
            except Exception as error:  # no fault here may stop the service
                for watch, source in self._of(name):
                    self._report(watch, source, error)
                    source.due = 0
                await asyncio.sleep(RECONNECT_SECONDS)
        del self._wakes[name]

    async def _watch_over(self, name: str) -> None:
        warehouse = self.env.warehouse(name)
        connection = await warehouse.open()
        try:
            signals = connection.streams.signals(connection, self._wakes[name])
            # A reload may point the warehouse at another database.
            while (watched := self._of(name)) and warehouse is self.env.warehouse(name):
                if connection.is_closed:
                    raise ConnectionLost("the connection was lost.")
                dues = [source.due for _, source in watched if source.due is not None]
                seconds = (min(dues, default=math.inf) - self.env.clock.now()) / SECOND
                if await signals.wait(seconds) and self.env.node.leads:
                    await self._poll(name, signals)
                now, moment = self.env.clock.now(), asyncio.get_running_loop().time()
                for watch, source in self._of(name):
                    is_due = source.due is not None and source.due <= now
                    if is_due or (source.signalled and source.rests_until <= moment):
                        await self._look(watch, source, connection)
        finally:
            await warehouse.discard(connection)

    async def _poll(self, warehouse: str, signals: Signals) -> None:
        # One with a problem is looked at when it is due. Its table could fail the whole poll.
        sources = [source for _, source in self._of(warehouse) if not source.problem]
        if holding := await signals.poll([s.name for source in sources for s in source.streams]):
            for source in sources:
                source.signalled |= any(each.name.key in holding for each in source.streams)

    async def _look(self, watch: _Watch, source: _Source, connection: Connection) -> None:
        source.due, source.signalled = None, False
        if not self.env.node.leads:
            return
        # The end of a run brings the next look, so changes that arrive meanwhile share one run.
        if self.runner.flow_queue(watch.schedule.flow.key) or self.env.draining:
            return
        try:
            await self._start_if_ready(watch, source, connection)
            source.problem = None
        except ConnectionLost:
            raise
        except Exception as error:
            self._report(watch, source, error)
            source.due = self.env.clock.now() + _LOOK_AGAIN

    async def _start_if_ready(self, watch: _Watch, source: _Source, connection: Connection) -> None:
        interval = watch.task.settings.user_task_minimum_trigger_interval_in_seconds * SECOND
        if watch.last and watch.last.started + interval > self.env.clock.now():
            source.due = watch.last.started + interval
            return
        await source.read(connection)
        schedule, last, now = watch.schedule, watch.last, self.env.clock.now()
        marks = {key: each for some in watch.sources.values() for key, each in some.marks.items()}
        holding = {key for some in watch.sources.values() for key in some.holding}
        if not holding or forecast(watch.condition.root, holding) is False:
            # No signal says that a stream was emptied, and other warehouses' loops rely on this.
            if source.holding and len(watch.sources) > 1 and source.due is None:
                source.due = now + _LOOK_AGAIN
            return
        if self._watches.get(schedule.flow.key) is not watch or watch.is_starting:
            return
        earliest = next_run(last, marks, holding, interval)
        if earliest is None or earliest > now:
            source.due = earliest if source.due is None else source.due
        elif not self.runner.flow_queue(schedule.flow.key):
            idle_runs = last.idle_runs + 1 if last and not last.consumed(marks) else 0
            watch.last, source.rests_until = LastRun(marks, now, now, idle_runs=idle_runs), 0.0
            watch.is_starting = True
            try:
                await self.runner.submit([self.runner.new_run(schedule, Trigger.STREAM)])
            finally:
                watch.is_starting = False

    def _report(self, watch: _Watch, source: _Source, error: Exception) -> None:
        flow = str(watch.schedule.flow)
        problem = f"internal error: {error!r}. The service's log has more."
        if isinstance(error, HeadraceError):
            if (problem := error.message) != source.problem:
                log.warning("streams cannot be watched", flow=flow, error=problem)
        elif problem != source.problem:
            log.error("internal error", flow=flow, exc_info=error)
        source.problem, source.holding = problem, ()


def next_run(
    last: LastRun | None, marks: Mapping[str, Mark], holding: Collection[str], interval: int
) -> int | None:
    """Give the earliest instant for a run, or None if it takes new changes to cause one."""
    if last is None:
        return 0
    news = any(marks[key] != last.marks.get(key) for key in holding)
    if news and last.consumed(marks):
        return last.started + interval
    if last.succeeded and not news:
        return None
    first, longest = PAUSE if news else RETRY
    pause = min(first << min(last.idle_runs, 16), longest)
    return max(last.started + interval, last.ended + pause)
