"""Notice rows that changed on PostgreSQL with no trigger firing: by a rewrite, or by a replica.

The table's row count and checksums, less those of the waiting and the consumed images, never change
while every write is recorded. Checking that takes a scan. So it is done only after a rewrite that
may have had a USING, or, where the triggers miss a replica's writes, once the server's statistics
count writes that made no images, as a statement that failed does too.
"""

import json
import time
from collections.abc import Collection
from functools import partial

from engine.executors.postgres.capture import checksums
from engine.executors.postgres.capture.attach import hidden_rows
from engine.executors.postgres.capture.audit import Drift
from engine.executors.postgres.capture.catalog import facts_of, hashed, progress_of, with_progress
from engine.executors.postgres.capture.checksums import Audit, Scan, Sums, seeks_replicas
from engine.executors.postgres.capture.images import fillers_of
from engine.executors.postgres.capture.locks import (
    WILL_GIVE_WAY,
    giving_way,
    racing_ddl,
    reading,
    settings,
)
from engine.executors.postgres.capture.objects import PostgresCapture
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import quote
from engine.model.time import SECOND
from engine.streams import registry
from engine.streams.capture import in_use, unless_in_use
from engine.streams.layout import FORMAT, Field, Layout
from engine.warehouse.connection import CONFLICTS, LOCK_TIMED_OUT

#: For one audit, with its attempts that gave way. A scan's snapshot keeps VACUUM from its work.
_MOST_SECONDS = 600
#: An attempt that gives way sooner has only waited for a lock, and is not counted.
_BRIEF_SECONDS = 1
_REST_FACTOR = 200
#: A session may keep its writes from the server's statistics for a minute.
_STATISTICS_LAG = 61 * SECOND
#: A larger table's first sums are left to the service, unless they are needed to notice replicas.
_SUMMED_AT_ONCE_BYTES = 16 * 2**20

_TOO_SLOW = "the scan takes too long, or keeps having to give way to DDL"


def is_needed(layout: Layout) -> bool:
    return layout.format == FORMAT and (not layout.inserts_only or seeks_replicas(layout))


async def note_consumed(capture: PostgresCapture, layout: Layout, images: str) -> None:
    """`images` is a FROM and its WHERE."""
    if is_needed(layout):
        async with settings(capture.connection, checksums.SETTINGS):
            await capture.run(
                f"UPDATE {capture.own('tally')} SET sums = ("
                " SELECT jsonb_object_agg(name, coalesce((sums ->> name)::numeric, 0) + taken)"
                f" FROM unnest({checksums.names(layout)}, {_image_sums(capture, layout, images)})"
                " AS each (name, taken)),"
                f" widest = greatest(widest, (SELECT max(cardinality(_loose)) FROM {images}))"
                " WHERE hint IS NULL"
            )


async def inherit(
    capture: PostgresCapture, name: str, source: PostgresCapture, layout: Layout, left_out: str
) -> None:
    """Go on with the sums of the stream whose images were copied, so that its doubts are settled.

    `left_out` gives those that were not copied. Both streams have the layout's columns.
    """
    columns = ", ".join([*Audit._fields, "widest"])
    await capture.run(
        f"UPDATE {capture.own('tally')} AS ours SET ({columns}) = ("
        f" SELECT {columns} FROM {source.own('tally')}"
        " WHERE (hint IS NULL) = (ours.hint IS NULL))"
    )
    last = await _last(capture)
    await _store(capture, last._replace(hint="", due_at=0, wasted=0, was_blind=False))
    await note_consumed(capture, layout, left_out)
    ours, theirs = (await registry.get(capture, name)).layout, progress_of(layout)
    summed_by = {key: getattr(theirs, key) for key in ("anchor", "uncompared", "newest", "shares")}
    await registry.save(capture, with_progress(ours, **summed_by))


async def carry(
    capture: PostgresCapture, drift: Drift, layout: Layout, suspects: Collection[Field]
) -> Layout:
    """Keep the sums through a change of columns. `suspects` are those that may have been rewritten.

    This takes no scan. A sum that cannot be derived is left for the next audit to measure.
    """
    if not is_needed(layout):
        return layout
    tally, last = capture.own("tally"), await _last(capture, lock=True)
    [(consumed, widest)] = await capture.fetch(
        f"SELECT min(sums::text), coalesce(max(widest), 0) FROM {tally} WHERE hint IS NULL"
    )
    origins = checksums.continued(drift)
    slots = {origin: slot for slot, origin in origins.items()}
    kept = (
        tuple(slots[each] for each in anchor)
        for anchor in checksums.known_anchors(drift.old, last)
        if set(anchor) <= slots.keys()
    )
    spare = (each for each in kept if set(each) != set(layout.shape.key))
    layout = with_progress(layout, anchor=next(spare, ()))
    added = [each for each in hashed(layout) if each.slot not in drift.origins]
    fillers = await _filler_hashes(capture, drift, layout, added)
    carried = partial(checksums.carried, layout, origins, fillers)
    doubts = checksums.with_doubts(
        last._replace(sums=carried(last.sums)), drift, layout, suspects, widest
    )
    unknown = checksums.uncompared(layout, doubts) if checksums.compared(layout, doubts) else ()
    layout = with_progress(layout, uncompared=tuple(unknown))
    layout, former_names = checksums.carry_shares(drift.old, layout, origins, fillers)

    def all_carried(sums: Sums) -> Sums:
        found = carried(sums) | {name: sums.get(each) for name, each in former_names.items()}
        return {name: each for name, each in found.items() if each is not None}

    await _store(capture, doubts._replace(sums=all_carried(last.sums)))
    await capture.connection.execute(
        f"UPDATE {tally} SET sums = $1::text::jsonb, widest = 0 WHERE hint IS NULL",
        json.dumps(all_carried(json.loads(consumed or "{}"))),
    )
    return layout


async def is_due(capture: PostgresCapture, layout: Layout, now: int) -> bool:
    """One last audit for replicas is due as soon as the owner has enabled the triggers."""
    if layout.interrupted or not is_needed(layout):
        return False
    return _owner_has_acted(layout) or bool(
        await capture.fetch(
            f"SELECT 1 FROM {capture.own('tally')} WHERE hint IS NOT NULL"
            f" AND (cardinality(doubted || guessed) > 0 OR due_at <= {now}"
            f" AND (was_blind OR NOT sums ?& {checksums.names(layout)}"
            f" OR hint <> ({_hint(capture, layout)})))"
        )
    )


async def start(capture: PostgresCapture, layout: Layout, now: int) -> None:
    """Measure the table, unless an earlier audit has."""
    if not is_needed(layout) or (await _last(capture)).hint:
        return
    size = await capture.fetch_int(
        f"SELECT coalesce(sum(pg_table_size(part)), 0) FROM {_parts(layout)}"
    )
    if seeks_replicas(layout) or size <= _SUMMED_AT_ONCE_BYTES:
        await check(capture, layout, now)


async def check(capture: PostgresCapture, layout: Layout, now: int) -> None:
    """Audit the table if that is due. If it must be audited and cannot be, the stream is stale."""
    layout = (await registry.get(capture, layout.name)).layout
    if not (await is_due(capture, layout, now) and await _is_current(capture, layout)):
        return
    [(hint,)] = await capture.fetch(_hint(capture, layout))
    last, began = await _last(capture), time.monotonic()
    outcome = await _attempt(capture, layout, last)
    took = time.monotonic() - began
    is_blind = isinstance(outcome, Scan) and outcome.is_blind and seeks_replicas(layout)
    due_at = now + (_STATISTICS_LAG if is_blind else int(took * _REST_FACTOR * SECOND))

    async def record() -> None:
        with racing_ddl():
            if not await registry.find(capture):
                return
            before = await _last(capture, lock=True)
            # DDL may have come between the snapshot and the lock.
            if outcome is None or not await _is_current(capture, layout):
                if took > _BRIEF_SECONDS:
                    await _store(capture, before._replace(wasted=before.wasted + took))
                return
            sums, gap = checksums.judge(capture.id, layout, before, outcome, hint)
            await _store(capture, Audit(sums, hint, due_at, was_blind=is_blind))
            if gap or _owner_has_acted(layout):
                held = (await registry.hold(capture, layout.name)).layout
                # With no gap, stop seeking replicas, now that their writes are captured.
                held = held.with_gap(gap) if gap else with_progress(held, audited=False)
                await registry.save(capture, held)

    with unless_in_use():
        await capture.reshaping(record, max(took, 1))


async def forget(capture: PostgresCapture, layout: Layout) -> Layout:
    """Have the next audit, if one is needed, take the table as it then is."""
    await _store(capture, Audit({}))
    return layout if layout.format < FORMAT else with_progress(layout, audited=False)


def _owner_has_acted(layout: Layout) -> bool:
    return seeks_replicas(layout) and not checksums.misses_replicas(layout)


def _hint(capture: PostgresCapture, layout: Layout) -> str:
    """Give a query for text that stays the same while each write makes its images."""
    if not seeks_replicas(layout):
        return "SELECT 'captured'"
    writes = "pg_stat_get_tuples_inserted(part)"
    if not layout.inserts_only:
        writes += " + 2 * pg_stat_get_tuples_updated(part) + pg_stat_get_tuples_deleted(part)"
    return (
        f"SELECT concat_ws(':', sum({writes}) - pg_stat_get_tuples_inserted("
        f"'{capture.changes}'::regclass), sum(pg_relation_filenode(part)::int8))"
        f" FROM {_parts(layout)}"
    )


def _parts(layout: Layout) -> str:
    return f"unnest('{{{','.join(facts_of(layout.shape).leaves)}}}'::oid[]) AS part"


async def _is_current(capture: PostgresCapture, layout: Layout) -> bool:
    shape = await capture.inspect(layout.shape.table)
    drift = Drift(layout, shape) if shape else None
    return bool(drift and not (drift.reshaped or drift.touched))


async def _last(capture: PostgresCapture, *, lock: bool = False) -> Audit:
    for sums, *rest in await capture.fetch(
        f"SELECT sums::text, {', '.join(Audit._fields[1:])}"
        f" FROM {capture.own('tally')} WHERE hint IS NOT NULL {'FOR UPDATE' if lock else ''}"
    ):
        return Audit(json.loads(sums), *rest)
    return Audit({})


async def _store(capture: PostgresCapture, audit: Audit) -> None:
    await capture.connection.execute(
        f"UPDATE {capture.own('tally')} SET ({', '.join(Audit._fields)})"
        " = ($1::text::jsonb, $2, $3, $4, $5, $6, $7) WHERE hint IS NOT NULL",
        json.dumps(audit.sums),
        *audit[1:],
    )


async def _filler_hashes(
    capture: PostgresCapture, drift: Drift, layout: Layout, added: list[Field]
) -> dict[int, int]:
    """By slot, hash the value that each new column has in older rows."""
    if not added:
        return {}
    fillers = await fillers_of(capture, drift)
    digests = [
        checksums.digest(layout, each, f"({fillers.get(each.name, 'NULL')})::{each.type}")
        for each in added
    ]
    async with settings(capture.connection, checksums.SETTINGS):
        [found] = await capture.fetch(f"SELECT {', '.join(digests)}")
    return {each.slot: digest for each, digest in zip(added, found, strict=True)}


async def _attempt(capture: PostgresCapture, layout: Layout, last: Audit) -> Scan | str | None:
    """Give the sums, or why they cannot be measured, or None if the scan had to give way."""
    if last.wasted >= _MOST_SECONDS:
        return _TOO_SLOW
    try:
        return await capture.reshaping(lambda: _measure(capture, layout, last), 0, snapshot=True)
    except ConnectionLost:
        raise
    except WarehouseError as error:
        if error.code in (LOCK_TIMED_OUT, *CONFLICTS):
            return None
        return f"the scan did not finish: {error.message.splitlines()[0].rstrip('.')}"


async def _measure(capture: PostgresCapture, layout: Layout, last: Audit) -> Scan | str:
    """Give the table's sums less those of all images, or why its rows cannot be read."""
    connection, shape, seconds = capture.connection, layout.shape, _MOST_SECONDS - last.wasted
    async with reading(connection, shape), settings(connection, checksums.SETTINGS):
        if (await registry.get(capture, layout.name)).layout != layout:
            raise in_use()
        if await hidden_rows(connection, shape):
            return "row-level security or a missing grant hides rows from the warehouse's role"
        await connection.fetch(
            f"SELECT {WILL_GIVE_WAY}, set_config(name, least(nullif(setting::int, 0),"
            f" {int(seconds * 1000) + 1})::text, true) FROM pg_settings"
            " WHERE name = 'statement_timeout'"
        )
        values = {each: f"r.{quote(each.name)}" for each in hashed(layout)}
        yielding = giving_way(capture, shape, capture.changes)
        found = await connection.fetch(
            "SELECT name, (present - waiting - coalesce((sums ->> name)::numeric, 0))::text"
            f" FROM unnest({checksums.names(layout)},"
            f" {checksums.sums(layout, '1', values, f'{shape.table.sql} AS r WHERE {yielding}')},"
            f" {_image_sums(capture, layout, f'{capture.changes} WHERE {yielding}')}"
            f") AS each (name, present, waiting), {capture.own('tally')} WHERE hint IS NULL"
        )
        is_blind = await _is_blind(capture, layout, last, yielding)
    return Scan({name: int(total) for name, total in found}, is_blind)


async def _is_blind(capture: PostgresCapture, layout: Layout, last: Audit, yielding: str) -> bool:
    """Say whether values could have moved between rows without changing any sum.

    A sum of whole rows always shows that. Sums by an anchor do if no different rows share it, or
    one column is left.
    """
    fields = checksums.compared(layout, last)
    if not (last.sums and fields[1:] and (last.doubted or seeks_replicas(layout))):
        return False
    if last.has(checksums.subset_name(checksums.uncompared(layout, last))):
        return False
    for anchor in checksums.known_anchors(layout, last):
        is_key = {each.slot for each in anchor} == set(layout.shape.key)
        if is_key or len(fields) - len(anchor) <= 1:
            return False
        if not await capture.fetch(checksums.sharing(layout, anchor, yielding)):
            return False
    return True


def _image_sums(capture: PostgresCapture, layout: Layout, images: str) -> str:
    values = {each: capture.value(each, layout) for each in hashed(layout)}
    return checksums.sums(layout, "_sign", values, images)
