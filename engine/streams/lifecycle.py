"""Create, change and drop a stream's objects in its warehouse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.model.errors import HeadraceError, NotFound, did_you_mean
from engine.model.names import TableName
from engine.model.streams import StreamDef
from engine.streams import directory, registry
from engine.streams.backend import Finish
from engine.streams.capture import PATIENCE, REGISTRY, Capture
from engine.streams.layout import FORMAT, UNFINISHED, Layout, Shape, stream_id
from engine.streams.registry import Entry
from engine.streams.starting import Start
from engine.warehouse.connection import Connection

_STILL_STALE = (
    "It is still stale. Accept that with ALTER STREAM .. RESUME, or drop it to start afresh."
)


@dataclass(frozen=True, slots=True)
class Installed:
    """What creating a stream did, for the statement's result."""

    view: TableName
    #: The stream was there already, and still holds its changes.
    kept: bool = False
    discarded: int = 0
    has_key: bool = True
    warnings: Sequence[str] = ()


async def install(
    stream: StreamDef,
    connection: Connection,
    start: Start | None = None,
    *,
    keep: bool = True,
    files: Sequence[directory.ListedFile] = (),
    service: str = "",
) -> Installed:
    """Create a stream, or replace it. With `keep`, one on the same table in the same mode stays.

    `files` is what the stage holds now, for a stream on a stage. `service` is the state's id.
    """
    start = start or Start()
    capture = registry.capture_of(connection, stream.name)
    streams = connection.streams
    await connection.create_own_table(REGISTRY, streams.registry_columns)

    async def catch_up(table: TableName) -> None:
        for other in await registry.on_table(connection, table):
            if other.capture.id == capture.id or start != Start():
                await other.follow()

    async def work() -> tuple[Installed, int | Finish]:
        old = await registry.hold(capture, stream.name) if await registry.find(capture) else None
        if old and registry.is_foreign(old.layout, service):
            raise registry.taken(old.layout)
        if stream.stage:
            await directory.create(capture, files, afresh=not (old and keep))
        shape = await _source(capture, stream)
        await catch_up(shape.table)
        old = old and await registry.get(capture, stream.name)
        if old and start.stream and stream_id(start.stream) == capture.id:
            return await _continue(old, shape, stream), 0
        same = old and (old.layout.shape.table, old.layout.mode) == (shape.table, stream.mode)
        if old and keep and same and old.upto != UNFINISHED:
            if old.layout.first_name:  # it is now meant for the table under its present name
                old = replace(old, layout=replace(old.layout, first_name=None))
                await registry.save(capture, old.layout)
            return await _continue(old, shape, stream), 0
        view = old.layout.view if old else await capture.place_view(_view_name(stream))
        layout = Layout(str(stream.name), view, stream.mode, shape, service=service, format=FORMAT)
        layout = replace(layout, key=_key(stream, shape))
        replaced, seeds = old.layout if old else None, stream.show_initial_rows
        started = await streams.start(capture, layout, replaced, start, initial_rows=seeds)
        if not stream.stage:
            await directory.drop(capture)
        warnings = await capture.blind_spots(layout)
        return Installed(view, has_key=bool(layout.key_fields), warnings=warnings), started

    if streams.follows_first and stream.table:
        await catch_up((await _source(capture, stream)).table)
    installed, started = await capture.reshaping(work, PATIENCE)
    discarded = started if isinstance(started, int) else await started()
    gap = await streams.settle(capture, str(stream.name))
    warnings = [*installed.warnings, f"It is stale: {gap}"] if gap else installed.warnings
    return replace(installed, discarded=discarded, warnings=warnings)


async def uninstall(stream: StreamDef, connection: Connection) -> int:
    """Drop a stream, and return the number of changes that went with it."""
    capture = registry.capture_of(connection, stream.name)

    async def work() -> int:
        if not await registry.find(capture):
            return 0
        layout = (await registry.hold(capture, stream.name)).layout
        return await connection.streams.drop(capture, layout)

    return await capture.reshaping(work, PATIENCE)


async def accept_gap(stream: StreamDef, connection: Connection) -> None:
    """Stop counting a stream as stale for the time when its triggers were missing."""
    capture = registry.capture_of(connection, stream.name)
    await connection.streams.accept_gap(capture, str(stream.name))
    await connection.streams.settle(capture, str(stream.name))


def _view_name(stream: StreamDef) -> TableName:
    name = stream.name
    schema = None if name.in_default_schema else name.schema.lower()
    return stream.view or TableName(name.name.lower(), schema)


async def _source(capture: Capture, stream: StreamDef) -> Shape:
    table = stream.table or capture.own_name(directory.FILES)
    if shape := await capture.inspect(table):
        await capture.lock(shape.table.sql, exclusive=False)
        shape = await capture.inspect(table)
    if shape is None:
        raise NotFound(f'table "{table}" does not exist in warehouse "{stream.warehouse}".')
    return shape


def _key(stream: StreamDef, shape: Shape) -> tuple[str, ...]:
    """Spell the KEY's columns as the table does."""
    names = [each.name for each in shape.fields]
    spelled = {name.lower(): name for name in names} | {name: name for name in names}
    key = []
    for given in stream.key:
        if (name := spelled.get(given) or spelled.get(given.lower())) is None:
            raise HeadraceError(
                f'KEY: table "{shape.table}" has no column "{given}".{did_you_mean(given, names)}',
                near=["KEY", given],
            )
        key.append(name)
    return tuple(dict.fromkeys(key))


async def _continue(old: Entry, shape: Shape, stream: StreamDef) -> Installed:
    """Keep a stream's changes, and show them in the mode and by the key that it has now."""
    capture, layout = old.capture, replace(old.layout, mode=stream.mode, key=_key(stream, shape))
    if shape.table != layout.shape.table:
        raise HeadraceError(
            f'stream "{layout.name}" is on table "{layout.shape.table}", so its changes cannot be '
            "kept. Write CREATE OR REPLACE, with no AT."
        )
    if layout.inserts_only != old.layout.inserts_only:
        raise HeadraceError(
            "an append-only stream records less than the others, so its changes cannot be "
            "carried to or from another mode. Consume them, then replace the stream."
        )
    if layout != old.layout:
        async with capture.without_view(old.layout, {}):
            await capture.connection.streams.create_view(capture, layout)
        await registry.save(capture, layout)
    return Installed(layout.view, kept=True, warnings=[_STILL_STALE] * layout.interrupted)
