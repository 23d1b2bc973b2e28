"""DuckDB warehouses. Each connection has a thread of its own, so the event loop never waits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.runtime.extras import install_command
from engine.warehouse.connection import Column, Connection, Table
from engine.warehouse.rows import Rows

if TYPE_CHECKING:
    from engine.executors.duckdb.session import Session

# A temporary table hides others of its name, and one in the session's schema hides one in main.
_TABLE = """
    SELECT table_name, CASE WHEN temporary THEN 'temp' ELSE schema_name END AS place, is_view, oid
    FROM (SELECT table_name, schema_name, temporary, false AS is_view, table_oid AS oid
          FROM duckdb_tables()
          UNION ALL SELECT view_name, schema_name, temporary, true, view_oid
          FROM duckdb_views() WHERE NOT internal)
    WHERE lower(table_name) = lower($1) AND CASE
        WHEN $2 = '' THEN temporary OR schema_name IN (current_schema(), 'main')
        ELSE lower(place) = $2 OR place = 'main' AND $2 IN ('public', lower(current_database())) END
    ORDER BY temporary DESC, lower(place) IN ($2, lower(current_schema())) DESC, place = 'main'
    LIMIT 1
"""
_COLUMNS = """
    SELECT column_name, lower(data_type), is_nullable,
           column_default IS NOT NULL AND NOT is_generated, is_generated
    FROM duckdb_columns() WHERE table_oid = $1 ORDER BY column_index
"""
_KEY = """
    SELECT unnest(constraint_column_names) FROM duckdb_constraints()
    WHERE table_oid = $1 AND constraint_type = 'PRIMARY KEY'
"""
_T = TypeVar("_T")


class DuckdbConnection(Connection):
    dialect = "duckdb"

    def __init__(self, session: "Session", thread: ThreadPoolExecutor) -> None:
        super().__init__()
        self.session = session
        self.session_id = session.id
        self._thread = thread
        self._closed = False
        self._turn: asyncio.Lock | None = None

    @classmethod
    async def open(cls, path: Path) -> "DuckdbConnection":
        def connect() -> DuckdbConnection:
            try:
                module = import_module("engine.executors.duckdb.session")
            except ImportError:
                raise WarehouseError(
                    f"DuckDB needs an extra: {install_command('duckdb')}"
                ) from None
            return cls(module.Session(path), thread)

        thread = ThreadPoolExecutor(1, "duckdb")
        opening = asyncio.wrap_future(thread.submit(connect))
        try:
            return await asyncio.shield(opening)
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(WarehouseError):
                await (await opening).close()  # or it would hold the file for good
            thread.shutdown(wait=False)
            raise

    @property
    def in_transaction(self) -> bool:
        return not (self._closed or self.session.database.is_broken) and self.session.in_transaction

    @property
    def is_closed(self) -> bool:
        return self._closed or not (self.in_transaction or self.session.database.is_usable)

    async def execute(self, sql: str, *args: Any) -> int | None:
        return await self.call(lambda: self._counted(self.session.own(sql, args)))

    async def run(self, sql: str) -> int | None:
        return await self.call(lambda: self._counted(self.session.users(sql, exact=False)))

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        await self.call(lambda: [self.session.own(sql, row) for row in rows])

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        def work() -> list[tuple[Any, ...]]:
            self.session.own(sql, args)
            return list(map(tuple, self.session.rows()))

        return await self.call(work)

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        def work() -> Result:
            count = self.session.users(sql, exact=True)
            if not self.session.columns:
                return Result(rows_affected=count)
            with Rows(max_rows, max_bytes, previews=self.previews, outlet=self.outlet) as rows:
                rows.columns = [name for name, _ in self.session.columns]
                for row in self.session.rows():
                    rows.add_in_thread(row)
                return Result(rows.columns, rows.finished(), rows_left_out=rows.left_out)

        if "returning" not in sql.lower():
            return await self.call(work)
        async with self.transaction():  # a write whose rows pass a limit must not stand
            return await self.call(work)

    async def describe(self, table: TableName) -> Table | None:
        for name, schema, is_view, number in await locate(self, table):
            columns = tuple(Column(*row) for row in await self.fetch(_COLUMNS, number))
            key = tuple(column for (column,) in await self.fetch(_KEY, number))
            return Table(TableName(name, schema), columns, key, is_view)
        return None

    async def has_own_table(self, name: str) -> bool:
        return bool(await locate(self, TableName(f"_headrace_{name}", "main")))

    async def create_own_table(self, name: str, columns: str) -> None:
        await self.execute(f"CREATE TABLE IF NOT EXISTS {self.own_table(name)} ({columns})")

    async def configure(self, settings: Mapping[str, str]) -> None:
        if zone := settings.get("TimeZone"):
            await self.execute("SET TimeZone = $1", zone)

    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        """Every transaction has a snapshot.

        A second insert of a key does not wait for the first, so transactions that begin with the
        same statement take turns here. No other process can have one.
        """

        def work() -> int | None:
            self.session.control("BEGIN")
            return self.session.own(first) if first else None

        if first and self._turn is None:
            turn = self.session.database.turns.setdefault(first, asyncio.Lock())
            await turn.acquire()
            self._turn = turn
        return await self.call(work)

    async def commit(self, *, last: bool = False) -> None:
        def work() -> None:
            self.session.own("SELECT 1")  # a COMMIT would roll a failed one back, and not say so
            self.session.control("COMMIT")

        await self.call(work, interruptible=False)

    async def rollback(self) -> None:
        if self.in_transaction:
            await self.call(lambda: self.session.control("ROLLBACK"), interruptible=False)

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[None]:
        """There are no savepoints, so a block that fails inside a transaction fails all of it."""
        if not self.in_transaction:
            async with super().transaction():
                yield
            return
        try:
            yield
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(WarehouseError):
                await self.execute("SELECT error('a part of the transaction has failed')")
            raise

    async def has_state(self) -> bool:
        return bool(await self.fetch("FROM duckdb_variables() LIMIT 1"))

    async def reset(self) -> bool:
        await self.call(self.session.renew, interruptible=False)
        self.notices.clear()
        return True

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.session.interrupt()
            with anyio.CancelScope(shield=True):
                await self._in_thread(self.session.close, interruptible=False)
            self._thread.shutdown(wait=False)

    async def interrupt(self) -> None:
        if not self._closed:
            self.session.interrupt()

    async def call(self, work: Callable[[], _T], *, interruptible: bool = True) -> _T:
        """Do some work with `session`, in its thread."""
        if self._closed:
            raise ConnectionLost("the connection was lost.")
        return await self._in_thread(work, interruptible=interruptible)

    async def _in_thread(self, work: Callable[[], _T], *, interruptible: bool) -> _T:
        working = asyncio.wrap_future(self._thread.submit(work))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            working.add_done_callback(lambda done: done.exception())
            with anyio.CancelScope(shield=True):
                while not working.done():  # an interrupt before the statement starts is lost
                    if interruptible and not self._closed:
                        self.session.interrupt()
                    await asyncio.wait([working], timeout=0.01)
            raise
        finally:
            if self._turn and not self.in_transaction:
                self._turn.release()
                self._turn = None

    def _counted(self, count: int | None) -> int | None:
        return sum(1 for _ in self.session.rows()) if self.session.columns else count


async def locate(connection: Connection, table: TableName) -> list[tuple[Any, ...]]:
    """Give one row or none: a table's name and schema, whether it is a view, and its number."""
    return await connection.fetch(_TABLE, table.name, (table.schema or "").lower())
