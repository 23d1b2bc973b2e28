"""SQLite warehouses, through aiosqlite."""

import asyncio
import re
import sqlite3
import zlib
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

import aiosqlite
import anyio

from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.runtime.pacing import Pace
from engine.warehouse.bulk import Fetch, one_batch
from engine.warehouse.connection import Column, Connection, Table
from engine.warehouse.rows import Row, Rows

MAX_VALUE_BYTES = 64 << 20
#: A function of our connections, since SQLite has no hash. See `_checksum`.
CHECKSUM = "headrace_checksum"

# An interrupt does not end SQLite's own wait for a lock, so that wait is short and repeated.
_BUSY_SECONDS = 0.1
_RETRY_SECONDS = 0.005
_BUSY = ("SQLITE_BUSY", "SQLITE_BUSY_RECOVERY")
_BATCH_ROWS = 200
# Anything else may have changed the session: a PRAGMA, an ATTACH, a temporary table.
_LEAVES_NO_TRACE = re.compile(
    r"\s*(select|insert|update|delete|replace|with|values|begin|commit|savepoint|release)\b",
    re.IGNORECASE,
)
_COMMITS = re.compile(r"\s*(commit|end)\b", re.IGNORECASE)
_WITH = re.compile(r"\s*with\b", re.IGNORECASE)
_READS = re.compile(r"\s*(select|values|with)\b", re.IGNORECASE)
_WRITES = re.compile(
    r"\s*(with\b.*?\)\s*)?(insert|update|delete|replace)\b(?!\s*\()", re.IGNORECASE | re.DOTALL
)
_RETURNING = re.compile(r"\breturning\b", re.IGNORECASE)
_OLD_SHAPE = re.compile(
    r"values were supplied|values for \d+ columns|number of result columns|returns \d+ columns"
    r"|already exists|duplicate column name|ON CONFLICT clause does not match"
)
_T = TypeVar("_T")
#: A statement without these words cannot break out. It is spared the guard, each call to which
#: must wait for the interpreter's lock.
_NEEDS_GUARD = re.compile(
    r"\b(?:attach|vacuum|fts3_tokenizer|\w{4,11}_heap_limit|\w{4,11}_store_directory)\b",
    re.IGNORECASE,
)

_PROCESS_WIDE = ("_heap_limit", "_store_directory")


class SqliteConnection(Connection):
    """Waits for another writer for as long as the caller lets it."""

    dialect = "sqlite"

    def __init__(
        self, driver: aiosqlite.Connection, opened: sqlite3.Connection, path: Path
    ) -> None:
        super().__init__()
        self._opened = opened
        self._changes_at_reset = 0
        self._driver = driver
        self._path = path
        self._file = _identity(path)
        self._closed = False
        self._reusable = True
        self._may_hold_a_lock = False
        self._gives_up_waiting = False
        self._objection: str | None = None
        self.session_id = str(id(self))

    @classmethod
    async def open(cls, path: Path) -> Self:
        async def connect() -> Self:
            # When aiosqlite.connect fails, its thread outlives the call and may find no loop.
            opened = await asyncio.to_thread(
                sqlite3.connect,
                path,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            opened.create_function(CHECKSUM, 2, _checksum)
            return cls(await aiosqlite.Connection(lambda: opened, _BATCH_ROWS), opened, path)

        opening: asyncio.Future[Self] = asyncio.ensure_future(connect())
        try:
            return await asyncio.shield(opening)
        except sqlite3.Error as error:
            raise ConnectionLost(f"{error}: {path}") from None
        except asyncio.CancelledError:
            # A connection that nobody closes keeps the interpreter from exiting.
            with anyio.CancelScope(shield=True), suppress(sqlite3.Error):
                await (await opening).close()
            raise

    @property
    def in_transaction(self) -> bool:
        return not self._closed and self._driver.in_transaction

    @property
    def is_closed(self) -> bool:
        # Writes to a file that was deleted or replaced would be lost in silence.
        return self._closed or (not self.in_transaction and _identity(self._path) != self._file)

    async def execute(self, sql: str, *args: Any) -> int | None:
        """A write that returns rows commits at the last, and is undone if a reader has the file."""
        while True:
            alone = not self.in_transaction
            try:
                cursor = await self._start(sql, *args)
                if cursor.description is None:
                    return await self._changed(sql, cursor)
                return await self._drain(cursor, lambda row: None)
            except WarehouseError as error:
                if error.code != "SQLITE_BUSY" or not alone:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def run(self, sql: str) -> int | None:
        with self._reading(sql):
            return await self.execute(sql)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        numbered = re.sub(r"""("[^"]*"|'[^']*')|\$(\d+)""", lambda m: m[1] or f"?{m[2]}", sql)
        await self._call(lambda: self._driver.executemany(numbered, rows), again=False)

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        await self._look_over(sql)
        rows = await self._send(sql, lambda: self._driver.execute_fetchall(sql, _named(args)))
        return [tuple(row) for row in rows]

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        # Outside a transaction, a write that returns rows commits as soon as reading them stops.
        writes = _WRITES.match(sql) and _RETURNING.search(sql)
        async with self.transaction() if writes else nullcontext():
            rows = Rows(max_rows, max_bytes, previews=self.previews, outlet=self.outlet)
            with rows, self._reading(sql):
                cursor = await self._start(sql)
                if cursor.description is None:
                    return Result(rows_affected=await self._changed(sql, cursor))
                rows.columns = [column[0] for column in cursor.description]
                await self._drain(cursor, rows.add_in_thread)
                return Result(rows.columns, rows.finished(), rows_left_out=rows.left_out)

    @asynccontextmanager
    async def batches(
        self, sql: str, convert: Callable[[Row], Row]
    ) -> AsyncIterator[Callable[[], Awaitable[Sequence[Row]]]]:
        """Start a query, whose rows pass through `convert` in the connection's thread."""
        cursor = await self._start(sql)
        # aiosqlite can fetch only by a count of rows, which does not bound their size.
        in_thread = partial(self._driver._execute, one_batch, cursor._cursor)
        async with self._fetching(cursor, convert):
            yield partial(self._call, in_thread, again=False)

    @asynccontextmanager
    async def _fetching(
        self, cursor: aiosqlite.Cursor, convert: Callable[[Row], Any]
    ) -> AsyncIterator[Fetch]:
        is_open = True

        async def fetch(count: int) -> Sequence[Row]:
            nonlocal is_open
            rows = list(await self._call(lambda: cursor.fetchmany(count), again=False))
            is_open = bool(rows)
            return rows

        cursor.row_factory = lambda _, row: convert(row)  # type: ignore[assignment]
        try:
            yield fetch
        finally:
            if is_open:
                with anyio.CancelScope(shield=True), suppress(sqlite3.Error, ValueError):
                    await cursor.close()  # which lets go of the file

    async def _drain(self, cursor: aiosqlite.Cursor, take: Callable[[Row], None]) -> int:
        """Hand each row to `take` in the connection's thread, so that only one is in memory."""
        count, pace = 0, Pace()
        async with self._fetching(cursor, take) as fetch:
            while size := len(await fetch(_BATCH_ROWS)):
                count += size
                if size == _BATCH_ROWS:
                    await pace.pause()
        return count

    @contextmanager
    def _reading(self, sql: str) -> Iterator[None]:
        """Bound the values of a user's query, which SQLite makes in the service's own memory."""
        limit = MAX_VALUE_BYTES if _only_reads(sql) or _RETURNING.search(sql) else -1
        before = self._opened.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limit)
        self._opened.text_factory = lambda text: text.decode(errors="backslashreplace")
        try:
            yield
        except WarehouseError as error:
            if error.code == "SQLITE_TOOBIG" and limit > 0:
                error.message = f"on SQLite, a value in a query has at most {limit >> 20} MB."
            raise
        finally:
            if not self._closed:
                self._opened.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, before)
                self._opened.text_factory = str

    async def describe(self, table: TableName) -> Table | None:
        found = await self.fetch(
            "SELECT name, type = 'view' FROM sqlite_master"
            " WHERE name = $1 COLLATE NOCASE AND type IN ('table', 'view')",
            table.name,
        )
        if not found or (table.schema or "main").lower() not in ("main", "public"):
            return None
        [(name, is_view)] = found
        rows = await self.fetch(
            'SELECT name, type, NOT "notnull", dflt_value IS NOT NULL, hidden > 1, pk'
            " FROM pragma_table_xinfo($1) WHERE hidden <> 1 ORDER BY cid",
            name,
        )
        key = tuple(row[0] for row in sorted(rows, key=lambda row: row[5]) if row[5])
        columns = tuple(Column(row[0], row[1], *map(bool, row[2:5])) for row in rows)
        return Table(TableName(name), columns, key, bool(is_view))

    async def has_own_table(self, name: str) -> bool:
        look = "SELECT 1 FROM sqlite_master WHERE name = $1"
        return bool(await self.fetch(look, f"_headrace_{name}"))

    async def create_own_table(self, name: str, columns: str) -> None:
        sql = f"CREATE TABLE IF NOT EXISTS {self.own_table(name)} ({columns})"
        await self._send(sql, lambda: self._driver.execute(sql))

    async def configure(self, settings: Mapping[str, str]) -> None:
        """SQLite has a counterpart for none of them."""

    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        # The write lock comes first: a reader that later writes fails without waiting.
        await self._start("BEGIN IMMEDIATE")
        return await self.execute(first) if first else None

    async def commit(self, *, last: bool = False) -> None:
        await self._start("COMMIT")

    async def rollback(self) -> None:
        await self._call(self._driver.rollback)

    async def has_state(self) -> bool:
        """After a write, last_insert_rowid() and changes() are this connection's own."""
        return self._opened.total_changes != self._changes_at_reset

    async def reset(self) -> bool:
        self._changes_at_reset = self._opened.total_changes
        self.may_open = lambda path: False
        if self.in_transaction:
            await self.rollback()
        return self._reusable

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            with anyio.CancelScope(shield=True):
                await self._driver.close()

    async def interrupt(self) -> None:
        self._reusable, self._gives_up_waiting = False, True
        if not self._closed:
            await self._driver.interrupt()

    async def _send(self, sql: str, start: Callable[[], Awaitable[_T]]) -> _T:
        """Start a statement, which waits for another writer wherever that is safe.

        A write that waited while its transaction held a read lock would wait for a writer that is
        waiting for that lock.
        """
        holds = self._may_hold_a_lock and self.in_transaction
        self._may_hold_a_lock = self.in_transaction
        may_wait = not holds or bool(_COMMITS.match(sql)) or _only_reads(sql)
        return await self._call(start, again=may_wait)

    async def _look_over(self, sql: str) -> None:
        self._reusable &= bool(_LEAVES_NO_TRACE.match(sql))
        if _NEEDS_GUARD.search(sql):
            self._reusable = False
            await self._driver.set_authorizer(self._authorize)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: Any) -> int:
        if found := objection(action, first, second, self.may_open):
            self._objection = found
        return sqlite3.SQLITE_DENY if found else sqlite3.SQLITE_OK

    async def _start(self, sql: str, *args: Any) -> aiosqlite.Cursor:
        await self._look_over(sql)
        try:
            return await self._send(sql, lambda: self._driver.execute(sql, _named(args)))
        except WarehouseError as error:
            if not _OLD_SHAPE.search(error.message):
                raise
        # This refusal may come from a cached schema. Reading the real one reloads it.
        await self.fetch("SELECT 1 FROM sqlite_master LIMIT 1")
        return await self._send(sql, lambda: self._driver.execute(sql, _named(args)))

    async def _changed(self, sql: str, cursor: aiosqlite.Cursor) -> int | None:
        if _WITH.match(sql):  # the sqlite3 module counts no rows for WITH .. INSERT
            return int((await self.fetch("SELECT changes()"))[0][0])
        return cursor.rowcount if cursor.rowcount >= 0 else None

    async def _call(self, start: Callable[[], Awaitable[_T]], *, again: bool = True) -> _T:
        """Make one call in the connection's thread, again while another writer has the file."""
        self._gives_up_waiting = False
        while True:
            try:
                return await start()
            except asyncio.CancelledError:
                await self._interrupt()
                raise
            except (sqlite3.Error, ValueError, OverflowError) as error:
                code = getattr(error, "sqlite_errorname", None)
                if code not in _BUSY or not again or self._gives_up_waiting:
                    found, self._objection = self._objection, None
                    raise WarehouseError(found or str(error), code) from None
                await asyncio.sleep(_RETRY_SECONDS)

    async def _interrupt(self) -> None:
        """Stop the statement that a cancelled call left running, and wait until it has."""
        self._reusable = False
        with anyio.CancelScope(shield=True):
            idle = asyncio.ensure_future(self._driver.cursor())
            while not idle.done():  # an interrupt that comes before the statement starts is lost
                await self._driver.interrupt()
                await asyncio.wait([idle], timeout=0.01)


def _only_reads(sql: str) -> bool:
    return bool(_READS.match(sql)) and not _WRITES.match(sql)


def _checksum(values: bytes | None, separator: bytes) -> int:
    """Add up the hashes of the values, so that their order does not matter."""
    return sum(map(zlib.crc32, (values or b"").split(separator)))


def _named(args: Sequence[Any]) -> dict[str, Any]:
    """To SQLite, `$1` is a parameter named "1"."""
    return {str(number): value for number, value in enumerate(args, 1)}


def _identity(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def objection(
    action: int, first: str | None, second: str | None, may_open: Callable[[Path], bool]
) -> str | None:
    """Say what is wrong with an action that SQLite's authorizer reports, if anything is.

    SQLite runs in the service's process, so a statement could otherwise open any file that the
    service can, its state among them, or change what every connection of the process shares.
    """
    if action == sqlite3.SQLITE_ATTACH:  # VACUUM attaches its target, or else ""
        if first is None:
            return "write the file's name after ATTACH as one string."
        if first not in ("", ":memory:") and not may_open(_file(first)):
            return (
                "ATTACH and VACUUM INTO reach files outside the warehouse. That takes the admin "
                "role. Headrace's own state, and a warehouse's file that it holds locked, are "
                "closed even to it."
            )
    elif action == sqlite3.SQLITE_PRAGMA and (first or "").lower().endswith(_PROCESS_WIDE):
        return f"PRAGMA {first} would change the whole service, and not only this warehouse."
    elif action == sqlite3.SQLITE_FUNCTION and (second or "").lower() == "fts3_tokenizer":
        return "fts3_tokenizer takes addresses in the service's memory, so it is switched off."
    return None


def _file(name: str) -> Path:
    if name.startswith("file:"):
        name = unquote(urlsplit(name).path).partition("\0")[0]
    return Path(name).resolve()
