"""TASK_HISTORY and SERVERLESS_TASK_HISTORY: a row for each attempt."""

from collections.abc import Iterable, Sequence
from typing import Any

from engine.history.relations.relation import Relation, Request
from engine.history.relations.stored import (
    Clause,
    Column,
    Stored,
    column,
    created_since,
    cut,
    made,
    name_of,
    result_limit,
)
from engine.history.relations.upcoming import upcoming
from engine.history.relations.viewer import Viewer
from engine.history.translation.values import Kind
from engine.model.errors import did_you_mean
from engine.model.time import DAY
from engine.runs.attempts.sizing import ACCOUNTING

ATTEMPTS = "attempts a LEFT JOIN runs r ON r.id = a.run_id"
TASKS = ("a.task_key", "a.flow_key")
#: An attempt that got as far as its body has a row in QUERY_HISTORY.
RAN = "a.start_time IS NOT NULL AND a.status <> 'SKIPPED'"
CAUSE = """CASE WHEN r.continues IS NOT NULL THEN 'MANUAL RETRY'
    WHEN r.trigger IN ('EVENT', 'STREAM') THEN 'TRIGGER'
    WHEN r.trigger IN ('MANUAL', 'TASK') THEN 'EXECUTE_TASK'
    WHEN r.trigger = 'FLOW' THEN 'EXECUTE_FLOW' ELSE r.trigger END"""

_WINDOW = 7 * DAY
_ATTEMPT_NUMBER = """CASE WHEN r.redo_count = 0 THEN a.attempt ELSE (
    SELECT count(*) FROM attempts e JOIN runs er ON er.id = e.run_id
    WHERE e.task_key = a.task_key AND e.id BETWEEN r.group_id AND a.id
    AND er.group_id = r.group_id AND e.status <> 'SKIPPED') END"""
# Hops along the index from one task to the next, dropped ones included.
_EVERY_TASK = """
    WITH RECURSIVE known (key) AS (
        SELECT min(task_key) FROM attempts UNION ALL
        SELECT (SELECT min(task_key) FROM attempts WHERE task_key > key) FROM known
        WHERE key IS NOT NULL
    ) SELECT key, (
        SELECT task FROM attempts WHERE task_key >= key ORDER BY task_key LIMIT 1
    ) AS task FROM known WHERE key IS NOT NULL
"""


def _with_part(viewer: Viewer, part: str, wanted: Sequence[str]) -> Clause:
    folded = {each.casefold() for each in wanted}
    names = {row["key"]: name_of(row["task"]) for row in viewer.read(_EVERY_TASK)}
    keys = [key for key, name in names.items() if getattr(name, part).casefold() in folded]
    return viewer.among("a.task_key", keys)


def _part(part: str) -> Column:
    return Column(
        Kind.NAME,
        ["a.task"],
        lambda _, task: getattr(name_of(task), part),
        lambda viewer, wanted: _with_part(viewer, part, wanted),
    )


def defined(attribute: str) -> Column:
    def make(viewer: Viewer, version: str | None, task: str) -> Any:
        return getattr(viewer.definition(version, name_of(task).key), attribute, None)

    return made(Kind.TEXT, make, "r.version", "a.task")


def next_scheduled(viewer: Viewer, key: str | None, tick: int | None) -> int | None:
    schedule = viewer.catalog.schedules.get(key or "")
    if tick is None or schedule is None or schedule.timing is None:
        return None
    return schedule.timing.next_after(tick) if viewer.sees(schedule.flow.key) else None


def of_flow(kind: Kind, sql: str, flow: str = "a.flow_key") -> Column:
    """A fact about the whole flow, which one who may monitor only a task in it does not get."""
    return made(kind, lambda viewer, key, value: value if viewer.sees(key) else None, flow, sql)


NAME, SCHEMA = _part("name"), _part("schema")
PROJECT = made(Kind.NAME, lambda viewer: viewer.project)
_ID = Column(
    Kind.TEXT,
    [f"CASE WHEN {RAN} THEN a.id END"],
    search=lambda viewer, ids: (f"{RAN} AND {(c := viewer.among('a.id', ids))[0]}", c[1]),
)

_HISTORY = Stored(
    ATTEMPTS,
    "a.id",
    {
        "query_id": _ID,
        "name": NAME,
        "database_name": PROJECT,
        "schema_name": SCHEMA,
        "query_text": defined("body"),
        "condition_text": defined("condition"),
        "state": column(Kind.TEXT, "a.status"),
        "error_code": column(Kind.TEXT, "a.error_code"),
        "error_message": column(Kind.TEXT, "CASE WHEN a.status <> 'SUCCEEDED' THEN a.message END"),
        "scheduled_time": column(Kind.TIME, "a.scheduled_time"),
        "query_start_time": column(Kind.TIME, "a.start_time"),
        "next_scheduled_time": made(Kind.TIME, next_scheduled, "r.schedule", "r.tick"),
        "completed_time": column(Kind.TIME, "a.end_time"),
        "root_task_id": of_flow(Kind.NAME, "a.flow_key"),
        "graph_version": column(Kind.TEXT, "r.version"),
        "run_id": column(Kind.TEXT, "a.run_id"),
        "return_value": column(Kind.TEXT, "a.return_value"),
        "scheduled_from": column(
            Kind.TEXT, f"CASE WHEN a.attempt > 1 THEN 'AUTOMATIC RETRY' ELSE {CAUSE} END"
        ),
        "attempt_number": column(Kind.NUMBER, _ATTEMPT_NUMBER),
        "config": of_flow(Kind.JSON, "nullif(r.config, '{}')"),
        "graph_run_group_id": column(Kind.TEXT, "r.group_id"),
        "instance_id": column(Kind.TEXT, "a.id"),
        "rows_affected": column(Kind.NUMBER, "a.rows_affected"),
        "warehouse_name": column(Kind.NAME, "a.warehouse"),
        "warehouse_size": column(Kind.TEXT, "a.size"),
        "credits_used": column(Kind.NUMBER, "a.credits"),
        "forced_by": column(Kind.NAME, "a.forced_by"),
        "warnings": column(Kind.NUMBER, "a.warnings"),
    },
    TASKS,
    before_creation=["scheduled_time"],
)
_SERVERLESS = Stored(
    "attempts a",
    "a.id",
    {
        "start_time": column(Kind.TIME, "a.start_time"),
        "end_time": column(Kind.TIME, "a.end_time"),
        "task_name": NAME,
        "credits_used": column(Kind.NUMBER, "a.credits"),
        "task_id": column(Kind.NAME, "a.task_key"),
        "schema_name": SCHEMA,
        "database_name": PROJECT,
        "instance_id": column(Kind.TEXT, "a.id"),
        "warehouse_name": column(Kind.NAME, "a.warehouse"),
        "warehouse_size": column(Kind.TEXT, "a.size"),
    },
    TASKS,
    always="a.size IS NOT NULL AND a.credits IS NOT NULL",
)


def _recent(request: Request) -> Sequence[Sequence[Any]]:
    viewer, given = request.viewer, request.arguments
    limit = result_limit(request, 100)
    start, end = (given.get(f"scheduled_time_range_{edge}") for edge in ("start", "end"))
    clauses: list[Clause] = []
    if start is None:
        # Counting from creation keeps a backfill or a repair of an old instant in view.
        since = min(viewer.now, viewer.now if end is None else end) - _WINDOW
        clauses += [created_since("a.id", since), ("a.create_time >= ?", since)]
    else:
        clauses += [created_since("a.id", start), ("a.scheduled_time >= ?", start)]
    if end is not None:
        clauses.append(("a.scheduled_time <= ?", end))
    if given.get("database_name", viewer.project).casefold() != viewer.project.casefold():
        return []
    schema, keys, order = given.get("schema_name"), None, None
    if "task_name" in given:
        keys = viewer.named(given["task_name"], schema)
        clauses.append(viewer.among("a.task_key", keys))
        if len(keys) == 1:
            # Given a plain "=", PostgreSQL may walk every task's rows in search of this one's.
            clauses[-1], order = ("a.task_key IN (?, ?)", *keys, *keys), "a.task_key DESC, a.id"
    elif schema:
        clauses.append(_with_part(viewer, "schema", [schema]))
    roots = [viewer.named(given[name]) for name in ("root_task_id", "graph_id") if name in given]
    clauses += [viewer.among("a.flow_key", each) for each in roots]
    if given.get("error_only"):
        clauses.append(("a.status IN ('FAILED', 'CANCELLED')",))
    planned = [
        [record.get(name) for name in request.columns]
        for record in ([] if given.get("error_only") else upcoming(viewer, keys))
        if all(record["root_task_id"] in each for each in roots)
        and (schema or record["schema_name"]).casefold() == record["schema_name"].casefold()
        and (start is None or record["scheduled_time"] >= start)
        and (end is None or record["scheduled_time"] <= end)
    ]
    room = limit + 1 - len(planned)
    rows = [*planned, *_HISTORY.read(viewer, request.columns, clauses, room, order)]
    if keys and not rows and viewer.tasks.isdisjoint(keys):
        name = given["task_name"][:100]
        viewer.notices[f'No task is called "{name}".{did_you_mean(name, viewer.tasks)}'] = None
    return cut(request, rows, limit)


def _serverless(request: Request) -> Iterable[Sequence[Any]]:
    request.viewer.notices[ACCOUNTING] = None
    return _SERVERLESS.view(request)


def _serverless_between(request: Request) -> Iterable[Sequence[Any]]:
    viewer, given = request.viewer, request.arguments
    viewer.notices[ACCOUNTING] = None
    end = given.get("date_range_end", viewer.now)
    start = given.get("date_range_start", end - _WINDOW)
    clauses: list[Clause] = [("a.start_time BETWEEN ? AND ?", start, end)]
    if "task_name" in given:
        clauses.append(viewer.among("a.task_key", viewer.named(given["task_name"])))
    return _SERVERLESS.read(viewer, request.columns, clauses)


TASK_HISTORY_VIEW = Relation(_HISTORY.kinds, _HISTORY.view)
TASK_HISTORY = Relation(
    _HISTORY.kinds,
    _recent,
    {
        "scheduled_time_range_start": Kind.TIME,
        "scheduled_time_range_end": Kind.TIME,
        "result_limit": Kind.NUMBER,
        "task_name": Kind.TEXT,
        "error_only": Kind.BOOLEAN,
        **dict.fromkeys(("root_task_id", "graph_id", "database_name", "schema_name"), Kind.TEXT),
    },
)
SERVERLESS_VIEW = Relation(_SERVERLESS.kinds, _serverless)
SERVERLESS = Relation(
    _SERVERLESS.kinds,
    _serverless_between,
    {"date_range_start": Kind.TIME, "date_range_end": Kind.TIME, "task_name": Kind.TEXT},
)
