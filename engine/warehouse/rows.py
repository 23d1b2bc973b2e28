"""Collect the rows of a session's statement, within limits and in little memory."""

import asyncio
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Self, overload

from engine.model.errors import WarehouseError
from engine.model.results import MAX_RESULT_BYTES, MAX_ROW_BYTES
from engine.runtime.spool import Spool
from engine.warehouse.connection import too_many_rows
from engine.warehouse.outlet import Outlet

Row = Sequence[Any]

#: The SQLSTATE of a result that has too many rows or bytes.
RESULT_TOO_LARGE = "54000"
#: How often a statement that waits for its client looks again.
WAIT_SECONDS = 0.02

_BLOCK_BYTES = 64 << 10


def size_of(row: Row) -> int:
    return sum([len(value) + 8 if isinstance(value, (str, bytes)) else 8 for value in row])


class Rows(Sequence[Row]):
    """Rows are kept as the driver gave them, and pass through `decode` only when they are read."""

    def __init__(
        self,
        max_rows: int = sys.maxsize,
        max_bytes: int = MAX_RESULT_BYTES,
        *,
        decode: Callable[[Any], Row] = tuple,
        spools: bool = True,
        previews: bool = False,
        outlet: Outlet | None = None,
    ) -> None:
        """Without `spools` they stay in memory, and one row may be of any size.

        With `previews`, rows past `max_rows` or `max_bytes` are counted, and are no error.
        An `outlet` takes the earlier rows of a long result as they come, and only the rest stay
        here. `columns` and `decode` must then be final before the first row is added.
        """
        self.columns: Sequence[str] = ()
        self.decode = decode
        self.previews = previews
        self.left_out = 0
        self._spools = spools
        self._outlet = outlet
        self.size = 0
        self._max_rows = max_rows
        self._max_bytes = max_bytes
        self._count = 0
        self._spool = Spool()
        self._block: list[Any] = []
        self._spooled = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:  # its traceback may keep this object, and so the file, for a long time
            self._spool.close()

    def admit(self, size: int) -> bool:
        """Say whether the next row, of this size, is to be kept. Raise if it passes a limit."""
        has_enough_rows, is_too_large = (
            self._count >= self._max_rows,
            self.size + size > self._max_bytes,
        )
        if self.previews and (self.left_out or has_enough_rows or is_too_large):
            self.left_out += 1
            return False
        if has_enough_rows:
            raise WarehouseError(too_many_rows(self._max_rows).message, RESULT_TOO_LARGE)
        if self._spools and size > MAX_ROW_BYTES:
            raise WarehouseError(
                f"a row of the result is over {MAX_ROW_BYTES >> 20} MB. "
                "Leave the long value out, or select a part of it."
            )
        if is_too_large:
            raise WarehouseError(
                f"the result is over {self._max_bytes >> 20:,} MB. Select fewer rows or columns.",
                RESULT_TOO_LARGE,
            )
        return True

    def add(self, raw: Any, size: int) -> None:
        if not self.admit(size):
            return
        self._block.append(raw)
        self._count += 1
        self.size += size
        if self._spools and self.size - self._spooled >= _BLOCK_BYTES:
            self._spool.append(pickle.dumps(self._block, pickle.HIGHEST_PROTOCOL))
            self._block, self._spooled = [], self.size
            if self._outlet and self._outlet.offer(self.columns, self._spool, self.decode):
                self._spool, self._count = Spool(), 0

    @property
    def is_ahead(self) -> bool:
        """No more rows should be read until the outlet's client has caught up."""
        return self._outlet is not None and self._outlet.is_behind(self._spool.size)

    async def wait_for_client(self) -> None:
        while self.is_ahead:  # noqa: ASYNC110
            await asyncio.sleep(WAIT_SECONDS)

    def add_in_thread(self, row: Row) -> None:
        """Add a row in a thread of the connection's own, which waits here for the client."""
        self.add(row, size_of(row))
        while not self._block and self.is_ahead:
            time.sleep(WAIT_SECONDS)

    def finished(self) -> Sequence[Row]:
        """A small result becomes an ordinary list."""
        return self if self._spooled else list(self)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        for block in map(pickle.loads, self._spool):
            yield from map(self.decode, block)
        yield from map(self.decode, self._block)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        if isinstance(index, slice):
            return list(islice(self, *index.indices(self._count)))
        return next(islice(self, range(self._count)[index], None))
