"""The three monitors: their columns and filters, as pages and as CSV files."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import anyio.to_thread
from starlette.responses import Response

from engine.commands.runs.history import monitored_flows, require_run, schedule_runs
from engine.language.syntax.timing import parse_zone
from engine.model.errors import HeadraceError, NotFound
from engine.model.results import MAX_ROWS
from engine.model.runs import SYSTEM, RetryType, Status, Trigger
from engine.model.tasks import TASK
from engine.model.time import SECOND, to_instant
from engine.model.users import USER
from engine.store.queries import run_history
from engine.web.console.formats import iso_time
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _, later
from engine.web.console.paging import Pager
from engine.web.console.runs.flows import family_of, pinned_flow, task_type
from engine.web.console.runs.waiting import breakpoints_of, why_queued
from engine.web.console.visit import Visit, route
from triggers.cron import zone_name

DEFAULT_REFRESH_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    #: How it is shown: text, label, number, time, duration or status.
    kind: str = "text"
    is_sortable: bool = True


COLUMNS = {
    "task": Column(later("Task")),
    "task_type": Column(later("Task type"), "label", is_sortable=False),
    "schedule": Column(later("Schedule")),
    "schedule_type": Column(later("Schedule type"), "label"),
    "flow": Column(later("Flow")),
    "status": Column(later("Status"), "status"),
    "scheduled_time": Column(later("Planned"), "time"),
    "start_time": Column(later("Started"), "time"),
    "end_time": Column(later("Ended"), "time"),
    "duration": Column(later("Duration"), "duration"),
    "redo_count": Column(later("Redos"), "number"),
    "retry_type": Column(later("Retry type"), "label"),
    "trigger": Column(later("Trigger"), "label"),
    "executor": Column(later("Executor")),
}
CHOICES: Mapping[str, Sequence[str]] = {
    "status": [*Status, "WARNED", "FORCED"],
    "trigger": list(Trigger),
    "retry_type": list(RetryType),
    "schedule_type": ["OWN", "NAMED"],
}

#: The times that From and To can apply to: each one's name, and its column.
TIMES: Mapping[str, tuple[str, str | None]] = {
    "": (later("Under way"), None),
    "planned": (later("Planned"), "scheduled_time"),
    "started": (later("Started"), "start_time"),
    "ended": (later("Ended"), "end_time"),
}


@dataclass(frozen=True, slots=True)
class Monitor:
    title: str
    columns: Sequence[str]
    filters: Sequence[str]
    of_tasks: bool = False
    with_nested: bool = True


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
        with_nested=False,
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


def _sorting(visit: Visit, monitor: Monitor) -> tuple[str | None, bool]:
    """Return the column to sort by, and whether it descends. With none, the newest comes first."""
    name = visit.query["sort"].removeprefix("-")
    known = name in monitor.columns and COLUMNS[name].is_sortable
    return (name, visit.query["sort"].startswith("-")) if known else (None, True)


async def _read(visit: Visit, monitor: Monitor, limit: int, offset: int) -> list[dict[str, Any]]:
    search = await _search(visit, monitor)
    rows = await search.read(monitor.columns, *_sorting(visit, monitor), limit, offset)
    if monitor.of_tasks:
        flows = {
            version: await pinned_flow(visit, version) for version in {r["version"] for r in rows}
        }
        for row in rows:
            flow = flows[row["version"]]
            known = flow and row["task_key"] in flow.members
            row["task_type"] = task_type(flow, row["task_key"]) if flow and known else None
    return rows


async def _search(visit: Visit, monitor: Monitor) -> run_history.Search:
    """Apply the filters in the page's address."""
    query, session = visit.query, visit.session
    flows = monitored_flows(session)
    search = run_history.Search(visit.env.store, flows, monitor.of_tasks, monitor.with_nested)
    for name in monitor.filters:
        if not (text := query[name]):
            continue
        schedules = visit.schedules() if name == "schedule" else []
        if name in CHOICES:
            search.is_word(name, query.choice(name, CHOICES[name]))
        elif titled := [each for each in schedules if each.title.casefold() == text.casefold()]:
            search.of_schedules([schedule_runs(each, session) for each in titled])
        else:
            search.is_named(name, text)
    _name, column = TIMES[query.choice("time", TIMES)]
    zone = query.parsed("zone", parse_zone) if query["zone"] else visit.zone
    await search.between(column, _midnight(query, "from", 0, zone), _midnight(query, "to", 1, zone))
    if schedule := visit.schedule(query.raw("key")):
        search.of_schedules([schedule_runs(schedule, session)])
    elif query["key"]:
        search.of_schedule_key(query.raw("key"))
    if query["run"]:
        search.of_runs(await _run_and_nested(visit, query["run"]))
    return search


def _names_on_offer(visit: Visit) -> dict[str, list[str]]:
    """Return what each filter's picker lists. What was dropped is found by typing its name."""
    tasks = visit.session.visible(TASK)
    return {
        "task": [str(entry.name) for entry in tasks],
        "flow": [str(entry.name) for entry in tasks if entry.definition.is_root],
        "schedule": sorted({schedule.title for schedule in visit.schedules()}, key=str.casefold),
        "executor": [SYSTEM, *(str(entry.name) for entry in visit.session.visible(USER))],
    }


def _midnight(query: Form, field: str, days_later: int, zone: ZoneInfo) -> int | None:
    if not query[field]:
        return None
    try:
        day = date.fromisoformat(query[field]) + timedelta(days_later)
        return to_instant(datetime.combine(day, time(), zone))
    except (ValueError, OverflowError):
        raise Mistake(_("Type a date such as 2027-03-01."), field) from None


async def _run_and_nested(visit: Visit, run_id: str) -> list[str]:
    run = await require_run(run_id, visit.session)
    inside = [run.id]
    for _depth, row in await family_of(visit, run):
        if row["parent_run"] in inside:
            inside.append(row["id"])
    return inside


def _monitor(visit: Visit) -> tuple[str, Monitor]:
    if (name := visit.request.path_params["name"]) not in MONITORS:
        raise NotFound(_("There is no page at this address."))
    return name, MONITORS[name]


async def _page(visit: Visit) -> Response:
    (name, monitor), pager, query = _monitor(visit), Pager(visit), visit.query
    rows: list[dict[str, Any]] = []
    refresh = 0
    try:
        refresh = query.number("refresh", 0, 3600) if query["refresh"] else DEFAULT_REFRESH_SECONDS
        rows = await _read(visit, monitor, pager.limit, pager.offset)
    except Mistake as mistake:
        query.fail(mistake)
    runs = [] if monitor.of_tasks else [row["run_id"] for row in rows]
    # With its zone in the address, From and To mean the same days to whoever is sent it.
    service_zone = visit.env.config.service.timezone
    [zone] = query.values["zone"] = [query["zone"] or zone_name(visit.zone)]
    return await visit.form_page(
        "monitor.html",
        query,
        name=name,
        monitor=monitor,
        monitors=MONITORS,
        columns=COLUMNS,
        choices=CHOICES,
        names=_names_on_offer(visit),
        times=[(key, _(text)) for key, (text, _column) in TIMES.items()],
        zones=list(dict.fromkeys([zone, *map(zone_name, (visit.zone, service_zone))])),
        schedule=visit.schedule(query.raw("key")),
        queued=why_queued(visit, runs),
        breakpoints=await breakpoints_of(visit, runs),
        sorting=_sorting(visit, monitor),
        paged=pager.of(rows),
        refresh=refresh,
    )


async def _export(visit: Visit) -> Response:
    name, monitor = _monitor(visit)
    rows = await _read(visit, monitor, MAX_ROWS + 1, 0)
    if len(rows) > MAX_ROWS:
        message = _("An export has at most {n} rows. Narrow the dates.", n=f"{MAX_ROWS:,}")
        raise HeadraceError(message)
    of_attempt = ("attempt", "forced_by") if monitor.of_tasks else ()
    more = ("run_id", "message", *of_attempt, "retry_type", "executor", "comment", "warnings")
    names = list(dict.fromkeys([*monitor.columns, *more]))
    body = await anyio.to_thread.run_sync(_as_csv, names, rows)
    headers = {
        "Content-Disposition": f'attachment; filename="{name.removesuffix("s")}-runs.csv"',
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return Response(body, 200, headers, "text/csv")


def _as_csv(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> bytes:
    file = io.StringIO()
    # Where Excel splits at semicolons, only quotes keep "a;=1" in one cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow("duration_seconds" if name == "duration" else name for name in names)
    kinds = {name: COLUMNS[name].kind if name in COLUMNS else "text" for name in names}
    writer.writerows([_cell(row[name], kind) for name, kind in kinds.items()] for row in rows)
    # Without the mark, Excel reads Chinese in the system's own encoding.
    return file.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _cell(value: Any, kind: str) -> Any:
    if value is not None and kind in ("time", "duration"):
        return iso_time(value) if kind == "time" else value / SECOND
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith((*"=+-@＝＋－＠",)) or value.startswith(
        ("\t", "\r", "\n")
    )
    return f"'{value}" if is_formula else value


ROUTES = [route("/monitor/{name}", _page), route("/monitor/{name}/export", _export)]
