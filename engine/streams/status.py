"""Whether a stream has changes, how many, and whether it can still be trusted."""

from dataclasses import dataclass
from typing import NamedTuple

from engine.model.streams import Backlog, StreamDef, StreamMode
from engine.streams import batches, registry
from engine.streams.capture import TRIGGERS_WERE_MISSING, snapshot_fetch, table_is_gone
from engine.streams.consume import drain
from engine.streams.layout import ONCE, Layout
from engine.warehouse.connection import Connection

#: Up to this many images are netted to see if any is left. More than that count as data.
_NETTED = 1_000
#: A gate frees the space of consumed changes above this size, since they slow every later gate.
_SLOWS_A_GATE = 16 * 2**20


class Mark(NamedTuple):
    """A fingerprint of the waiting changes, which a late commit changes too."""

    size: int
    #: New images less old ones. Above 0, the view surely has rows.
    net: int
    newest: int | None
    consumed_at: int | None


@dataclass(frozen=True, slots=True)
class Status:
    layout: Layout
    backlog: Backlog
    consumed_at: int | None
    stale_reason: str | None
    #: How long the oldest change has waited, or 0 if a consumer would get nothing.
    lag: int


async def has_data(stream: StreamDef, connection: Connection, *, for_consumer: bool = True) -> bool:
    """Never false while the view has rows. Its cost depends on neither table nor backlog.

    A consumer that is told false will not run, so changes that cancel out are consumed for it.
    """
    entry = await registry.entry_of(connection, stream.name)
    [(size, net)] = await snapshot_fetch(
        connection,
        "SELECT count(*), coalesce(sum(_sign), 0)"
        f" FROM (SELECT _sign FROM {entry.capture.changes} LIMIT {_NETTED + 1}) AS some_changes",
    )
    if size > _NETTED or net > 0 or (size and entry.layout.mode is StreamMode.CDC):
        return True
    if await batches.of(entry):  # changes that seem to cancel out may be half delivered
        return True
    found = await entry.follow()
    if size and await snapshot_fetch(connection, f"SELECT 1 FROM {entry.layout.view.sql} LIMIT 1"):
        return True
    if found.shape is None and not found.behind:
        raise table_is_gone(entry.layout)
    if size and for_consumer and not connection.in_transaction:
        await drain(stream, connection)
    elif not size and not connection.in_transaction:
        await entry.capture.tidy(_SLOWS_A_GATE)
    return False


async def mark(stream: StreamDef, connection: Connection) -> Mark:
    capture = registry.capture_of(connection, stream.name)
    [row] = await snapshot_fetch(
        connection,
        "SELECT count(*), coalesce(sum(_sign), 0), max(_at),"
        f" (SELECT consumed_at FROM {capture.this_stream}) FROM {capture.changes}",
    )
    return Mark(*row)


async def status(stream: StreamDef, connection: Connection, now: int) -> Status:
    capture = registry.capture_of(connection, stream.name)
    entry = await registry.get(capture, stream.name)
    # Changes are stamped by the database's clock, which may be off from ours by more than the lag.
    [(size, oldest, clock)] = await snapshot_fetch(
        connection, f"SELECT count(*), min(_at), {capture.now} FROM {capture.changes} WHERE {ONCE}"
    )
    backlog = Backlog(size, oldest)
    found = await connection.streams.examine(capture, entry.layout)
    # Changes that cancel out only wait for a consumer to look.
    may_ask = size and found.shape and not found.behind
    waits = await has_data(stream, connection, for_consumer=False) if may_ask else bool(size)
    reason = backlog.stale_reason(stream, now) if waits else None
    if found.shape is None:
        reason = "its table no longer exists"
    elif entry.layout.interrupted or found.gap:
        reason = entry.layout.gap or found.gap or TRIGGERS_WERE_MISSING
    elif missed := await connection.streams.missed_changes(capture, entry.layout):
        reason = missed
    lag = max(clock - oldest, 0) if waits else 0
    return Status(entry.layout, backlog, entry.consumed_at, reason, lag)
