"""Read one version of an object as a file, holding no more than a block of it."""

import errno
import io
import os
from concurrent.futures import Future
from typing import Any

from engine.stages.s3.client import Client
from engine.stages.s3.errors import StorageError
from watchers.objects import Stored

#: An object up to this size takes one request, however often it is opened.
MAX_BLOCK = 8 * 1024 * 1024
_MIN_BLOCK = 256 * 1024


class Download:
    """What the readers of one object share. `ahead` is a request for all of it, under way."""

    def __init__(
        self, client: Client, stored: Stored, ahead: Future[bytes | None] | None = None
    ) -> None:
        self.stored = stored
        self.has_changed = False
        #: Kept, since a parser may take it for damage to the file.
        self.outage: StorageError | None = None
        self._client = client
        self._ahead = ahead
        self._block = (0, b"")

    def read(self, position: int, wanted: int) -> memoryview:
        """Return from one to `wanted` bytes, or none at the end."""
        start, data = self._block
        if position < self.stored.size and not start <= position < start + len(data):
            if self.stored.size <= MAX_BLOCK:
                start, length = 0, MAX_BLOCK
            else:  # blocks grow while reading runs on, and stay small while it jumps about
                grown = 4 * len(data) if position == start + len(data) else 0
                start, length = position, min(max(wanted, grown, _MIN_BLOCK), MAX_BLOCK)
            data = self._fetch(start, min(start + length, self.stored.size))
            self._block = (start, data)
        return memoryview(data)[position - start :][:wanted]

    def _fetch(self, start: int, end: int) -> bytes:
        try:
            ahead = self._ahead
            data = ahead.result() if ahead else self._client.read(self.stored, start, end)
        except StorageError as error:
            self.outage = None if error.is_about_object else error
            raise OSError(errno.EIO, error.reason.rstrip(".")) from None
        if data is None:
            self.has_changed = True
            raise OSError(errno.ESTALE, "it has been replaced or deleted")
        return data


class ObjectReader(io.RawIOBase):
    def __init__(self, download: Download) -> None:
        self._download = download
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._download.stored.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._download.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class ObjectFile(io.BufferedReader):
    def close(self) -> None:
        """Do not wait, as a buffer would, for a read that another thread has under way."""
        self.raw.close()
