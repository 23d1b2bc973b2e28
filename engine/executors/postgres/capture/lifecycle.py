"""Create and drop a stream's objects on PostgreSQL, with writers held up only for the triggers.

A first transaction places the triggers. A second, which blocks no writer, replaces what they have
recorded so far with the rows that the stream starts with, as one snapshot shows both.
"""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import anyio

from engine.executors.postgres.capture import attach, scans
from engine.executors.postgres.capture.audit import clear_evidence
from engine.executors.postgres.capture.catalog import (
    Progress,
    facts_of,
    progress_of,
    recording,
    stored_fields,
)
from engine.executors.postgres.capture.follow import define_view, follow, survey
from engine.executors.postgres.capture.locks import wait_for_holders
from engine.executors.postgres.capture.objects import PostgresCapture, drop_formulas, unfinished
from engine.model.errors import HeadraceError, WarehouseError
from engine.streams import directory, registry
from engine.streams.backend import Finish
from engine.streams.capture import PATIENCE, in_use
from engine.streams.layout import COUNTED, UNFINISHED, Layout
from engine.streams.starting import Start, choose, fill_from
from engine.streams.view import checked_columns
from engine.warehouse.connection import CLEANUP_SECONDS, LOCK_TIMED_OUT, cleaning_up

_UNFINISHED = "its CREATE STREAM has not finished. If it was interrupted, run it again"
# Counted after the first audit, the copied images would look like writes that were not recorded.
_FLUSH_STATISTICS = """DO $$ BEGIN
    IF to_regproc('pg_stat_force_next_flush') IS NOT NULL THEN  -- from PostgreSQL 15 on
        PERFORM pg_stat_force_next_flush();
    END IF;
END $$"""


async def create(
    capture: PostgresCapture,
    layout: Layout,
    old: Layout | None,
    start: Start,
    *,
    initial_rows: bool,
) -> Finish:
    connection, shape, past = capture.connection, layout.shape, capture.past()
    facts, slots = facts_of(shape), tuple(each.slot for each in stored_fields(shape))
    checked_columns(layout)
    if advice := await attach.hidden_rows(connection, shape):
        raise HeadraceError(advice)
    if foreign := [part.sql for part in facts.tables.values() if part.kind == "f"]:
        raise HeadraceError(
            f'partition {foreign[0]} of "{shape.table}" is a foreign table, whose changes cannot '
            "be captured. Put streams on the other partitions."
        )
    if start != Start():  # a start that is refused must change nothing
        await choose(capture, layout, start, initial_rows=initial_rows)
    layout = recording(layout, facts, Progress(slots, settled=True))
    if facts.subscribed and attach.for_the_owner(capture.id, layout):
        return await _await_owner(capture, layout, replacing=old is not None)
    async with capture.without_view(old, {}) if old else nullcontext():
        await capture.run(f"DROP TABLE IF EXISTS {past.changes}")
        await attach.create_helpers(capture)
        if old:
            await wait_for_holders(connection, [capture.changes], readers=True)
        layout = await attach.place_triggers(capture, layout, shape)
        if old:  # its successor may start from its changes
            aside = past.own_name("changes").name
            await capture.run(f"ALTER TABLE {capture.changes} RENAME TO {aside}")
        await capture.create_changes(layout)
        await clear_evidence(capture, facts, in_snapshot=False)
        await define_view(capture, layout)
    if (latest := await capture.inspect(shape.table)) is None:
        raise in_use()
    facts = replace(facts_of(layout.shape), origin=facts_of(latest).origin)
    layout = recording(layout, facts, progress_of(layout)).with_gap(_UNFINISHED)
    await capture.attach(layout)
    await (registry.save(capture, layout) if old else registry.add(capture, layout, 1))
    await registry.update(capture, f"upto = {UNFINISHED}")
    fill = partial(_fill, capture, layout.name, old, start, initial_rows)
    return partial(_finish, capture, layout.name, fill, replacing=old is not None)


async def drop(capture: PostgresCapture, layout: Layout) -> int:
    try:
        await capture.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
    except WarehouseError as error:
        # The hint is CASCADE, which DROP STREAM does not take.
        error.message = error.message.partition("\nHINT")[0]
        raise
    waiting, own = await capture.count(), capture.own
    await drop_formulas(capture)
    await wait_for_holders(capture.connection, [capture.changes], readers=True)
    await capture.detach()
    await capture.run(
        f"DROP TABLE IF EXISTS {capture.changes}, {capture.past().changes}, {own('notes')},"
        f" {own('canary')}, {own('tally')};"
        f" DROP FUNCTION IF EXISTS {own('give_way')}, {own('digest')};"
        f" DELETE FROM {capture.this_stream}"
    )
    await directory.drop(capture)
    return waiting


async def _await_owner(capture: PostgresCapture, layout: Layout, *, replacing: bool) -> Finish:
    """Refuse a stream that would miss a subscription's writes. Leave idle triggers to enable."""
    cause = (
        f'"{layout.shape.table}" is written by logical replication, which fires only triggers '
        "that the table's owner has enabled for it."
    )
    if replacing:
        raise HeadraceError(f"{cause} Drop the stream, and create it again to get the statement.")
    layout = await attach.place_triggers(capture, layout, layout.shape)

    async def refuse() -> int:
        raise HeadraceError(
            f"{cause} Have the owner run this, then create the stream again: "
            f"{attach.for_the_owner(capture.id, layout)} Until then the triggers do nothing, and "
            f"DROP FUNCTION {capture.own('capture')} CASCADE removes them."
        )

    return refuse


async def _finish(capture: PostgresCapture, name: str, fill: Finish, *, replacing: bool) -> int:
    deadline = anyio.current_time() + PATIENCE
    try:
        while True:
            try:
                return await capture.reshaping(fill, 0, snapshot=True)
            except WarehouseError as error:
                if error.code != LOCK_TIMED_OUT or anyio.current_time() >= deadline:
                    raise
            await anyio.sleep(0.3)  # we gave way, perhaps to an ALTER TABLE
            await follow(capture, (await registry.get(capture, name)).layout, PATIENCE)
    except BaseException:
        if not replacing:
            with cleaning_up(), suppress(HeadraceError):
                await capture.reshaping(partial(_abandon, capture, name), CLEANUP_SECONDS)
        raise


async def _fill(
    capture: PostgresCapture, name: str, old: Layout | None, start: Start, initial_rows: bool
) -> int:
    entry, past = await registry.hold(capture, name), capture.past()
    if entry.upto != UNFINISHED:
        raise HeadraceError(f'stream "{name}" was replaced by someone else meanwhile.')
    layout = replace(entry.layout, interrupted=False, gap=None)
    if old:
        await registry.update(capture, f"id = '{past.id}', upto = NULL")
        await registry.save(past, old)
    await capture.run(f"DELETE FROM {capture.this_stream}")
    origin = await choose(capture, layout, start, initial_rows=initial_rows)
    source = origin.source
    if source and source.upto == UNFINISHED:
        raise unfinished()
    if (source or origin.seeds) and (
        not progress_of(layout).settled or (await survey(capture, layout)).behind
    ):
        raise in_use()
    if not (source and source.capture.id == past.id):  # that one ends where these begin
        await capture.run(
            f"DELETE FROM {capture.changes}; DELETE FROM {capture.own('notes')} WHERE part IS NULL"
        )
    discarded = await past.count() if old else 0
    await fill_from(capture, layout, origin)
    await capture.run(_FLUSH_STATISTICS)
    if source and not layout.inserts_only:
        # A replaced stream's tally is still under the id that its successor now has.
        owner = PostgresCapture(capture.connection, source.capture.id.removesuffix("_past"))
        left_out = f"{source.capture.changes} WHERE NOT ({origin.where})"
        await scans.inherit(capture, name, owner, source.layout, left_out)
    else:
        await scans.forget(capture, layout)
    if not old:
        return 0
    await capture.run(f"DROP TABLE {past.changes}; DELETE FROM {past.this_stream}")
    return max(discarded - await capture.count(f"{COUNTED} = 1"), 0)


async def _abandon(capture: PostgresCapture, name: str) -> None:
    entry = await registry.hold(capture, name)
    if entry.upto == UNFINISHED:
        await drop(capture, entry.layout)
