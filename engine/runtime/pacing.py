"""Let the rest of the service run during long work in Python."""

import asyncio
import time

_WORK_SECONDS = 0.008
_REST_SECONDS = 0.002


class Pace:
    """Yielding to the event loop is not enough for other threads, such as the state's writer.

    Work that releases the interpreter's lock for an instant takes it back before a waiting thread
    has woken, and that can starve the thread for seconds. So now and then the work really stops.
    """

    def __init__(self) -> None:
        self._rested_at = time.monotonic()

    def rest(self) -> float:
        """Give the seconds to stop for now."""
        now = time.monotonic()
        if now - self._rested_at < _WORK_SECONDS:
            return 0
        self._rested_at = now + _REST_SECONDS
        return _REST_SECONDS

    async def pause(self) -> None:
        await asyncio.sleep(self.rest())
