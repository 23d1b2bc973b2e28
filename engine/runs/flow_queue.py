"""One flow's unfinished runs, and which of them may go."""

from collections.abc import Iterator

from engine.model.runs import Run
from engine.model.schedules import Overlap
from engine.runs.driver import RunDriver


class FlowQueue:
    """Runs start in the order in which they came. A backfill's give way to all others."""

    def __init__(self) -> None:
        self.started: dict[str, RunDriver] = {}
        self.waiting: dict[str, RunDriver] = {}
        self.backfill: dict[str, RunDriver] = {}

    def __iter__(self) -> Iterator[RunDriver]:
        for drivers in (self.started, self.waiting, self.backfill):
            yield from drivers.values()

    def __bool__(self) -> bool:
        return bool(self.started or self.waiting or self.backfill)

    def add(self, driver: RunDriver) -> None:
        queue = self.backfill if driver.run.backfill else self.waiting
        overtaken = queue and next(reversed(queue)) > driver.run.id  # by another node's
        queue[driver.run.id] = driver
        for run_id in sorted(queue) if overtaken else ():
            queue[run_id] = queue.pop(run_id)

    def start(self, driver: RunDriver) -> None:
        if driver.run.id not in self.started:
            self.remove(driver.run.id)
            self.started[driver.run.id] = driver

    def put_back(self, driver: RunDriver) -> None:
        self.remove(driver.run.id)
        self.add(driver)

    def remove(self, run_id: str) -> None:
        for drivers in (self.started, self.waiting, self.backfill):
            drivers.pop(run_id, None)

    def blocker(self, overlap: Overlap, *, count_backfill: bool = True) -> RunDriver | None:
        """Return a started run that one with this policy may not run beside."""
        if overlap is Overlap.ALL:
            return None
        others = (d for d in self.started.values() if count_backfill or not d.run.backfill)
        return next((d for d in others if overlap is Overlap.NONE or not d.root_done), None)

    def ahead_of(self, run: Run) -> RunDriver | None:
        """Return a run that a queued one waits for: one that has started, or the queue's first."""
        if run.backfill and self.started:
            return next(iter(self.started.values()))
        first = next(iter((self.waiting or self.backfill).values()), None)
        return self.blocker(run.overlap) or (first if first and first.run.id != run.id else None)

    def next_ready(self) -> RunDriver | None:
        driver = next(iter((self.waiting or self.backfill).values()), None)
        if driver is None:
            return None
        run = driver.run
        if not run.backfill:
            return None if self.blocker(run.overlap) else driver
        own = sum(other.run.backfill == run.backfill for other in self.started.values())
        alone = own == len(self.started) or run.overlap is Overlap.ALL
        return driver if alone and own < run.width else None
