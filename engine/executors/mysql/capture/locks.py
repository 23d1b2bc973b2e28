"""Lock tables on MySQL without holding up the application for long."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import anyio

from engine.executors.mysql.connection import MysqlConnection
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from engine.streams.capture import T, in_use, unless_in_use
from engine.warehouse.connection import Connection, cleaning_up

#: Writers queue behind a lock that we wait for. The server's own limit is a second at least.
_QUEUE_SECONDS = 0.3
_TRIES_WITHOUT_QUEUING = 40
_PROBE_SECONDS = 0.2


@asynccontextmanager
async def run_on_exit(connection: Connection, statement: str) -> AsyncIterator[None]:
    try:
        yield
    finally:
        with cleaning_up(), suppress(ConnectionLost):
            await connection.execute(statement)


@asynccontextmanager
async def lock_tables(session: MysqlConnection, *tables: str) -> AsyncIterator[None]:
    """Keep everyone else out of tables. The block may use no others, and no transaction.

    A session that is not patient gives up soon, and raises `in_use`.
    """
    lock = "LOCK TABLES " + ", ".join(f"{table} WRITE" for table in dict.fromkeys(tables))
    async with run_on_exit(session, "UNLOCK TABLES"):
        if session.is_patient:
            await session.execute(lock)
        elif not (session.is_mariadb and await _between_transactions(session, lock)):
            with anyio.move_on_after(_QUEUE_SECONDS) as waiting:
                await session.execute(lock)
            if waiting.cancelled_caught:
                raise in_use()
        yield


async def giving_way(
    session: MysqlConnection, table: TableName, work: Callable[[], Awaitable[T]]
) -> T:
    """Do work that reads a table at length, or raise `in_use` if DDL comes to wait for it.

    Every writer would queue behind that DDL. So would a new reader, which is how it is noticed.
    """

    async def probe() -> None:
        await anyio.sleep(_PROBE_SECONDS)
        with suppress(ConnectionLost):  # with no connection to spare, the work goes on unwatched
            async with session.another() as reader:
                reader.is_patient = False
                limit = "lock_wait_timeout = 0" if reader.is_mariadb else "max_execution_time = 300"
                await reader.execute(f"SET {limit}")
                try:
                    while True:
                        await reader.fetch(f"SELECT 1 FROM {table.sql} LIMIT 0")
                        await anyio.sleep(_PROBE_SECONDS)
                except WarehouseError:
                    working.cancel()

    with anyio.CancelScope() as working:
        probing = asyncio.ensure_future(probe())
        try:
            return await work()
        finally:
            probing.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([probing])
    raise in_use()


async def _between_transactions(session: MysqlConnection, lock: str) -> bool:
    """Lock the tables without queuing, which only MariaDB can. Say whether that worked.

    While we queue, a transaction that has read a table and goes on to write it is a deadlock, and
    the server rolls that transaction back.
    """
    for _ in range(_TRIES_WITHOUT_QUEUING):
        with unless_in_use():
            await session.execute(f"{lock} NOWAIT")
            return True
        await anyio.sleep(0.01)
    return False
