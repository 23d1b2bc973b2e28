"""Bring a PostgreSQL stream into line with its table, in two transactions.

The first records any gap, converts the waiting images and replaces the view. It takes as long as
the backlog needs, and blocks no writer. The stream is then right, though its triggers still write
text. The second changes the triggers and the change table's columns. It blocks writers, for a
time that does not depend on the backlog, and is left for later if it would have to wait.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from engine.executors.postgres.capture import attach, audit, images, scans
from engine.executors.postgres.capture.audit import Drift
from engine.executors.postgres.capture.catalog import (
    facts_of,
    progress_of,
    recording,
    stored_fields,
    with_progress,
)
from engine.executors.postgres.capture.checksums import seeks_replicas
from engine.executors.postgres.capture.locks import may_block_writers, wait_for_holders
from engine.executors.postgres.capture.objects import PostgresCapture, define_formulas, unfinished
from engine.streams import registry
from engine.streams.capture import PATIENCE, Survey, find_table, snapshot_read, unless_in_use
from engine.streams.layout import FORMAT, UNFINISHED, Layout, Shape
from engine.streams.view import create_view

_LOOKS = 3
_SMALL_BACKLOG = 10_000


async def survey(capture: PostgresCapture, layout: Layout) -> Survey:
    """Ask the catalog alone, so that a consumer's transaction holds no lock on the table."""
    found = await _find(capture, layout)
    if found.shape is None or not found.attached:
        return found
    drift = Drift(layout, found.shape)
    behind = found.behind or drift.reshaped or not attach.is_whole(layout, found.shape)
    if layout.as_text and not behind:
        async with snapshot_read(capture.connection):
            behind = not await capture.has_images()
    return found._replace(behind=behind, gap=audit.catalog_gap(capture, drift))


async def examine(capture: PostgresCapture, layout: Layout) -> Survey:
    """Survey, and also look for gaps that only the rows show. This changes nothing."""
    found = await survey(capture, layout)
    if layout.interrupted or not (found.gap or await _needs_audit(capture, layout, found)):
        return found

    async def look() -> Survey:
        """Read the registry and the catalog at one moment, in case the stream has just followed."""
        recorded = (await registry.get(capture, layout.name)).layout
        found = await survey(capture, recorded)
        gap = recorded.gap or found.gap
        if found.shape and not gap and recorded.format == FORMAT:
            drift, in_snapshot = Drift(recorded, found.shape), await capture.sees_snapshot()
            gap = await audit.row_gap(capture, drift, in_snapshot=in_snapshot)
        return found._replace(gap=gap)

    with unless_in_use():
        return await capture.reshaping(look, 0, snapshot=True)
    return found


async def follow(capture: PostgresCapture, layout: Layout, seconds: float) -> Survey:
    found = await survey(capture, layout)
    if found.shape is None:
        return found
    audits = found.behind or await _needs_audit(capture, layout, found)
    if (not audits and progress_of(layout).settled) or await capture.sees_snapshot():
        return found
    name, may_block = layout.name, await may_block_writers(capture.connection, found.shape)
    if may_block and found.behind and await _would_prolong_a_lock(capture, layout, found.shape):
        return found
    if not found.attached and facts_of(found.shape).triggers:
        if not may_block:
            return found
        await capture.reshaping(lambda: _leave_old_table(capture, name), seconds)
    if layout.format < FORMAT and layout.as_text and not capture.connection.in_transaction:
        await _stop_typed_writes(capture, seconds)
    if found.behind:
        await capture.reshaping(lambda: _convert(capture, name), seconds, snapshot=True)
    if may_block and not attach.is_whole(layout, found.shape):
        await capture.reshaping(lambda: _settle(capture, name), seconds)
    elif may_block and await _is_owner(capture):
        with unless_in_use():
            if audits and not found.behind:
                await capture.reshaping(lambda: _convert(capture, name), 0, snapshot=True)
            await capture.reshaping(lambda: _settle(capture, name), 0)
    return found


async def accept_gap(capture: PostgresCapture, name: str) -> None:
    """Accept what has happened so far, whether or not it has been recorded."""

    async def work() -> None:
        await _convert(capture, name)
        layout = (await registry.get(capture, name)).layout
        layout = await scans.forget(capture, layout)
        await registry.save(capture, replace(layout, interrupted=False, gap=None))

    entry = await registry.get(capture, name)
    if entry.upto == UNFINISHED:
        raise unfinished()
    await follow(capture, entry.layout, PATIENCE)
    await capture.reshaping(work, PATIENCE, snapshot=True)


async def define_view(capture: PostgresCapture, layout: Layout) -> None:
    await define_formulas(capture, layout)
    await create_view(capture, layout)


async def _find(capture: PostgresCapture, layout: Layout) -> Survey:
    """A rename between the queries makes the table seem gone, or another table seem to be it."""
    for _ in range(_LOOKS):
        found = await find_table(capture, layout)
        if found.shape:
            on_table = facts_of(found.shape).on(found.shape.identity).values()
            if found.attached == any(t.event != "truncate" and not t.is_clone for t in on_table):
                return found
    return found if found.shape is None else found._replace(attached=False, behind=True)


async def _needs_audit(capture: PostgresCapture, layout: Layout, found: Survey) -> bool:
    if found.shape is None:
        return False
    drift = Drift(layout, found.shape)
    return found.behind or drift.before != drift.now or await audit.has_evidence(capture, drift)


async def _is_owner(capture: PostgresCapture) -> bool:
    """Another role, such as a worker's, may consume the stream but cannot change its objects."""
    owned = "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND pg_has_role(relowner, 'USAGE')"
    return bool(await capture.fetch(owned, capture.changes))


async def _would_prolong_a_lock(capture: PostgresCapture, layout: Layout, shape: Shape) -> bool:
    """A user's transaction that has altered the table keeps writers out while we convert.

    A large backlog therefore waits, unless the transaction may go on to drop a column's old type.
    """
    if not capture.connection.in_transaction or Drift(layout, shape).retyped:
        return False
    beyond = f"SELECT 1 FROM {capture.changes} OFFSET {_SMALL_BACKLOG} LIMIT 1"
    return bool(await capture.fetch(beyond))


async def _leave_old_table(capture: PostgresCapture, name: str) -> None:
    layout = (await registry.hold(capture, name)).layout
    found = await _find(capture, layout)
    if found.gap:
        await registry.save(capture, layout.with_gap(found.gap))
        await capture.detach()


async def _stop_typed_writes(capture: PostgresCapture, seconds: float) -> None:
    """Format 1's triggers wrote a column that showed as text to a text column, which now goes."""
    await capture.run(
        f"CREATE OR REPLACE FUNCTION {capture.own('fits')}(oid) RETURNS boolean LANGUAGE sql"
        " IMMUTABLE AS 'SELECT false'"
    )
    writers_end = partial(wait_for_holders, capture.connection, [capture.changes], readers=False)
    await capture.reshaping(writers_end, seconds)


async def _convert(capture: PostgresCapture, name: str) -> None:
    """The first transaction: record any gap, convert the images and replace the view."""
    old = (await registry.hold(capture, name)).layout
    found = await survey(capture, old)
    if found.shape is None or (not found.attached and facts_of(found.shape).triggers):
        return
    drift, in_snapshot = Drift(old, found.shape), await capture.sees_snapshot()
    if old.format < FORMAT:
        await attach.create_helpers(capture)
    layout = found.applied_to(old)
    if not layout.interrupted:
        layout = layout.with_gap(await audit.row_gap(capture, drift, in_snapshot=in_snapshot))
    suspects = await audit.suspects(capture, drift)
    await audit.clear_evidence(capture, drift.now, in_snapshot=in_snapshot)
    facts = drift.now
    progress = replace(progress_of(old), settled=False, audited=seeks_replicas(old))
    if not in_snapshot and found.shape.identity not in facts.leaves:  # partitions are uncounted
        facts = replace(facts, tables=drift.before.tables, triggers=drift.before.triggers)
    layout = recording(layout, facts, progress)
    if found.behind:
        names = {each.slot: each.name for each in found.shape.fields}
        renamed = {origin.name: names[slot] for slot, origin in drift.origins.items()}
        async with capture.without_view(old, renamed):
            layout = await images.convert(capture, drift, layout.following(renamed))
            await define_view(capture, layout)
        layout = await scans.carry(capture, drift, layout, suspects)
    await registry.save(capture, layout)


async def _settle(capture: PostgresCapture, name: str) -> None:
    """The second transaction: change the triggers and the change table's columns."""
    layout = (await registry.hold(capture, name)).layout
    shape = (await _find(capture, layout)).shape
    if shape is None or (drift := Drift(layout, shape)).reshaped:
        return
    layout = layout.with_gap(audit.trigger_gap(drift))
    fields, present = stored_fields(shape), await images.columns_of(capture)
    wanted = {each.column: each.type for each in fields}
    edits = [f"DROP {column}" for column, kind in present.items() if wanted.get(column) != kind]
    edits += [
        f"ADD {column} {kind}" for column, kind in wanted.items() if present.get(column) != kind
    ]
    edits += await capture.numbering(layout)
    layout = with_progress(
        layout,
        stored=tuple(each.slot for each in fields),
        converted=await images.last_number(capture),
        settled=True,
        audited=seeks_replicas(layout),
    )
    async with capture.without_view(layout, {}) if edits else nullcontext():
        if edits:
            await wait_for_holders(capture.connection, [capture.changes], readers=True)
        # In the order in which a writer locks them: the table, then the change table.
        layout = await attach.place_triggers(capture, layout, shape)
        if edits:
            await capture.run(f"ALTER TABLE {capture.changes} {', '.join(edits)}")
            await define_view(capture, layout)
    await capture.attach(layout)
    await registry.save(capture, layout)
