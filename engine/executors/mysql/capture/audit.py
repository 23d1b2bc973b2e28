"""Notice rows that came, went or changed on MySQL with no trigger firing, as by TRUNCATE.

The table's row count and checksum must equal the ledger's plus those of the waiting images. That
takes a scan. So a large table is audited when it has been altered or InnoDB has given it or a
partition a new id, and otherwise after a long pause. A login without PROCESS cannot see the ids,
and so pauses less.
"""

import json
from typing import NamedTuple

import anyio

from engine.executors.mysql.capture.cascade_triggers import MISSED, starts
from engine.executors.mysql.capture.details import details_of
from engine.executors.mysql.capture.ledger import (
    CHECKSUM,
    LOST_VALUES,
    NOTHING,
    TOTAL,
    LedgerRow,
    checksums,
)
from engine.executors.mysql.capture.locks import giving_way
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.innodb import table_numbers
from engine.executors.mysql.spelling import HERE
from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.model.time import SECOND
from engine.streams import registry
from engine.streams.capture import unless_in_use
from engine.streams.layout import Layout

#: With fewer rows and waiting images than this, every check is an audit.
SMALL = 2_000
#: The time of an ALTER is in whole seconds, so an audit in that second is repeated after this.
SAME_SECOND_REST = 2 * SECOND
#: The pause after a scan as a multiple of its duration, without PROCESS and with it.
_SHORT_REST_FACTOR, _REST_FACTOR = 100, 1_000
_LEAST_REST = 300 * SECOND
_ALTERED = f"""
    SELECT UNIX_TIMESTAMP(create_time), create_time >= NOW() - INTERVAL 1 SECOND
    FROM information_schema.tables WHERE {HERE}
"""

_UNRECORDED = (
    "rows of its table came, went or changed with no trigger firing, as by TRUNCATE, a dropped or "
    "exchanged partition, a column that was dropped and added again, or the cascade of a new "
    "foreign key"
)
_MISSED = (
    "a foreign key's cascade could not be recorded: a table or a column had another name, or one "
    "statement wrote both the parent and the child"
)


class _DdlTraces(NamedTuple):
    """What DDL on the table leaves in the server's catalog."""

    storage: str | None
    altered: int | None
    just_altered: bool


async def check(capture: MysqlCapture, layout: Layout) -> str | None:
    """Say why changes are missing, if they are. The layout then records it too."""
    if not await capture.ledger.exists():
        return None

    async def work() -> None:
        current = (await registry.get(capture, layout.name)).layout
        await _find_gaps(capture, current)
        if (gap := (await capture.ledger.read()).gap) and not current.interrupted:
            await registry.save(capture, current.with_gap(gap))

    if not (capture.connection.in_transaction or capture.connection.is_remote):
        with unless_in_use():  # by a consumer or another audit
            await capture.reshaping(work, 0)
    obstacle = None if layout.inserts_only else details_of(layout.shape).obstacle
    return (await capture.ledger.read()).gap or obstacle


async def begin(capture: MysqlCapture, layout: Layout) -> None:
    """Make the first audit. If it has to give way, the next check makes it."""
    with unless_in_use():
        await _find_gaps(capture, layout)


async def restart(capture: MysqlCapture, layout: Layout) -> None:
    """Take the table as it is now, and forget what was missed."""
    if await capture.ledger.exists():
        await capture.ledger.update(f"known = {NOTHING}")
        await _find_gaps(capture, layout)
        await capture.run(f"UPDATE {capture.changes} SET _loose = NULL WHERE _loose")
        await capture.ledger.update("gap = NULL")


async def mark_sound(capture: MysqlCapture, layout: Layout) -> bool:
    """Note that the waiting images fit the layout, unless the table no longer does."""
    last = await capture.last_id()
    if not await capture.fits(layout):
        return False
    await capture.ledger.update(f"sound = greatest(sound, {last})")
    return True


async def storage_ids(session: MysqlConnection, table: TableName) -> str | None:
    """Give text that changes when a table or a partition is truncated, dropped or rebuilt."""
    named = TableName(table.name, table.schema or session.database)
    found = await table_numbers(session, [named], is_mariadb=session.is_mariadb)
    numbers = sorted(number for each in found.values() for number in each)
    return str(hash(tuple(numbers))) if numbers else None


async def _traces(session: MysqlConnection, table: TableName) -> _DdlTraces:
    found = await session.fetch(_ALTERED, table.schema, table.name)
    altered, just_altered = found[0] if found else (None, False)
    return _DdlTraces(await storage_ids(session, table), altered, bool(just_altered))


async def _find_gaps(capture: MysqlCapture, layout: Layout) -> None:
    """Note any gap in the ledger. The caller is reshaping the stream."""
    ledger, loose = capture.ledger, await capture.has_images("_loose")
    if not await mark_sound(capture, layout):
        return
    if loose:
        await ledger.note_gap(LOST_VALUES)
    if starts(layout):
        await _sweep_staged(capture)
    record, traces = await ledger.read(), await _traces(capture.session, layout.shape.table)
    if not await _is_due(capture, layout, record, traces):
        return
    virtual = details_of(layout.shape).virtual
    # An append-only stream records no updates, so only the count of its rows can be checked.
    fields = () if layout.inserts_only else layout.shape.fields
    stored = tuple(each for each in fields if each.name not in virtual)
    try:
        if record.covered_fields != stored:
            if record.known == CHECKSUM:
                await _audit(capture, layout, traces)
            await ledger.cover(stored)
        await _audit(capture, layout, traces)
    except WarehouseError:
        if await capture.fits(layout):  # or else it was altered under the audit
            raise


async def _sweep_staged(capture: MysqlCapture) -> None:
    """Committed staged rows are of parents that IGNORE skipped, or say what was missed."""
    staged = capture.staged
    for number, missed in await capture.fetch(
        f"SELECT _n, max({MISSED}) FROM {staged} GROUP BY _n LIMIT {SMALL}"
    ):
        if missed:
            await capture.ledger.note_gap(_MISSED)
        await capture.run(f"DELETE FROM {staged} WHERE _n = {number}")


async def _is_due(
    capture: MysqlCapture, layout: Layout, record: LedgerRow, traces: _DdlTraces
) -> bool:
    has_traces = (traces.storage, traces.altered) != (record.storage, record.altered)
    if has_traces or record.known < CHECKSUM:
        return True
    # A table that has shrunk to a few rows is cheap to audit, so that need not wait.
    few = 0 if traces.storage else min(record.counted, SMALL) // 2
    [(due,)] = await capture.fetch(
        f"SELECT {capture.now} >= {record.due_at} OR count(*) < {few}"
        f" FROM (SELECT 1 FROM {layout.shape.table.sql} LIMIT {few}) AS some_rows"
    )
    return bool(due)


async def _audit(capture: MysqlCapture, layout: Layout, traces: _DdlTraces) -> None:
    """One statement reads the table, the images and the ledger, so they are of one moment."""
    ledger, began = capture.ledger, anyio.current_time()
    record = await ledger.read()
    covered = record.covered_fields

    def sums(sign: str, table: str, *, is_image: bool) -> str:
        parts = ["1", *checksums(covered, "r", is_image=is_image)]
        summed = (f"coalesce(sum({sign} * {part}), 0) AS s{n}" for n, part in enumerate(parts))
        return f"(SELECT count(*) AS size, {', '.join(summed)} FROM {table} AS r)"

    query = (
        "SELECT t.size, w.size, sums, t.s0 - w.s0 - total, t.s1 - w.s1 - checksum"
        + "".join(f", t.s{n} - w.s{n}" for n in range(2, len(covered) + 2))
        + f" FROM {sums('1', layout.shape.table.sql, is_image=False)} AS t,"
        f" {sums('_sign', capture.changes, is_image=True)} AS w, {ledger.table}"
    )
    [(size, images, booked, surplus, shift, *found)] = await giving_way(
        capture.session, layout.shape.table, lambda: capture.fetch(query)
    )
    rest = _rest(int((anyio.current_time() - began) * SECOND), traces)
    expected = json.loads(booked or "{}")
    shifts = {f.column: n - expected.get(f.column, 0) for f, n in zip(covered, found, strict=True)}
    differs = surplus or (shift and record.known == CHECKSUM)
    differs = differs or any(shifts.get(column) for column in record.checked_columns)
    if (differs or shift) and not await capture.fits(layout):
        return
    is_off = record.known >= TOTAL and (surplus > 0 if layout.inserts_only else differs)
    due_at = "0" if size + images < SMALL else f"{capture.now} + {rest}"
    # A consumer may have added to the totals since, so they are moved and not set.
    async with capture.connection.transaction():
        await ledger.add(await ledger.read("FOR UPDATE"), surplus, shift, shifts)
        await ledger.update(
            f"known = {CHECKSUM}, checked = $1, storage = $2, altered = $3, counted = {size},"
            f" due_at = {due_at}, gap = coalesce(gap, $4)",
            json.dumps(list(shifts)),
            traces.storage,
            traces.altered,
            _UNRECORDED if is_off else None,
        )


def _rest(took: int, traces: _DdlTraces) -> int:
    if traces.just_altered:
        return max(took * _SHORT_REST_FACTOR, SAME_SECOND_REST)
    return max(took * _REST_FACTOR, _LEAST_REST) if traces.storage else took * _SHORT_REST_FACTOR
