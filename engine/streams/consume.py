"""Take a stream's changes inside the transaction that uses them."""

from collections.abc import Iterable

import anyio

from engine.executors.postgres.capture.checksums import scans
from engine.executors.postgres.capture.objects import PostgresCapture
from engine.model.errors import WarehouseError
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.follow import follow, survey
from engine.streams.history import REMEMBERED
from engine.streams.layout import COUNTED, SEED
from engine.streams.unattended import own_transaction
from engine.warehouse.connection import CONFLICTS, Connection

_DRAIN_SECONDS = 2


class _HasRows(Exception):
    """Rolls a drain back."""


async def prepare_streams(streams: Iterable[StreamDef], connection: Connection) -> None:
    """Follow their tables first: inside its transaction, SQLite would let no writer in."""
    if connection.dialect == "sqlite":
        for stream in _in_lock_order(streams):
            entry = await registry.get(registry.capture_of(connection, stream.name), stream.name)
            await follow(entry.capture, entry.layout)


async def open_streams(streams: Iterable[StreamDef], connection: Connection) -> None:
    """Shut other consumers out, and hold each view still until the transaction ends.

    Opening a stream again changes nothing. It works at any isolation level. In a snapshot it
    raises error 40001 if another consumer came first, or if the view had to be rebuilt.
    """
    for stream in _in_lock_order(streams):
        capture = registry.capture_of(connection, stream.name)
        entry = await registry.hold(capture, stream.name)
        if entry.opened:
            continue
        # On MySQL nothing holds the table's definition still, so the survey must be the later
        # step: a change that was written after an ALTER would otherwise be claimed unfollowed.
        claimed = await capture.claim(entry.upto) if connection.dialect == "mysql" else None
        if (await survey(capture, entry.layout)).behind:
            if await capture.sees_snapshot():
                await connection.rollback()
                await follow(capture, entry.layout)
                raise WarehouseError(
                    f'stream "{stream.name}" had to follow a change to its table, so the '
                    "transaction was rolled back. Run it again.",
                    "40001",
                )
            await follow(capture, entry.layout)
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
        if isinstance(capture, PostgresCapture):
            await scans.note_consumed(capture, entry.layout, capture.taken(entry.upto))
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
    with anyio.move_on_after(None if connection.is_remote else _DRAIN_SECONDS):
        try:
            async with own_transaction(connection, snapshot=True):
                await open_streams([stream], connection)
                entry = await registry.get(
                    registry.capture_of(connection, stream.name), stream.name
                )
                if await connection.fetch(f"SELECT 1 FROM {entry.layout.view.sql} LIMIT 1"):
                    raise _HasRows
                await consume_streams([stream], connection)
        except _HasRows:
            pass
        except WarehouseError as error:
            if error.code not in CONFLICTS:
                raise


def _in_lock_order(streams: Iterable[StreamDef]) -> list[StreamDef]:
    return [stream for _, stream in sorted({s.name.key: s for s in streams}.items())]
