"""Rows of runs and attempts."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from engine.model.runs import Attempt, RetryType, Run, Status, Trigger
from engine.model.schedules import Overlap
from engine.store.base import Row, Write, marks
from engine.store.store import Store

_JSON = frozenset({"config", "event", "carried", "owed", "log"})
_READERS: Mapping[str, Callable[[Any], Any]] = {
    "status": Status,
    "trigger": Trigger,
    "overlap": Overlap,
    "retry_type": lambda value: value and RetryType(value),
    "root_done": bool,
    "unguarded": bool,
    "retryable": bool,
} | dict.fromkeys(_JSON, json.loads)
_encode = json.JSONEncoder(separators=(",", ":")).encode

#: An attempt's columns with an empty log, for reading many at once.
WITHOUT_LOG = ", ".join("'[]' AS log" if name == "log" else name for name in Attempt._fields)


def insert(row: Run | Attempt) -> Write:
    sql, values = _inserter(_table(row))
    return Write(sql, values(row))


def update(row: Run | Attempt, *columns: str) -> Write:
    """Write these fields of a row. One that has ended is history, and is never rewritten."""
    sql, values = _updater(_table(row), columns)
    return Write(sql, values(row), expect_row=True)


def to_run(row: Row) -> Run:
    return Run(**_decoded(row))


def to_attempt(row: Row) -> Attempt:
    return Attempt(**_decoded(row))


async def find_runs(store: Store, clause: str, *args: Any) -> list[Run]:
    return [to_run(row) for row in await store.read(f"SELECT * FROM runs {clause}", *args)]


async def find_run(store: Store, run_id: str) -> Run | None:
    return next(iter(await find_runs(store, "WHERE id = ?", run_id)), None)


async def find_attempts(store: Store, clause: str, *args: Any, logs: bool = True) -> list[Attempt]:
    sql = f"SELECT {'*' if logs else WITHOUT_LOG} FROM attempts {clause}"
    return [to_attempt(row) for row in await store.read(sql, *args)]


async def attempts_of(store: Store, run_id: str, *, logs: bool = True) -> list[Attempt]:
    """Return a run's attempts, oldest first."""
    found = await find_attempts(store, "WHERE run_id = ?", run_id, logs=logs)
    return sorted(found, key=lambda attempt: (attempt.attempt, attempt.id))


def _table(row: Run | Attempt) -> str:
    return "runs" if isinstance(row, Run) else "attempts"


def _decoded(row: Row) -> dict[str, Any]:
    return {key: _READERS[key](value) if key in _READERS else value for key, value in row.items()}


@cache
def _inserter(table: str) -> tuple[str, Callable[[Any], list[Any]]]:
    columns = [each.name for each in fields(Run)] if table == "runs" else Attempt._fields
    names = tuple(name for name in columns if name != "warnings")  # none has any yet
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({marks(names)})", _getter(names)


@cache
def _updater(table: str, names: tuple[str, ...]) -> tuple[str, Callable[[Any], list[Any]]]:
    assignments = ", ".join(f"{name} = ?" for name in names)
    sql = f"UPDATE {table} SET {assignments} WHERE id = ? AND end_time IS NULL"
    return sql, _getter((*names, "id"))


def _getter(names: tuple[str, ...]) -> Callable[[Any], list[Any]]:
    get = attrgetter(*names)
    converted = [
        (index, _encode if name in _JSON else _plain)
        for index, name in enumerate(names)
        if name in _READERS or name in ("message", "comment")
    ]

    def values(row: Any) -> list[Any]:
        found = list(get(row))
        for index, convert in converted:
            found[index] = convert(found[index])
        return found

    return values


def _plain(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    # A file's name that is not UTF-8 reaches a message as surrogates, which no database takes.
    return value and value.encode(errors="backslashreplace").decode()
