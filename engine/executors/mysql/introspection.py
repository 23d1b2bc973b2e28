"""What Headrace asks MySQL's catalog."""

import random
import re
import uuid
from collections.abc import Sequence
from typing import Any

import anyio

from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.reach import reach
from engine.executors.mysql.spelling import HERE
from engine.language.rewrites.maxcompute_tables import PARTITION_INDEX
from engine.language.syntax.lexer import Token
from engine.model.errors import WarehouseError
from engine.warehouse.connection import Connection, Table, cleaning_up
from engine.warehouse.introspection import Introspection

# A foreign key's ON DELETE fires no triggers here, so it is left out.
_CODE = """
    SELECT 'trigger', event_object_schema, event_object_table, event_object_schema = DATABASE(),
           trigger_name, CONCAT(action_timing, ' ', event_manipulation), action_statement
    FROM information_schema.triggers
    WHERE event_object_schema = {schema} AND LOWER(event_object_table) IN ({tables})
      AND LEFT(trigger_name, 10) <> '_headrace_'
    UNION ALL
    SELECT 'view', table_schema, table_name, table_schema = DATABASE(), table_name, '',
           NULLIF(view_definition, '')
    FROM information_schema.views WHERE table_schema = {schema} AND LOWER(table_name) IN ({tables})
    UNION ALL
    SELECT 'function', routine_schema, routine_name, routine_schema = DATABASE(), routine_name, '',
           routine_definition
    FROM information_schema.routines
    WHERE routine_schema = {schema} AND LOWER(routine_name) IN ({functions})
      AND (routine_definition IS NOT NULL OR sql_data_access NOT IN ('NO SQL', 'READS SQL DATA'))"""
_SCHEMAS = "SELECT schema_name FROM information_schema.schemata WHERE LOWER(schema_name) IN ({})"
_NATIVE = f"SELECT partition_expression FROM information_schema.partitions WHERE {HERE} LIMIT 1"
_INDEXED = f"""
    SELECT column_name FROM information_schema.statistics
    WHERE {HERE} AND instr(index_name, $3) = 1 ORDER BY seq_in_index
"""
_LEADS_AN_INDEX = """
    SELECT 1 FROM information_schema.statistics WHERE table_name = $1 AND column_name = $2
      AND table_schema = coalesce($3, DATABASE()) AND seq_in_index = 1 AND index_type = 'BTREE'
"""
# trx_id would not do: it changes at a transaction's first write.
_TRANSACTIONS = """
    SELECT CONCAT(trx_mysql_thread_id, ' ', trx_started) FROM information_schema.innodb_trx
    WHERE trx_mysql_thread_id <> CONNECTION_ID()
"""
_MARKED_TRANSACTIONS = """
    SELECT CONCAT(trx_mysql_thread_id, ' ', trx_started), trx_mysql_thread_id = CONNECTION_ID(),
           INSTR(trx_query, '{}') FROM information_schema.innodb_trx
"""
_MAX_LOOKS = 6


class MysqlIntrospection(Introspection):
    code_has_own_schema = True
    # InnoDB refreshes innodb_trx only once nobody has read it for a tenth of a second.
    transactions_gap_seconds = 0.11

    async def code_behind(self, tables: str, functions: str, schemas: str) -> list[tuple[Any, ...]]:
        """Each database is asked for by name, or MariaDB would open every one's tables."""
        fetch, places = self.connection.fetch, ["DATABASE()"]
        if schemas:
            places += [self.connection.literal(n) for (n,) in await fetch(_SCHEMAS.format(schemas))]
        queries = (_CODE.format(tables=tables, functions=functions, schema=s) for s in places)
        return [row for query in queries for row in await fetch(query)]

    async def partition_columns(self, table: Table) -> list[str]:
        fetch, place = self.connection.fetch, (table.name.schema, table.name.name)
        for (expression,) in await fetch(_NATIVE, *place):
            if names := re.findall("`((?:[^`]|``)+)`", expression or ""):
                return [name.replace("``", "`") for name in dict.fromkeys(names)]
        return [row[0] for row in await fetch(_INDEXED, *place, PARTITION_INDEX)]

    async def finds_quickly(self, table: Table, column: str) -> bool:
        name = table.name
        return bool(await self.connection.fetch(_LEADS_AN_INDEX, name.name, column, name.schema))

    async def open_transactions(self) -> list[tuple[Any, ...]]:
        return await self._transactions(_TRANSACTIONS)

    async def open_transactions_now(self) -> list[tuple[Any, ...]]:
        """A list that is new has this session's own transaction, with the query that asks."""
        connection, found = self.connection, []
        await connection.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        try:
            for tries in range(_MAX_LOOKS):
                if tries:
                    await anyio.sleep(self.transactions_gap_seconds * random.uniform(1, tries))
                rows = await self._transactions(_MARKED_TRANSACTIONS.format(uuid.uuid4().hex))
                found = [(name,) for name, is_own, _ in rows if not is_own]
                if any(is_own and is_marked for _, is_own, is_marked in rows):
                    break
        finally:
            with cleaning_up():
                await connection.rollback()
        return found

    async def _transactions(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return await self.connection.fetch(query)
        except WarehouseError as error:
            if "PROCESS" in error.message:
                [(account,)] = await self.connection.fetch("SELECT CURRENT_USER()")
                user, _, host = account.rpartition("@")
                error.message = f"GRANT PROCESS ON *.* TO '{user}'@'{host}'"
            raise

    def is_transaction_of(self, name: str, other: Connection) -> bool:
        """The list is of the whole server, which may also have the other warehouse."""
        ours = self.connection
        is_beside = isinstance(ours, MysqlConnection) and ours.shares_server(other)
        return is_beside and name.partition(" ")[0] == other.session_id

    async def clock_offset(self) -> float | None:
        asked = "SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())"
        return float((await self.connection.fetch(asked))[0][0])

    async def writes_without_rollback(self, tokens: Sequence[Token]) -> bool:
        return bool((await reach([tokens], self.connection)).without_rollback)
