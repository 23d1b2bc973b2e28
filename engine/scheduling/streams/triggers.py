"""Start a root that has no schedule when a stream in its WHEN gets changes."""

import asyncio
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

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
    task: TaskDef
    schedule: Schedule
    condition: Condition
    streams: Sequence[StreamDef]
    #: In lower case.
    warehouse: str
    #: When to look again even without a signal.
    due: int | None = 0
    last: LastRun | None = None
    problem: str | None = None
    #: A poll found changes, and they have not been looked at since.
    signalled: bool = False
    #: By the loop's clock, when a signal is next worth a look.
    rests_until: float = 0.0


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
                needed = {each.warehouse for each in self._watches.values()}
                for name in needed - self._wakes.keys():
                    self._wakes[name] = asyncio.Event()
                    group.start_soon(self._serve, name)

    def ended(self, run: Run) -> None:
        if watch := self._watches.get(run.flow_key):
            if watch.last and run.trigger is Trigger.STREAM:
                succeeded = run.status is Status.SUCCEEDED
                watch.last = replace(watch.last, ended=self.env.clock.now(), succeeded=succeeded)
            watch.due = 0
            self._wake(watch)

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
        if watch and watch.problem:
            lines.append(f"Its streams cannot be read: {watch.problem}")
        elif watch and watch.last and watch.last.idle_runs:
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
                watch = _Watch(task, schedule, condition, streams, streams[0].warehouse.casefold())
            self._watches[key] = watch
            self._wake(watch)
            self._replanned.set()

    def _look_at_all(self) -> None:
        for watch in self._watches.values():
            watch.due = 0
            self._wake(watch)

    def _wake(self, watch: _Watch) -> None:
        if wake := self._wakes.get(watch.warehouse):
            wake.set()

    def _of(self, warehouse: str) -> list[_Watch]:
        return [watch for watch in self._watches.values() if watch.warehouse == warehouse]

    async def _serve(self, name: str) -> None:
        """Watch one warehouse for as long as a task needs it."""
        while self._of(name):
            try:
                await self._watch_over(name)
            except Exception as error:  # no fault here may stop the service
                for watch in self._of(name):
                    self._report(watch, error)
                    watch.due = 0
                await asyncio.sleep(RECONNECT_SECONDS)
        del self._wakes[name]

    async def _watch_over(self, name: str) -> None:
        warehouse = self.env.warehouse(name)
        connection = await warehouse.open()
        try:
            signals = connection.streams.signals(connection, self._wakes[name])
            # A reload may point the warehouse at another database.
            while (watches := self._of(name)) and warehouse is self.env.warehouse(name):
                if connection.is_closed:
                    raise ConnectionLost("the connection was lost.")
                dues = [watch.due for watch in watches if watch.due is not None]
                seconds = (min(dues, default=math.inf) - self.env.clock.now()) / SECOND
                if await signals.wait(seconds) and self.env.node.leads:
                    await self._poll(name, signals)
                now, moment = self.env.clock.now(), asyncio.get_running_loop().time()
                for watch in self._of(name):
                    is_due = watch.due is not None and watch.due <= now
                    if is_due or (watch.signalled and watch.rests_until <= moment):
                        await self._look(watch, connection)
        finally:
            await warehouse.discard(connection)

    async def _poll(self, warehouse: str, signals: Signals) -> None:
        # A watch with a problem is looked at when it is due. Its table could fail the whole poll.
        watches = [watch for watch in self._of(warehouse) if not watch.problem]
        if holding := await signals.poll([s.name for watch in watches for s in watch.streams]):
            for watch in watches:
                watch.signalled |= any(each.name.key in holding for each in watch.streams)

    async def _look(self, watch: _Watch, connection: Connection) -> None:
        watch.due, watch.signalled = None, False
        if not self.env.node.leads:
            return
        # The end of a run brings the next look, so changes that arrive meanwhile share one run.
        if self.runner.flow_queue(watch.schedule.flow.key) or self.env.draining:
            return
        try:
            await self._start_if_ready(watch, connection)
            watch.problem = None
        except ConnectionLost:
            raise
        except Exception as error:
            self._report(watch, error)
            watch.due = self.env.clock.now() + 5 * SECOND

    async def _start_if_ready(self, watch: _Watch, connection: Connection) -> None:
        schedule, last = watch.schedule, watch.last
        seconds = watch.task.settings.user_task_minimum_trigger_interval_in_seconds
        if last and last.started + seconds * SECOND > self.env.clock.now():
            watch.due = last.started + seconds * SECOND
            return
        marks = {each.name.key: await mark(each, connection) for each in watch.streams}
        rest = sum(each.size for each in marks.values()) * _REST_SECONDS_PER_IMAGE
        watch.rests_until = asyncio.get_running_loop().time() + rest
        holding = {
            each.name.key
            for each in watch.streams
            if marks[each.name.key].net > 0
            or (marks[each.name.key].size and await has_data(each, connection))
        }
        if not holding or forecast(watch.condition.root, holding) is False:
            return
        if self._watches.get(schedule.flow.key) is not watch:
            return
        now, earliest = self.env.clock.now(), next_run(last, marks, holding, seconds * SECOND)
        if earliest is None or earliest > now:
            watch.due = earliest if watch.due is None else watch.due
        elif not self.runner.flow_queue(schedule.flow.key):
            idle_runs = last.idle_runs + 1 if last and not last.consumed(marks) else 0
            watch.last, watch.rests_until = LastRun(marks, now, now, idle_runs=idle_runs), 0.0
            await self.runner.submit([self.runner.new_run(schedule, Trigger.STREAM)])

    def _report(self, watch: _Watch, error: Exception) -> None:
        flow = str(watch.schedule.flow)
        problem = f"internal error: {error!r}. The service's log has more."
        if isinstance(error, HeadraceError):
            if (problem := error.message) != watch.problem:
                log.warning("streams cannot be watched", flow=flow, error=problem)
        elif problem != watch.problem:
            log.error("internal error", flow=flow, exc_info=error)
        watch.problem = problem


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
