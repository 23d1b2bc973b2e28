"""Send a reply no faster than its client reads it, and encode it between the loop's other work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import structlog
from anyio.lowlevel import RunVar

from engine.commands.sessions.session import Session
from engine.model.results import Result
from engine.runtime.pacing import Pace
from engine.warehouse.outlet import Outlet
from engine.warehouse.rows import Row
from engine.web.encoding import column_keys, json_line, result_pieces, row_lines

_QUEUED_PIECES = 4
_LOOK_SECONDS = 0.05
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
    pieces = result_pieces(result)
    pending = before + next(pieces)
    async for piece in _in_turns(pieces):
        await write(pending)
        pending = piece
    await write(pending + after)


async def _in_turns(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """However many large results are on their way, each turn of the loop encodes one piece."""
    if (lock := _encoding.get(None)) is None:
        _encoding.set(lock := asyncio.Lock())
    pace = Pace()
    while True:
        async with lock:
            if (piece := next(pieces, None)) is None:
                return
            await pace.pause()
        yield piece


class RowSender:
    """Sends each statement's columns and rows on lines of their own, as the rows come."""

    def __init__(self, reply: ReplyQueue) -> None:
        self._reply = reply
        self._has_begun = False

    async def without_rows(
        self, results: AsyncIterator[Result], session: Session
    ) -> AsyncIterator[Result]:
        """Run a script's statements, and give each result once its rows have been sent."""
        while result := await self._run_next(results, session):
            if result.columns:
                await self._send(result.columns, result.rows)
            yield replace(result, rows=())

    async def _run_next(self, results: AsyncIterator[Result], session: Session) -> Result | None:
        self._has_begun = False
        session.outlet = outlet = Outlet()
        running = asyncio.ensure_future(anext(results, None))

        def has_failed() -> bool:
            return running.done() and running.exception() is not None

        try:
            while not running.done() or (outlet.has_rows and not has_failed()):
                if outlet.has_rows:
                    with closing(outlet.take()) as rows:
                        await self._send(outlet.columns, rows, has_failed)
                else:  # the outlet may be filled in another thread
                    await asyncio.wait([running], timeout=_LOOK_SECONDS)
            return running.result()
        finally:
            outlet.close()
            if running.cancel():
                running.add_done_callback(lambda done: done.cancelled() or done.exception())
                await asyncio.wait([running])
            session.outlet = None

    async def _send(
        self,
        columns: Sequence[str],
        rows: Iterable[Row],
        gives_up: Callable[[], bool] = lambda: False,
    ) -> None:
        if not self._has_begun:
            self._has_begun = True
            await self._reply.write(json_line("columns", column_keys(columns)))
        async for piece in _in_turns(row_lines(rows)):
            await self._reply.write(piece)
            if piece.endswith(b"\n") and gives_up():
                return
