"""Each warehouse's load now, and its task time and credits over a period."""

import asyncio

from starlette.responses import Response

from engine.commands.runs.history import flow_filter
from engine.model.ids import id_floor
from engine.model.time import DAY, HOUR
from engine.store.base import Row
from engine.web.console.visit import Visit, route
from engine.web.console.warehouse_health import health

#: How many bars each period has, and how long each bar is.
_PERIODS = {"day": (24, HOUR), "week": (28, 6 * HOUR), "month": (30, DAY)}

_USAGE = """
    SELECT warehouse, (create_time - ?) / ? AS slot, count(*) AS attempts,
    CAST(sum(end_time - start_time) AS BIGINT) AS busy, coalesce(sum(credits), 0.0) AS credits,
    coalesce(sum(CASE WHEN size IS NOT NULL THEN credits END), 0.0) AS serverless
    FROM attempts WHERE id >= ? AND start_time IS NOT NULL AND end_time IS NOT NULL AND {visible}
    GROUP BY 1, 2
"""


async def _warehouses(visit: Visit) -> Response:
    period = visit.query["period"] if visit.query["period"] in _PERIODS else "day"
    slots, step = _PERIODS[period]
    since = (visit.now // step + 1 - slots) * step
    visible, keys = flow_filter(None, visit.session)
    sql, usage = _USAGE.format(visible=visible), dict[str, list[Row]]()
    for row in await visit.env.store.read(sql, since, step, id_floor(since), *keys):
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
