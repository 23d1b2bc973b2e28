"""Tell table watchers which transactions are open in their database, and may yet commit rows."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from engine.model.errors import ConnectionLost, WarehouseError
from engine.warehouse.connection import Connection
from watchers.tables.watcher import OpenTransactions

# Every role may read all of this. A transaction has fixed its now() before it has written, and
# until then it has only a virtual id. A prepared one has only a real id, and a standby knows only
# the oldest of its primary's.
_POSTGRES = """
    SELECT l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.locktype = 'virtualxid' AND l.granted AND l.pid <> pg_backend_pid()
      AND a.datname = current_database() AND a.usesysid IS NOT NULL
    UNION SELECT transaction::text FROM pg_prepared_xacts WHERE database = current_database()
    UNION SELECT pg_snapshot_xmin(s)::text FROM pg_current_snapshot() s
    WHERE pg_is_in_recovery() AND pg_snapshot_xmin(s) < pg_snapshot_xmax(s)
"""
# trx_id would not do: it changes at a transaction's first write.
_MYSQL = """
    SELECT CONCAT(trx_mysql_thread_id, ' ', trx_started) FROM information_schema.innodb_trx
    WHERE trx_mysql_thread_id <> CONNECTION_ID()
"""
#: InnoDB refreshes innodb_trx only once nobody has read it for a tenth of a second.
_MYSQL_GAP_SECONDS = 0.11


class Transactions:
    """One warehouse's. Looks that ask together share one query."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._found = OpenTransactions()
        self._asked_at = self._not_before = 0.0

    async def read(
        self, connect: Callable[[], AbstractAsyncContextManager[Connection]]
    ) -> OpenTransactions:
        wanted_at = time.monotonic()
        async with self._lock:
            if self._asked_at < wanted_at:
                await asyncio.sleep(self._not_before - time.monotonic())
                async with connect() as connection:
                    asked_at = time.monotonic()
                    self._found, self._asked_at = await _read(connection), asked_at
                    if connection.dialect == "mysql" and not self._found.notice:
                        self._not_before = time.monotonic() + _MYSQL_GAP_SECONDS
            return self._found


async def _read(connection: Connection) -> OpenTransactions:
    is_mysql = connection.dialect == "mysql"
    try:
        rows = await connection.fetch(_MYSQL if is_mysql else _POSTGRES)
    except ConnectionLost:
        raise
    except WarehouseError as error:
        advice = error.message
        if is_mysql and "PROCESS" in advice:
            [(account,)] = await connection.fetch("SELECT CURRENT_USER()")
            user, _, host = account.rpartition("@")
            advice = f"GRANT PROCESS ON *.* TO '{user}'@'{host}'"
        return OpenTransactions(
            notice="It cannot see open transactions, so it misses the rows of one that lasts "
            f"longer than LOOKBACK. To mend that: {advice}"
        )
    return OpenTransactions(frozenset(name for (name,) in rows))
