"""Take a stream's changes inside the transaction that uses them."""

from collections.abc import Iterable
from contextlib import suppress

import anyio

from engine.model.errors import WarehouseError
from engine.model.streams import StreamDef
from engine.streams import batches, registry
from engine.streams.capture import suppress_codes
from engine.streams.history import REMEMBERED
from engine.streams.layout import COUNTED, SEED
from engine.warehouse.connection import CONFLICTS, Connection

_DRAIN_SECONDS = 2


class _HasRows(Exception):
    """Rolls a drain back."""


async def prepare_streams(streams: Iterable[StreamDef], connection: Connection) -> None:
    """Follow changes to their tables first, where a transaction would block all other writers."""
    for stream in _in_lock_order(streams):
        if connection.streams.has_one_writer:
            await (await registry.entry_of(connection, stream.name)).follow()


async def open_streams(streams: Iterable[StreamDef], connection: Connection) -> None:
    """Lock out other consumers, and fix what each view shows until the transaction ends.

    Opening a stream again changes nothing. It works at any isolation level. In a snapshot it
    raises error 40001 if another consumer came first, or if the view had to be rebuilt.
    """
    for stream in _in_lock_order(streams):
        capture = registry.capture_of(connection, stream.name)
        entry = await registry.hold(capture, stream.name)
        if entry.opened:
            continue
        if batch := await batches.of(entry):
            raise batches.on_its_way(entry, batch)
        claimed = await capture.claim(entry.upto) if connection.streams.claims_first else None
        if (await entry.survey()).behind:
            if await capture.sees_snapshot():
                await connection.rollback()
                await entry.follow()
                raise WarehouseError(
                    f'stream "{stream.name}" had to follow a change to its table, so the '
                    "transaction was rolled back. Run it again.",
                    "40001",
                )
            await entry.follow()
        upto = claimed or await capture.claim(entry.upto)
        await registry.update(capture, f"opened = 1, upto = {upto}")


async def consume_streams(streams: Iterable[StreamDef], connection: Connection) -> None:
    """Remove exactly the changes that the views showed."""
    for stream in _in_lock_order(streams):
        capture = registry.capture_of(connection, stream.name)
        entry = await registry.get(capture, stream.name)
        if not entry.opened:  # the read was rolled back to a savepoint
            continue
        shown = f"FROM {capture.taken(entry.upto)}"
        latest = await connection.fetch(
            f"SELECT _at, sum(sum({COUNTED})) OVER () {shown} AND _cause <> {SEED}"
            f" GROUP BY _at ORDER BY _at DESC LIMIT {REMEMBERED}"
        )
        recent = sorted({*entry.recent, *(row[0] for row in latest)}, reverse=True)[:REMEMBERED]
        version = entry.version + (int(latest[0][1]) if latest else 0)
        await connection.streams.note_consumed(capture, entry)
        await capture.remove_taken(entry.upto)
        await registry.update(
            capture,
            f"opened = 0, upto = NULL, version = {version},"
            f" since = {max([entry.since, *recent])}, recent = '{' '.join(map(str, recent))}',"
            f" consumed_at = {capture.now}",
        )


async def drain(stream: StreamDef, connection: Connection) -> None:
    """Consume changes that cancel out, for which no consumer would be woken."""
    # Whoever holds the stream for longer is about to consume them.
    seconds = None if connection.is_remote else _DRAIN_SECONDS
    with anyio.move_on_after(seconds), suppress(_HasRows), suppress_codes(*CONFLICTS):
        async with connection.streams.own_transaction(snapshot=True):
            await open_streams([stream], connection)
            entry = await registry.entry_of(connection, stream.name)
            if await connection.fetch(f"SELECT 1 FROM {entry.layout.view.sql} LIMIT 1"):
                raise _HasRows
            await consume_streams([stream], connection)


def _in_lock_order(streams: Iterable[StreamDef]) -> list[StreamDef]:
    return [stream for _, stream in sorted({s.name.key: s for s in streams}.items())]
