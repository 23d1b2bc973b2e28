"""One connection of asyncmy's, whose statements can be cancelled and whose errors are ours."""

import asyncio
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar

import anyio
from asyncmy import converters, errors
from asyncmy.connection import Connection as Driver
from asyncmy.constants import CLIENT, FIELD_TYPE
from asyncmy.cursors import SSCursor
from asyncmy.protocol import FieldDescriptorPacket, MysqlPacket

from engine.executors.mysql.address import Address
from engine.model.errors import ConnectionLost, WarehouseError
from engine.runtime.keepalives import Keepalives
from engine.runtime.pacing import Pace
from engine.warehouse.connection import cleaning_up
from engine.warehouse.rows import Row, Rows, size_of

AHEAD_BYTES = 64 << 10
CONNECT_SECONDS = 10

_BATCH_VALUES = 5_000
_INTAKES_A_BATCH = 6
_VECTOR = 242
_COM_RESET_CONNECTION = 0x1F
_NO_BACKSLASH_ESCAPES = 0x200
# The server is shutting down, or has ended this session.
_ENDED = frozenset({1053, 1152, 1158, 1159, 1160, 1161, 1153, 1927, 4031})
# A deadlock or the like, at which the server may roll the whole transaction back by itself.
_ROLLS_BACK = frozenset({1020, 1205, 1206, 1213, 1614})
_INCOMPLETE_ROLLBACK = 1196
# PostgreSQL's SQLSTATE, which the rest of Headrace goes by, where MySQL's own says too little.
_STATES = {
    number: state
    for state, numbers in {
        "22000": (1265, 1364, 1366, 3140),  # a value that does not fit
        "23514": (3819,),  # a CHECK
        "25006": (1290, 1792, 1836),  # read-only
        "2D000": (1399,),  # a commit inside an XA transaction
        "40001": (1020, 1614),
        "42501": (1044, 1142, 1143, 1227),  # not allowed
        "42601": (1064,),  # syntax
        "42883": (1305, 1582, 1630),  # no such function
        "55P03": (1205,),  # a wait for a lock timed out
        "P0001": (1644,),  # SIGNAL
    }.items()
    for number in numbers
}
_BINARY_CHARSET, _UNSIGNED = 63, 0x20
#: What a column's number of decimals is from, if it has no fixed one.
_ANY_DECIMALS = 31
_DECLARED = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.NULL: "longtext",
}
_TIMES = {
    FIELD_TYPE.TIME: "time",
    FIELD_TYPE.DATETIME: "datetime",
    FIELD_TYPE.TIMESTAMP: "timestamp",
}
_COM_STMT_PREPARE, _COM_STMT_CLOSE = 0x16, 0x19
_T = TypeVar("_T")

#: Makes the holder of a set of rows. With None, they are only counted.
Keep = Callable[[], Rows] | None


class Intake(asyncio.BufferedProtocol):
    """Wraps the driver's protocol, and pauses the transport while the driver has enough.

    The driver takes in all that the server sends, and parses every row it holds without yielding.
    A socket's buffers can hold megabytes, which would stop the event loop for most of a second.
    """

    def __init__(self, transport: asyncio.Transport, protocol: Any) -> None:
        self._transport = transport
        self._protocol = protocol
        self._wanted = 0
        self._is_paused = False
        transport.set_protocol(self)

    def want(self, size: int) -> None:
        """Read on until the driver holds this many bytes, or a few more."""
        self._wanted = size
        self._regulate()

    def _regulate(self) -> None:
        is_full = self._protocol.length - self._protocol.pos >= max(self._wanted, AHEAD_BYTES)
        if is_full != self._is_paused and not self._transport.is_closing():
            self._is_paused = is_full
            if is_full:
                self._transport.pause_reading()
            else:
                self._transport.resume_reading()

    def get_buffer(self, sizehint: int) -> memoryview:
        free: memoryview = self._protocol.get_buffer(sizehint)
        return free[:AHEAD_BYTES]

    def buffer_updated(self, nbytes: int) -> None:
        self._protocol.buffer_updated(nbytes)
        self._regulate()

    def eof_received(self) -> None:
        self._protocol.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()


@dataclass(slots=True)
class Answer:
    """The last set of rows, if there is one, and the count over all of a text's results."""

    columns: list[str] = field(default_factory=list)
    rows: Sequence[Row] = ()
    rows_left_out: int = 0
    count: int = 0
    warnings: int = 0


def _read_time(text: Any) -> Any:
    """A TIME is mostly a time of day, but may be any span."""
    span = converters.convert_timedelta(text)
    if isinstance(span, timedelta) and span.days == 0:
        return (datetime(2000, 1, 1, tzinfo=UTC) + span).time()
    return span


def _declared(column: Any) -> str:
    """Spell the type of a result's column as the catalog would."""
    code, is_unsigned = column.type_code, bool(column.flags & _UNSIGNED)
    if code in _DECLARED:
        name = _DECLARED[code]
        return f"{name} unsigned" if is_unsigned and name.endswith("int") else name
    if code in _TIMES:
        return f"{_TIMES[code]}({6 if column.scale >= _ANY_DECIMALS else column.scale})"
    if code == FIELD_TYPE.NEWDECIMAL:  # its length counts the sign and the point
        digits = column.length - bool(column.scale) - (not is_unsigned)
        return f"decimal({min(max(digits, column.scale, 1), 65)},{column.scale})"
    if code == FIELD_TYPE.BIT:
        return f"bit({column.length})"
    return "longblob" if column.charsetnr == _BINARY_CHARSET else "longtext"


class _Driver(Driver):
    intake: Intake | None = None

    async def log_in(self) -> None:
        """On Python 3.11, `connect` loses a cancellation that comes just as its socket opens."""

        def abandon(done: "asyncio.Future[Any]") -> None:
            if not done.cancelled():
                done.exception()
            self.close()

        connecting = asyncio.ensure_future(self.connect())
        try:
            await asyncio.shield(connecting)
        except asyncio.CancelledError:
            connecting.cancel()
            connecting.add_done_callback(abandon)
            raise

    async def _fill_buffer(self, need: int) -> None:
        if self.intake:  # there is none during the login
            self.intake.want(need)
        await super()._fill_buffer(need)  # type: ignore[misc]
        if self.intake:
            self.intake.want(0)

    async def read_packet(self, packet_type: Any = MysqlPacket) -> Any:
        packet = await super().read_packet(packet_type)  # type: ignore[no-untyped-call]
        # The driver does not know MySQL 9's VECTOR, and would decode its bytes as ASCII.
        if packet_type is FieldDescriptorPacket and packet.type_code == _VECTOR:
            packet.type_code = FIELD_TYPE.BLOB
        return packet


class _Cursor(SSCursor):
    async def _show_warnings(self, *_: object) -> None:
        """The driver would log them, with the users' values that they quote."""


class Wire:
    def __init__(self, driver: Any, address: Address) -> None:
        self._driver = driver
        self.address = address
        self.id: int = driver.thread_id()
        self.is_mariadb = "mariadb" in driver.get_server_info().lower()
        #: A KILL QUERY was sent, and might yet strike another statement.
        self.was_interrupted = False
        #: The server has warned that a rollback left writes in a table such as MyISAM's.
        self.kept_writes = False
        self._is_busy = False

    @classmethod
    async def open(cls, address: Address) -> Self:
        driver: Any = _Driver(  # type: ignore[no-untyped-call]
            **address.arguments,
            ssl=address.tls,
            autocommit=None,
            charset="utf8mb4",
            conv={**converters.conversions, FIELD_TYPE.TIME: _read_time},
            client_flag=CLIENT.FOUND_ROWS,  # an UPDATE counts the rows that it matches
            program_name="headrace",
        )
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await driver.log_in()
            driver.intake = Intake(driver._transport, driver._proto)
            Keepalives().apply(driver._transport.get_extra_info("socket"))
        except (OSError, RuntimeError, errors.Error) as error:
            greeted = getattr(driver, "server_capabilities", None)
            if address.tls and greeted and not greeted & CLIENT.SSL:
                if address.tls_is_optional:
                    return await cls.open(replace(address, tls=None))
                raise ConnectionLost("its URL asks for TLS, which the server lacks.") from None
            said = error.args[-1] if error.args else f"no answer in {CONNECT_SECONDS} s"
            raise ConnectionLost(str(said)) from None
        return cls(driver, address)

    @property
    def is_closed(self) -> bool:
        return bool(not self._driver.connected or self._driver._stream_broken)

    @property
    def in_transaction(self) -> bool:
        return not self.is_closed and bool(self._driver.get_transaction_status())

    @property
    def reads_backslashes(self) -> bool:
        return not self._driver.server_status & _NO_BACKSLASH_ESCAPES

    async def ask(self, sql: str, keep: Keep = None) -> Answer:
        return await self._finish(self._exchange(sql, keep))

    async def result_columns(self, sql: str) -> list[tuple[str, str]]:
        """Give the name and declared type of each column of a query, without running it."""

        async def prepare() -> list[tuple[str, str]]:  # the driver's own drops the columns
            driver = self._driver
            await driver._execute_command(_COM_STMT_PREPARE, sql.encode())
            answer = await driver.read_packet()
            statement, *counts = struct.unpack_from("<x4sHH", answer.get_all_data())
            described = []
            for count in reversed(counts):  # the parameters come first
                described = [await driver.read_packet(FieldDescriptorPacket) for _ in range(count)]
                if count and not driver._deprecate_eof:
                    await driver.read_packet()
            await driver._execute_command(_COM_STMT_CLOSE, statement)
            return [(each.name, _declared(each)) for each in described]

        return await self._finish(prepare())

    @asynccontextmanager
    async def unbuffered(self, sql: str) -> AsyncIterator[Callable[[], Awaitable[list[Row]]]]:
        """Start a query, whose rows wait in the server until a batch of them is fetched."""
        cursor = self._driver.cursor(_Cursor)

        async def next_batch() -> list[Row]:
            # The driver parses at once all the rows that `Intake` has let in, which bounds them.
            batch: list[Row] = []
            for _ in range(_INTAKES_A_BATCH):
                if (row := await cursor.fetchone()) is None:
                    break
                batch += [row, *self._driver._result._take_pending_rows()]
                if size_of(row) > _INTAKES_A_BATCH * AHEAD_BYTES:  # a row is let in whole
                    break
            return batch

        try:
            await self._finish(cursor.execute(sql))
            yield lambda: self._finish(next_batch())
        finally:
            result = self._driver._result
            if result and result.unbuffered_active and not self.is_closed:
                with anyio.CancelScope(shield=True), suppress(WarehouseError):
                    await self.kill_query()
                    await self._finish(self._drain(cursor))

    @property
    def has_warnings(self) -> bool:
        """Ask once the last row of an unbuffered query has been fetched."""
        return bool(self._driver._result.warning_count)

    def note(self, warnings: Sequence[Row]) -> None:
        """Take in the rows of a SHOW WARNINGS."""
        self.kept_writes |= any(code == _INCOMPLETE_ROLLBACK for _, code, _ in warnings)

    async def reset(self) -> None:
        async def command() -> None:  # the driver has no method for it
            await self._driver._execute_command(_COM_RESET_CONNECTION, b"")
            await self._driver._read_ok_packet()

        await self._finish(command())

    async def leave(self) -> None:
        """Say goodbye if nothing is under way, or the server would log an aborted connection."""
        try:
            if not self._is_busy and not self.is_closed:
                with anyio.move_on_after(1, shield=True), suppress(OSError, errors.Error):
                    await self._driver.ensure_closed()
        finally:
            self.close()

    def close(self) -> None:
        self._driver.close()

    async def _exchange(self, sql: str, keep: Keep) -> Answer:
        answer, cursor = Answer(), self._driver.cursor(_Cursor)
        try:
            await cursor.execute(sql)
            while True:
                if cursor.description:
                    await self._read_rows(cursor, answer, keep)
                else:
                    answer.count += cursor.rowcount
                answer.warnings = self._driver._result.warning_count
                if not await cursor.nextset():
                    return answer
        except (errors.Error, WarehouseError) as error:
            # An error does not say whether the transaction outlived it. Any success does.
            if not self.is_closed:
                with suppress(errors.Error, OSError):
                    if error.args and error.args[0] in _ROLLS_BACK:
                        await cursor.execute("SHOW WARNINGS")
                        self.note(await cursor.fetchall())
                    await self._driver.query("DO 0")
            raise

    async def _read_rows(self, cursor: Any, answer: Answer, keep: Keep) -> None:
        answer.columns, answer.rows = [column[0] for column in cursor.description], []
        if keep is None:
            answer.count += await self._drain(cursor)
            return
        with keep() as rows:
            rows.columns = answer.columns
            try:
                answer.count += await self._drain(cursor, rows)
            except WarehouseError:
                await self.kill_query()
                with suppress(errors.Error):  # what the server had sent before it stopped
                    while await self._drain(cursor) or await cursor.nextset():
                        pass
                raise
            answer.rows, answer.rows_left_out = rows.finished(), rows.left_out

    async def _drain(self, cursor: Any, rows: Rows | None = None) -> int:
        count, batch = 0, max(_BATCH_VALUES // len(cursor.description or [None]), 1)
        pace = Pace()
        while (row := await cursor.fetchone()) is not None:
            if rows is not None:
                rows.add(row, size_of(row))
                if rows.is_ahead:
                    await rows.wait_for_client()
            count += 1
            if not count % batch:  # the driver does not yield while it has bytes at hand
                await pace.pause()
        return count

    async def _finish(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Cancelling the driver would only drop the connection, and the statement would go on."""
        task, self._is_busy = asyncio.ensure_future(work), True
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await self._interrupt(task)
            raise
        except (OSError, RuntimeError, UnicodeError, errors.Error) as error:
            raise self._translate(error) from None
        finally:
            self._is_busy = False
            self._driver.intake.want(0)  # an idle connection must see the server close it

    async def _interrupt(self, task: "asyncio.Future[Any]") -> None:
        try:
            with cleaning_up(), suppress(WarehouseError):
                await asyncio.wait([task], timeout=0.02)
                while not task.done():  # a KILL that comes before the statement starts is lost
                    await self.kill_query()
                    await asyncio.wait([task], timeout=0.25)
        finally:
            if not task.done():
                task.cancel()
                self.close()
            task.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def kill_query(self) -> None:
        self.was_interrupted = True
        try:
            other = await self.open(self.address)
        except ConnectionLost:
            self.close()
            raise
        try:
            await other._driver.query(f"KILL QUERY {self.id}")
            await other._driver.ensure_closed()
        except (OSError, RuntimeError, errors.Error) as error:
            self.close()
            raise self._translate(error) from None
        finally:
            other.close()

    def _translate(self, error: Exception) -> WarehouseError:
        number, said = error.args if len(error.args) == 2 else (0, str(error))
        state = getattr(error, "sqlstate", None)
        if "LOAD_LOCAL" in said or number in (1148, 3948, 4166):
            said = "LOAD DATA LOCAL would read the service's own files. Use COPY INTO."
            return WarehouseError(said, "0A000")
        if state is None or number in _ENDED or self.is_closed:
            self.close()
            return ConnectionLost(f"the connection was lost: {said}")
        if number == 1399:
            said = (
                "a procedure or a prepared statement tried to commit, as DDL and TRUNCATE do, "
                "so the task was rolled back."
            )
        return WarehouseError(said, _STATES.get(number, state))
