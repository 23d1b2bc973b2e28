"""Create, change and drop a stream's objects in its warehouse."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from engine.executors.mysql.capture import audit, lifecycle
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.executors.postgres.capture import follow as postgres_follow
from engine.executors.postgres.capture import lifecycle as postgres_lifecycle
from engine.executors.postgres.capture.checksums import scans
from engine.executors.postgres.capture.objects import UNFINISHED, PostgresCapture
from engine.executors.sqlite.capture import follow as sqlite_follow
from engine.executors.sqlite.capture import sums
from engine.executors.sqlite.capture.objects import SqliteCapture
from engine.model.errors import HeadraceError, NotFound, WarehouseError, did_you_mean
from engine.model.names import TableName
from engine.model.streams import StreamDef
from engine.streams import directory, ownership, registry
from engine.streams.capture import Capture
from engine.streams.follow import PATIENCE, follow, rebuild
from engine.streams.layout import COUNTED, FORMAT, Layout, Shape, stream_id
from engine.streams.registry import Entry
from engine.streams.starting import Start, fill
from engine.streams.view import create_view
from engine.warehouse.connection import Connection

_STILL_STALE = (
    "It is still stale. Accept that with ALTER STREAM .. RESUME, or drop it to start afresh."
)


@dataclass(frozen=True, slots=True)
class Installed:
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
    await registry.prepare(connection)
    finish: postgres_lifecycle.Finish | None = None

    async def catch_up(table: TableName) -> None:
        for other in await registry.on_table(connection, table):
            if other.capture.id == capture.id or start != Start():
                await follow(other.capture, other.layout)

    async def work() -> Installed:
        nonlocal finish
        old = await registry.hold(capture, stream.name) if await registry.find(capture) else None
        if old and ownership.is_foreign(old.layout, service):
            raise ownership.taken(old.layout)
        if stream.stage:
            await directory.create(capture, files, afresh=not (old and keep))
        shape = await _source(capture, stream)
        await catch_up(shape.table)
        old = old and await registry.get(capture, stream.name)
        if old and start.stream and stream_id(start.stream) == capture.id:
            return await _continue(old, shape, stream)
        same = old and (old.layout.shape.table, old.layout.mode) == (shape.table, stream.mode)
        if old and keep and same and old.upto != UNFINISHED:
            if old.layout.first_name:  # it is now meant for the table under its present name
                old = replace(old, layout=replace(old.layout, first_name=None))
                await registry.save(capture, old.layout)
            return await _continue(old, shape, stream)
        view = old.layout.view if old else await capture.place_view(_view_name(stream))
        layout = Layout(str(stream.name), view, stream.mode, shape, service=service, format=FORMAT)
        layout = replace(layout, key=_key(stream, shape))
        discarded, initial_rows = 0, stream.show_initial_rows
        if isinstance(capture, PostgresCapture):
            finish = await postgres_lifecycle.begin(
                capture, layout, old.layout if old else None, start, initial_rows=initial_rows
            )
        else:
            discarded = await _start_afresh(capture, layout, old, start, initial_rows)
        if not stream.stage:
            await directory.drop(capture)
        warnings = await capture.blind_spots(layout)
        has_key = bool(layout.key_fields)
        return Installed(view, discarded=discarded, has_key=has_key, warnings=warnings)

    if isinstance(capture, PostgresCapture) and stream.table:  # it follows in several transactions
        await catch_up((await _source(capture, stream)).table)
    installed = await capture.reshaping(work, PATIENCE)
    if finish:
        installed = replace(installed, discarded=await finish())
    if gap := await _settle(capture, stream):
        installed = replace(installed, warnings=[*installed.warnings, f"It is stale: {gap}"])
    return installed


async def _start_afresh(
    capture: Capture, layout: Layout, old: Entry | None, start: Start, initial_rows: bool
) -> int:
    """Return the number of changes that are discarded."""
    if isinstance(capture, MysqlCapture):
        return await lifecycle.start_afresh(
            capture, layout, old.layout if old else None, start, initial_rows=initial_rows
        )
    async with capture.without_view(old.layout, {}) if old else nullcontext():
        past = await _set_aside(old) if old else None
        await capture.create_changes(layout)
        await capture.attach(layout)
        await sums.start(capture, layout, {})
        await fill(capture, layout, start, initial_rows=initial_rows)
        await create_view(capture, layout)
    return max(await _discard(past) - await capture.count(f"{COUNTED} = 1"), 0) if past else 0


async def uninstall(stream: StreamDef, connection: Connection) -> int:
    """Drop a stream, and return the number of changes that went with it."""
    capture = registry.capture_of(connection, stream.name)

    async def work() -> int:
        if not await registry.find(capture):
            return 0
        layout = (await registry.hold(capture, stream.name)).layout
        if isinstance(capture, MysqlCapture):
            return await lifecycle.drop(capture, layout)
        try:
            await capture.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
        except WarehouseError as error:
            # PostgreSQL's hint is CASCADE, which DROP STREAM does not take.
            error.message = error.message.partition("\nHINT")[0]
            raise
        if isinstance(capture, PostgresCapture):
            discarded = await postgres_lifecycle.drop(capture)
        else:
            discarded = await _discard(capture)
        await directory.drop(capture)
        return discarded

    return await capture.reshaping(work, PATIENCE)


async def accept_gap(stream: StreamDef, connection: Connection) -> None:
    """Stop counting a stream as stale for the time when its triggers were missing."""
    capture = registry.capture_of(connection, stream.name)
    if isinstance(capture, PostgresCapture):
        await postgres_follow.accept_gap(capture, str(stream.name), PATIENCE)
        await _settle(capture, stream)
        return

    async def work() -> None:
        await rebuild(capture, str(stream.name))
        layout = (await registry.get(capture, stream.name)).layout
        if isinstance(capture, MysqlCapture):
            await audit.restart(capture, layout)
        else:
            await sums.start(capture, layout, {})
        await registry.save(capture, replace(layout, interrupted=False, gap=None))

    await capture.reshaping(work, PATIENCE)
    await _settle(capture, stream)


async def _settle(capture: Capture, stream: StreamDef) -> str | None:
    """Take the sums that later audits compare. Give the reason if that made the stream stale."""
    if isinstance(capture, SqliteCapture):
        await sqlite_follow.settle(capture, lambda: rebuild(capture, str(stream.name)))
    elif isinstance(capture, PostgresCapture):
        layout = (await registry.get(capture, stream.name)).layout
        if not layout.interrupted:
            await scans.start(capture, layout, time.time_ns() // 1_000)
            return (await registry.get(capture, stream.name)).layout.gap
    return None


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
            await create_view(capture, layout)
        await registry.save(capture, layout)
    return Installed(layout.view, kept=True, warnings=[_STILL_STALE] * layout.interrupted)


async def _set_aside(old: Entry) -> Capture:
    """Move a stream's changes to another id, where its successor can still start from them."""
    capture = old.capture
    past = type(capture)(capture.connection, f"{capture.id}_past")
    await capture.detach()
    await capture.run(
        f"CREATE TABLE {past.changes} AS SELECT * FROM {capture.changes}",
        f"DROP TABLE {capture.changes}",
    )
    await registry.update(capture, f"id = '{past.id}'")
    return past


async def _discard(capture: Capture) -> int:
    await capture.detach()
    waiting = await capture.count()
    await capture.run(f"DROP TABLE {capture.changes}", f"DELETE FROM {capture.this_stream}")
    return waiting
