"""The warehouse's table of streams: each one's layout, and how far it has been consumed."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from engine.model.errors import HeadraceError, NotFound
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams.capture import PATIENCE, Capture, Survey
from engine.streams.layout import Layout, stream_id
from engine.warehouse.connection import Connection

# upto     while not NULL, the view shows only changes numbered below it
# opened   1 inside a consumer's transaction
# version  the table's version, counting none of the changes that still wait
# since    every change after this instant still waits
# recent   the instants of the latest consumed changes, newest first
COLUMNS = """
    id TEXT PRIMARY KEY, layout TEXT NOT NULL, upto BIGINT, opened INTEGER NOT NULL DEFAULT 0,
    version BIGINT NOT NULL, since BIGINT NOT NULL, recent TEXT NOT NULL DEFAULT '',
    consumed_at BIGINT
"""
_LAYOUT = TypeAdapter(Layout)


@dataclass(frozen=True, slots=True)
class Entry:
    """A stream's row in the registry. `COLUMNS` explains the fields."""

    capture: Capture
    layout: Layout
    upto: int | None
    opened: bool
    version: int
    since: int
    recent: list[int]
    consumed_at: int | None

    async def follow(self, seconds: float = PATIENCE) -> Survey:
        """Bring the stream into line with its table, and say how things stood."""
        return await self.capture.connection.streams.follow(self.capture, self.layout, seconds)

    async def survey(self) -> Survey:
        return await self.capture.connection.streams.survey(self.capture, self.layout)


def capture_of(connection: Connection, name: Name) -> Capture:
    capture: Capture = connection.streams.capture(connection, stream_id(name))
    return capture


async def entry_of(connection: Connection, name: Name) -> Entry:
    return await get(capture_of(connection, name), name)


async def find(capture: Capture) -> Entry | None:
    found = await _read(capture, capture.this_stream) if await capture.has_registry() else []
    return found[0] if found else None


async def get(capture: Capture, name: Name | str) -> Entry:
    entry = await find(capture)
    if entry is None:
        raise NotFound(
            f'stream "{name}" is not in this warehouse. Read it in the warehouse of its table, '
            "or, if the database was replaced, run its CREATE OR REPLACE STREAM again."
        )
    return entry


async def hold(capture: Capture, name: Name | str) -> Entry:
    """Read a stream's entry, and lock it until the transaction ends."""
    while not (await capture.has_registry() and await capture.lock_entry()):
        await get(capture, name)  # raises, unless the stream was replaced while we waited
    return (await _read(capture, capture.this_stream))[0]


async def everything(connection: Connection) -> list[Entry]:
    if connection.executor.streams is None:
        return []
    capture = capture_of(connection, Name(""))  # all streams share the registry
    return await _read(capture, capture.registry) if await capture.has_registry() else []


async def on_table(connection: Connection, table: TableName) -> list[Entry]:
    """List the streams on a table, which must be named as the warehouse's catalog spells it."""
    return [entry for entry in await everything(connection) if entry.layout.shape.table == table]


async def add(capture: Capture, layout: Layout, version: int) -> None:
    await capture.connection.execute(
        f"INSERT INTO {capture.registry} (id, layout, version, since)"
        f" VALUES ($1, $2, $3, {capture.now})",
        capture.id,
        _LAYOUT.dump_json(layout).decode(),
        version,
    )


async def update(capture: Capture, assignments: str, *args: object) -> None:
    sql = f"UPDATE {capture.registry} SET {assignments} WHERE id = '{capture.id}'"
    await capture.connection.execute(sql, *args)


async def save(capture: Capture, layout: Layout) -> None:
    await update(capture, "layout = $1", _LAYOUT.dump_json(layout).decode())


async def _read(capture: Capture, source: str) -> list[Entry]:
    connection = capture.connection
    rows = await connection.fetch(
        f"SELECT id, layout, upto, opened, version, since, recent, consumed_at FROM {source}"
    )
    return [
        Entry(
            type(capture)(connection, key),
            _LAYOUT.validate_json(layout),
            upto,
            bool(opened),
            version,
            since,
            [int(instant) for instant in recent.split()],
            consumed_at,
        )
        for key, layout, upto, opened, version, since, recent, consumed_at in sorted(rows)
    ]


def is_foreign(layout: Layout, service: str) -> bool:
    return layout.service not in ("", service)


def taken(layout: Layout) -> HeadraceError:
    """A stream's objects are named after it, so two services cannot both have one of a name."""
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
    capture = capture_of(connection, stream.name)
    entry = await find(capture)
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
        held = (await hold(capture, stream.name)).layout
        if held.service not in (layout.service, service):
            raise taken(held)
        await save(capture, replace(held, service=service))
