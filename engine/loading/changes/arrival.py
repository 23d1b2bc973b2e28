"""A file as a load finds it: how much of it may be taken, and what it can be known by."""

import ctypes
import fcntl
import hashlib
import os
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import accumulate
from pathlib import PurePosixPath

from engine.loading.changes import unfinished
from engine.loading.problems import Refused
from engine.loading.record.record import Entry
from engine.loading.source import Source, prefix_digests
from engine.stages.folder import Folder
from engine.stages.storage import StagedFile, Storage
from watchers.objects import Admits
from watchers.writers import has_writer

_HEAD_LINES = 16
_FS_IOC_GETVERSION = 0x80087601
_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
#: Its place in `struct statx`.
_BIRTH_TIME = slice(80, 92)


class Arrival:
    """A staged file with what identifies it: its hash, inode and first lines. All of it blocks."""

    def __init__(self, storage: Storage, source: Source) -> None:
        self.storage = storage
        self.source = source
        self.file = source.file
        self.path = storage.identity(source.file)
        #: An object appears whole, and has no inode.
        self.is_local = isinstance(storage, Folder)
        #: Whether a program has it open for writing. None if that cannot be seen, as on NFS.
        self.has_writer: bool | None = False
        self.ends_its_line = False
        self.inode = ""
        self.has_hard_links = False
        #: Hashes of the first line, the first two, and so on. A file that grows keeps them.
        self.heads = [""]
        if self.is_local:
            with source.open() as stream:
                self.has_writer, self.inode = has_writer(stream), _inode(stream)
                self.has_hard_links = os.fstat(stream.fileno()).st_nlink > 1
        self.digest = source.digest()

    @property
    def is_cut(self) -> bool:
        return self.source.size < self.file.size

    @property
    def version(self) -> str:
        """The version by which later loads may skip the file without reading it, if any."""
        return self.file.version if self.file.is_stable and not self.is_cut else ""

    def content(self) -> tuple[int, str]:
        """Give the length and the SHA-256 of what it holds, whether or not it is compressed."""
        return self.source.unpacked() if self.source.packing() else (self.source.size, self.digest)

    def examine(self, admits: Admits, earlier: Sequence[Entry]) -> None:
        """Find its heads, and cut the source short of a last line that is still being written.

        `earlier` has the entries of its path, the latest first, if its writer cannot be seen.
        """
        self._leave_unfinished_line(admits, earlier)
        start = self.source.start()[: self.source.size if self.is_cut else None]
        lines = start.splitlines()[:_HEAD_LINES]
        # UTF-16 leaves a NUL beside each line end.
        starts = accumulate(filter(None, (line.strip(b"\0") for line in lines)))
        self.heads = [hashlib.sha256(each).hexdigest()[:32] for each in starts] or [""]

    def _leave_unfinished_line(self, admits: Admits, earlier: Sequence[Entry]) -> None:
        whole = unfinished.whole_lines(self.source) if self.is_local else None
        self.ends_its_line = whole == self.file.size
        if whole is None or self.ends_its_line:
            return
        is_blind = self.has_writer is None
        is_unfinished = self.has_writer or (is_blind and self._seems_unfinished(earlier))
        if not is_unfinished and not self.has_settled(admits):
            unfinished.wait_for_quiet(self.file, is_blind=is_blind)
        if is_unfinished or (is_blind and self.has_changed()):
            self.source.size = whole
            self.digest = self.source.digest()

    def _seems_unfinished(self, earlier: Sequence[Entry]) -> bool:
        """Judge a last line with no line end by the file's past, and by the lines above it."""
        is_recent = abs(time.time() - self.file.modified / 1_000_000) < unfinished.STALLED_SECONDS
        last = earlier[0] if earlier and earlier[0].ends_lines is not False else None
        if last and last.digest in prefix_digests(self.source.raw(), [last.length]).values():
            return last.ends_lines or is_recent
        always_ended = bool(earlier) and all(entry.ends_lines for entry in earlier)
        return is_recent and (always_ended or unfinished.looks_cut(self.source))

    def has_changed(self) -> bool:
        if self.has_writer is None:
            with suppress(Refused), self.source.open():
                pass  # NFS gives a size from its cache until the file is opened
        return not self.storage.is_unchanged(self.file)

    def has_only_grown(self) -> bool:
        """Say whether the lines that were read of a file that has changed are still its first."""
        with suppress(Refused):
            whole = unfinished.whole_lines(self.source) if self.is_local else None
            return whole == self.source.size and self.source.digest() == self.digest
        return False

    def has_settled(self, admits: Admits) -> bool:
        """Say whether an event has already waited for this folder: it then admits no new name."""
        unknown = StagedFile(str(PurePosixPath(self.file.path).with_name(uuid.uuid4().hex)))
        return not admits(self.storage.as_watched(unknown))


def _inode(stream: BufferedReader) -> str:
    number = os.fstat(stream.fileno()).st_ino
    generation = _generation(stream) if sys.platform == "linux" else b""
    return f"{number}.{generation.hex()}" if any(generation) else str(number)


def _generation(stream: BufferedReader) -> bytes:
    """Give what tells a file from a deleted one whose inode number it was given, if anything does.

    Ext4, XFS and Btrfs count generations. Most other file systems keep a birth time.
    """
    with suppress(OSError):
        return fcntl.ioctl(stream, _FS_IOC_GETVERSION, bytes(8))[:4]
    status = ctypes.create_string_buffer(256)
    if statx := getattr(ctypes.CDLL(None), "statx", None):
        statx(stream.fileno(), b"", _AT_EMPTY_PATH, _STATX_BTIME, status)
    return status.raw[_BIRTH_TIME]
