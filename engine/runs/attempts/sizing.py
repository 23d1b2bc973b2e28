"""The size at which a serverless task runs, and what its time counts as."""

from engine.model.tasks import SIZES, TaskDef
from engine.model.time import HOUR, parse_duration
from engine.store.base import Write
from engine.store.queries.usage import TaskSize, forget_size, save_size
from engine.warehouse.connection import Connection
from engine.warehouse.definition import WarehouseDef

#: So many slow, or quick, successes in a row move a task by one size.
STREAK = 3
ACCOUNTING = "Credits are accounting, worked out from run time and configured rates, not a bill."


class Sizes:
    """Learns each serverless task's size from how long its successes take."""

    def __init__(self, learnt: dict[str, TaskSize] | None = None) -> None:
        self._learnt = learnt or {}

    def of(self, task: TaskDef) -> str | None:
        """A task that names its warehouse has no size."""
        return None if task.warehouse else self._current(task).size

    def learn(self, task: TaskDef, duration: int) -> list[Write]:
        """Take in a success. Slow is over the target, and quick is under a quarter of it."""
        before = self._current(task)
        target = parse_duration(task.settings.target_completion_interval)
        direction = 1 if duration > target else -1 if duration < target // 4 else 0
        wanted = _within_bounds(task, SIZES.index(before.size) + direction)
        streak = before.streak + direction if before.streak * direction > 0 else direction
        after = TaskSize(before.initial, before.size, 0 if wanted == before.size else streak)
        if abs(after.streak) >= STREAK:
            after = TaskSize(before.initial, wanted, 0)
        if after == before:
            return []
        self._learnt[task.name.key] = after
        return [save_size(task.name.key, after)]

    def forget(self, key: str) -> list[Write]:
        return [forget_size(key)] if self._learnt.pop(key, None) else []

    def _current(self, task: TaskDef) -> TaskSize:
        initial = task.settings.user_task_managed_initial_warehouse_size or SIZES[0]
        learnt = self._learnt.get(task.name.key)
        if learnt is None or learnt.initial != initial:
            learnt = TaskSize(initial, initial, 0)
        return TaskSize(initial, _within_bounds(task, SIZES.index(learnt.size)), learnt.streak)


async def apply(size: str | None, warehouse: WarehouseDef, connection: Connection) -> None:
    """Size a borrowed session. The smallest size is the database's own settings."""
    step = SIZES.index(size) if size else 0
    if not step:
        return
    kilobytes = min(8 << step, warehouse.max_work_mem_mb) << 10
    workers = min(step + 1, warehouse.max_parallel_workers)
    for statement in connection.syntax.sizing(kilobytes, workers):
        await connection.execute(statement)


def credits(duration: int, size: str | None, warehouse: WarehouseDef, serverless: float) -> float:
    factor = (1 << SIZES.index(size)) * serverless if size else 1
    return duration / HOUR * warehouse.credits_per_hour * factor


def _within_bounds(task: TaskDef, step: int) -> str:
    low = SIZES.index(task.settings.serverless_task_min_statement_size or SIZES[0])
    high = SIZES.index(task.settings.serverless_task_max_statement_size or SIZES[-1])
    return SIZES[min(max(step, low), high)]
