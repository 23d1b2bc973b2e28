"""Have the server end the streams' own transactions if this process freezes or vanishes.

They hold up consumers, and some of them the application. Unlike a task's, they have no receipt by
which a successor could find them.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from engine.executors.mysql.connection import MysqlConnection
from engine.executors.postgres.connection import PostgresConnection
from engine.warehouse.connection import Connection

#: None of them waits for anything but the server, so a silence this long is no pause.
SILENCE_SECONDS = 10

_APPLICATION = "headrace upkeep"
# idle_in_transaction_session_timeout spares a session whose client fell silent between the parts
# of one statement.
_END_SILENT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = $1 AND usename = session_user AND datname = current_database()
    AND state = 'active' AND wait_event = 'ClientRead'
    AND query_start < clock_timestamp() - $2::int * interval '1 second'
"""


@asynccontextmanager
async def own_transaction(connection: Connection, *, snapshot: bool = False) -> AsyncIterator[None]:
    """As `Connection.transaction`. A user's transaction around it keeps its own limits."""
    is_outermost = not connection.in_transaction
    limit = (
        connection.setting(wait_timeout=str(SILENCE_SECONDS))
        if is_outermost and isinstance(connection, MysqlConnection)
        else nullcontext()
    )
    async with limit, connection.transaction(snapshot=snapshot):
        if is_outermost and isinstance(connection, PostgresConnection):
            await connection.execute(
                f"SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';"
                f" SET LOCAL application_name = '{_APPLICATION}'"
            )
        yield


async def end_silent(connection: Connection) -> None:
    """End those that PostgreSQL's own limit misses."""
    if connection.dialect == "postgresql":
        await connection.fetch(_END_SILENT, _APPLICATION, SILENCE_SECONDS)
