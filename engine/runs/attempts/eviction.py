"""Read an attempt's receipt, ending any transaction in which an earlier try still holds it.

That try's process may be frozen, or its connection lost without the server's knowing. Its
transaction would then keep the receipt, and all its other locks, for hours.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from engine.model.errors import WarehouseError
from engine.warehouse.connection import Connection
from engine.warehouse.pool import Warehouse
from engine.warehouse.receipts import Effects

#: A process that was killed, or that is about to commit, lets go by itself within this time.
GRACE_SECONDS = 0.5


async def claim(
    warehouse: Warehouse,
    only: Collection[str] | None,
    connection: Connection,
    key: str,
    *,
    snapshot: bool = False,
) -> Effects | None:
    """As `receipts.claim`. `only` names the sessions that may be ended; any other is waited for."""
    evicting = asyncio.create_task(_keep_evicting(warehouse, connection.session_id, key, only))
    try:
        return await connection.receipts.claim(key, snapshot=snapshot)
    finally:
        evicting.cancel()
        await asyncio.wait([evicting])


async def look(
    warehouse: Warehouse, connection: Connection, key: str, only: Collection[str] | None = None
) -> Effects | None:
    """Return what the receipt carries, or None if no try has committed."""
    if (left := await claim(warehouse, only, connection, key)) is None:
        await connection.rollback()
    return left


async def evict(warehouse: Warehouse, key: str, only: Collection[str] | None = None) -> None:
    """Free the locks of an earlier try, if the warehouse can be reached. This never fails."""
    if _can_evict(warehouse) and warehouse.definition.receipts:
        with suppress(WarehouseError):
            async with warehouse.connect() as connection:
                await look(warehouse, connection, key, only)


async def _keep_evicting(
    warehouse: Warehouse, waiter: str, key: str, only: Collection[str] | None
) -> None:
    while _can_evict(warehouse):
        await asyncio.sleep(GRACE_SECONDS)
        with suppress(WarehouseError):
            async with warehouse.connect() as other:
                rows = await other.receipts.holders(key, waiter)
                for holder in {str(session) for (session,) in rows if session} - {waiter}:
                    if only is None or holder in only:
                        await other.receipts.end(holder)


def _can_evict(warehouse: Warehouse) -> bool:
    return any(e.receipts.outlive_clients for e in warehouse.definition.possible_executors)
