"""Create and drop a stream's objects on MySQL, where a failure must be undone by hand."""

from contextlib import suppress
from functools import partial

import anyio

from engine.executors.mysql.capture import audit
from engine.executors.mysql.capture.details import details_of
from engine.executors.mysql.capture.ledger import NOTHING
from engine.executors.mysql.capture.locks import giving_way
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.model.errors import HeadraceError, WarehouseError
from engine.streams import directory, registry
from engine.streams.layout import COUNTED, Layout
from engine.streams.starting import Start, fill
from engine.streams.view import checked_columns
from engine.warehouse.connection import CLEANUP_SECONDS


async def create(
    capture: MysqlCapture, layout: Layout, old: Layout | None, start: Start, *, initial_rows: bool
) -> int:
    """Return the number of changes that a stream of the same name loses.

    Writers wait only while the triggers are made. All that those record is the new stream's.
    """
    checked_columns(layout)
    if not layout.inserts_only and (obstacle := details_of(layout.shape).obstacle):
        raise HeadraceError(f"{obstacle}, or make the stream APPEND_ONLY.")
    past = capture.past()
    drop_past = f"DROP TABLE IF EXISTS {past.changes}"

    async def refill(boundary: int, *, dry_run: bool = False) -> int:
        earlier = f"{capture.changes} WHERE _id <= {boundary}"
        async with capture.connection.transaction():
            await capture.run("SAVEPOINT before_filling")
            if old:  # its successor may start from its changes
                await registry.update(capture, f"id = '{past.id}'")
                await capture.run(f"INSERT INTO {past.changes} SELECT * FROM {earlier}")
            waiting = await past.count() if old else 0
            await capture.discard(f"SELECT _id FROM {earlier}")
            await fill(capture, layout, start, initial_rows=initial_rows)
            await _set_version(capture, layout)
            await capture.run(f"DELETE FROM {past.this_stream}")
            await capture.ledger.update(f"known = {NOTHING}, covered = NULL, gap = NULL")
            kept = await capture.count(f"{COUNTED} = 1 AND _id <= {boundary}")
            if dry_run:
                await capture.run("ROLLBACK TO before_filling")
            return max(waiting - kept, 0)

    try:
        await capture.create_changes(layout)
        if old:
            await capture.run(drop_past, f"CREATE TABLE {past.changes} LIKE {capture.changes}")
            if start not in (Start(), Start(version=1)):
                # A start that is refused must change nothing.
                await refill(await capture.last_id(), dry_run=True)
        await capture.triggers.replace(layout, old)
        filling = partial(refill, (await capture.ledger.read()).boundary)
        discarded = await giving_way(capture.session, layout.shape.table, filling)
        await capture.define_view(layout)
    except BaseException:
        with anyio.move_on_after(CLEANUP_SECONDS, shield=True), suppress(WarehouseError):
            await (capture.run(drop_past) if old else _remove(capture, layout))
        raise
    await capture.run(drop_past)
    await capture.drop_spare_columns(layout)
    await audit.begin(capture, layout)
    return discarded


async def drop(capture: MysqlCapture, layout: Layout) -> int:
    await capture.triggers.remove(layout)
    await capture.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
    waiting = await capture.count()
    await _remove(capture, layout)
    return waiting


async def _set_version(capture: MysqlCapture, layout: Layout) -> None:
    """Other streams also count what the new triggers record, so one statement reads them all."""
    entries = await registry.on_table(capture.connection, layout.shape.table)
    others = [entry.capture for entry in entries if entry.capture.id != capture.id]
    if not others:
        return
    versions = ", ".join(f"(SELECT version + {o.counted} FROM {o.this_stream})" for o in others)
    version = await capture.fetch_int(f"SELECT greatest(1, {versions}) - {capture.counted}")
    await registry.update(capture, f"version = {version}")


async def _remove(capture: MysqlCapture, layout: Layout) -> None:
    """The triggers go first: without their table, they would fail the application's writes."""
    await capture.triggers.remove(layout)
    tables = (capture.changes, capture.claimed, capture.staged, capture.ledger.table)
    await capture.run(
        f"DELETE FROM {capture.this_stream}", f"DROP TABLE IF EXISTS {', '.join(tables)}"
    )
    await directory.drop(capture)
