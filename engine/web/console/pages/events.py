"""The list of events, and their log."""

from starlette.responses import Response

from engine.language.syntax.timing import parse_zone
from engine.model.events import EVENT
from engine.web.console.paging import Pager
from engine.web.console.visit import Visit, route
from triggers.cron import zone_name


async def _list(visit: Visit) -> Response:
    live = await visit.live()
    rows = await visit.rows("SHOW EVENTS")
    default = visit.env.config.service.timezone.key
    zones = {r["name"]: zone_name(parse_zone(r["options"].get("timezone", default))) for r in rows}
    return await visit.page("events.html", live=live, rows=rows, zones=zones)


async def _log(visit: Visit) -> Response:
    live, chosen = await visit.live(), visit.query.raw("event")
    names = [visit.find(EVENT, chosen).name] if chosen else []
    paged = await Pager(visit).read(
        f"SHOW EVENT HISTORY {'FOR EVENT {}' if chosen else ''}", *names
    )
    events = [str(entry.name) for entry in visit.session.visible(EVENT)]
    return await visit.page("event_log.html", live=live, paged=paged, events=events)


ROUTES = [route("/events", _list), route("/events/log", _log)]
