"""Rows that say where each task's next incremental window starts."""

from collections.abc import Mapping

from engine.model.runs import Run
from engine.store.base import Write, batches, marks
from engine.store.store import Store

#: The group and the planned time of the run that a window starts at, if there was one.
Start = tuple[str | None, int | None]

_INSERT = "INSERT INTO task_windows VALUES (?, ?, ?, ?)"
# A start that is later than the present was written under a clock that has since been put right.
_ADVANCE = f"""
    {_INSERT} ON CONFLICT (task_key, scope)
    DO UPDATE SET group_id = excluded.group_id, scheduled_time = excluded.scheduled_time
    WHERE coalesce(task_windows.scheduled_time, 0) <= excluded.scheduled_time
       OR task_windows.scheduled_time > ?
"""

_SUCCESS = """
    INSERT INTO last_successes VALUES (?, ?, ?) ON CONFLICT (flow_key)
    DO UPDATE SET group_id = excluded.group_id, scheduled_time = excluded.scheduled_time
    WHERE last_successes.scheduled_time <= excluded.scheduled_time
       OR last_successes.scheduled_time > ?
"""
_FROM_FLOW = """
    INSERT INTO task_windows SELECT ?, '', group_id, scheduled_time FROM last_successes
    WHERE flow_key = ? ON CONFLICT DO NOTHING
"""
_COPY = """
    INSERT INTO task_windows SELECT task_key, ?, group_id, scheduled_time FROM task_windows
    WHERE task_key = ? AND scope = ? ON CONFLICT (task_key, scope)
    DO UPDATE SET group_id = excluded.group_id, scheduled_time = excluded.scheduled_time
"""


async def read(store: Store, scopes: Mapping[str, str | None]) -> dict[str, Start]:
    """Return each task's start in the scope given for it, or for None its latest in any.

    A task that is not in the answer starts where its flow does.
    """
    starts: dict[str, Start] = {}
    for scope in set(scopes.values()):
        within, args = ("", []) if scope is None else ("AND scope = ?", [scope])
        for keys in batches([task for task in scopes if scopes[task] == scope]):
            where = f"task_key IN ({marks(keys)}) {within} ORDER BY coalesce(scheduled_time, 0)"
            for row in await store.read(f"SELECT * FROM task_windows WHERE {where}", *keys, *args):
                starts[row["task_key"]] = (row["group_id"], row["scheduled_time"])
    return starts


async def of_flow(store: Store, flow: str) -> Start:
    for row in await store.read("SELECT * FROM last_successes WHERE flow_key = ?", flow):
        return row["group_id"], row["scheduled_time"]
    return None, None


def record_success(run: Run) -> Write:
    return Write(_SUCCESS, (run.flow_key, run.group_id, run.scheduled_time, run.end_time))


def advance(task: str, scope: str, start: Start, now: int) -> Write:
    return Write(_ADVANCE, (task, scope, *start, now))


def hold(task: str, scope: str, start: Start) -> Write:
    """Keep a task from moving on with its flow, unless it has a start of its own already."""
    return Write(f"{_INSERT} ON CONFLICT DO NOTHING", (task, scope, *start))


def take_from_flow(task: str, flow: str) -> Write:
    """Give a task that has no start of its own that of its flow."""
    return Write(_FROM_FLOW, (task, flow))


def copy_scope(task: str, old: str, new: str) -> Write:
    return Write(_COPY, (new, task, old))


def rename(old: str, new: str) -> list[Write]:
    sql = "UPDATE task_windows SET task_key = ? WHERE task_key = ?"
    return [forget(new), Write(sql, (new, old))]


async def prune(store: Store, cutoff: int) -> None:
    """A dropped task's starts are kept this long for a task that takes its name."""
    dropped = "task_key NOT IN (SELECT key FROM objects WHERE kind = 'task')"
    recent = "SELECT task_key FROM task_windows WHERE scheduled_time >= ?"
    where = f"{dropped} AND task_key NOT IN ({recent})"
    await store.delete_in_batches("task_windows", "task_key", where, cutoff)


def forget(task: str) -> Write:
    return Write("DELETE FROM task_windows WHERE task_key = ?", [task])
