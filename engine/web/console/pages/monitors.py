"""The monitors as pages, and as CSV files."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import anyio.to_thread
from starlette.responses import Response

from engine.model.errors import HeadraceError, NotFound
from engine.model.results import MAX_ROWS
from engine.model.time import SECOND
from engine.web.console.formats import iso_time
from engine.web.console.forms import Mistake
from engine.web.console.language import _
from engine.web.console.paging import Pager
from engine.web.console.runs import monitors
from engine.web.console.runs.monitors import CHOICES, COLUMNS, MONITORS, Monitor
from engine.web.console.runs.waiting import breakpoints_of, why_queued
from engine.web.console.visit import Visit, route
from triggers.cron import zone_name

DEFAULT_REFRESH_SECONDS = 10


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
        rows = await monitors.read(visit, monitor, pager.limit, pager.offset)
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
        names=monitors.names_on_offer(visit),
        times=[(key, _(text)) for key, (text, _column) in monitors.TIMES.items()],
        zones=list(dict.fromkeys([zone, *map(zone_name, (visit.zone, service_zone))])),
        schedule=monitors.keyed_schedule(visit),
        queued=why_queued(visit, runs),
        breakpoints=await breakpoints_of(visit, runs),
        sorting=monitors.sorting(visit, monitor),
        paged=pager.of(rows),
        refresh=refresh,
    )


async def _export(visit: Visit) -> Response:
    name, monitor = _monitor(visit)
    rows = await monitors.read(visit, monitor, MAX_ROWS + 1, 0)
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
