"""PostgreSQL warehouses, through asyncpg."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import anyio
import asyncpg

from engine.executors.postgres.session_state import HAS_STATE
from engine.executors.postgres.tap import (
    Description,
    Discard,
    FirstStatuses,
    Receiver,
    Tap,
    TextRows,
)
from engine.model.errors import ConnectionLost, WarehouseError, is_closed_socket, suppress_refusal
from engine.model.names import TableName, quote
from engine.model.results import MAX_RESULT_BYTES, Result
from engine.runtime.keepalives import Keepalives
from engine.runtime.pump import Put
from engine.store.postgres.connecting import Driver, connect, own_session, transport_of
from engine.warehouse.connection import (
    Column,
    Connection,
    NotReached,
    Table,
    cleaning_up,
    too_many_rows,
)
from engine.warehouse.rows import Rows

# DISCARD ALL in pieces, since it cannot share a round trip with COMMIT.
_RESET = (
    "SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; "
    "DEALLOCATE ALL; DISCARD TEMP; DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"
)
# Without the first, a killed client's statement runs on to its end. Without the others, the
# transaction of a client whose machine has gone keeps its locks for two hours.
_WATCH_CLIENT = {
    "client_connection_check_interval": 500,
    "tcp_keepalives_idle": Keepalives().idle,
    "tcp_keepalives_interval": Keepalives().interval,
    "tcp_keepalives_count": Keepalives().count,
}
_UNSET = "SELECT name FROM pg_catalog.pg_settings WHERE name = ANY ($1) AND source = 'default'"
_STARTED = "extract(epoch FROM backend_start)::text"
_ORIGIN = f"SELECT {_STARTED} FROM pg_catalog.pg_stat_activity WHERE pid = pg_backend_pid()"
# One that is in the middle of its COMMIT needs nothing more from its client.
_END_SESSION = f"""
    SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
    WHERE pid = $1 AND {_STARTED} = $2 AND NOT (state = 'active' AND query LIKE 'COMMIT%')
"""
_ALIVE_SECONDS = 0.02
_OWN_TABLES_LOCK = 0x6865616472616365  # "headrace"
_MAY_GIVE_ROWS = re.compile(
    r"[\s(]*(select|with|values|table|insert|update|delete|merge|copy|execute|explain)\b", re.I
)
_COPY_OUT = re.compile(r"\s*copy\b.*\bto\s+stdout\b", re.I | re.DOTALL)
_DISCARD = Discard()
_ARRAY_ELEMENTS = """
    SELECT e.typarray, CASE e.typbasetype WHEN 0 THEN e.oid ELSE e.typbasetype END
    FROM pg_catalog.pg_type a JOIN pg_catalog.pg_type e ON e.oid = a.typelem
    WHERE {} AND e.typarray = a.oid AND e.typdelim = ','
"""
_DESCRIBE = """
    SELECT n.nspname, c.relname, c.relkind IN ('v', 'm'), a.attname,
           format_type(a.atttypid, a.atttypmod), NOT a.attnotnull,
           a.atthasdef OR a.attidentity <> '', a.attgenerated <> '',
           array_position(i.indkey[:i.indnkeyatts - 1], a.attnum)
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
    WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    ORDER BY a.attnum
"""


class PostgresConnection(Connection):
    dialect = "postgresql"

    def __init__(self, driver: Driver) -> None:
        super().__init__()
        self._driver = driver
        self._tap = Tap(transport_of(driver))
        self._clean = self._was_cancelled = False
        self._reset = _RESET
        self._committed_at = -math.inf
        self._is_standby = getattr(driver.get_settings(), "in_hot_standby", "") == "on"
        driver.add_log_listener(self._heard)

    @staticmethod
    async def open(url: str) -> "PostgresConnection":
        from engine.executors.postgres.pooled import PooledConnection  # a subclass of this

        # No statement cache: it breaks on a schema change, and behind a pooler.
        driver = await connect(url, statement_cache_size=0)
        try:
            if (pid := await own_session(driver, url)) is None:
                return PooledConnection(driver)
            connection = PostgresConnection(driver)
            connection.session_id = str(pid)
            await connection._watch_client()
            await connection._learn_origin()
        except BaseException:
            driver.terminate()
            raise
        return connection

    async def _watch_client(self) -> None:
        """Set what the server has no value of its own for. On Windows it refuses some."""
        for (name,) in await self.fetch(_UNSET, list(_WATCH_CLIENT)):
            setting = f"SET {name} = {_WATCH_CLIENT[name]}"
            with suppress_refusal():
                await self.execute(setting)
                self._reset += f"; {setting}"
        self.notices.clear()

    async def _learn_origin(self) -> None:
        with suppress_refusal():  # some servers keep pg_stat_activity from ordinary roles
            [(origin,)] = await self.fetch(_ORIGIN)
            self.session_origin = origin or ""

    @property
    def in_transaction(self) -> bool:
        return not self.is_closed and self._driver.is_in_transaction()

    @property
    def is_closed(self) -> bool:
        return self._driver.is_closed()

    async def execute(self, sql: str, *args: Any) -> int | None:
        with self._speaking(None if args else _DISCARD):
            return _count(await self._driver.execute(sql, *args))

    async def run(self, sql: str) -> int | None:
        if _COPY_OUT.match(sql):
            raise WarehouseError("in a task, the rows of COPY .. TO STDOUT would go nowhere.")
        return await self.execute(sql)

    async def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._speaking():
            await self._driver.executemany(sql, rows)

    async def fetch(self, sql: str, *args: Any) -> list[tuple[Any, ...]]:
        with self._speaking():
            return [tuple(row) for row in await self._driver.fetch(sql, *args)]

    async def query(self, sql: str, limit: int) -> Result:
        if not _MAY_GIVE_ROWS.match(sql):  # it may be one that no transaction can hold
            return await self.show(sql, limit)
        # A cursor bounds the memory that a large result takes, and lives in a transaction.
        async with nullcontext() if self.in_transaction else self.transaction():
            with self._speaking():
                prepared = await self._driver.prepare(sql, name="")
                columns = [attribute.name for attribute in prepared.get_attributes()]
                if not columns:
                    await prepared.fetch()
                    status = prepared.get_statusmsg() or ""
                    return Result(message=status, rows_affected=_count(status))
                try:
                    rows = await (await self._driver.cursor(sql)).fetch(limit + 1)
                except (ValueError, OverflowError) as error:
                    raise WarehouseError(f"a value is out of range: {error}.") from None
            if len(rows) > limit:
                raise too_many_rows(limit)
        return Result(columns, list(map(tuple, rows)))

    async def show(self, sql: str, max_rows: int, max_bytes: int = MAX_RESULT_BYTES) -> Result:
        if self._was_cancelled:  # its rows may still be arriving
            await self._wait_until_idle()
        undoable = not self.in_transaction and _MAY_GIVE_ROWS.match(sql)
        async with self.transaction() if undoable else nullcontext():
            with Rows(max_rows, max_bytes, previews=self.previews, outlet=self.outlet) as rows:
                # Rows that leave early cannot wait for their types to be looked up afterwards.
                arrays = await self.fetch(_ARRAY_ELEMENTS.format("true")) if self.outlet else []
                encoding = self._driver.get_settings().get_text_codec().name
                with anyio.CancelScope() as scope:
                    receiver = TextRows(rows, encoding, scope.cancel, dict(arrays))
                    with self._speaking(receiver):
                        status = await self._driver.execute(sql)
                if receiver.failure:
                    # Whether or not the cancel came in time, an open transaction must now fail.
                    await self._wait_until_idle("SELECT 1 / 0")
                    raise receiver.failure
                if not arrays and (unknown := ", ".join(map(str, receiver.unknown_types))):
                    arrays = await self.fetch(_ARRAY_ELEMENTS.format(f"a.oid IN ({unknown})"))
                    receiver.learn_arrays(dict(arrays))
        if receiver.columns:
            return Result(receiver.columns, rows.finished(), rows_left_out=rows.left_out)
        return Result(message=status, rows_affected=_count(status))

    async def copy_in(
        self, table: TableName, columns: Sequence[str], data: AsyncIterable[bytes], **options: Any
    ) -> int:
        """Stream bytes to COPY FROM STDIN; `options` are asyncpg's, such as `format="csv"`."""

        async def while_open() -> AsyncIterator[bytes]:
            async for chunk in data:
                if self.is_closed:  # asyncpg would go on to the end
                    raise ConnectionLost("the connection was lost.")
                yield chunk

        options |= {"schema_name": table.schema, "columns": list(columns), "source": while_open()}
        with self._speaking():
            status = await self._driver.copy_to_table(table.name, **options)
        return _count(status) or 0

    async def copy_out(self, query: str, put: Put[bytes], **options: Any) -> None:
        """Hand the bytes of COPY TO STDOUT to `put`, in whole rows. A transaction must be open."""
        putting, is_wanted = anyio.CancelScope(), True

        async def take(chunk: bytes) -> None:
            nonlocal putting
            if is_wanted:
                with anyio.CancelScope() as putting:
                    await put(chunk)

        async def copy() -> None:
            with self._speaking():
                await self._driver.copy_from_query(f"{query}\n", output=take, **options)

        # asyncpg loses its place if it is cancelled between two chunks, so the server is asked to
        # stop, and what it had already sent is dropped.
        self._tap.bypass(True)
        copying = asyncio.create_task(copy())
        copying.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.shield(copying)
        finally:
            is_wanted = False
            putting.cancel()
            try:
                with cleaning_up(), suppress(OSError):
                    while not copying.done():
                        await self.interrupt()
                        await asyncio.wait([copying], timeout=0.25)
            finally:
                if copying.cancel():
                    self._driver.terminate()
                self._tap.bypass(False)

    async def result_columns(self, query: str) -> list[tuple[str, int, int]]:
        """Describe a query's columns without running it. A transaction must be open."""
        described = Description(self._driver.get_settings().get_text_codec().name)
        with self._speaking(described):
            await self._driver.execute(f"SELECT * FROM ({query}\n) AS source LIMIT 0")
        return described.columns

    async def describe(self, table: TableName) -> Table | None:
        rows = await self.fetch(_DESCRIBE, table.sql)
        if not rows:
            return None
        key = sorted((row[8], row[3]) for row in rows if row[8] is not None)
        return Table(
            TableName(rows[0][1], rows[0][0]),
            tuple(Column(*row[3:8]) for row in rows),
            tuple(name for _, name in key),
            is_view=rows[0][2],
        )

    async def has_own_table(self, name: str) -> bool:
        look = "SELECT 1 FROM pg_tables WHERE schemaname = 'headrace' AND tablename = $1"
        return bool(await self.fetch(look, name))

    async def create_own_table(self, name: str, columns: str) -> None:
        table = self.own_table(name)
        # Looking first spares a role that may use the schema but may not create things.
        if await self.has_own_table(name):
            return
        said = len(self.notices)
        async with self.transaction():
            await self.execute(f"SELECT pg_advisory_xact_lock({_OWN_TABLES_LOCK})")
            # to_regnamespace would answer from a cache that the wait has left stale.
            if not await self.fetch("SELECT 1 FROM pg_namespace WHERE nspname = 'headrace'"):
                await self.execute("CREATE SCHEMA IF NOT EXISTS headrace")
            await self.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        del self.notices[said:]

    async def configure(self, settings: Mapping[str, str]) -> None:
        if settings:
            await self.execute(
                "; ".join(f"SET {quote(k)} = {self.literal(v)}" for k, v in settings.items())
            )

    async def begin(self, *, snapshot: bool = False, first: str | None = None) -> int | None:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ" if snapshot else "BEGIN"
        return await self.execute(f"{begin}; {first}" if first else begin)

    async def commit(self, *, last: bool = False) -> None:
        await self.execute(f"COMMIT; {self._reset}" if last else "COMMIT")
        self._clean = last
        self._committed_at = time.monotonic()

    @property
    def can_commit_at_once(self) -> bool:
        """Only while it is known to be alive. One that died while idle must fail at BEGIN."""
        return not self.is_pooled and time.monotonic() - self._committed_at < _ALIVE_SECONDS

    async def commit_at_once(self, first: str, sql: str) -> int | None:
        before, statuses = f"BEGIN; {first}; ", FirstStatuses(3)
        try:
            with self._speaking(statuses):
                await self._driver.execute(f"{before}{sql}\n; COMMIT; {self._reset}")
        except WarehouseError as error:
            if len(statuses.seen) < 2 and not isinstance(error, ConnectionLost):
                raise NotReached(error.message) from None
            error.offset = error.offset and error.offset - len(before)
            raise
        self._clean, self._committed_at = True, time.monotonic()
        return _count(statuses.seen[2])

    async def rollback(self) -> None:
        if not self.in_transaction:
            await self.execute("SELECT")  # asyncpg holds it back until a cancelled one has ended
        if self.in_transaction:  # a cancelled BEGIN may have opened one all the same
            await self.execute("ROLLBACK")

    async def has_state(self) -> bool:
        ours = [*_WATCH_CLIENT, "jit"]  # asyncpg sets it when it looks a type up
        return bool(await self.fetch(f"{HAS_STATE} LIMIT 1", ours))

    async def reset(self) -> bool:
        if not self._clean:
            if self.in_transaction or self._was_cancelled:
                await self.rollback()
            await self.execute(self._reset)
            self._clean = True
        self.notices.clear()
        return True

    async def close(self) -> None:
        self._driver.terminate()

    async def interrupt(self) -> None:
        # asyncpg has no public way to send a cancel request and go on waiting for the answer.
        sent = asyncio.get_running_loop().create_future()
        await self._driver._cancel(sent)  # type: ignore[attr-defined]

    async def end_session(self, session_id: str, origin: str) -> None:
        await self.fetch(_END_SESSION, int(session_id), origin)

    async def _wait_until_idle(self, sql: str = "SELECT") -> None:
        """asyncpg holds any statement back until a cancelled one has ended."""
        with self._speaking(_DISCARD), suppress(asyncpg.PostgresError):
            await self._driver.execute(sql)

    def _heard(self, _: object, message: asyncpg.PostgresLogMessage) -> None:
        fields = message.as_dict()
        self._note(f"{fields.get('severity')}: {fields.get('message')}")

    @contextmanager
    def _speaking(self, receiver: Receiver | None = None) -> Iterator[None]:
        """Say who gets a statement's rows, by default the driver, and make its errors ours."""
        self._clean = self._was_cancelled = False
        self._tap.receiver = receiver
        try:
            yield
        except asyncio.CancelledError:
            self._was_cancelled = True
            raise
        except asyncpg.PostgresError as error:
            raise self._explained(_translate(error)) from None
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if self.is_closed or isinstance(error, OSError):
                raise self._explained(ConnectionLost(f"the connection was lost: {error}")) from None
            raise WarehouseError(str(error)) from None
        except RuntimeError as error:
            if not is_closed_socket(error):
                raise
            self._driver.terminate()
            raise ConnectionLost("the connection was lost.") from None
        finally:
            if receiver:
                self._tap.receiver = _DISCARD

    def _explained(self, error: WarehouseError) -> WarehouseError:
        """A server that is in the middle of sending rows cannot say why it closes the session."""
        if self._is_standby and isinstance(error, ConnectionLost):
            error.message += "\nHINT: A standby ends a session that is in conflict with recovery."
        return error


def _translate(error: asyncpg.PostgresError) -> WarehouseError:
    fields = error.as_dict()
    code = fields.get("sqlstate", "")
    lines = [fields.get("message") or str(error)]
    lines += [
        f"{key.upper()}: {fields[key]}" for key in ("detail", "hint", "context") if key in fields
    ]
    # A server that goes on with the session is telling of another's, such as a foreign server's.
    is_lost = code.startswith(("08", "57P")) and fields.get("severity_en") != "ERROR"
    kind = ConnectionLost if is_lost else WarehouseError
    return kind(
        "\n".join(lines), code, int(fields["position"]) - 1 if "position" in fields else None
    )


def _count(status: str) -> int | None:
    last = status.rpartition(" ")[2]
    return int(last) if last.isdigit() else None
