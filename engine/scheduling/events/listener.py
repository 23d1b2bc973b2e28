"""Look at one event's file, folder or table, again and again, and store what has changed."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio
import structlog

from engine.catalog.event_sources import source_of
from engine.model.errors import HeadraceError, StateConflict
from engine.model.events import EventDef, Health, Report
from engine.model.ids import new_id
from engine.model.notifications import Incident, IncidentKind, Incidents
from engine.model.objects import Entry
from engine.model.schedules import Schedule
from engine.model.time import SECOND
from engine.runs.environment import Environment
from engine.scheduling.events.backlog import Backlog
from engine.scheduling.events.watchers import pace_of, watcher_of
from engine.store.queries import events
from watchers.base import Cursor, Look, WatchError, advance
from watchers.changes import Files
from watchers.kernel import Notifier
from watchers.tables.watcher import TableWatcher, is_starting
from watchers.turns import Turns
from watchers.windows import Pace

#: So many looks in a row must fail before anyone is told: a folder may be in the middle of a swap.
PATIENCE = 3

_FIRST_RETRY, _SLOWEST_RETRY = 0.25, 5.0
#: A watcher rests this many times as long as it looked, so a large one cannot take a whole core.
_REST = 3

log = structlog.get_logger()


@dataclass(eq=False)
class Listener:
    """Polls one event's watcher. Every node has one, and only that of the node on duty polls.

    Pauses use the monotonic clock, so a step of the service's clock moves only the windows.
    """

    env: Environment
    incidents: Incidents
    backlog: Backlog
    notifier: Notifier
    scans: Turns
    entry: Entry[EventDef]
    schedules: Callable[[], Sequence[Schedule]]
    #: Called when a file changes in a way that is not reported.
    on_quiet_change: Callable[[], None]

    def __post_init__(self) -> None:
        self.source = source_of(self.entry, self.env.config)
        self.cursor: dict[str, str] = {}
        #: Set once `cursor` is what the state holds, or another node is on duty.
        self.loaded = asyncio.Event()
        #: Set once the definition in force has had its first look, or has no need of one.
        self.ready = asyncio.Event()
        self.looked_at: int | None = None
        self._last = Look()
        self._error: str | None = None
        self._defined = _digest(self.entry)
        self._watcher = watcher_of(self.entry, self.env, self.scans)
        self._wake = asyncio.Event()
        self._life = anyio.CancelScope()
        self._looking = anyio.CancelScope()
        self._failures = 0
        #: The version of `cursor`, or None if it must be read again.
        self._version: int | None = None
        self._shared: Report | None = None
        #: Whether it was last reported broken. None at first: an older incident may be open.
        self._was_broken: bool | None = None

    @property
    def node(self) -> str | None:
        """The node whose duty this is. A pinned one may be away."""
        node = self.env.node
        return (self.entry.definition.node or node.leader) if node.shared else node.id

    @property
    def on_duty(self) -> bool:
        node = self.env.node
        is_pinned = not node.shared or self.entry.definition.node
        return self.node == node.id if is_pinned else node.leads

    async def status(self) -> tuple[Health, Report]:
        report = self._report()
        if not self.on_duty:
            _, report = await events.read_source(self.env.store, self.source)
        if not self.entry.active:
            return Health.SUSPENDED, report
        if self.node not in self.env.node.members:
            return Health.NODE_AWAY, report
        if report.defined != self._defined:
            return Health.STARTING, report
        if report.error:
            return Health.BROKEN, report
        return Health.WATCHING if self._pace().every else Health.OUTSIDE_WINDOW, report

    async def first_look(self) -> None:
        await self.ready.wait()
        while not self.on_duty and (await self.status())[0] is Health.STARTING:  # noqa: ASYNC110 (another process)
            await asyncio.sleep(0.02)

    async def current_cursor(self) -> Cursor:
        """Return a cursor that holds all that has been reported, by whichever node."""
        version, _ = await events.read_source(self.env.store, self.source)
        if version == self._version:
            return self.cursor
        return await events.read_cursor(self.env.store, self.source)

    def nodes_changed(self) -> None:
        if self.on_duty != (self._version is not None):
            self._wake.set()

    def redefine(self, entry: Entry[EventDef]) -> None:
        """Take up a new definition of the same source, or a new config."""
        self.entry, self._watcher = entry, watcher_of(entry, self.env, self.scans)
        self._defined = _digest(entry)
        self.ready.clear()
        self._looking.cancel()
        self._wake.set()

    def stop(self) -> None:
        self._life.cancel()
        self.ready.set()

    async def run(self) -> None:
        with self._life:
            try:
                while not self.env.draining:
                    self._wake.clear()
                    await (self._turn() if self.on_duty else self._stand_by())
            finally:
                self.notifier.subscribe(self._wake.set, {})

    async def _stand_by(self) -> None:
        self.cursor, self._version, self._shared, self._was_broken = {}, None, None, None
        self.notifier.subscribe(self._wake.set, {})
        self.loaded.set()
        self.ready.set()
        await self._wake.wait()

    async def _load(self) -> None:
        store = self.env.store
        self._shared = None
        await store.write(events.open_source(self.source))
        version, _ = await events.read_source(store, self.source)
        self.cursor, self._version = await events.read_cursor(store, self.source), version
        self.loaded.set()

    async def _turn(self) -> None:
        pace, watcher = self._pace(), self._watcher
        every = pace.every if self.entry.active else None
        try:
            if self._version is None:
                await self._load()
            began = time.monotonic()
            # A table must be noted at once, or what changes before its first window would be lost.
            if every or self._is_starting():
                await self._look()
            if self._is_starting() and watcher is self._watcher:
                await self._look()
            took = time.monotonic() - began
            await self._report_health()
            if watcher is not self._watcher:
                return
            self.ready.set()
            if self.env.node.shared and (report := self._report()) != self._shared:
                await self.env.store.write(events.share_report(self.source, report))
                self._shared = report
        except HeadraceError as error:
            self._version = None  # another node moved the cursor, or the commit was made after all
            if not isinstance(error, StateConflict):
                self._error = f"cannot store what it finds: {error.message}"
            await asyncio.sleep(0.05 if isinstance(error, StateConflict) else 1)
            return
        listens = every and not self._error
        self.notifier.subscribe(self._wake.set, self._last.folders if listens else {})
        if every:
            await self._rest(every, took)
        else:
            lasts = pace.lasts if self.entry.active else None
            await self.env.clock.sleep_until(lasts and self.env.clock.now() + lasts, self._wake)

    def _is_starting(self) -> bool:
        return isinstance(self._watcher, TableWatcher) and is_starting(self.cursor)

    async def _look(self) -> None:
        watcher, look, error = self._watcher, Look(), None
        with anyio.CancelScope() as self._looking:
            try:
                look = await watcher.look(self.cursor)
            except WatchError as failure:
                error = str(failure)
            except Exception as fault:
                if not self._failures:
                    log.exception("internal error", watcher=str(self.entry.name))
                error = f"internal error: {fault!r}. The service's log has more."
        if look.change and self.env.node.has_peers:
            await self.env.node.catch_up()  # a schedule may have just bound it on another node
        if watcher is not self._watcher:
            return
        await anyio.lowlevel.checkpoint_if_cancelled()  # a dropped event must store nothing more
        if error and isinstance(watcher, TableWatcher) and is_starting(self.cursor):
            look = Look(moves=watcher.failed_start(self.cursor))
        version = self._version or 0
        writes = list(events.move_cursor(self.source, version, look.moves))
        if look.change:
            name = self.entry.name
            await self.backlog.add(name, self.source, look.change, self.schedules(), writes)
            log.info("event fired", watcher=str(name), change=str(look.change))
        elif look.moves:
            await self.env.store.write(*writes)
        advance(self.cursor, look.moves)
        self._version = version + bool(look.change or look.moves)
        reported = len(look.change.changes) if isinstance(look.change, Files) else 0
        if len(look.moves) > reported and not isinstance(watcher, TableWatcher):
            self.on_quiet_change()
        self._last = replace(look, change=None, moves={})
        self.looked_at, self._error = self.env.clock.now(), error
        self._failures = self._failures + 1 if error else 0

    async def _report_health(self) -> None:
        """Record and announce that the watcher has broken, or that it has recovered."""
        broken = self._failures >= PATIENCE
        if broken == self._was_broken or (self._failures and not broken) or not self.looked_at:
            return
        name, incidents = self.entry.name, self.incidents
        if broken or self._was_broken:
            now, summary = self.env.clock.now(), self._error or "watching again"
            kind = "BROKEN" if broken else "RECOVERED"
            await self.env.store.write(events.log_entry(new_id(now), name, now, kind, summary, {}))
        if broken:
            log.warning("watcher broken", watcher=str(name), error=self._error)
            affected = tuple(schedule.key for schedule in self.schedules())
            incident = Incident(IncidentKind.WATCHER_BROKEN, str(name), self._error or "", affected)
            await incidents.raised(incident)
        else:
            await incidents.cleared(IncidentKind.WATCHER_BROKEN, str(name))
        self._was_broken = broken

    async def _rest(self, every: int, took: float) -> None:
        """Return when the next look is due, the kernel wakes it, or its window ends."""
        watcher, period, now = self._watcher, every / SECOND, time.monotonic()
        # Events of one period look together, which wakes the process once for them all.
        due = now + period - now % period
        if self._error:
            retry = min(_FIRST_RETRY * 2 ** min(self._failures - 1, 9), _SLOWEST_RETRY)
            due = min(due, now + retry)
        elif self._last.again_in is not None:
            due = min(due, now + self._last.again_in / SECOND)
        # A file that is being written wakes its watcher all the time.
        settling = self.entry.definition.settle / SECOND / 10 if self._last.again_in else 0
        earliest = now + min(max(took * _REST, min(settling, 1)), period)
        while not self._wake.is_set() and (left := due - time.monotonic()) > 0:
            if (pace := self._pace()).every != every:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, (pace.lasts or every) / SECOND) + 0.001):
                    await self._wake.wait()
        if (left := earliest - time.monotonic()) > 0 and watcher is self._watcher:
            with anyio.CancelScope() as self._looking:
                await anyio.sleep(left)

    def _report(self) -> Report:
        defined = self._defined if self.ready.is_set() else None
        notice = self._last.notice or (self.notifier.trouble if self._last.folders else None)
        return Report(defined, self._error, notice, self._last.pending)

    def _pace(self) -> Pace:
        return pace_of(self.entry.definition, self.env.config, self.env.clock.now())


def _digest(entry: Entry[EventDef]) -> str:
    return events.digest(repr((entry.definition, entry.active)))
