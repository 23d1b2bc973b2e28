"""Send a reply no faster than its client reads it, and encode it between the loop's other work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable

import structlog
from anyio.lowlevel import RunVar

from engine.model.results import Result
from engine.runtime.pacing import Pace
from engine.web.encoding import result_pieces

_QUEUED_PIECES = 4
_encoding: RunVar[asyncio.Lock] = RunVar("encoding")

log = structlog.get_logger()


class ClientStalled(Exception):
    """The client has read nothing for too long."""


class ReplyQueue:
    """A bounded queue of a reply's pieces: its writer waits while the client is behind."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue()
        self._taken = asyncio.Event()

    async def write(self, piece: bytes) -> None:
        while self._pieces.qsize() >= _QUEUED_PIECES:
            self._taken.clear()
            try:
                async with asyncio.timeout(self._timeout):
                    await self._taken.wait()
            except TimeoutError:
                raise ClientStalled from None
        self._pieces.put_nowait(piece)

    def offer(self, piece: bytes) -> None:
        """Send something that the client can do without, unless the client is behind."""
        if self._pieces.qsize() < _QUEUED_PIECES:
            self._pieces.put_nowait(piece)

    async def stream(self, writer: Callable[[], Awaitable[None]]) -> AsyncIterator[bytes]:
        """When the client goes away this is cancelled, and so is `writer`."""
        task = asyncio.ensure_future(writer())
        task.add_done_callback(self._ended)
        try:
            while piece := await self._pieces.get():
                self._taken.set()
                yield piece
            await task  # an error cuts the connection, so that a part cannot pass for the whole
        finally:
            task.cancel()

    def _ended(self, task: "asyncio.Future[None]") -> None:
        self._pieces.put_nowait(b"")
        if not task.cancelled() and isinstance(task.exception(), ClientStalled):
            log.warning("reply given up, as its client has stopped reading")


async def write_result(
    result: Result, write: Callable[[bytes], Awaitable[None]], before: bytes, after: bytes = b""
) -> None:
    """However many large results are on their way, each turn of the loop encodes one piece."""
    if (lock := _encoding.get(None)) is None:
        _encoding.set(lock := asyncio.Lock())
    pieces, pace = result_pieces(result), Pace()
    pending = before + next(pieces)
    while True:
        async with lock:
            if (piece := next(pieces, None)) is None:
                break
            await pace.pause()
        await write(pending)
        pending = piece
    await write(pending + after)
