"""Let a producer work a little ahead of its consumer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import anyio

T = TypeVar("T")
Put = Callable[[T], Coroutine[Any, Any, None]]

_AHEAD = 2


class Pump(Generic[T]):
    """Gives what its producer has put, and then raises whatever the producer raised."""

    def __init__(self, produce: Callable[[Put[T]], Awaitable[object]]) -> None:
        sender, self._receiver = anyio.create_memory_object_stream[T](_AHEAD)

        async def run() -> None:
            await produce(sender.send)

        self._task = asyncio.create_task(run())
        self._task.add_done_callback(lambda _: sender.close())
        #: The producer has ended without an error.
        self.is_complete = False

    async def __aiter__(self) -> AsyncIterator[T]:
        async for item in self._receiver:
            yield item
        self._task.result()

    async def stop(self) -> None:
        task = self._task
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        task.add_done_callback(lambda _: self._receiver.close())
        if task.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])
        self.is_complete = not task.cancelled() and task.exception() is None


@asynccontextmanager
async def pumped(produce: Callable[[Put[T]], Awaitable[object]]) -> AsyncIterator[Pump[T]]:
    """Run a producer in a task of its own, which is cancelled if the block ends first."""
    pump = Pump(produce)
    try:
        yield pump
    finally:
        await pump.stop()
