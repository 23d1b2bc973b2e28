"""Write objects below a stage's prefix. S3 has no rename, so that is a copy and a delete."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import suppress

from engine.model.errors import HeadraceError
from engine.model.stages import BucketDef
from engine.stages.destination import HIDDEN, READY, NewFile
from engine.stages.s3.bucket import MAX_BLOCK, describe
from engine.stages.s3.client import Client, StorageError
from engine.stages.storage import StagedFile
from watchers.objects import Stored

#: Hidden objects are kept together, so that finding them takes no listing of the whole stage.
_FOLDER = f"{HIDDEN}exports/"
#: S3 copies no larger object in one request.
MAX_COPY = 5 << 30
_MAX_KEY_BYTES = 1_024


class BucketDestination:
    def __init__(self, definition: BucketDef, stop: threading.Event | None) -> None:
        self._client = Client(definition, stop)
        self._root = definition.url

    def find(self, path: str) -> StagedFile | None:
        if len((self._root + path).split("/", 3)[3].encode()) > _MAX_KEY_BYTES:
            raise OSError(errno.ENAMETOOLONG, f"a key has at most {_MAX_KEY_BYTES:,} bytes")
        stored = self._client.look(self._root + path)
        return describe(stored, self._root) if stored else None

    def create(self, path: str, name: str) -> NewFile:
        return _NewObject(self._client, self._root, _FOLDER + name + READY)

    def rename(self, hidden: StagedFile, path: str, *, overwrite: bool) -> None:
        if overwrite or not self._copy_if_free(hidden, path):
            if not overwrite and self.find(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
            self._copy(hidden, path)
        self.delete(hidden.path)

    def is_copy(self, hidden: StagedFile, file: StagedFile) -> bool:
        """A copy may have another ETag than its original, so the bytes are compared."""
        pairs = zip(self._blocks(hidden), self._blocks(file), strict=True)
        return hidden.size == file.size and all(ours == theirs for ours, theirs in pairs)

    def delete(self, path: str) -> None:
        self._client.delete(Stored(self._root + path, 0, "", 0))

    def hidden_files(self) -> Iterator[StagedFile]:
        return (describe(each, self._root) for each in self._client.walk(self._root + _FOLDER))

    def _copy_if_free(self, hidden: StagedFile, path: str) -> bool:
        """Return False if the name is taken, or if the service has no such copy."""
        if not 0 < hidden.size <= MAX_COPY:
            return False
        try:
            return self._client.copy(self._root + hidden.path, self._root + path, overwrite=False)
        except StorageError as error:
            if error.is_transient:
                raise
            return False

    def _copy(self, hidden: StagedFile, path: str) -> None:
        if hidden.size <= MAX_COPY:
            self._client.copy(self._root + hidden.path, self._root + path, overwrite=True)
            return
        upload = self._client.upload(self._root + path)
        for block in self._blocks(hidden):
            upload.write(block)
        upload.close()

    def _blocks(self, file: StagedFile) -> Iterator[bytes]:
        stored = Stored(self._root + file.path, file.size, file.etag, file.modified)
        for start in range(0, file.size, MAX_BLOCK):
            block = self._client.read(stored, start, min(start + MAX_BLOCK, file.size))
            if block is None:
                raise OSError(errno.ESTALE, "it was replaced or deleted while it was read")
            yield block


class _NewObject:
    def __init__(self, client: Client, root: str, path: str) -> None:
        self.path = path
        self._client = client
        self._stored = Stored(root + path, 0, "", 0)
        self._upload = client.upload(root + path)
        self._is_finished = False

    def write(self, data: bytes) -> None:
        self._upload.write(data)

    def finish(self) -> None:
        self._upload.close()
        self._is_finished = True

    def abandon(self) -> None:
        """obstore cannot abort an upload, whose parts would be billed. So it is completed."""
        if not self._is_finished:
            with suppress(HeadraceError):
                self._upload.close()
            with suppress(HeadraceError):
                self._client.delete(self._stored)
