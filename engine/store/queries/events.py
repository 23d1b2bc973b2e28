"""Rows of watchers' cursors, of the event log and of each schedule's backlog."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from engine.model.errors import StateConflict
from engine.model.events import Report
from engine.model.ids import id_floor
from engine.model.names import Name
from engine.model.runs import Run
from engine.model.schedules import Schedule
from engine.store.base import Row, Write, batches, marks
from engine.store.store import Store
from watchers.changes import Change, dump, load, merge

#: Stands for the schedule in the backlog of an event that nothing binds.
NOBODY = ""
#: True of a row of the backlog that the task with the given digest has yet to commit.
NOT_DONE = "replace(done_by, ?, '') = done_by"

_ROWS_AT_ONCE = 200
#: Begins the slot of a page of row hashes. Those are too large to be loaded with the cursor.
_PAGE = "page"
_PAGES = "source = ? AND slot >= ? AND slot < ?"
_WAITING = """
    (SELECT schedule, source, id, holder, change FROM event_backlog UNION ALL
     SELECT schedule, source, id, holder, change FROM event_gaps) AS waiting
"""
_OF_SOURCE = ("event_sources", "event_cursors", "event_backlog", "event_gaps", "event_heirs")


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


async def read_cursor(store: Store, source: str) -> dict[str, str]:
    sql = f"SELECT key, value FROM event_cursors WHERE source = ? AND slot NOT LIKE '{_PAGE}%'"
    return {row["key"]: row["value"] for row in await store.read(sql, source)}


async def read_pages(store: Store, source: str, start: str, end: str) -> list[str]:
    sql = f"SELECT value FROM event_cursors WHERE {_PAGES}"
    return await store.column(sql, source, _PAGE + start, _PAGE + end)


def replace_pages(source: str, start: str, end: str, page: str) -> Iterator[Write]:
    """Nothing is added for an event that has been dropped."""
    yield Write(f"DELETE FROM event_cursors WHERE {_PAGES}", (source, _PAGE + start, _PAGE + end))
    if page:
        yield Write(
            "INSERT INTO event_cursors SELECT source, ?, '', ? FROM event_sources WHERE source = ? "
            "ON CONFLICT DO NOTHING",
            (_PAGE + start, page, source),
        )


def open_source(source: str) -> Write:
    sql = "INSERT INTO event_sources VALUES (?, 0, NULL, NULL, NULL, 0) ON CONFLICT DO NOTHING"
    return Write(sql, [source])


async def sources(store: Store) -> list[str]:
    return await store.column("SELECT source FROM event_sources")


async def read_source(store: Store, source: str) -> tuple[int, Report]:
    """Return the cursor's version, and the report that the watcher has shared."""
    for row in await store.read("SELECT * FROM event_sources WHERE source = ?", source):
        return row["version"], Report(row["defined"], row["error"], row["notice"], row["pending"])
    return 0, Report()


def share_report(source: str, report: Report) -> Write:
    sql = "UPDATE event_sources SET defined = ?, error = ?, notice = ?, pending = ?"
    return Write(f"{sql} WHERE source = ?", (*astuple(report), source))


def move_cursor(source: str, version: int, moves: Mapping[str, str | None]) -> Iterator[Write]:
    """These are refused if another node has moved the cursor, or the event has been dropped."""
    sql = "UPDATE event_sources SET version = version + 1 WHERE source = ? AND version = ?"
    yield Write(sql, (source, version), expect_row=True)
    for keys in batches([key for key, value in moves.items() if value is None], _ROWS_AT_ONCE):
        sql = f"DELETE FROM event_cursors WHERE source = ? AND slot IN ({marks(keys)})"
        yield Write(sql, [source, *map(digest, keys)])
    for keys in batches([key for key, value in moves.items() if value is not None], _ROWS_AT_ONCE):
        yield Write(
            f"INSERT INTO event_cursors VALUES {', '.join(['(?, ?, ?, ?)'] * len(keys))} "
            "ON CONFLICT (source, slot) DO UPDATE SET value = excluded.value",
            [part for key in keys for part in (source, digest(key), key, moves[key])],
        )


def log_entry(
    entry: str, event: Name, now: int, kind: str, summary: str, details: Mapping[str, Any]
) -> Write:
    values = (entry, str(event), event.key, now, kind, summary, json.dumps(details))
    return Write("INSERT INTO event_log VALUES (?, ?, ?, ?, ?, ?, ?)", values)


def add_backlog(
    schedule: str,
    source: str,
    entry: str,
    holder: str | None,
    change: str,
    files_digest: str | None = None,
    done_by: str = "",
) -> Write:
    sql = "INSERT INTO event_backlog VALUES (?, ?, ?, ?, ?, ?, ?)"
    return Write(sql, (schedule, source, entry, holder, change, files_digest, done_by))


def mark_done(schedule: str, holder: str, task: str) -> Write:
    """Note that a task has committed the changes of a run that failed."""
    where = f"schedule = ? AND holder = ? AND {NOT_DONE}"
    sql = f"UPDATE event_backlog SET done_by = done_by || ? WHERE {where}"
    return Write(sql, (digest(task), schedule, holder, digest(task)))


def meant_for(entry: str, schedule: Schedule, run_id: str | None) -> Write:
    values = (entry, schedule.key, schedule.title, schedule.flow.key, run_id)
    return Write("INSERT INTO event_runs VALUES (?, ?, ?, ?, ?)", values)


async def read_backlog(store: Store, schedule: str, source: str) -> Sequence[Row]:
    sql = "SELECT * FROM event_backlog WHERE schedule = ? AND source = ? ORDER BY id"
    return await store.read(sql, schedule, source)


def take_backlog(schedule: str, source: str, rows: Sequence[Row], run_id: str) -> Iterator[Write]:
    """Remove rows that a run is given, and note it in the log of those that had no run."""
    for ids in batches([row["id"] for row in rows], _ROWS_AT_ONCE):
        where = f"schedule = ? AND source = ? AND id IN ({marks(ids)})"
        yield Write(f"DELETE FROM event_backlog WHERE {where}", [schedule, source, *ids])
    for ids in batches([row["id"] for row in rows if row["holder"] is None], _ROWS_AT_ONCE):
        sql = f"UPDATE event_runs SET run_id = ? WHERE schedule = ? AND entry IN ({marks(ids)})"
        yield Write(sql, [run_id, schedule, *ids])


def assign_backlog(
    schedule: str, source: str, before: str | None, after: str | None
) -> list[Write]:
    """Pass a schedule's rows from one run that has not started, or from none, to another."""
    held = "schedule = ? AND source = ? AND coalesce(holder, '') = ?"
    args = (schedule, source, before or "")
    return [
        Write(
            "UPDATE event_runs SET run_id = ? WHERE schedule = ? "
            f"AND entry IN (SELECT id FROM event_backlog WHERE {held})",
            (after, schedule, *args),
        ),
        Write(f"UPDATE event_backlog SET holder = ? WHERE {held}", (after, *args)),
    ]


def still_waits(run_id: str) -> Write:
    """This is refused if the run has gone to a node, which may have read its backlog already."""
    waiting = "id = ? AND node IS NULL AND version IS NULL AND end_time IS NULL"
    return Write(f"UPDATE runs SET node = NULL WHERE {waiting}", [run_id], expect_row=True)


async def has_unassigned(store: Store, schedule: str, source: str) -> bool:
    sql = "SELECT 1 FROM event_backlog WHERE schedule = ? AND source = ? AND holder IS NULL LIMIT 1"
    return bool(await store.read(sql, schedule, source))


def release_backlog(schedule: str, holder: str) -> Write:
    sql = "UPDATE event_backlog SET holder = NULL WHERE schedule = ? AND holder = ?"
    return Write(sql, (schedule, holder))


def release_refused(run: Run) -> Write:
    """Free the changes of the runs that failed without starting, as they waited for a repair."""
    refused = "WHERE flow_key = ? AND id > ? AND status = 'FAILED' AND version IS NULL"
    sql = f"UPDATE event_backlog SET holder = NULL WHERE holder IN (SELECT id FROM runs {refused})"
    return Write(sql, (run.flow_key, run.group_id))


def settle_backlog(schedule: str, holder: str) -> Write:
    return Write("DELETE FROM event_backlog WHERE schedule = ? AND holder = ?", (schedule, holder))


async def read_log(
    store: Store, keys: Collection[str] | None, limit: int, offset: int
) -> tuple[Sequence[Row], dict[str, list[Row]]]:
    """Return entries, newest first, and each one's runs. None is every event, past and present."""
    where = ""
    if keys is not None:
        # Leave out the entries of a dropped event that had the same name.
        born = "SELECT created_at FROM objects WHERE kind = 'event' AND key = event_key"
        where = f"WHERE event_key IN ({marks(keys) or 'NULL'}) AND time >= ({born})"
    sql = f"SELECT * FROM event_log {where} ORDER BY id DESC LIMIT ? OFFSET ?"
    entries = await store.read(sql, *(keys or ()), limit, offset)
    runs: dict[str, list[Row]] = {entry["id"]: [] for entry in entries}
    for ids in batches(list(runs), _ROWS_AT_ONCE):
        for row in await store.read(
            "SELECT e.*, r.status FROM event_runs e LEFT JOIN runs r ON r.id = e.run_id "
            f"WHERE entry IN ({marks(ids)}) ORDER BY e.title",
            *ids,
        ):
            runs[row["entry"]].append(row)
    return entries, runs


async def last_change(store: Store, key: str, since: int) -> int | None:
    sql = "SELECT time FROM event_log WHERE event_key = ? AND id >= ? AND type = 'CHANGED'"
    return await store.value(f"{sql} ORDER BY id DESC LIMIT 1", key, id_floor(since))


async def prune(store: Store, cutoff: int) -> None:
    """Cursors stay, and so does whatever a schedule has yet to be given."""
    floor = id_floor(cutoff)
    await store.delete_in_batches("event_runs", "entry", "entry < ?", floor)
    await store.delete_in_batches("event_log", "id", "id < ?", floor)
    # What no schedule has been given is merged, so that it grows no further than it must.
    old = f"FROM event_backlog WHERE schedule = '{NOBODY}' AND id < ?"
    for each in await store.read(f"SELECT source {old} GROUP BY source HAVING count(*) > 1", floor):
        args = (floor, each["source"])
        rows = await store.read(f"SELECT * {old} AND source = ? ORDER BY id", *args)
        if merged := merge([load(row["change"]) for row in rows]):
            with suppress(StateConflict):  # a schedule has taken them meanwhile
                await store.write(
                    Write(f"DELETE {old} AND source = ?", args, expect_row=True),
                    add_backlog(NOBODY, each["source"], rows[-1]["id"], None, dump(merged)),
                )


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
