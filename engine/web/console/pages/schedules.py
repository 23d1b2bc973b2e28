"""The list of schedules."""

from starlette.responses import Response

from engine.commands.runs.history import schedule_runs
from engine.model.schedules import Schedule
from engine.model.tasks import TASK
from engine.store.queries.run_history import recent_of_schedules
from engine.web.console.paging import Pager
from engine.web.console.runs.flows import entry_of
from engine.web.console.runs.waiting import event_troubles
from engine.web.console.schedule_text import starts
from engine.web.console.visit import Visit, route


async def _list(visit: Visit) -> Response:
    live, words = await visit.live(), visit.query["q"].casefold().split()
    visible = [each for each in visit.schedules() if each.timing or each.event or not each.is_own]
    found = [
        schedule
        for schedule in visible
        if visit.query["status"] in ("", "ACTIVE" if schedule.active else "SUSPENDED")
        and all(word in _searched(schedule) for word in words)
    ]
    paged = Pager(visit).cut(sorted(found, key=lambda schedule: schedule.title.casefold()))
    clock = visit.session.parts.clock
    shown = [schedule_runs(schedule, visit.session) for schedule in paged.rows]
    recent = await recent_of_schedules(visit.env.store, shown)
    troubles = await event_troubles(visit, paged.rows)
    rows = [
        {
            "schedule": schedule,
            "entry": entry_of(visit, schedule),
            "starts": starts(schedule),
            "next_run": clock.next_tick(schedule),
            "recent": results,
            "event_trouble": troubles.get(schedule.key),
        }
        for schedule, results in zip(paged.rows, recent, strict=True)
        if schedule.key in visit.catalog.schedules  # it may have been dropped meanwhile
    ]
    owns = any(visit.may("OWNERSHIP", key) for key in visit.catalog.of(TASK))
    return await visit.page(
        "schedules.html", live=live, paged=paged, rows=rows, any=bool(visible), owns_a_flow=owns
    )


def _searched(schedule: Schedule) -> str:
    return f"{schedule.title} {schedule.name} {schedule.flow} {schedule.event or ''}".casefold()


ROUTES = [route("/schedules", _list)]
