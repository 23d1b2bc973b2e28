"""Keep a window for each task that reads LAST_SUCCESSFUL_.., and for each CONFIG that it serves."""

from collections.abc import Sequence
from dataclasses import replace

from engine.catalog.readers import readers_of, scope_of
from engine.model.runs import Attempt, Run, Status, is_backfilling
from engine.runs.parts import RunnerPart
from engine.runs.windows import next_starts, with_own_windows
from engine.store.base import Write
from engine.store.queries import task_windows
from engine.store.queries.runs import update


class TaskWindows(RunnerPart):
    async def starting(self, run: Run) -> tuple[Run, Sequence[Write]]:
        catalog, store, drivers = self.env.catalog, self.env.store, self.runner.drivers
        if run.continues or is_backfilling(run) or not catalog.schedules_of(run.flow_key):
            return run, ()
        flow = catalog.flow(run.flow_key)
        if not readers_of(flow).window:
            return run, ()
        # The driver's run has not started, so its config is still without the root's.
        run = replace(run, window_scope=scope_of(flow.root, drivers[run.id].run.config))
        caller = drivers.get(run.parent_run or "")
        run = await with_own_windows(store, run, flow, caller.run if caller else None)
        return run, [update(run, "owed", "window_scope")]

    async def ending(self, run: Run, attempts: Sequence[Attempt]) -> Sequence[Write]:
        if not attempts or run.status is Status.SKIPPED or is_backfilling(run):
            return ()
        progress = self.runner.drivers[run.id].progress
        if not (readers := readers_of(progress.flow)).window:
            return ()
        writes = next_starts(run, progress)
        if run.window_scope is None:
            return writes
        # A schedule with another CONFIG must not start from this run's success.
        schedules = self.env.catalog.schedules_of(run.flow_key)
        others = {scope_of(progress.flow.root, each.settings.config) for each in schedules}
        return writes + [
            task_windows.hold(task, scope, (run.previous_id, run.previous_time))
            for scope in sorted(others - {run.window_scope})
            for task in sorted(readers.by_config)
        ]

    async def prune(self, cutoff: int) -> None:
        await task_windows.prune(self.env.store, cutoff)
