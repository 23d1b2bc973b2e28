"""Each warehouse's health and load now, and its task time and credits over a period."""

import asyncio
from typing import NamedTuple

from starlette.responses import Response

from engine.commands.runs.history import monitored_flows
from engine.copying import positions
from engine.model.time import DAY, HOUR
from engine.store.base import Row
from engine.store.queries.run_history import warehouse_usage
from engine.temporal.wiring import worker_trouble
from engine.warehouse.pool import Warehouse
from engine.web.console.language import _, translate
from engine.web.console.visit import Visit, route

#: How many bars each period has, and how long each bar is.
_PERIODS = {"day": (24, HOUR), "week": (28, 6 * HOUR), "month": (30, DAY)}
#: How long the page waits for a warehouse that is up to list its copy positions.
_POSITION_SECONDS = 2


async def _warehouses(visit: Visit) -> Response:
    period = visit.query["period"] if visit.query["period"] in _PERIODS else "day"
    slots, step = _PERIODS[period]
    since = (visit.now // step + 1 - slots) * step
    usage: dict[str, list[Row]] = {}
    for row in await warehouse_usage(visit.env.store, monitored_flows(visit.session), since, step):
        usage.setdefault(row["warehouse"], []).append(row)
    # Both try each warehouse, and at the same time they share a slow try.
    rows, states = await asyncio.gather(visit.rows("SHOW WAREHOUSES"), health(visit))
    up = [name for name, state in states.items() if state.status == "UP"]
    glance = visit.session.parts.stream_readings.glance
    listed = await asyncio.gather(*(glance(n, positions.listed, _POSITION_SECONDS) for n in up))
    return await visit.page(
        "warehouses.html",
        refresh=10 if period == "day" else 60,
        rows=rows,
        usage=usage,
        health=states,
        positions=dict(zip(up, listed, strict=True)),
        queues={each.name: each.task_queue for each in visit.env.config.warehouses.values()},
        period=period,
        since=since,
        slots=slots,
        step=step,
    )


class Health(NamedTuple):
    #: UP, DOWN or UNKNOWN as in SHOW WAREHOUSES, or NO_WORKER.
    status: str
    #: What is wrong, in the viewer's language.
    trouble: str = ""


async def health(visit: Visit) -> dict[str, Health]:
    """Try all the warehouses at once. Each try has a time limit of a few seconds."""
    names = visit.session.usable_warehouses()
    found = await asyncio.gather(*(_health(visit.env.warehouse(name)) for name in names))
    return dict(zip(names, found, strict=True))


async def troubles(visit: Visit) -> dict[str, str]:
    """Return the trouble, by name, of each warehouse that is down, silent or has no worker."""
    return {name: each.trouble for name, each in (await health(visit)).items() if each.trouble}


async def _health(warehouse: Warehouse) -> Health:
    status, no_worker = await asyncio.gather(warehouse.status(), worker_trouble(warehouse))
    if no_worker:
        return Health("NO_WORKER", translate(no_worker))
    if status == "DOWN":
        return Health(status, translate(warehouse.failure))
    if status == "UNKNOWN":
        said = _(
            "Warehouse “{name}” is not answering. It may be down or busy.", name=warehouse.name
        )
        return Health(status, said)
    return Health(status)


ROUTES = [route("/warehouses", _warehouses)]
