"""Rows of changes that wait for a successor, or for a task that was skipped."""

from collections.abc import Collection, Iterator, Sequence

from engine.model.schedules import Schedule
from engine.store.base import Row, Write, marks
from engine.store.queries.events import NOT_DONE, digest
from engine.store.store import Store
from watchers.changes import Change, load

_WAITING = """
    (SELECT schedule, source, id, holder, change FROM event_backlog UNION ALL
     SELECT schedule, source, id, holder, change FROM event_gaps) AS waiting
"""
_OF_SOURCE = ("event_sources", "event_cursors", "event_backlog", "event_gaps", "event_heirs")


async def waiting(store: Store, source: str, schedule: str | None = None) -> list[Change]:
    """Return what one schedule has yet to deal with, or any."""
    where, args = "source = ?", [source]
    if schedule is not None:
        where, args = f"{where} AND schedule = ?", [source, schedule]
    sql = f"SELECT DISTINCT id, change FROM {_WAITING} WHERE {where} ORDER BY id"
    return [load(row["change"]) for row in await store.read(sql, *args)]


async def sources_in_use(store: Store) -> set[str]:
    return set(await store.column(f"SELECT DISTINCT source FROM {_WAITING}"))


async def holders(store: Store, source: str) -> dict[str, set[str | None]]:
    """Return, for each schedule that has changes, the groups of the runs that hold them."""
    found: dict[str, set[str | None]] = {}
    sql = f"SELECT DISTINCT schedule, holder FROM {_WAITING} WHERE source = ?"
    for row in await store.read(sql, source):
        found.setdefault(row["schedule"], set()).add(row["holder"])
    return found


def forget_source(source: str) -> list[Write]:
    return [Write(f"DELETE FROM {table} WHERE source = ?", [source]) for table in _OF_SOURCE]


def move_source(old: str, new: str) -> list[Write]:
    moves = (f"UPDATE {table} SET source = ? WHERE source = ?" for table in _OF_SOURCE)
    return [*forget_source(new), *(Write(sql, (new, old)) for sql in moves)]


async def heirs(store: Store, source: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for row in await store.read("SELECT * FROM event_heirs WHERE source = ?", source):
        found.setdefault(row["schedule"], set()).add(row["heir"])
    return found


def name_heir(source: str, schedule: str, heir: str) -> Write:
    sql = "INSERT INTO event_heirs VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return Write(sql, (source, schedule, heir))


def bind(source: str, schedule: str) -> list[Write]:
    """Let a schedule that binds an event again have a run for what it had left."""
    where = "source = ? AND schedule = ?"
    ended = "holder NOT IN (SELECT group_id FROM runs WHERE end_time IS NULL)"
    args = (source, schedule)
    return [
        Write(f"DELETE FROM event_heirs WHERE {where}", args),
        Write(f"UPDATE event_backlog SET holder = NULL WHERE {where} AND {ended}", args),
    ]


def inherit(
    source: str, schedule: str, heirs: Sequence[Schedule], busy: Collection[str], tag: str
) -> Iterator[Write]:
    """Move a schedule's rows to its heirs, less those that the `busy` groups hold.

    `tag` is added to an id that an heir has already.
    """
    where = "schedule = ? AND source = ?"
    if busy:
        where += f" AND coalesce(holder, '') NOT IN ({marks(busy)})"
    args = (schedule, source, *busy)
    for table, key in (("event_backlog", "source, done_by"), ("event_gaps", "source, task_key")):
        taken = f"id IN (SELECT id FROM {table} WHERE schedule = ? AND source = ?)"
        for heir in heirs:
            yield Write(
                f"INSERT INTO {table} (schedule, {key}, id, change) SELECT ?, {key}, "
                f"CASE WHEN {taken} THEN id || ? ELSE id END, change FROM {table} WHERE {where}",
                (heir.key, heir.key, source, tag, *args),
            )
    for heir in heirs:
        yield Write(
            f"INSERT INTO event_runs SELECT id, ?, ?, ?, NULL FROM event_backlog WHERE {where} "
            "ON CONFLICT DO NOTHING",
            (heir.key, heir.title, heir.flow.key, *args),
        )
    for table in ("event_backlog", "event_gaps"):
        yield Write(f"DELETE FROM {table} WHERE {where}", args)


async def read_gaps(store: Store, schedule: str, source: str, tasks: Sequence[str]) -> list[Row]:
    where = f"schedule = ? AND source = ? AND task_key IN ({marks(tasks)})"
    sql = f"SELECT * FROM event_gaps WHERE {where} ORDER BY id"
    return list(await store.read(sql, schedule, source, *tasks))


def take_gaps(rows: Sequence[Row], holder: str, change: str) -> Iterator[Write]:
    """Replace one task's rows with a single one that a run holds."""
    where = "schedule = ? AND source = ? AND task_key = ? AND id = ?"
    keys = [(row["schedule"], row["source"], row["task_key"], row["id"]) for row in rows]
    yield from (Write(f"DELETE FROM event_gaps WHERE {where}", key) for key in keys)
    yield Write("INSERT INTO event_gaps VALUES (?, ?, ?, ?, ?, ?)", (*keys[-1], holder, change))


def open_gap(schedule: str, task: str, holder: str) -> Write:
    """Keep, for one task, the backlog that a run is about to settle."""
    return Write(
        "INSERT INTO event_gaps SELECT schedule, source, ?, id || '.' || holder, holder, change "
        f"FROM event_backlog WHERE schedule = ? AND holder = ? AND {NOT_DONE} "
        "ON CONFLICT DO NOTHING",
        (task, schedule, holder, digest(task)),
    )


def close_gap(schedule: str, task: str, holder: str) -> Write:
    sql = "DELETE FROM event_gaps WHERE schedule = ? AND task_key = ? AND holder = ?"
    return Write(sql, (schedule, task, holder))


async def tasks_with_gaps(store: Store) -> set[str]:
    return set(await store.column("SELECT DISTINCT task_key FROM event_gaps"))


async def missed_by(store: Store, task: str) -> list[Change]:
    rows = await store.read("SELECT change FROM event_gaps WHERE task_key = ? ORDER BY id", task)
    return [load(row["change"]) for row in rows]


def rename_task(old: str, new: str) -> list[Write]:
    gaps = "UPDATE event_gaps SET task_key = ?, id = id || '.' || task_key WHERE task_key = ?"
    done = "UPDATE event_backlog SET done_by = replace(done_by, ?, ?) WHERE done_by <> ''"
    return [Write(gaps, (new, old)), Write(done, (digest(old), digest(new)))]
