"""Keep asyncmy from reading far ahead of the rows that are asked for.

It takes in all that the server sends, and then parses every row that it holds without yielding.
A socket's buffers can hold megabytes, which would stop the event loop for most of a second.
"""

import asyncio
from typing import Any

AHEAD_BYTES = 64 << 10


class Intake(asyncio.BufferedProtocol):
    """Wraps the driver's protocol, and pauses the transport while the driver has enough."""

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
