"""Read the server's messages before asyncpg does, and their rows in PostgreSQL's text format.

asyncpg holds each message whole in memory, though it may be a gigabyte that nobody wants. It also
asks for values in binary, and has no faithful Python type for many. So the rows of users'
statements are taken out here, as the text that psql would print.
"""

import asyncio
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Protocol
from uuid import UUID

from engine.model.errors import WarehouseError
from engine.runtime.pacing import Pace
from engine.warehouse.rows import WAIT_SECONDS, Row, Rows

#: A longer notice or error is cut to this.
MAX_MESSAGE_BYTES = 64 << 10

COLUMNS, ROW, COPY_OUT, COPY_DATA, COPY_IN, STATUS = b"TDHdGC"
ABOUT_ROWS = frozenset({COLUMNS, ROW, COPY_OUT, COPY_DATA, COPY_IN})
_TEXTS = frozenset(b"NE")
_ORDINARY = frozenset(b"TDCZ")
_EMPTY = ord("I")
_HEADER = struct.Struct("!BI")
_SHORT_BYTES = 512
_PAUSE_AFTER_BYTES = 32 << 10
_COPY_FAIL = b"a statement cannot send data of its own here. Load a file with COPY INTO.\0"
Reader = Callable[[str], Any]

_LENGTH = struct.Struct("!i").unpack_from
_COLUMN = re.compile(rb"([^\0]*)\0.{6}(.{4}).{8}", re.DOTALL)
_DESCRIBED = re.compile(rb"([^\0]*)\0(.{18})", re.DOTALL)
_TYPE = struct.Struct("!6xI2xi2x")
_SPAN = re.compile(r"(?:(-?\d+) days? ?)?(?:([+-]?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?)?")
_ARRAY_PIECE = re.compile(r'[{}]|"(?:[^"\\]++|\\.)*+"|[^{},]+', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


class Receiver(Protocol):
    """Takes some kinds of message in asyncpg's place."""

    #: The messages that are kept from asyncpg. Those of them that it does not want are dropped.
    kinds: frozenset[int]

    def wants(self, kind: int, size: int) -> bool: ...

    def take(self, kind: int, body: bytes) -> None: ...


class Discard:
    kinds = ABOUT_ROWS

    def wants(self, kind: int, size: int) -> bool:
        return False

    def take(self, kind: int, body: bytes) -> None:
        raise AssertionError("it wanted nothing")

    def note(self, statuses: Sequence[str]) -> None:
        """Hear of statuses that asyncpg gets too."""


class FirstStatuses(Discard):
    """Notes how the first statements of a message ended. asyncpg tells only of the last."""

    def __init__(self, count: int) -> None:
        self.kinds = ABOUT_ROWS | {STATUS}
        self.seen: list[str] = []
        self._count = count

    def wants(self, kind: int, size: int) -> bool:
        return kind == STATUS

    def take(self, kind: int, body: bytes) -> None:
        self.note([body[:-1].decode()])

    def note(self, statuses: Sequence[str]) -> None:
        self.seen += statuses
        if len(self.seen) >= self._count:
            self.kinds = ABOUT_ROWS


class Description:
    """Keeps the name, the type's number and the type's modifier of each column of a result."""

    kinds = ABOUT_ROWS

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self.columns: list[tuple[str, int, int]] = []

    def wants(self, kind: int, size: int) -> bool:
        return kind == COLUMNS

    def take(self, kind: int, body: bytes) -> None:
        self.columns = [
            (name.decode(self._encoding), *_TYPE.unpack(facts))
            for name, facts in _DESCRIBED.findall(body, 2)
        ]


class Tap(asyncio.Protocol):
    """Wraps asyncpg's protocol, and hands some of the server's messages to a `Receiver`."""

    def __init__(self, transport: asyncio.Transport) -> None:
        #: With None, asyncpg gets every message.
        self.receiver: Receiver | None = None
        self._is_bypassed = False
        self._transport = transport
        self._driver: Any = transport.get_protocol()
        self._header = b""
        # The message under way: its kind, how much of it is yet to come, and where that goes.
        self._kind = self._left = self._room = 0
        self._passes = True
        self._taker: Receiver | None = None
        self._pieces: list[bytes] = []
        self._pace = Pace()
        transport.set_protocol(self)

    def bypass(self, is_bypassed: bool) -> None:
        """Pass all bytes on unread, at asyncpg's own pace. No message may be under way."""
        self._resume()
        self._is_bypassed = is_bypassed

    def data_received(self, data: bytes) -> None:
        if self._is_bypassed:
            self._driver.data_received(data)
            return
        is_short = len(data) <= _SHORT_BYTES and not (self._left or self._header)
        if is_short and isinstance(self.receiver, Discard) and (short := _without_rows(data)):
            self.receiver.note(short[1])
            self._driver.data_received(short[0])
            return
        data, self._header = self._header + data, b""
        passed: list[bytes] = []
        at, end = 0, len(data)
        while at < end:
            start = at
            if not self._left:
                if end - at < _HEADER.size:
                    self._header = data[at:]
                    break
                kind, length = _HEADER.unpack_from(data, at)
                at += _HEADER.size
                if kind == _EMPTY:  # asyncpg fails on a statement that has no status
                    passed.append(_message(STATUS, b"\0"))
                    continue
                stop = start + 1 + length
                taken = self.receiver.kinds if self.receiver else ()
                if stop <= end and kind not in taken and length <= MAX_MESSAGE_BYTES:
                    passed.append(data[start:stop])  # most are short, whole and not ours
                    at = stop
                    continue
                self._begin(kind, length - 4)
            stop = min(at + self._left, end)
            self._left -= stop - at
            if self._passes:
                passed.append(data[start:stop])
            elif self._room:
                self._pieces.append(data[at : min(stop, at + self._room)])
                self._room -= len(self._pieces[-1])
                if not self._room:
                    self._finish(passed)
            at = stop
        if passed:
            self._driver.data_received(b"".join(passed))
        if (end > _PAUSE_AFTER_BYTES or self._is_ahead) and not self._transport.is_closing():
            # uvloop would read megabytes more before anything else had its turn.
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(self._pace.rest(), self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)
        self._driver.resume_writing()  # or a COPY would wait for ever for room to write

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._driver.resume_writing()

    def _begin(self, kind: int, size: int) -> None:
        self._kind, self._left, self._passes = kind, size, False
        if self.receiver and kind in self.receiver.kinds:
            if kind == COPY_IN:  # the server would wait for the data for ever
                self._transport.write(_message(ord("f"), _COPY_FAIL))
            self._taker = self.receiver
            self._room = size if self.receiver.wants(kind, size) else 0
        elif size > MAX_MESSAGE_BYTES and kind in _TEXTS:
            self._taker, self._room = None, MAX_MESSAGE_BYTES
        else:
            self._passes = True

    def _finish(self, passed: list[bytes]) -> None:
        body = b"".join(self._pieces)
        self._pieces.clear()
        if self._taker:
            self._taker.take(self._kind, body)
        else:  # a list of fields, each of which ends in NUL, as does the list
            text = body.decode(errors="ignore").rstrip("\0")
            passed.append(_message(self._kind, f"{text}...\0\0".encode()))

    @property
    def _is_ahead(self) -> bool:
        return isinstance(self.receiver, TextRows) and self.receiver.is_ahead

    def _resume(self) -> None:
        if self._is_ahead:
            asyncio.get_running_loop().call_later(WAIT_SECONDS, self._resume)
        elif not (self._is_bypassed or self._transport.is_closing()):
            self._transport.resume_reading()


@lru_cache
def _without_rows(data: bytes) -> tuple[bytes, Sequence[str]] | None:
    """Give the rest of a whole and ordinary answer, and its statuses. The same few recur."""
    at, kept, statuses = 0, b"", []
    while at + _HEADER.size <= len(data) and data[at] in _ORDINARY:
        start, at = at, at + 1 + _HEADER.unpack_from(data, at)[1]
        if data[start] not in ABOUT_ROWS:
            kept += data[start:at]
        if data[start] == STATUS:
            statuses.append(data[start + _HEADER.size : at - 1].decode(errors="replace"))
    return (kept, statuses) if kept and at == len(data) else None


def _message(kind: int, body: bytes) -> bytes:
    return _HEADER.pack(kind, len(body) + 4) + body


class TextRows:
    """Receives one statement's rows. Past a limit it calls `stop`, and `failure` says which.

    A value becomes a Python object only where one holds it exactly. Any other stays the text that
    psql shows: `infinity`, `24:00:00`, `0044-03-15 BC`, `1 mon`, a range, a bit string. A preview
    is for people to read, so there only instants are read, to be shown in the reader's own zone.
    """

    kinds = ABOUT_ROWS

    def __init__(
        self, rows: Rows, encoding: str, stop: Callable[[], None], arrays: Mapping[int, int]
    ) -> None:
        self._arrays = arrays
        self.columns: list[str] = []
        self.failure: WarehouseError | None = None
        self._types: list[int] = []
        self._rows = rows
        self._encoding = encoding
        self._stop = stop

    def wants(self, kind: int, size: int) -> bool:
        if kind in (ROW, COPY_DATA):
            return bool(self._guarded(self._rows.admit, size))
        return not self.failure

    def take(self, kind: int, body: bytes) -> None:
        if kind in (ROW, COPY_DATA):
            self._guarded(self._rows.add, body, len(body))
        elif kind == COLUMNS:
            found = _COLUMN.findall(body, 2)
            self.columns = [name.decode(self._encoding, "replace") for name, _ in found]
            self._types = [int.from_bytes(oid) for _, oid in found]
            self._rows.columns = self.columns
            known = self._arrays.keys() & self.unknown_types
            self.learn_arrays({oid: self._arrays[oid] for oid in known})
        elif kind == COPY_OUT:
            self.columns = ["line"]
            self._rows.decode = _bytes if body[0] else partial(_line, self._encoding)

    @property
    def is_ahead(self) -> bool:
        return self._rows.is_ahead

    @property
    def unknown_types(self) -> list[int]:
        return [] if self._rows.previews else [oid for oid in self._types if oid not in _READERS]

    def learn_arrays(self, elements: Mapping[int, int]) -> None:
        """`elements` has the type of the elements of each array among the `unknown_types`."""
        arrays = {oid: partial(_array, _READERS.get(item)) for oid, item in elements.items()}
        known = _INSTANT_READERS if self._rows.previews else _READERS
        readers = [arrays.get(oid) or known.get(oid) for oid in self._types]
        self._rows.decode = partial(_row, readers, self._encoding)

    def _guarded(self, step: Callable[..., bool | None], *args: Any) -> bool | None:
        if not self.failure:
            try:
                return step(*args)
            except WarehouseError as error:
                self.failure = error
                self._stop()
        return None


def _row(readers: Sequence[Reader | None], encoding: str, body: bytes) -> Row:
    values: list[Any] = []
    at = 2
    for read in readers:
        (size,) = _LENGTH(body, at)
        at += 4
        if size < 0:
            values.append(None)
            continue
        text = body[at : at + size].decode(encoding, "backslashreplace")
        at += size
        try:
            values.append(read(text) if read else text)
        except (ValueError, OverflowError):
            values.append(text)
    return tuple(values)


def _line(encoding: str, body: bytes) -> Row:
    return (body.decode(encoding, "backslashreplace").removesuffix("\n"),)


def _bytes(body: bytes) -> Row:
    return (body,)


def _binary(text: str) -> bytes | str:
    return bytes.fromhex(text[2:]) if text.startswith("\\x") else text


def _time(text: str) -> time | str:
    return text if text.startswith("24") else time.fromisoformat(text)


def _instant(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _span(text: str) -> timedelta | str:
    """A month has no fixed length, so a timedelta cannot hold one."""
    if not (found := _SPAN.fullmatch(text)):
        return text
    days, sign, hours, minutes, seconds, fraction = found.groups("")
    clock = timedelta(
        hours=int(hours or 0),
        minutes=int(minutes or 0),
        seconds=int(seconds or 0),
        microseconds=int(fraction.ljust(6, "0")),
    )
    return timedelta(int(days or 0)) + (-clock if sign == "-" else clock)


def _array(read: Reader | None, text: str) -> list[Any] | str:
    if not text.startswith("{"):  # it has bounds of its own, which a list would lose
        return text
    nest: list[list[Any]] = [[]]
    for found in _ARRAY_PIECE.finditer(text):
        if (piece := found[0]) == "{":
            nest.append([])
        elif piece == "}":
            nest[-2].append(nest.pop())
        elif piece == "NULL":
            nest[-1].append(None)
        else:
            item = _ESCAPED.sub(r"\1", piece[1:-1]) if piece[0] == '"' else piece
            try:
                nest[-1].append(read(item) if read else item)
            except (ValueError, OverflowError):
                nest[-1].append(item)
    return list(nest[0][0])


# The OID of a built-in type, that of its array, and how to read it. None leaves it as text.
_TYPES: Sequence[tuple[int, int, Reader | None]] = (
    (16, 1000, "t".__eq__),  # boolean
    (17, 1001, _binary),  # bytea
    (19, 1003, None),  # name
    (20, 1016, int),  # bigint
    (21, 1005, int),  # smallint
    (23, 1007, int),  # integer
    (25, 1009, None),  # text
    (26, 1028, int),  # oid
    (114, 199, None),  # json
    (700, 1021, float),  # real
    (701, 1022, float),  # double precision
    (869, 1041, None),  # inet
    (1042, 1014, None),  # character
    (1043, 1015, None),  # character varying
    (1082, 1182, date.fromisoformat),
    (1083, 1183, _time),
    (1114, 1115, datetime.fromisoformat),
    (1184, 1185, _instant),
    (1186, 1187, _span),  # interval
    (1266, 1270, _time),  # time with time zone
    (1700, 1231, Decimal),  # numeric
    (2950, 2951, UUID),
    (3802, 3807, None),  # jsonb
)
_READERS = {oid: read for oid, _, read in _TYPES} | {
    oid: partial(_array, read) for _, oid, read in _TYPES
}
_INSTANT_READERS = {oid: _READERS[oid] for oid in (1184, 1185)}
