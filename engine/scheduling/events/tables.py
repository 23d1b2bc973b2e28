"""Give a table watcher its table, through a warehouse."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from engine.model.errors import HeadraceError, did_you_mean
from engine.model.names import TableName, quote
from engine.scheduling.events.transactions import Transactions
from engine.warehouse.connection import CLEANUP_SECONDS, Connection, Table
from engine.warehouse.pool import Warehouse
from watchers.base import Unwatchable, WatchError
from watchers.tables.stamps import Target
from watchers.tables.watcher import OpenTransactions
from watchers.turns import Turns

QUERY_SECONDS = 300

#: A poll that takes longer than this goes on beside the others, and holds them up no more.
_TURN_SECONDS = 1

_LEADS_AN_INDEX = {
    "postgresql": """
        SELECT 1 FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = to_regclass($1) AND a.attname = $2
          AND pg_index_column_has_property(i.indexrelid, 1, 'orderable') IS NOT FALSE
    """,
    "mysql": """
        SELECT 1 FROM information_schema.statistics WHERE table_name = $1 AND column_name = $2
          AND table_schema = coalesce($3, DATABASE()) AND seq_in_index = 1 AND index_type = 'BTREE'
    """,
    "sqlite": """
        SELECT 1 FROM pragma_index_list($1) i, pragma_index_info(i.name) c
        WHERE c.seqno = 0 AND c.name = $2
    """,
}


class TableSource:
    def __init__(self, warehouse: Callable[[], Warehouse], table: TableName, column: str) -> None:
        self._warehouse = warehouse
        self._table = table
        self._column = column
        self._dialect = ""

    async def describe(self) -> Target:
        async with self._connect() as connection:
            table, column, kind = await self._find(connection)
            self._dialect = connection.dialect
            key = tuple(map(quote, table.primary_key))
            if connection.dialect == "sqlite" and await _has_rowid(connection, table):
                key = ("rowid",)  # any other column may hold any value
            return Target(connection.dialect, table.name.sql, quote(column), kind, key)

    async def fetch(self, sql: str) -> Sequence[Sequence[Any]]:
        async with self._connect() as connection:
            return await connection.fetch(sql)

    async def finds(self, sql: str) -> bool:
        async with self._connect() as connection:
            # Each of these is the one that its driver does in a single exchange.
            ask = connection.fetch if connection.dialect == "sqlite" else connection.execute
            return bool(await ask(sql))

    async def open_transactions(self) -> OpenTransactions:
        try:
            warehouse = self._warehouse()
        except HeadraceError as error:
            raise WatchError(error.message) from None
        if self._dialect == "sqlite":  # it has one writer, so no commit overtakes another
            return OpenTransactions()
        return await _relay_of(warehouse).transactions.read(self._connect)

    async def missing_index(self) -> str | None:
        """Return a warning if each poll would read the whole table."""
        async with self._connect() as connection:
            table, column, _ = await self._find(connection)
            name = table.name.sql if connection.dialect == "postgresql" else table.name.name
            schema = [table.name.schema] if connection.dialect == "mysql" else []
            if table.is_view or table.primary_key[:1] == (column,):
                return None
            if await connection.fetch(_LEADS_AN_INDEX[connection.dialect], name, column, *schema):
                return None
        index, indexed = (
            connection.spell(TableName(each)) for each in (f"{table.name.name}_{column}", column)
        )
        return (
            f"{self._table}.{column} has no index, so each poll reads the whole table. "
            f"Add one: CREATE INDEX {index} ON {connection.spell(table.name)} ({indexed})"
        )

    async def _find(self, connection: Connection) -> tuple[Table, str, str]:
        table = await connection.describe(self._table)
        if table is None:
            raise Unwatchable(
                f'table "{self._table}" does not exist in warehouse "{self._warehouse().name}".'
            )
        types = {column.name: column.type for column in table.columns}
        for name in (self._column, *types):
            if name in types and name.casefold() == self._column.casefold():
                return table, name, types[name]
        raise Unwatchable(
            f'table "{self._table}" has no column "{self._column}".'
            + did_you_mean(self._column, types)
        )

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Connection]:
        try:
            warehouse = self._warehouse()
            relay = _relay_of(warehouse)
            async with relay.lend(warehouse) as connection, asyncio.timeout(QUERY_SECONDS):
                yield connection
        except TimeoutError:
            raise WatchError(
                f'table "{self._table}" gave no answer in {QUERY_SECONDS} s. '
                "Is it locked, or is the column without an index?"
            ) from None
        except HeadraceError as error:
            raise WatchError(error.message) from None


class _Relay:
    """Polls of one warehouse pass a connection along, so that many do not open as many."""

    def __init__(self) -> None:
        self.transactions = Transactions()
        self._turns = Turns(_TURN_SECONDS)
        self._spare: list[Connection] = []

    @asynccontextmanager
    async def lend(self, warehouse: Warehouse) -> AsyncIterator[Connection]:
        done = []
        try:
            async with self._turns.take():
                connection = self._spare.pop() if self._spare else await warehouse.acquire()
                done.append(connection)
                yield connection
                self._spare.append(done.pop())
        finally:
            if not self._turns.waiting:
                done, self._spare = done + self._spare, []
            for connection in done:
                with anyio.move_on_after(CLEANUP_SECONDS, shield=True):
                    await warehouse.release(connection)


_relays: WeakKeyDictionary[Warehouse, _Relay] = WeakKeyDictionary()


def _relay_of(warehouse: Warehouse) -> _Relay:
    return _relays.get(warehouse) or _relays.setdefault(warehouse, _Relay())


async def _has_rowid(connection: Connection, table: Table) -> bool:
    # Only a WITHOUT ROWID table answers to its own name as an index.
    own = "SELECT 1 FROM pragma_index_info($1)"
    return not table.is_view and not await connection.fetch(own, table.name.name)
