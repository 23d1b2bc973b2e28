"""Rows of each warehouse's total of credits, and of the sizes that serverless tasks have learnt."""

from typing import NamedTuple

from engine.model.runs import Run
from engine.store.base import Write
from engine.store.store import Store

# From the stored attempts, since a run's last ones leave out those that were retried.
_ADD = """
    INSERT INTO credits SELECT warehouse, ?, sum(credits) FROM attempts
    WHERE run_id = ? AND credits IS NOT NULL GROUP BY warehouse
    ON CONFLICT (warehouse, node) DO UPDATE SET used = credits.used + excluded.used
"""
_SAVE = """
    INSERT INTO task_sizes VALUES (?, ?, ?, ?) ON CONFLICT (task_key)
    DO UPDATE SET initial = excluded.initial, size = excluded.size, streak = excluded.streak
"""


class TaskSize(NamedTuple):
    initial: str
    size: str
    #: Successes in a row that ask for another size: above zero if slow, below if quick.
    streak: int


def add_credits(run: Run) -> Write:
    return Write(_ADD, (run.node or "", run.id))


async def credits(store: Store) -> list[tuple[str, float]]:
    """Return each warehouse's name and total, once for each node that has used it."""
    return [(row["warehouse"], row["used"]) for row in await store.read("SELECT * FROM credits")]


async def task_sizes(store: Store) -> dict[str, TaskSize]:
    rows = await store.read("SELECT * FROM task_sizes")
    return {row["task_key"]: TaskSize(row["initial"], row["size"], row["streak"]) for row in rows}


def save_size(task: str, size: TaskSize) -> Write:
    return Write(_SAVE, (task, *size))


def forget_size(task: str) -> Write:
    return Write("DELETE FROM task_sizes WHERE task_key = ?", [task])
