"""The list of streams."""

import asyncio

from starlette.responses import Response

from engine.commands.data.streams import stream_row, visible_mirrors
from engine.model.names import Name
from engine.model.streams import STREAM
from engine.model.time import SECOND
from engine.scheduling.streams.upkeep import is_housed
from engine.web.console.formats import url
from engine.web.console.pages.warehouses import troubles
from engine.web.console.statements import spell
from engine.web.console.visit import Visit, route

#: How long the page waits for a warehouse's next answer, and for all its answers.
_SILENCE_SECONDS, _LIMIT_SECONDS = 3, 8
#: While something is unknown, the page tries again this often.
_REFRESH_SECONDS = 10


async def _streams(visit: Visit) -> Response:
    entries, readings = visit.session.visible(STREAM), visit.session.parts.stream_readings
    found, troubled = await asyncio.gather(
        readings.read((each.definition for each in entries), _SILENCE_SECONDS, _LIMIT_SECONDS),
        troubles(visit),
    )
    rows, mirrored = [], visible_mirrors(visit.session)
    for entry in entries:
        stream, select = entry.definition, f"SELECT * FROM {spell(entry.name)} LIMIT 100;"
        link = _worksheet(visit, stream.warehouse, select) if is_housed(visit.env, stream) else None
        row = stream_row(entry, found[entry.name.key], mirrored, visit.session)
        lag = None if row["lag"] is None else round(row["lag"] * SECOND)
        rows.append(row | {"changes": link, "lag": lag, "mirrors": mirrored.get(entry.name.key)})
    usable = visit.session.usable_warehouses()
    default = visit.env.config.service.default_warehouse or ""
    usable.sort(key=lambda name: name.casefold() != default.casefold())
    example = "CREATE STREAM order_changes ON TABLE orders;"
    return await visit.page(
        "streams.html",
        refresh=_REFRESH_SECONDS if troubled or any(row["stale"] is None for row in rows) else 0,
        rows=rows,
        troubles=troubled,
        new=_worksheet(visit, usable[0], example) if usable else None,
    )


def _worksheet(visit: Visit, warehouse: str, sql: str) -> str:
    """Return the address of a worksheet that holds a statement for this warehouse."""
    if len(visit.env.config.warehouses) > 1:
        sql = f"USE WAREHOUSE {spell(Name(warehouse))};\n{sql}"
    return url("/worksheet", sql=sql)


ROUTES = [route("/streams", _streams)]
