"""Notice a replica's writes on PostgreSQL, where the table's owner has not had them captured.

The table's row count and checksum, less those of the waiting and the consumed images, never change
while every write is recorded. Checking that takes a scan. So it is done only once the server's
statistics count writes that made no images, as a statement that failed does too.
"""

import hashlib
import time
from typing import NamedTuple

from engine.model.names import quote
from engine.model.time import SECOND
from engine.streams import registry
from engine.streams.layout import FORMAT, Field, Layout
from engine.streams.postgres import PostgresCapture
from engine.streams.postgres_attach import for_the_owner, hidden_rows
from engine.streams.postgres_audit import Drift
from engine.streams.postgres_catalog import facts_of, stored_fields
from engine.streams.postgres_locks import giving_way, reading, settings, unless_in_use
from engine.streams.postgres_triggers import PORTABLE_TEXT

#: A scan of more would hold its snapshot, and so keep VACUUM from its work, for too long.
_MOST_BYTES = 2**30
_REST_FACTOR = 200
_PRINTING = {**PORTABLE_TEXT, "TimeZone": "UTC", "bytea_output": "hex"}

_UNRECORDED = (
    "rows of its table came, went or changed with no trigger firing, as under "
    "session_replication_role = replica. To capture such writes, have its owner run: "
)


class _Sums(NamedTuple):
    #: None for a table that could not be read whole.
    total: int | None
    checksum: int | None
    #: Identifies the columns for which the checksum holds.
    columns: str


async def note_consumed(capture: PostgresCapture, layout: Layout, upto: int | None) -> None:
    if is_needed(layout):
        async with settings(capture.connection, _PRINTING):
            await capture.run(
                f"UPDATE {capture.own('tally')} SET total = total + n, checksum = checksum + digest"
                f" FROM {_image_sums(capture, layout, capture.taken(upto))} AS taken"
                " WHERE hint IS NULL"
            )


async def check(capture: PostgresCapture, layout: Layout, now: int) -> None:
    """Audit the table if that is due, or measure it for the first time."""
    if layout.interrupted or not is_needed(layout):
        return
    tally, facts = capture.own("tally"), facts_of(layout.shape)
    # Any change gives a column a new xmin, so an earlier value of this never comes back.
    versions = sorted((slot, each.xmin) for slot, each in facts.columns.items())
    columns = hashlib.sha256(repr(versions).encode()).hexdigest()
    [(hint, is_sound)] = await capture.connection.fetch(
        f"SELECT found, EXISTS (SELECT FROM {tally} WHERE hint IS NOT NULL"
        f" AND (due_at > {now} OR (hint, columns) = (found, '{columns}')))"
        f" FROM ({_hint(capture, layout)}) AS statistics (found)"
    )
    if is_sound or not await _is_current(capture, layout):
        return

    async def record() -> None:
        if not await _is_current(capture, layout):  # DDL came between the snapshot and the lock
            return
        before = await capture.connection.fetch(
            f"DELETE FROM {tally} WHERE hint IS NOT NULL RETURNING total, checksum, columns"
        )
        await capture.connection.execute(
            f"INSERT INTO {tally} VALUES ($1, $2, $3, $4, $5)", *found, hint, due_at
        )
        if before and _differs(_Sums(*before[0]), found, inserts_only=layout.inserts_only):
            held = (await registry.hold(capture, layout.name)).layout
            await registry.save(
                capture, held.with_gap(_UNRECORDED + for_the_owner(capture.id, held))
            )

    with unless_in_use():
        began = time.monotonic()
        found = await capture.reshaping(
            lambda: _measure(capture, layout, columns), 0, snapshot=True
        )
        due_at = now + int((time.monotonic() - began) * _REST_FACTOR * SECOND)
        await capture.reshaping(record, 1)


async def forget(capture: PostgresCapture) -> None:
    """Have the next audit take the table as it then is."""
    await capture.run(f"DELETE FROM {capture.own('tally')} WHERE hint IS NOT NULL")


def is_needed(layout: Layout) -> bool:
    if layout.format < FORMAT:
        return False
    facts = facts_of(layout.shape)
    return any(t.enabled == "O" and t.table in facts.tables for t in facts.triggers.values())


def _hint(capture: PostgresCapture, layout: Layout) -> str:
    """Give a query for text that stays the same while each write makes its images."""
    writes = "pg_stat_get_tuples_inserted(part)"
    if not layout.inserts_only:
        writes += " + 2 * pg_stat_get_tuples_updated(part) + pg_stat_get_tuples_deleted(part)"
    return (
        f"SELECT concat_ws(':', sum({writes}) - pg_stat_get_tuples_inserted("
        f"'{capture.changes}'::regclass), sum(pg_relation_filenode(part)::int8))"
        f" FROM unnest('{{{','.join(facts_of(layout.shape).leaves)}}}'::oid[]) AS part"
    )


async def _is_current(capture: PostgresCapture, layout: Layout) -> bool:
    shape = await capture.inspect(layout.shape.table)
    drift = Drift(layout, shape) if shape else None
    return bool(drift and not (drift.reshaped or drift.touched))


def _differs(before: _Sums, now: _Sums, *, inserts_only: bool) -> bool:
    if before.total is None or now.total is None:
        return False
    if inserts_only:  # it does not record the rows that go
        return now.total > before.total
    return now.total != before.total or (now.columns == before.columns and now != before)


async def _measure(capture: PostgresCapture, layout: Layout, columns: str) -> _Sums:
    """Give the table's sums less those of all images."""
    connection, shape = capture.connection, layout.shape
    async with reading(connection, shape), settings(connection, _PRINTING):
        [(size,)] = await connection.fetch(
            "SELECT sum(pg_table_size(part)) FROM unnest($1::text[]::oid[]) AS part",
            list(facts_of(shape).leaves),
        )
        if (size or 0) > _MOST_BYTES or layout.as_text or await hidden_rows(connection, shape):
            return _Sums(None, None, columns)
        values = [f"r.{quote(each.name)}" for each in _hashed(layout)]
        yielding = giving_way(capture.own("give_way"), shape)
        [(total, checksum)] = await connection.fetch(
            "SELECT (t.n - w.n - total)::int8, (t.digest - w.digest - checksum)::int8"
            f" FROM {_sums('1', values, f'{shape.table.sql} AS r WHERE {yielding}')} AS t,"
            f" {_image_sums(capture, layout, f'{capture.changes} WHERE {yielding}')} AS w,"
            f" {capture.own('tally')} WHERE hint IS NULL"
        )
    return _Sums(total, checksum, columns)


def _hashed(layout: Layout) -> list[Field]:
    unsteady = facts_of(layout.shape).unsteady
    fields = [] if layout.inserts_only else stored_fields(layout.shape)
    return [each for each in fields if each.slot not in unsteady]


def _image_sums(capture: PostgresCapture, layout: Layout, images: str) -> str:
    return _sums("_sign", [capture.value(each, layout) for each in _hashed(layout)], images)


def _sums(sign: str, values: list[str], rows: str) -> str:
    digest = f'hashtext(ROW({", ".join(values)})::text COLLATE "C")::int8'
    return (
        f"(SELECT coalesce(sum({sign}), 0) AS n, coalesce(sum({sign} * {digest}), 0) AS digest"
        f" FROM {rows})"
    )
