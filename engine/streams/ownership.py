"""Keep services that share a database out of each other's streams.

A stream's objects are named after the stream, so two services cannot both have one of a name.
"""

from dataclasses import replace

from engine.model.errors import HeadraceError
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.layout import Layout
from engine.warehouse.connection import Connection


def is_foreign(layout: Layout, service: str) -> bool:
    return layout.service not in ("", service)


def taken(layout: Layout) -> HeadraceError:
    return HeadraceError(
        f'another Headrace service has a stream "{layout.name}" in this database, on table '
        f'"{layout.shape.table}". Choose another name. If that service is gone, run DROP VIEW '
        f"{layout.view.sql}, and CREATE STREAM then takes the stream over with its changes.",
        near=[layout.name],
    )


async def claim(stream: StreamDef, connection: Connection, service: str, *, is_new: bool) -> None:
    """Mark what the database holds under a stream's name as this service's, or refuse.

    Version 0.1.0 marked nothing. If such a stream is new to this service and on the same table, it
    is taken for one that a restored state has forgotten.
    """
    capture = registry.capture_of(connection, stream.name)
    entry = await registry.find(capture)
    if entry is None or entry.layout.service == service:
        return
    layout = entry.layout
    ours = not layout.service
    if ours and is_new and stream.table:
        table = await connection.describe(stream.table)
        ours = table is not None and table.name == layout.shape.table
    if not ours and not (is_new and await connection.describe(layout.view) is None):
        raise taken(layout)
    async with connection.streams.own_transaction():
        held = (await registry.hold(capture, stream.name)).layout
        if held.service not in (layout.service, service):
            raise taken(held)
        await registry.save(capture, replace(held, service=service))
