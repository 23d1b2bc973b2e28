"""The files of a stage on S3-compatible storage: the objects below its prefix."""

import errno
import io
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from io import BufferedReader
from typing import Any
from urllib.parse import quote

from engine.model.stages import BucketDef
from engine.stages.s3.client import Client, StorageError
from engine.stages.storage import (
    NO_SUCH_FILE,
    UNFINISHED,
    StagedFile,
    inside,
    is_unfinished,
    matches,
)
from watchers.objects import Stored, folders_of, may_be_folder

#: An object up to this size takes one request, however often it is opened.
MAX_BLOCK = 8 * 1024 * 1024
_MIN_BLOCK = 256 * 1024
MAX_LISTED = 500_000
#: A small object costs a round trip and little else, so this many are asked for at once.
_AT_ONCE = 8
_SMALL = MAX_BLOCK // _AT_ONCE


class Download:
    """What the readers of one object share. `ahead` is a request for all of it, under way."""

    def __init__(self, client: Client, stored: Stored, ahead: Future[bytes | None] | None) -> None:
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


def describe(stored: Stored, root: str) -> StagedFile:
    path, etag = stored.url.removeprefix(root), stored.etag
    version = stored.content if etag else f"{stored.size} at {stored.modified}"
    return StagedFile(path, stored.size, stored.modified, version, bool(etag), etag=etag)


class Bucket:
    """A `Storage` on S3. It reads one object at a time, and prefetches small ones."""

    def __init__(self, definition: BucketDef) -> None:
        #: For checks and watchers, which report a failure at once.
        self.client = Client(definition)
        self.origin = {"stage": str(definition.stage), "url": definition.url}
        self._closed = threading.Event()
        self._client = Client(definition, self._closed)
        self._definition = definition
        self._root = definition.url
        self._download: Download | None = None
        self._pool = ThreadPoolExecutor(_AT_ONCE, "s3")
        self._expected: deque[StagedFile] = deque()
        self._ahead: dict[str, Future[bytes | None]] = {}

    def identity(self, file: StagedFile) -> str:
        return self._root + file.path

    def folder_of(self, identity: str) -> "Bucket | None":
        if not identity.startswith(f"s3://{self._definition.bucket}/"):
            return None
        return Bucket(replace(self._definition, url=identity[: identity.rfind("/") + 1]))

    def url(self, file: StagedFile) -> str:
        return quote(self.identity(file), safe="/:")

    def as_watched(self, file: StagedFile) -> Stored:
        return Stored(self.identity(file), file.size, file.etag, file.modified)

    def list(self, prefix: str = "", pattern: str | None = None) -> Sequence[StagedFile]:
        prefix = inside(prefix)
        start = prefix.rpartition("/")[0]
        found: dict[str, StagedFile] = {}
        for file in map(self._describe, self._starting(self._root + prefix)):
            if may_be_folder(file.path, file.size) or is_unfinished(file.path):
                continue
            if matches(pattern, file.path, start):
                found[file.path] = file
            if len(found) > MAX_LISTED:
                raise StorageError(
                    self._definition,
                    f"it holds more than the limit of {MAX_LISTED:,} matching objects. "
                    "Add a prefix or a PATTERN, and move old ones away.",
                )
        folders = folders_of(found)
        return [file for path, file in sorted(found.items()) if file.size or path not in folders]

    def named(self, prefix: str, names: Sequence[str]) -> Sequence[StagedFile]:
        prefix = inside(prefix)
        if prefix.rpartition("/")[2] and self._client.has_any(f"{self._root}{prefix}/"):
            prefix += "/"
        paths = sorted({inside(prefix + name) for name in names})
        files = [*self._pool.map(self.look, paths)]
        if all(file.refusal for file in files):  # this raises if the bucket or the keys are wrong
            self._client.has_any(self._root + prefix[: prefix.rfind("/") + 1])
        return files

    def look(self, path: str) -> StagedFile:
        path = inside(path)
        if is_unfinished(path):
            return StagedFile(path, refusal=UNFINISHED)
        try:
            stored = self._client.look(self._root + path) if path.rpartition("/")[2] else None
        except StorageError as error:
            if not error.is_about_object:
                raise
            return StagedFile(path, refusal=f"it cannot be read: {error.reason}")
        return self._describe(stored) if stored else StagedFile(path, refusal=NO_SUCH_FILE)

    def expect(self, files: Iterable[StagedFile]) -> None:
        self._expected = deque(file for file in files if 0 < file.size <= _SMALL)

    def open(self, file: StagedFile) -> BufferedReader:
        stored = self.as_watched(file)
        if self._download is None or self._download.stored != stored:
            self._download = Download(self._client, stored, self._read_ahead(file.path))
        return ObjectFile(ObjectReader(self._download))

    def is_unchanged(self, file: StagedFile) -> bool:
        """Every read asked for the listed version. An outage is raised, not blamed on the file."""
        if self._download is None or self._download.stored.url != self.identity(file):
            return True
        if self._download.outage:
            raise self._download.outage
        return not self._download.has_changed

    def remove(self, file: StagedFile) -> None:
        try:
            self._client.delete(self.as_watched(file))
        except StorageError as error:
            if error.is_about_object:
                raise PermissionError(errno.EACCES, error.reason.rstrip(".")) from None
            raise

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _starting(self, prefix: str) -> Iterator[Stored]:
        """The client lists whole folders, and a prefix may end in the middle of a name."""
        if prefix.endswith("/"):
            yield from self._client.walk(prefix)
            return
        objects, folders = self._client.children(prefix[: prefix.rfind("/") + 1])
        yield from (each for each in objects if each.url.startswith(prefix))
        for folder in folders:
            if folder.startswith(prefix):
                yield from self._client.walk(folder)

    def _describe(self, stored: Stored) -> StagedFile:
        return describe(stored, self._root)

    def _read_ahead(self, path: str) -> Future[bytes | None] | None:
        """Files are opened in the order of their paths. Return the request for this one."""
        for passed in [each for each in self._ahead if each < path]:
            self._ahead.pop(passed).cancel()
        while self._expected and len(self._ahead) < _AT_ONCE:
            if (file := self._expected.popleft()).path >= path:
                stored = self.as_watched(file)
                self._ahead[file.path] = self._pool.submit(self._client.read, stored, 0, file.size)
        return self._ahead.pop(path, None)
