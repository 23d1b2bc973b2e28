"""The three monitors: their columns, and the query that reads them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from engine.commands.runs.history import flow_filter
from engine.model.runs import RetryType, Status, Trigger
from engine.web.console.language import later
from engine.web.console.runs import monitor_filters
from engine.web.console.runs.flows import pinned_flow, task_type
from engine.web.console.runs.monitor_filters import Condition
from engine.web.console.visit import Visit


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    #: `r` is the run, and `x` the row itself: the run again, or an attempt. None cannot be sorted.
    sql: str | None
    #: How it is shown: text, label, number, time, duration or status.
    kind: str = "text"


COLUMNS = {
    "task": Column(later("Task"), "x.task"),
    "task_type": Column(later("Task type"), None, "label"),
    "schedule": Column(later("Schedule"), "r.title"),
    "schedule_type": Column(
        later("Schedule type"),
        "CASE WHEN r.schedule LIKE 'task:%' THEN 'OWN' ELSE 'NAMED' END",
        "label",
    ),
    "flow": Column(later("Flow"), "r.flow"),
    "status": Column(later("Status"), "x.status", "status"),
    "scheduled_time": Column(later("Planned"), "x.scheduled_time", "time"),
    "start_time": Column(later("Started"), "x.start_time", "time"),
    "end_time": Column(later("Ended"), "x.end_time", "time"),
    "duration": Column(later("Duration"), "x.end_time - x.start_time", "duration"),
    "redo_count": Column(later("Redos"), "r.redo_count", "number"),
    "retry_type": Column(later("Retry type"), "r.retry_type", "label"),
    "trigger": Column(later("Trigger"), "r.trigger", "label"),
    "executor": Column(later("Executor"), "r.executor"),
}
CHOICES: Mapping[str, Sequence[str]] = {
    "status": [*Status, "WARNED", "FORCED"],
    "trigger": list(Trigger),
    "retry_type": list(RetryType),
    "schedule_type": ["OWN", "NAMED"],
}


@dataclass(frozen=True, slots=True)
class Monitor:
    title: str
    columns: Sequence[str]
    filters: Sequence[str]
    of_tasks: bool = False
    where: str = "TRUE"


_FILTERS = ("flow", "schedule", "trigger", "executor", "status")
_TIMES = ("scheduled_time", "start_time", "end_time", "duration", "redo_count")
MONITORS = {
    "schedules": Monitor(
        later("Schedule runs"),
        (
            *("schedule", "status", "scheduled_time", "start_time", "duration", "redo_count"),
            *("retry_type", "trigger", "executor", "schedule_type"),
        ),
        (*_FILTERS, "schedule_type"),
        where="x.trigger <> 'FLOW'",
    ),
    "flows": Monitor(
        later("Flow runs"),
        ("flow", "status", *_TIMES, "trigger", "schedule"),
        _FILTERS,
    ),
    "tasks": Monitor(
        later("Task runs"),
        ("task", "status", *_TIMES, "trigger", "task_type", "flow", "schedule"),
        ("task", *_FILTERS),
        of_tasks=True,
    ),
}


def sorting(visit: Visit, monitor: Monitor) -> tuple[str | None, bool]:
    """Return the column to sort by, and whether it descends. With none, the newest comes first."""
    name = visit.query["sort"].removeprefix("-")
    known = name in monitor.columns and COLUMNS[name].sql
    return (name, visit.query["sort"].startswith("-")) if known else (None, True)


async def read(visit: Visit, monitor: Monitor, limit: int, offset: int) -> list[dict[str, Any]]:
    conditions = [(monitor.where, ()), *_conditions(visit, monitor)]
    conditions += await monitor_filters.of_address(visit, monitor.of_tasks)
    where = " AND ".join(f"({sql})" for sql, _args in conditions)
    name, descending = sorting(visit, monitor)
    direction = "DESC" if descending else "ASC"
    order = f"{COLUMNS[name].sql} {direction} NULLS LAST, x.id DESC" if name else "x.id DESC"
    columns = dict.fromkeys([*monitor.columns, "retry_type", "executor"])
    shown = ", ".join(f"{COLUMNS[c].sql} AS {c}" for c in columns if COLUMNS[c].sql)
    table = "attempts" if monitor.of_tasks else "runs"
    source = "attempts x JOIN runs r ON r.id = x.run_id" if monitor.of_tasks else "runs x"
    # The page is chosen first, from as little as will do, since sorting may read every row.
    chosen = (
        f"SELECT x.id FROM {source if 'r.' in where + order else f'{table} x'}"
        f" WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
    )
    sql = f"""
        SELECT {shown}, r.id AS run_id, r.flow_key, r.status AS run_status, r.version, x.message,
        x.warnings, r.comment,
        {"x.task_key, x.attempt, x.forced_by, x.due_time," if monitor.of_tasks else ""}
        (SELECT later.id FROM runs later WHERE later.continues = r.id) AS repaired_by
        FROM {source} WHERE x.id IN ({chosen}) ORDER BY {order}
    """
    sql = sql if monitor.of_tasks else sql.replace(" r.", " x.").replace("(r.", "(x.")
    args = [arg for _sql, values in conditions for arg in values]
    rows = [dict(row) for row in await visit.env.store.read(sql, *args, limit, offset)]
    if monitor.of_tasks:
        flows = {
            version: await pinned_flow(visit, version) for version in {r["version"] for r in rows}
        }
        for row in rows:
            flow = flows[row["version"]]
            known = flow and row["task_key"] in flow.members
            row["task_type"] = task_type(flow, row["task_key"]) if flow and known else None
    return rows


def _conditions(visit: Visit, monitor: Monitor) -> Iterator[Condition]:
    query = visit.query
    visible, keys = flow_filter(None, visit.session)
    yield visible.replace("flow_key", "x.flow_key"), keys
    for name in monitor.filters:
        if not (text := query[name]):
            continue
        if name == "status" and text == "WARNED":
            yield "x.warnings > 0", ()
        elif name == "status" and text == "FORCED":
            yield (
                "x.forced_by IS NOT NULL" if monitor.of_tasks else "x.retry_type = 'FORCE_SUCCESS'",
                (),
            )
        elif name in CHOICES:  # spelled out, a status can use a partial index
            yield f"{COLUMNS[name].sql} = '{query.choice(name, CHOICES[name])}'", ()
        else:
            yield monitor_filters.named(visit, name, text)
