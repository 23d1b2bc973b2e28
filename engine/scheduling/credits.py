"""Keep each warehouse's total of credits, and forget the sizes of tasks that are dropped."""

from collections import defaultdict
from collections.abc import Sequence

from anyio.abc import TaskStatus

from engine.catalog.catalog import Change
from engine.model.runs import Attempt, Run
from engine.model.tasks import TASK
from engine.runs.parts import RunnerPart
from engine.store.base import Write
from engine.store.queries import usage
from engine.store.store import Store


class CreditTotals(RunnerPart):
    async def run(self, task_status: TaskStatus[None]) -> None:
        self.env.catalog.subscribe(self._forget_dropped)
        task_status.started()

    async def ending(self, run: Run, attempts: Sequence[Attempt]) -> Sequence[Write]:
        return [usage.add_credits(run)] if run.version else ()

    def _forget_dropped(self, change: Change) -> None:
        dropped = change.keys(TASK).difference(self.env.catalog.of(TASK))
        if writes := [write for key in dropped for write in self.runner.sizes.forget(key)]:
            self.env.store.submit(writes, retry_until_stored=True)


async def credits_used(store: Store) -> dict[str, float]:
    """Return the credits of all runs that have ended, by their warehouse's key."""
    totals: dict[str, float] = defaultdict(float)
    for warehouse, used in await usage.credits(store):
        totals[warehouse.casefold()] += used
    return totals
