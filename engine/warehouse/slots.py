"""A limit on tasks at once, which a reload may change while tasks hold slots or wait for them."""

import anyio


class Slots:
    def __init__(self, limit: int) -> None:
        self._limiter = anyio.CapacityLimiter(limit)

    @property
    def limit(self) -> int:
        return int(self._limiter.total_tokens)

    @property
    def running(self) -> int:
        return self._limiter.borrowed_tokens

    @property
    def queued(self) -> int:
        return self._limiter.statistics().tasks_waiting

    def locked(self) -> bool:
        return self.running >= self.limit

    def resize(self, limit: int) -> None:
        """Tasks that are running go on, and count against the new limit."""
        self._limiter.total_tokens = limit

    async def __aenter__(self) -> None:
        try:  # a free slot is taken without yielding to the event loop
            self._limiter.acquire_nowait()
        except anyio.WouldBlock:
            await self._limiter.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._limiter.release()
