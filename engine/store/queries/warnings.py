"""Rows of runs' warnings."""

from typing import NamedTuple

from engine.model.results import RunWarning
from engine.store.base import Write
from engine.store.store import Store


class TaskWarning(NamedTuple):
    """A warning, with the task of the run that gave it."""

    task: str
    task_key: str
    subject: str
    message: str

    def with_task(self) -> RunWarning:
        """Word it for a list of several tasks' warnings."""
        return RunWarning(self.subject, f"{self.task}: {self.message}")


def insert(run_id: str, position: int, warning: TaskWarning) -> Write:
    return Write("INSERT INTO warnings VALUES (?, ?, ?, ?, ?, ?)", (run_id, position, *warning))


async def warnings_of(store: Store, run_id: str) -> list[TaskWarning]:
    """Return a run's warnings, oldest first."""
    sql = "SELECT task, task_key, subject, message FROM warnings WHERE run_id = ? ORDER BY position"
    return [TaskWarning(**row) for row in await store.read(sql, run_id)]
