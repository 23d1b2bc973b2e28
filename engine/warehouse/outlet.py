"""Pass a long result's rows on to a client while their statement is still running."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from engine.runtime.spool import Spool

#: A shorter result is sent only once its statement has succeeded.
PART_BYTES = 1 << 20
#: How far a statement may run ahead of its client. Until then a slow client holds no lock.
MAX_AHEAD_BYTES = 512 << 20

Decode = Callable[[Any], Sequence[Any]]


class Outlet:
    """A queue of the parts of one result. The statement may fill it from another thread."""

    def __init__(self) -> None:
        #: Known once there is a part.
        self.columns: Sequence[str] = ()
        self._parts: deque[tuple[Spool, Decode]] = deque()
        self._is_closed = False
        # Two counts, so that each is changed by one thread only.
        self._put = self._read = 0

    @property
    def has_rows(self) -> bool:
        return bool(self._parts)

    def offer(self, columns: Sequence[str], blocks: Spool, decode: Decode) -> bool:
        """Take over pickled lists of rows, unless they are few or another part is still waiting."""
        if self._is_closed or self._parts or blocks.size < PART_BYTES:
            return False
        self.columns = columns
        self._put += blocks.size
        self._parts.append((blocks, decode))
        return True

    def is_behind(self, unoffered: int) -> bool:
        """Say whether a statement that holds this many more bytes must wait for its client."""
        unread = self._put - self._read
        return not self._is_closed and unread > 0 and unread + unoffered > MAX_AHEAD_BYTES

    def take(self) -> Generator[Sequence[Any], None, None]:
        """Give the rows of the next part, and then free its file."""
        blocks, decode = self._parts.popleft()
        with closing(blocks):
            for block in blocks:
                self._read += len(block)
                yield from map(decode, pickle.loads(block))

    def close(self) -> None:
        """Drop what waits, and hold the statement up no longer."""
        self._is_closed = True
        while self._parts:
            self._parts.popleft()[0].close()
