"""Keep each warehouse's total of credits, and forget the sizes of tasks that are dropped."""

from collections import defaultdict
from collections.abc import Sequence

from anyio.abc import TaskStatus

from engine.catalog.catalog import Change
from engine.model.runs import Attempt, Run
from engine.model.tasks import TASK
from engine.runs.parts import RunnerPart
from engine.store.base import Write
from engine.store.store import Store

# From the stored attempts, since a run's last ones leave out those that were retried.
_ADD = """
    INSERT INTO credits SELECT warehouse, ?, sum(credits) FROM attempts
    WHERE run_id = ? AND credits IS NOT NULL GROUP BY warehouse
    ON CONFLICT (warehouse, node) DO UPDATE SET used = credits.used + excluded.used
"""


class CreditTotals(RunnerPart):
    async def run(self, task_status: TaskStatus[None]) -> None:
        self.env.catalog.subscribe(self._forget_dropped)
        task_status.started()

    async def ending(self, run: Run, attempts: Sequence[Attempt]) -> Sequence[Write]:
        return [Write(_ADD, (run.node or "", run.id))] if run.version else ()

    def _forget_dropped(self, change: Change) -> None:
        tasks = self.env.catalog.of(TASK)
        dropped = (key for kind, key in change.objects if kind == TASK.name and key not in tasks)
        if writes := [write for key in dropped for write in self.runner.sizes.forget(key)]:
            self.env.store.submit(writes, retry_until_stored=True)


async def credits_used(store: Store) -> dict[str, float]:
    """Return the credits of all runs that have ended, by their warehouse's key."""
    totals: dict[str, float] = defaultdict(float)
    for row in await store.read("SELECT warehouse, used FROM credits"):
        totals[row["warehouse"].casefold()] += row["used"]
    return totals
