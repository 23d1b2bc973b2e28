"""Hold a result that may be too large for memory, until its client has read it."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from engine.model.errors import WarehouseError

#: The most that all the results of this process may take on disk at one time.
MAX_SPOOLED_BYTES = 4 << 30

IN_MEMORY_BYTES = 256 << 10
#: Freeing a file takes up to a third of a second for each GB, which would hold up the event loop.
_CLOSED_IN_PLACE_BYTES = 16 << 20
_on_disk: dict[int, int] = {}


class Spool:
    """Blocks of bytes. All but the first few go to a temporary file, which has no name."""

    def __init__(self) -> None:
        self.size = 0
        self._first: list[bytes] = []
        self._lengths: list[int] = []
        self._file: IO[bytes] | None = None

    def append(self, block: bytes) -> None:
        self.size += len(block)
        if self.size <= IN_MEMORY_BYTES:
            self._first.append(block)
            return
        _on_disk[id(self)] = self.size
        if sum(list(_on_disk.values())) > MAX_SPOOLED_BYTES:
            raise WarehouseError(
                f"results that wait for their clients take over {MAX_SPOOLED_BYTES >> 20:,} MB. "
                "Try again when they have been read."
            )
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(block)
            self._file.flush()
        except OSError as error:
            raise WarehouseError(
                f"the result cannot be kept in the service's temporary folder: {error.strerror}."
            ) from None
        self._lengths.append(len(block))

    def __iter__(self) -> Iterator[bytes]:
        yield from self._first
        offset = 0
        for length in self._lengths:
            assert self._file
            yield os.pread(self._file.fileno(), length, offset)
            offset += length

    def close(self) -> None:
        _on_disk.pop(id(self), None)
        file, self._file = self._file, None
        if file and self.size > _CLOSED_IN_PLACE_BYTES and not sys.is_finalizing():
            threading.Thread(target=_discard, args=[file], daemon=True).start()
        elif file:
            _discard(file)

    __del__ = close


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # it tries again to write what a full disk refused
        file.close()
