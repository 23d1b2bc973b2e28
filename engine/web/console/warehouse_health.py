"""The health of the warehouses that a viewer may use, and of their Temporal workers."""

import asyncio
from typing import NamedTuple

from engine.temporal.wiring import worker_trouble
from engine.warehouse.pool import Warehouse
from engine.web.console.language import _
from engine.web.console.messages import translate
from engine.web.console.visit import Visit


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
