"""Each warehouse's load now, and its task time and credits over a period."""

import asyncio

from starlette.responses import Response

from engine.commands.runs.history import monitored_flows
from engine.model.time import DAY, HOUR
from engine.store.base import Row
from engine.store.queries.run_history import warehouse_usage
from engine.web.console.visit import Visit, route
from engine.web.console.warehouse_health import health

#: How many bars each period has, and how long each bar is.
_PERIODS = {"day": (24, HOUR), "week": (28, 6 * HOUR), "month": (30, DAY)}


async def _warehouses(visit: Visit) -> Response:
    period = visit.query["period"] if visit.query["period"] in _PERIODS else "day"
    slots, step = _PERIODS[period]
    since = (visit.now // step + 1 - slots) * step
    usage: dict[str, list[Row]] = {}
    for row in await warehouse_usage(visit.env.store, monitored_flows(visit.session), since, step):
        usage.setdefault(row["warehouse"], []).append(row)
    # Both try each warehouse, and at the same time they share a slow try.
    rows, states = await asyncio.gather(visit.rows("SHOW WAREHOUSES"), health(visit))
    return await visit.page(
        "warehouses.html",
        refresh=10 if period == "day" else 60,
        rows=rows,
        usage=usage,
        health=states,
        queues={each.name: each.task_queue for each in visit.env.config.warehouses.values()},
        period=period,
        since=since,
        slots=slots,
        step=step,
    )


ROUTES = [route("/warehouses", _warehouses)]
