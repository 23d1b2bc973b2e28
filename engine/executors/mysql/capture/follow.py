"""Follow a change to a table on MySQL, in steps that can each be repeated after a crash."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from engine.executors.mysql.capture import audit, carry, details, triggers
from engine.executors.mysql.capture.ledger import CHECKSUM, NOTHING
from engine.executors.mysql.capture.locks import alone_in
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.executors.mysql.capture.origins import trace
from engine.model.errors import WarehouseError
from engine.model.names import quote
from engine.streams import registry
from engine.streams.layout import HEAD, PLAIN, Layout
from engine.streams.view import checked_columns
from engine.warehouse.connection import Connection

_BROKEN_OFF = "it was stopped while its triggers were replaced, so changes may be missing"
_CASCADED = "foreign keys may have changed its table's rows before their cascades were captured"


async def rebuild(capture: MysqlCapture, old: Layout, layout: Layout) -> None:
    """Writers wait only while the triggers are replaced. The waiting images follow after that."""
    checked_columns(layout)
    ledger, present = capture.ledger, await capture.triggers.find(old)
    await capture.create_changes(layout)
    record = await ledger.read()
    is_done = (
        present.fits(layout)
        and present.generation == record.generation
        and present.holder(layout) == layout.shape.table
        and not await capture.triggers.are_orphans(layout, present)
    )
    if not (is_done or present.made_for(old)):
        layout = layout.with_gap(_BROKEN_OFF)
    if layout.interrupted and not old.interrupted:  # with the triggers back, nothing would tell
        await registry.save(capture, old.with_gap(layout.gap or _BROKEN_OFF))
    origins = await trace(capture, old.shape.fields, layout, record.altering)
    if not is_done:
        await capture.triggers.replace(layout, capture.changes, capture.staged, old)
    layout = layout.following(origins.renamed)
    await capture.define_view(layout, checked_columns(layout))
    async with carry.carrying(capture, layout, origins) as gap:
        if gap:
            layout = layout.with_gap(gap)
        covers = set(record.covered_fields) <= origins.unchanged
        if not covers:
            # A column that kept its name and type must have kept its values, wherever it now is.
            await ledger.cover([f for f in record.covered_fields if origins.of.get(f) == f])
        if not layout.inserts_only:
            if _rules(old) != _rules(layout) or not (is_done or present.fits(old)):
                await ledger.update("due_at = 0")  # the audit shows whether cascades were missed
            if _rules(layout) - _rules(old) and not (covers and record.known == CHECKSUM):
                layout = layout.with_gap(_CASCADED)
            if obstacle := details.of(layout.shape).obstacle:
                layout = layout.with_gap(obstacle)
        await ledger.update("altering = NULL")
        await registry.save(capture, layout)
    await capture.drop_spare_columns(layout)
    if record.known == NOTHING:
        await audit.begin(capture, layout)


def _rules(layout: Layout) -> set[tuple[str, ...]]:
    """Tell cascades apart in a way that renamed tables and columns do not upset."""
    return {
        (cascade.event, *(f"{key.name} {key.on_delete} {key.on_update}" for key in cascade.keys))
        for cascade in details.of(layout.shape).cascades
    }


@asynccontextmanager
async def truncating(
    connection: Connection, entries: Sequence[registry.Entry]
) -> AsyncIterator[None]:
    """TRUNCATE fires no trigger, so record the rows that a block is about to remove."""
    streams = [(MysqlCapture(connection, each.capture.id), each.layout) for each in entries]
    first, table = streams[0][0], entries[0].layout.shape.table.sql
    ours = [each for capture, _ in streams for each in (capture.changes, capture.ledger.table)]
    async with alone_in(first.session, table, *ours):
        [(number,)] = await connection.fetch(f"SELECT {triggers.NEXT_NUMBER}")
        try:
            for capture, layout in streams:
                fields = layout.shape.fields
                # After a crash between the record and the TRUNCATE, an audit finds them at odds.
                await capture.ledger.update("due_at = 0")
                await capture.run(
                    f"INSERT INTO {capture.changes} ({HEAD}, {', '.join(f.column for f in fields)})"
                    f" SELECT {number}, {capture.now}, -1, {PLAIN},"
                    f" {', '.join(quote(each.name) for each in fields)} FROM {table}"
                )
            yield
        except WarehouseError:
            for capture, _ in streams:
                await capture.run(f"DELETE FROM {capture.changes} WHERE _n = {number}")
            raise
