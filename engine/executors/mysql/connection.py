"""MySQL and MariaDB warehouses, through asyncmy."""

import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import anyio

from engine.executors.mysql import spelling, zones
from engine.executors.mysql.address import Address, read_address
from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError, suppress_refusal
from engine.model.names import TableName
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.runtime.extras import install_command
from engine.warehouse.connection import LOCK_TIMED_OUT, Column, Connection, Table, cleaning_up
from engine.warehouse.rows import Row, Rows

if TYPE_CHECKING:
    from engine.executors.mysql.wire import Answer, Keep, Wire

#: Whatever the server's defaults are: our tables must roll back, and compare text exactly.
TABLE_OPTIONS = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT COLLATE = utf8mb4_bin"

#: The warnings of a value that was too long, and the setting that limits it.
_LIMITS = {1260: "group_concat_max_len", 1301: "max_allowed_packet"}
# This undoes nothing, but the server warns if it could not have undone all.
_TRY_ROLLBACK = "SAVEPOINT headrace_end; ROLLBACK TO headrace_end; SHOW WARNINGS"
# A server's own sql_select_limit would cut every query short, with no error.
_SESSION = f"SET NAMES utf8mb4, autocommit = 1, completion_type = 0, sql_select_limit = {2**64 - 1}"
# Under REPEATABLE READ, INSERT .. SELECT locks the application out of the rows that it reads.
_READ_COMMITTED = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
_ALL = partial(Rows, spools=False)
_COUNTED = re.compile(r"\W*(insert|update|delete|replace|with|load|call)\b", re.IGNORECASE)
_RETURNING = re.compile(r"\breturning\b", re.IGNORECASE)
_SETS_ROLE = re.compile(r"\bset\s+role\b", re.IGNORECASE)
# Ids start afresh when the server does, so a session is known by its client's port too. Through a
# proxy that shares sessions, the id that a client was greeted with is not the server's.
_ORIGIN = """
    SELECT host FROM information_schema.processlist
    WHERE id = $1 AND id = CONNECTION_ID() AND host LIKE '%:%'
"""
_SESSION_FROM = "SELECT 1 FROM information_schema.processlist WHERE id = $1 AND host = $2"
_TABLES = "SELECT table_schema, table_name, table_type LIKE '%VIEW' FROM information_schema.tables"
_TABLE = f"{_TABLES} WHERE table_schema = $1 AND table_name = $2"
_ALIKE = f"{_TABLES} WHERE lower(table_schema) = lower($1) AND lower(table_name) = lower($2)"
_COLUMNS = """
    SELECT column_name, column_type, is_nullable = 'YES', column_default, extra
    FROM information_schema.columns WHERE table_schema = $1 AND table_name = $2
    ORDER BY ordinal_position
"""
_KEY = """
    SELECT column_name FROM information_schema.statistics
    WHERE table_schema = $1 AND table_name = $2 AND index_name = 'PRIMARY' ORDER BY seq_in_index
"""


class MysqlConnection(Connection):
    """Our own statements wait for a row's lock for as long as the caller lets them."""

    dialect = "mysql"

    def __init__(self, wire: "Wire") -> None:
        super().__init__()
        self.database = wire.address.database
        self.is_mariadb = wire.is_mariadb
        self.session_id = str(wire.id)
        #: False makes our own statements give up when the server's wait for a lock does.
        self.is_patient = True
        #: Refuses to begin again after a rollback that did not undo all.
        self.refuses_repeat = False
        #: The zone that was asked for, if its clocks have changed and its present offset stands in.
        self.unknown_zone: str | None = None
        self._offset = ""
        #: What ROW_COUNT() gave after the user's last statement, and whether it still does.
        self._row_count, self._counts_ours = 0, False
        self._wire = wire
        # A reset leaves the session in whichever database its last borrower chose.
        self._setup = f"{_SESSION}; USE {spelling.name(self.database)}"
        self._reusable = True
        self._xid: str | None = None

    @classmethod
    async def open(cls, url: str | Address) -> Self:
        try:
            from engine.executors.mysql.wire import Wire
        except ImportError:
            raise WarehouseError(
                f"MySQL and MariaDB need an extra: {install_command('mysql')}"
            ) from None
        connection = cls(await Wire.open(read_address(url) if isinstance(url, str) else url))
        try:
            # A binary log of statements refuses writes under READ COMMITTED.
            logs = "SELECT 1 FROM DUAL WHERE @@log_bin AND @@binlog_format = 'STATEMENT'"
            if not await connection.fetch(logs):
                connection._setup += f"; {_READ_COMMITTED}"
            await connection.execute(connection._setup)
            for (origin,) in await connection.fetch(_ORIGIN, connection._wire.id):
                connection.session_origin = origin
        except BaseException:
            await connection.close()
            raise
        return connection

    @asynccontextmanager
    async def another(self) -> AsyncIterator[Self]:
        """Open a second session, for what would commit this one's transaction."""
        other = await self.open(self._wire.address)
        try:
            yield other
        finally:
            await other.close()

    def shares_server(self, other: Connection) -> bool:
        if not isinstance(other, MysqlConnection):
            return False
        ours, theirs = self._wire.address.arguments, other._wire.address.arguments
        return all(ours.get(name) == theirs.get(name) for name in ("host", "port", "unix_socket"))

    @property
    def in_transaction(self) -> bool:
        return self._wire.in_transaction or bool(self._xid and not self.is_closed)

    @property
    def is_closed(self) -> bool:
        return self._wire.is_closed

    @property
    def reads_backslashes(self) -> bool:
        return self._wire.reads_backslashes

    @property
    def kept_writes(self) -> bool:
        """A rollback has left writes in a table such as MyISAM's, or would have."""
        return self._wire.kept_writes

    def take_kept_writes(self) -> bool:
        kept, self._wire.kept_writes = self._wire.kept_writes, False
        return kept

    async def try_rollback(self) -> None:
        """Bring `kept_writes` up to date with the open transaction."""
        self._wire.note((await self._wire.ask(_TRY_ROLLBACK, _ALL)).rows)

    async def execute(self, sql: str, *args: Any) -> int | None:
        return _count(sql, await self._own(sql, args))

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            await self._own(sql, row)

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        return list(map(tuple, (await self._own(sql, args, _ALL)).rows))

    async def run(self, sql: str) -> int | None:
        return _count(sql, await self._users(sql, None))

    async def query(self, sql: str, limit: int) -> Result:
        return await self._read(sql, partial(Rows, limit, spools=False))

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        keep = partial(
            Rows, max_rows, max_bytes, decode=as_shown, previews=self.previews, outlet=self.outlet
        )
        return await self._read(sql, keep)

    @asynccontextmanager
    async def unbuffered(self, sql: str) -> AsyncIterator[Callable[[], Awaitable[list[Row]]]]:
        """It fails at the end if a value was cut short, of which the server only warns."""

        async def next_batch() -> list[Row]:
            rows = await fetch()
            if not rows and self._wire.has_warnings:
                for _, code, message in (await self._wire.ask("SHOW WARNINGS", _ALL)).rows:
                    if setting := _LIMITS.get(code):
                        raise WarehouseError(
                            f"the server cut a value short at its {setting}: {message}"
                        )
            return rows

        async with self._wire.unbuffered(sql) as fetch:
            yield next_batch

    async def result_columns(self, sql: str) -> list[tuple[str, str]]:
        return await self._wire.result_columns(sql)

    async def _read(self, sql: str, keep: Callable[[], Rows]) -> Result:
        writes = _COUNTED.match(sql) and _RETURNING.search(sql)
        async with self.transaction() if writes else nullcontext():
            answer = await self._users(sql, keep)
        if answer.columns:
            return Result(answer.columns, answer.rows, rows_left_out=answer.rows_left_out)
        return Result(rows_affected=_count(sql, answer))

    async def describe(self, table: TableName) -> Table | None:
        """An unquoted name has been folded to lower case, but here most servers keep the case."""
        schema = self.database if table.schema in (None, "public") else table.schema
        found = await self.fetch(_TABLE, schema, table.name)
        if not found:
            alike = await self.fetch(_ALIKE, schema, table.name)
            found = [row for row in alike if row[0] == schema or table.schema == row[0].lower()]
        if len(found) != 1:
            return None
        [(schema, name, is_view)] = found
        columns = tuple(self._column(*row) for row in await self.fetch(_COLUMNS, schema, name))
        key = tuple(column for (column,) in await self.fetch(_KEY, schema, name))
        return Table(self.placed(TableName(name, schema)), columns, key, bool(is_view))

    def placed(self, table: TableName) -> TableName:
        """Leave out the warehouse's own database, so that what we store survives a restore."""
        return TableName(table.name) if table.schema in ("public", self.database) else table

    async def has_own_table(self, name: str) -> bool:
        return bool(await self.fetch(_TABLE, self.database, f"_headrace_{name}"))

    async def create_own_table(self, name: str, columns: str) -> None:
        if not await self.has_own_table(name):
            async with self.another() if self.in_transaction else nullcontext(self) as maker:
                table = self.own_table(name)
                await maker.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} ({columns}) {TABLE_OPTIONS}"
                )

    async def configure(self, settings: Mapping[str, str]) -> None:
        if not (zone := settings.get("TimeZone")):
            return
        with suppress_refusal():
            await self.execute("SET time_zone = $1", zone)
            return
        has_changed = zones.clock_changes(zone)
        if has_changed and await self.fetch(zones.is_system_zone(zone)):
            await self.execute("SET time_zone = 'SYSTEM'")
            return
        self.unknown_zone, self._offset = zone if has_changed else None, ""
        await self._follow_clocks(zone)

    async def _follow_clocks(self, zone: str) -> None:
        if (offset := zones.present_offset(zone)) != self._offset:
            await self.execute("SET time_zone = $1", offset)
            self._offset = offset

    @asynccontextmanager
    async def setting(self, **values: str) -> AsyncIterator[None]:
        """Give session variables the values of SQL expressions, for the length of a block."""
        [before] = await self.fetch("SELECT " + ", ".join(f"@@session.{name}" for name in values))
        await self._set(values)
        try:
            yield
        finally:
            self._reusable, reusable = False, self._reusable
            with cleaning_up(), suppress(ConnectionLost):
                await self._set(dict(zip(values, map(spelling.literal, before), strict=True)))
                self._reusable = reusable

    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        """A snapshot would not hold for statements that write, so streams do without one."""
        if self.refuses_repeat and self.kept_writes:
            raise HeadraceError("its transaction was rolled back, as after a deadlock.")
        begin = "START TRANSACTION"
        if self.forbids_commits:
            # In an XA transaction, whatever would commit is refused. It is never prepared.
            self._xid = f"'headrace-{uuid.uuid4().hex}'"
            begin = f"XA START {self._xid}"
            if not self.is_mariadb:  # or else it would refuse temporary tables too
                begin = f"SET autocommit = 1 /*!80029 , xa_detach_on_prepare = OFF */; {begin}"
        if first is None:
            await self._wire.ask(begin)
            return None
        try:
            return (await self._wire.ask(f"{begin}; {spelling.from_standard(first, ())}")).count
        except WarehouseError as error:
            if error.code != LOCK_TIMED_OUT:
                raise
        return (await self._own(first, ())).count

    async def commit(self, *, last: bool = False) -> None:
        xid = self._xid
        commit = f"XA END {xid}; XA COMMIT {xid} ONE PHASE" if xid else "COMMIT"
        if self.refuses_repeat and self._wire.in_transaction:
            commit = f"{_TRY_ROLLBACK}; {commit}"
        self._wire.note((await self._wire.ask(commit, _ALL)).rows)
        self._xid = None

    async def rollback(self) -> None:
        xid, self._xid = self._xid, None
        if xid:
            for step in ("END", "ROLLBACK"):  # a deadlock or a failed commit may have done either
                with suppress(WarehouseError):
                    await self._warnings(await self._wire.ask(f"XA {step} {xid}"))
        await self._warnings(await self._wire.ask("ROLLBACK"))

    async def has_state(self) -> bool:
        """The server lists no session's variables, locks or temporary tables for every login."""
        return await self.fetch("SELECT LAST_INSERT_ID()") != [(0,)]

    async def reset(self) -> bool:
        if self.in_transaction:
            await self.rollback()
        if not self._reusable or self._wire.was_interrupted:
            return False
        await self._wire.reset()
        await self._wire.ask(self._setup)
        self.forbids_commits = self.refuses_repeat = False
        self._wire.kept_writes = self._counts_ours = False
        self.unknown_zone = None
        self._offset, self._row_count = "", 0
        self.notices.clear()
        return True

    async def close(self) -> None:
        await self._wire.leave()

    async def interrupt(self) -> None:
        await self._wire.kill_query()

    async def end_session(self, session_id: str, origin: str) -> None:
        if await self.fetch(_SESSION_FROM, int(session_id), origin):
            await self.execute(f"KILL {int(session_id)}")

    async def _set(self, values: Mapping[str, str]) -> None:
        await self.execute("SET " + ", ".join(f"@@session.{k} = {v}" for k, v in values.items()))

    async def _own(self, sql: str, args: Sequence[Any], keep: "Keep" = None) -> "Answer":
        text, was_open = spelling.from_standard(sql, args), self._wire.in_transaction
        self._counts_ours = True
        while True:
            try:
                return await self._wire.ask(text, keep)
            except WarehouseError as error:
                # With innodb_rollback_on_timeout, more than the statement is undone.
                intact = self._wire.in_transaction == was_open
                if not (error.code == LOCK_TIMED_OUT and self.is_patient and intact):
                    raise
            await anyio.sleep(0.05)

    async def _users(self, sql: str, keep: "Keep") -> "Answer":
        self._reusable &= not _SETS_ROLE.search(sql)  # a reset keeps the role
        if self.unknown_zone:
            await self._follow_clocks(self.unknown_zone)
        if self._counts_ours:
            sql = spelling.with_row_count(sql, self._row_count)
        answer = await self._wire.ask(sql, keep)
        self._row_count = -1 if answer.columns else answer.count
        self._counts_ours = bool(answer.warnings)
        said = await self._warnings(answer)
        self.notices += [f"{level.upper()}: {message}" for level, _, message in said]
        return answer

    async def _warnings(self, answer: "Answer") -> Sequence[Row]:
        if not answer.warnings:
            return ()
        said = (await self._wire.ask("SHOW WARNINGS LIMIT 100", _ALL)).rows
        self._wire.note(said)
        return said

    def _column(self, name: str, kind: str, nullable: int, default: Any, extra: str) -> Column:
        # MariaDB quotes a default that is text, and spells a missing one NULL.
        has_default = default is not None and not (self.is_mariadb and default == "NULL")
        generated = " GENERATED" in extra.upper()
        has_default |= "auto_increment" in extra.lower()
        return Column(name, kind, bool(nullable), has_default, generated, "INVISIBLE" in extra)


def direct(connection: Connection, what: str) -> MysqlConnection:
    """Refuse a connection that is relayed through a worker."""
    if not isinstance(connection, MysqlConnection):
        raise HeadraceError(f"on MySQL, {what} needs the warehouse's URL in this service's config.")
    return connection


def as_shown(row: Row) -> Row:
    """A TIME that is no time of day is spelled as the mysql client does: -838:59:59."""
    return tuple([as_clock(value) if type(value) is timedelta else value for value in row])


def as_clock(span: timedelta) -> str:
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' if span < timedelta() else ''}{hours:02}:{str(rest).partition(':')[2]}"


def _count(sql: str, answer: "Answer") -> int | None:
    """The server counts 0 rows for statements that have nothing to do with rows."""
    return answer.count if answer.count or answer.columns or _COUNTED.match(sql) else None
