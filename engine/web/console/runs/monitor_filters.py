"""A monitor's filters, as conditions on its rows. `r` is the run, and `x` the row itself."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from engine.commands.runs.history import require_run
from engine.language.syntax.timing import parse_zone
from engine.model.ids import id_floor
from engine.model.runs import SYSTEM
from engine.model.schedules import Schedule
from engine.model.tasks import TASK
from engine.model.time import to_instant
from engine.model.users import USER
from engine.runs.schedule_runs import first_id
from engine.store.base import marks
from engine.web.console.forms import Mistake
from engine.web.console.language import _, later
from engine.web.console.runs.family import family_of
from engine.web.console.visit import Visit

Condition = tuple[str, Sequence[Any]]

#: Which time From and To apply to: its name, what must not be before From, and what not after To.
TIMES: Mapping[str, tuple[str, str, str]] = {
    "": (later("Under way"), "x.end_time IS NULL OR x.end_time", "x.create_time"),
    "planned": (later("Planned"), "x.scheduled_time", "x.scheduled_time"),
    "started": (later("Started"), "x.start_time", "x.start_time"),
    "ended": (later("Ended"), "x.end_time", "x.end_time"),
}
# When the oldest run was made that had not ended by an instant. Each part has an index of its own.
_OLDEST_UNENDED = """
    SELECT min(create_time) AS made FROM runs WHERE end_time >= ? AND status <> 'SKIPPED'
    UNION ALL SELECT min(create_time) FROM runs WHERE end_time IS NULL
    UNION ALL SELECT create_time FROM (
        SELECT create_time FROM runs WHERE status = 'SKIPPED' AND end_time >= ? ORDER BY id LIMIT 1
    ) skipped
"""


def names_on_offer(visit: Visit) -> dict[str, list[str]]:
    """Return what each filter's picker lists. What was dropped is found by typing its name."""
    tasks = visit.session.visible(TASK)
    return {
        "task": [str(entry.name) for entry in tasks],
        "flow": [str(entry.name) for entry in tasks if entry.definition.is_root],
        "schedule": sorted({schedule.title for schedule in _schedules(visit)}, key=str.casefold),
        "executor": [SYSTEM, *(str(entry.name) for entry in visit.session.visible(USER))],
    }


def named(visit: Visit, field: str, text: str) -> Condition:
    """A name matches whole, in any letter case."""
    if field in ("task", "flow"):
        return f"x.{field}_key = ?", [text.casefold()]
    if field == "executor":
        return "lower(r.executor) = lower(?)", [text]
    titled = [each for each in _schedules(visit) if each.title.casefold() == text.casefold()]
    return _of(visit, titled) if titled else ("lower(r.title) = lower(?)", [text])


def keyed_schedule(visit: Visit) -> Schedule | None:
    schedule = visit.catalog.schedules.get(visit.query.raw("key"))
    return schedule if schedule and visit.may("MONITOR", schedule.flow.key) else None


async def of_address(visit: Visit, of_tasks: bool) -> list[Condition]:
    """Return the conditions that every monitor takes: the days, one schedule and one run."""
    conditions = await _days(visit)
    if schedule := keyed_schedule(visit):
        conditions.append(_of(visit, [schedule]))
    elif visit.query["key"]:
        conditions.append(("r.schedule = ?", [visit.query.raw("key")]))
    if visit.query["run"]:
        inside = await _run_and_nested(visit, visit.query["run"])
        conditions.append((f"x.{'run_id' if of_tasks else 'id'} IN ({marks(inside)})", inside))
    return conditions


def _schedules(visit: Visit) -> list[Schedule]:
    return [s for s in visit.catalog.schedules.values() if visit.may("MONITOR", s.flow.key)]


def _of(visit: Visit, schedules: Sequence[Schedule]) -> Condition:
    """With the flow taken from the row itself, the newest rows are found with no sorting."""
    sql = "(x.flow_key = ? AND x.id >= ? AND r.group_id >= ? AND r.schedule = ?)"
    args: list[str] = []
    for schedule in schedules:
        first = first_id(visit.catalog, schedule)
        args += [schedule.flow.key, first, first, schedule.key]
    return " OR ".join([sql] * len(schedules)), args


async def _days(visit: Visit) -> list[Condition]:
    """An id begins with the time at which its row was made, so ids bound the search."""
    query = visit.query
    _name, not_before, not_after = TIMES[query.choice("time", TIMES)]
    zone = query.parsed("zone", parse_zone) if query["zone"] else visit.zone
    conditions: list[Condition] = []
    if query["from"]:
        start = _midnight(visit, "from", 0, zone)
        made = [row["made"] for row in await visit.env.store.read(_OLDEST_UNENDED, start, start)]
        first = id_floor(min([start, *filter(None, made)]))
        conditions += [("x.id >= ?", [first]), (f"{not_before} >= ?", [start])]
    if query["to"]:
        end = _midnight(visit, "to", 1, zone)
        conditions.append((f"{not_after} < ?", [end]))
        if query["time"] != "planned":  # a backfill or a repair is made long after that
            conditions.append(("x.id < ?", [id_floor(end)]))
    return conditions


def _midnight(visit: Visit, field: str, days_later: int, zone: ZoneInfo) -> int:
    try:
        day = date.fromisoformat(visit.query[field]) + timedelta(days_later)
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
