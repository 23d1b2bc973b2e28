"""Read the server's messages before asyncpg does.

asyncpg holds each message whole in memory, though it may be a gigabyte that nobody wants. It also
asks for values in binary, and has no faithful Python type for many. So the rows of users'
statements are taken out here, as the text that psql would print.
"""

import asyncio
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from engine.model.pacing import Pace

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


class Tap(asyncio.Protocol):
    """Wraps asyncpg's protocol, and hands some of the server's messages to a `Receiver`."""

    def __init__(self, transport: asyncio.Transport) -> None:
        #: With None, asyncpg gets every message.
        self.receiver: Receiver | None = None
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

    def data_received(self, data: bytes) -> None:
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
        if end > _PAUSE_AFTER_BYTES and not self._transport.is_closing():
            # uvloop would read megabytes more before anything else had its turn.
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(self._pace.rest(), self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)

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

    def _resume(self) -> None:
        if not self._transport.is_closing():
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
