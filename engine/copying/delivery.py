"""Take a stream's changes to another warehouse exactly once.

The source marks a batch and commits. The target commits the rows with the batch's id. The source
then drops the batch. Whoever finds a batch still marked asks the target whether it has it.

The target's row for the stream is locked first, and the stream second. With both held, no
transaction that might yet deliver the batch is open, so the target's answer is final.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import TypeVar

import anyio

from engine.copying.stream_columns import Seen
from engine.loading.record.record import sha256
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.streams import StreamDef
from engine.streams import batches, registry
from engine.streams.batches import Batch
from engine.streams.capture import TRIGGERS_WERE_MISSING, table_is_gone
from engine.streams.consume import consume_streams
from engine.streams.layout import SEED
from engine.streams.registry import Entry
from engine.warehouse.connection import CONFLICTS, Connection

TABLE = "copied_batches"

# turns  how often the row was held. An update that changes nothing may not hold a row.
# seen   the batches' columns, as `stream_columns` notes them
_COLUMNS = "id VARCHAR(64) PRIMARY KEY, batch VARCHAR(32), turns BIGINT NOT NULL, seen TEXT"
_MAX_TRIES = 20
#: Whoever holds the target's row for longer is another copy, which settles the batch itself.
_LOCK_SECONDS = 2
_T = TypeVar("_T")

#: Lends a connection to a warehouse.
Connect = Callable[[str], AbstractAsyncContextManager[Connection]]


@dataclass(frozen=True, slots=True)
class Marked:
    entry: Entry
    batch: Batch
    #: It has a row for each row of the table.
    is_whole: bool
    has_deletes: bool


class Receipt:
    """The target's row that names the last batch which it took from one stream."""

    def __init__(self, target: Connection, entry: Entry) -> None:
        self._target = target
        self._id = sha256(f"{entry.layout.service} {entry.capture.id}")
        self._table = target.own_table(TABLE)
        #: Where writers do not wait, two can insert the row, and one fails only at its commit.
        self.is_exclusive = False

    async def lock(self) -> None:
        was_there = await hold(self._target, self._id)
        self.is_exclusive = was_there or not self._target.executor.is_optimistic

    async def last(self, *, is_locked: bool = True) -> str:
        latest = self._target.records.latest * is_locked
        query = f"SELECT batch FROM {self._table} WHERE id = $1{latest}"
        return "".join(batch or "" for (batch,) in await self._target.fetch(query, self._id))

    async def seen(self) -> Seen:
        where = f"WHERE id = $1{self._target.records.latest}"
        [(seen,)] = await self._target.fetch(f"SELECT seen FROM {self._table} {where}", self._id)
        return {name: tuple(each) for name, each in json.loads(seen or "{}").items()}

    async def note(self, seen: Seen) -> None:
        text = json.dumps(seen, separators=(",", ":"), ensure_ascii=False)
        change = f"UPDATE {self._table} SET seen = $1 WHERE id = $2"
        await self._target.execute(change, text, self._id)

    async def record(self, batch: Batch) -> None:
        change = f"UPDATE {self._table} SET batch = $1 WHERE id = $2"
        await self._target.execute(change, batch.id, self._id)


async def hold(target: Connection, name: str) -> bool:
    """Wait until no other transaction holds a name, and hold it until this one ends.

    Say whether it has been held before.
    """
    table = target.own_table(TABLE)
    await target.create_own_table(TABLE, _COLUMNS)
    if await target.execute(f"UPDATE {table} SET turns = turns + 1 WHERE id = $1", name):
        return True
    upsert = target.syntax.upsert("id", ["id"])
    await target.execute(f"INSERT INTO {table} VALUES ($1, NULL, 1, NULL) {upsert}", name)
    return False


async def mark(
    stream: StreamDef,
    source: Connection,
    warehouse: str,
    receipt: Receipt,
    held: Batch | None,
) -> Marked:
    """Settle any earlier batch, and mark the next. The target's row must be locked.

    `held` is a batch that the target's open transaction has already taken, and so takes again.
    """

    def is_ours(batch: Batch) -> bool:
        """No other transaction can deliver it now."""
        return receipt.is_exclusive and batch.target.casefold() == warehouse.casefold()

    async def work(missed: str | None) -> Marked:
        entry = await registry.hold(registry.capture_of(source, stream.name), stream.name)
        capture, batch, last = entry.capture, await batches.of(entry), await receipt.last()
        if batch and batch.id != last and not is_ours(batch):
            raise batches.on_its_way(entry, batch)
        if batch and not (batch == held and batch.id == last):
            await _resolve(stream, entry, is_delivered=batch.id == last)
            entry, batch = await registry.get(capture, stream.name), None
        if batch is None:
            batch = await batches.mark(entry, warehouse)
            entry = await registry.get(capture, stream.name)
        # This comes after the mark, or a change from after an ALTER could be in the batch.
        found = await entry.survey()
        if found.behind:
            raise WarehouseError(f'the table of stream "{stream.name}" keeps changing.', "40001")
        if found.shape is None:
            raise table_is_gone(entry.layout)
        if entry.layout.interrupted or found.gap or missed:
            raise Stale(entry.layout.gap or found.gap or missed or TRIGGERS_WERE_MISSING)
        has_deletes = await capture.has_images("_sign < 0")
        is_whole = entry.consumed_at is None and await capture.has_images(f"_cause = {SEED}")
        return Marked(entry, batch, is_whole, has_deletes)

    async def followed() -> Marked:
        entry = await registry.entry_of(source, stream.name)
        if (earlier := await batches.of(entry)) and is_ours(earlier):
            await source.streams.end_showing(earlier.id)
        await entry.follow()
        missed = await source.streams.missed_changes(entry.capture, entry.layout)
        async with source.streams.own_transaction(snapshot=True):
            return await work(missed)

    return await _despite_conflicts(followed)


class Stale(HeadraceError):
    """Changes may be missing from a stream. The message is the reason."""


async def settle(stream: StreamDef, connect: Connect) -> None:
    """Drop a stream's batch if its target has it, and otherwise let its changes wait again.

    If that cannot be done now, the next copy does it.
    """
    with suppress(HeadraceError):
        async with connect(stream.warehouse) as source:
            entry = await registry.entry_of(source, stream.name)
            if (batch := await batches.of(entry)) is None:
                return
            async with connect(batch.target) as target:
                is_delivered = await _has_arrived(target, entry, batch)
            if is_delivered is not None:
                await source.streams.end_showing(batch.id)
                await _despite_conflicts(lambda: _settle(stream, source, batch, is_delivered))


async def _has_arrived(target: Connection, entry: Entry, batch: Batch) -> bool | None:
    """Only the transaction that marked a batch delivers it, and it held the lock before that."""
    receipt = Receipt(target, entry)
    if await target.has_own_table(TABLE) and await receipt.last(is_locked=False) == batch.id:
        return True
    # No receipt would lead a successor to this transaction, so the server must end it if need be.
    transaction = target.streams.own_transaction if target.executor.streams else target.transaction
    with anyio.move_on_after(_LOCK_SECONDS):
        async with transaction():
            await receipt.lock()
            return await receipt.last() == batch.id
    return None


async def _settle(stream: StreamDef, source: Connection, batch: Batch, is_delivered: bool) -> None:
    async with source.streams.own_transaction(snapshot=True):
        entry = await registry.hold(registry.capture_of(source, stream.name), stream.name)
        if await batches.of(entry) == batch:
            await _resolve(stream, entry, is_delivered=is_delivered)


async def _resolve(stream: StreamDef, entry: Entry, *, is_delivered: bool) -> None:
    if is_delivered:
        await entry.capture.open_marked()
        await consume_streams([stream], entry.capture.connection)
    await batches.forget(entry)


async def _despite_conflicts(work: Callable[[], Awaitable[_T]]) -> _T:
    for _ in range(1, _MAX_TRIES):
        try:
            return await work()
        except WarehouseError as error:
            if error.code not in CONFLICTS:
                raise
    return await work()
