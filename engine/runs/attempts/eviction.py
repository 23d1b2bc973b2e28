"""Read an attempt's receipt, ending any transaction in which an earlier try still holds it.

That try's process may be frozen, or its connection lost without the server's knowing. Its
transaction would then keep the receipt, and all its other locks, for hours.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from engine.model.errors import WarehouseError
from engine.runs.attempts import receipts
from engine.warehouse.connection import Connection
from engine.warehouse.pool import Warehouse

#: A process that was killed, or that is about to commit, lets go by itself within this time.
GRACE_SECONDS = 0.5

# Only the transaction that inserted the same key makes an insert wait in this way. One that is
# in the middle of its COMMIT needs nothing more from its client, and is left to finish.
# Behind a pooler the waiter has no id, and is known by the key in its statement.
_HOLDER = """
    SELECT holder.pid FROM pg_stat_activity waiter
    JOIN pg_stat_activity holder ON holder.pid = ANY (pg_blocking_pids(waiter.pid))
    WHERE CASE $1::int WHEN 0 THEN position($2 IN waiter.query) > 0 ELSE waiter.pid = $1 END
    AND waiter.wait_event = 'transactionid'
    AND NOT (holder.state = 'active' AND holder.query LIKE 'COMMIT%')
"""


async def claim(
    warehouse: Warehouse,
    only: Collection[str] | None,
    connection: Connection,
    key: str,
    *,
    snapshot: bool = False,
) -> receipts.Effects | None:
    """As `receipts.claim`. `only` names the sessions that may be ended; any other is waited for."""
    evicting = asyncio.create_task(_keep_evicting(warehouse, connection.session_id, key, only))
    try:
        return await receipts.claim(connection, key, snapshot=snapshot)
    finally:
        evicting.cancel()
        await asyncio.wait([evicting])


async def look(
    warehouse: Warehouse, connection: Connection, key: str, only: Collection[str] | None = None
) -> receipts.Effects | None:
    """Return what the receipt carries, or None if no try has committed."""
    if (left := await claim(warehouse, only, connection, key)) is None:
        await connection.rollback()
    return left


async def evict(warehouse: Warehouse, key: str, only: Collection[str] | None = None) -> None:
    """Free the locks of an earlier try, if the warehouse can be reached. This never fails."""
    if warehouse.dialect != "sqlite" and warehouse.definition.receipts:
        with suppress(WarehouseError):
            async with warehouse.connect() as connection:
                await look(warehouse, connection, key, only)


async def _keep_evicting(
    warehouse: Warehouse, waiter: str, key: str, only: Collection[str] | None
) -> None:
    while warehouse.dialect != "sqlite":
        await asyncio.sleep(GRACE_SECONDS)
        with suppress(WarehouseError):
            async with warehouse.connect() as other:
                if other.dialect == "postgresql":
                    end = "SELECT pg_terminate_backend({})"
                    rows = await other.fetch(_HOLDER, int(waiter or 0), key)
                else:
                    end = "KILL {}"
                    rows = await other.fetch("SELECT IS_USED_LOCK($1)", receipts.holder_lock(key))
                for holder in {str(session) for (session,) in rows if session} - {waiter}:
                    if only is None or holder in only:
                        await other.execute(end.format(holder))
