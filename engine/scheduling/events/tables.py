"""Give a table watcher its table, through a warehouse."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError, did_you_mean
from engine.model.names import TableName, quote
from engine.warehouse.connection import Connection, Table, cleaning_up
from engine.warehouse.pool import Warehouse
from watchers.base import Unwatchable, WatchError
from watchers.tables.stamps import Target
from watchers.tables.watcher import OpenTransactions
from watchers.turns import Turns

QUERY_SECONDS = 300

#: A poll that takes longer than this goes on beside the others, and holds them up no more.
_TURN_SECONDS = 1


class TableSource:
    def __init__(self, warehouse: Callable[[], Warehouse], table: TableName, column: str) -> None:
        self._warehouse = warehouse
        self._table = table
        self._column = column
        self._has_late_commits = True

    async def describe(self) -> Target:
        async with self._connect() as connection:
            table, column, kind = await self._find(connection)
            self._has_late_commits = connection.introspection.has_late_commits
            key = await connection.introspection.row_key(table)
            return Target(connection.executor.stamps, table.name.sql, quote(column), kind, key)

    async def fetch(self, sql: str) -> Sequence[Sequence[Any]]:
        async with self._connect() as connection:
            return await connection.fetch(sql)

    async def finds(self, sql: str) -> bool:
        async with self._connect() as connection:
            return await connection.introspection.has_rows(sql)

    async def open_transactions(self) -> OpenTransactions:
        try:
            warehouse = self._warehouse()
        except HeadraceError as error:
            raise WatchError(error.message) from None
        if not self._has_late_commits:
            return OpenTransactions()
        return await _relay_of(warehouse).transactions.read(self._connect)

    async def missing_index(self) -> str | None:
        """Return a warning if each poll would read the whole table."""
        async with self._connect() as connection:
            table, column, _ = await self._find(connection)

            if table.is_view or table.primary_key[:1] == (column,):
                return None
            if await connection.introspection.finds_quickly(table, column):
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
                with cleaning_up():
                    await warehouse.release(connection)


_relays: WeakKeyDictionary[Warehouse, _Relay] = WeakKeyDictionary()


def _relay_of(warehouse: Warehouse) -> _Relay:
    return _relays.get(warehouse) or _relays.setdefault(warehouse, _Relay())


class Transactions:
    """The open transactions of one warehouse. Looks that ask together share one query."""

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
                    if not self._found.notice:
                        gap = connection.introspection.transactions_gap_seconds
                        self._not_before = time.monotonic() + gap
            return self._found


async def _read(connection: Connection) -> OpenTransactions:
    try:
        rows = await connection.introspection.open_transactions()
    except ConnectionLost:
        raise
    except WarehouseError as error:
        return OpenTransactions(
            notice="It cannot see open transactions, so it misses the rows of one that lasts "
            f"longer than LOOKBACK. To mend that: {error.message}"
        )
    return OpenTransactions(frozenset(name for (name,) in rows))
