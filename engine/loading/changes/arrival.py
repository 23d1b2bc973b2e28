"""A file as a load finds it: how much of it may be taken, and what it can be known by."""

import codecs
import ctypes
import fcntl
import hashlib
import os
import re
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import accumulate
from pathlib import PurePosixPath

from engine.loading.problems import Refused
from engine.loading.record.record import Entry
from engine.loading.source import BLOCK, Source, prefix_digests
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
#: A file that stops in the middle of a line is taken as it is once it has been still this long.
QUIET_SECONDS = 1.0
#: A line that has stayed unfinished this long may be all that its writer means to write.
STALLED_SECONDS = 600

#: Where a writer cannot be seen, the quiet must last this many times as long.
_BLIND_FACTOR = 3
_BUFFER = 4_096
#: This many lines that all end alike show how the next should.
_PATTERN_LINES = 8

_STARTS_JSON = re.compile(r'\ufeff?[\s\[]*\{\s*"')
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_QUOTED = re.compile(r'"[^"]*+"')
_FIRST_DIGITS = re.compile(r"^-?\d+")
_DIGITS = str.maketrans("123456789", "0" * 9)
_BYTE_ORDERS = {"utf-16": codecs.BOM_UTF16_BE, "utf-32": codecs.BOM_UTF32_BE}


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
        whole = whole_lines(self.source) if self.is_local else None
        self.ends_its_line = whole == self.file.size
        if whole is None or self.ends_its_line:
            return
        is_blind = self.has_writer is None
        is_unfinished = self.has_writer or (is_blind and self._seems_unfinished(earlier))
        if not is_unfinished and not self.has_settled(admits):
            wait_for_quiet(self.file, is_blind=is_blind)
        if is_unfinished or (is_blind and self.has_changed()):
            self.source.size = whole
            self.digest = self.source.digest()

    def _seems_unfinished(self, earlier: Sequence[Entry]) -> bool:
        """Judge a last line with no line end by the file's past, and by the lines above it."""
        is_recent = abs(time.time() - self.file.modified / 1_000_000) < STALLED_SECONDS
        last = earlier[0] if earlier and earlier[0].ends_lines is not False else None
        if last and last.digest in prefix_digests(self.source.raw(), [last.length]).values():
            return last.ends_lines or is_recent
        always_ended = bool(earlier) and all(entry.ends_lines for entry in earlier)
        return is_recent and (always_ended or looks_cut(self.source))

    def has_changed(self) -> bool:
        if self.has_writer is None:
            with suppress(Refused), self.source.open():
                pass  # NFS gives a size from its cache until the file is opened
        return not self.storage.is_unchanged(self.file)

    def has_only_grown(self) -> bool:
        """Say whether the lines that were read of a file that has changed are still its first."""
        with suppress(Refused):
            whole = whole_lines(self.source) if self.is_local else None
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


def seconds_still(file: StagedFile) -> float:
    """A modification time may be in the future, if another machine's clock gave it."""
    return time.time() - min(file.modified / 1_000_000, file.seen_at)


def wait_for_quiet(file: StagedFile, *, is_blind: bool = False) -> None:
    time.sleep(max(QUIET_SECONDS * (_BLIND_FACTOR if is_blind else 1) - seconds_still(file), 0))


def looks_cut(source: Source) -> bool:
    """Say whether a text file that stops within a line shows that there is more to come."""
    if source.size % _BUFFER == 0:  # a program that buffers its output stops at such a size
        return True
    _, tail, encoding, is_json = _tail(source)
    if is_json or source.options.skip_footer:  # a footer is unlike the lines above it
        return is_json
    end = r"\r\n?|\n" if source.options.line_end == "\n" else re.escape(source.options.line_end)
    *above, last = re.split(end, tail.decode(encoding, "replace"))
    above = [_QUOTED.sub("q", line) for line in above[-_PATTERN_LINES:] if line]
    return _falls_short(_QUOTED.sub("q", last), above, source.options.field_delimiter)


def _falls_short(line: str, above: Sequence[str], given: str | None) -> bool:
    """It has an open quote, or fewer fields, or only the start of a last field such as a date."""
    if not above or any('"' in each for each in above):  # fields hold line ends
        return False
    marks = [given] if given else "\t;|,"
    mark = next((mark for mark in marks if all(mark in each for each in above)), "\n")
    if '"' in line or line.count(mark) < min(each.count(mark) for each in above):
        return True
    *usual, end = (
        _FIRST_DIGITS.sub("0", each.rpartition(mark)[2]).translate(_DIGITS)
        for each in [*above, line]
    )
    return len(usual) == _PATTERN_LINES and all(u != end and u.startswith(end) for u in usual)


def _tail(source: Source) -> tuple[int, bytes, str, bool]:
    """Give the last block's offset, its bytes and their encoding, and whether the file is JSON."""
    with source.open() as stream:
        start = stream.read(64)
        offset = stream.seek(max(source.size - BLOCK, 0) // 4 * 4)  # no character is cut
        tail = stream.read(source.size - offset)
    encoding = source.options.encoding.removesuffix("-sig")
    if mark := _BYTE_ORDERS.get(encoding):
        encoding += "-be" if start.startswith(mark) else "-le"
    return offset, tail, encoding, bool(_STARTS_JSON.match(start.decode(encoding, "replace")))


def whole_lines(source: Source) -> int | None:
    """Count the bytes up to a text file's last line end. Give None for any other kind of file."""
    if source.packing() or not source.is_text():
        return None
    offset, tail, encoding, is_json = _tail(source)
    given = source.options.line_end
    width, stop = len("\n".encode(encoding)), 0
    for end in ["\n", "\r"] if given == "\n" else [given]:
        mark = end.encode(encoding, "replace")
        place = tail.rfind(mark)
        while place > 0 and place % width:
            place = tail.rfind(mark, 0, place + len(mark) - 1)
        stop = max(stop, place + len(mark) if place >= 0 else 0)
    if is_json:
        line = tail[stop:].decode(encoding, "replace")
        if _closes_json(line if stop or not offset else line[-1:]):
            return source.size
    return offset + stop if stop else 0


def _closes_json(line: str) -> bool:
    """Most programs end JSON with no line end. Its brackets show that it is whole."""
    bare = _JSON_STRING.sub("", line).rstrip()
    opened, closed = (sum(map(bare.count, marks)) for marks in ("{[", "}]"))
    return '"' not in bare and bare.endswith(("}", "]")) and opened <= closed
