"""Receipts on PostgreSQL."""

from typing import Any

from engine.warehouse.receipts import Receipts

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
_MAY_WRITE_RECEIPTS = """
    SELECT NOT current_setting('transaction_read_only')::bool AND CASE
        WHEN n.oid IS NULL THEN has_database_privilege(current_database(), 'CREATE')
        WHEN NOT has_schema_privilege(n.oid, 'USAGE') THEN false
        WHEN c.oid IS NULL THEN has_schema_privilege(n.oid, 'CREATE')
        ELSE has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'SELECT') END
    FROM (SELECT) AS one
    LEFT JOIN pg_namespace n ON n.nspname = 'headrace'
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'receipts'
"""


class PostgresReceipts(Receipts):
    outlive_clients = True

    async def may_write(self) -> bool:
        return bool((await self.connection.fetch(_MAY_WRITE_RECEIPTS))[0][0])

    async def holders(self, key: str, waiter: str) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(_HOLDER, int(waiter or 0), key)

    async def end(self, session_id: str) -> None:
        await self.connection.execute(f"SELECT pg_terminate_backend({session_id})")
