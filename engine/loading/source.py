"""One file's bytes: hashed, decompressed within a limit, and decoded."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase, BufferedReader, IncrementalNewlineDecoder, RawIOBase
from typing import Any

from engine.language.options.copy import LoadOptions
from engine.loading.problems import CutShort, Refused
from engine.stages.storage import StagedFile, Storage

#: The most characters in a line of CSV or a JSON value.
MAX_RECORD = 8_000_000
#: A file may grow to this size when it is unpacked, or by this factor, whichever is more.
MAX_UNPACKED = 256 * 1024 * 1024
MAX_GROWTH = 100

FIRST_BLOCK = 16 * 1024
BLOCK = 256 * 1024

#: How a workbook and Parquet start.
_BINARY = (b"PK\x03\x04", b"PAR1\x15")
#: For each, a pattern for its first bytes, and how to unpack it.
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[BufferedReader], BufferedIOBase]]] = {
    "GZIP": (b"\x1f\x8b", lambda stream: gzip.GzipFile(fileobj=stream)),
    "BZ2": (b"(?s)BZh.1AY&SY", bz2.BZ2File),
    "XZ": (b"\xfd7zXZ\0", lzma.LZMAFile),
}


class _Start(RawIOBase):
    """The first bytes of a stream. What is appended to a file during a load is for the next."""

    def __init__(self, stream: BufferedReader, size: int) -> None:
        self._stream = stream
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count


class Source:
    """Reads one staged file. Every method blocks, and `close` from any thread stops them soon."""

    def __init__(
        self, storage: Storage, file: StagedFile, options: LoadOptions | None = None
    ) -> None:
        self.file = file
        self.options = options or LoadOptions()
        #: How much of the file is taken. That is less than all if its last line is unfinished.
        self.size = file.size
        #: How far into the file the latest read went.
        self.position = 0
        self._storage = storage
        self._streams: list[BufferedReader] = []
        self._closed = False
        self._start: bytes | None = None
        self._packing: str | None = None
        self._unpacked: tuple[int, str] | None = None

    def close(self) -> None:
        self._closed = True
        for stream in list(self._streams):
            stream.close()

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        try:
            with self._storage.open(self.file) as stream:
                self._streams.append(stream)
                if self._closed:
                    raise Refused("the load was stopped.")
                yield stream
        except OSError as error:
            raise Refused(f"it cannot be read: {error.strerror or error}.") from None

    def digest(self) -> str:
        return prefix_digests(self.raw(), [self.size]).get(self.size, "")

    def raw(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(partial(BufferedReader(_Start(stream, self.size)).read, BLOCK), b"")

    def packing(self) -> str | None:
        """Name the file's compression, if it has one."""
        self.start()
        return self._packing

    def start(self) -> bytes:
        """Give the first block of the content."""
        if self._start is None:
            self._start = next(self.blocks(), b"")
        return self._start

    def is_text(self) -> bool:
        return not self.start().startswith(_BINARY)

    @property
    def is_known_binary(self) -> bool:
        """Whether it has shown itself to be a workbook or Parquet. This does not block."""
        return (self._start or b"").startswith(_BINARY)

    def unpacked(self) -> tuple[int, str]:
        """Give the length and the SHA-256 of a compressed file's content."""
        if self._unpacked is None:
            for _ in self.blocks():
                pass
        assert self._unpacked is not None
        return self._unpacked

    def check_growth(self, unpacked: int) -> None:
        default = max(MAX_UNPACKED, MAX_GROWTH * self.file.size)
        limit = self.options.max_decompressed_bytes or default
        if unpacked > limit:
            raise Refused(
                f"it unpacks to more than the limit of {limit:,} bytes. "
                "If that is as it should be, raise MAX_DECOMPRESSED_BYTES in FILE_FORMAT."
            )

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the content, decompressed. The first block is small, for a look at the layout.

        With `size`, the file is read as if it had no more bytes than that.
        """
        with self.open() as stream:
            packing = self._packing = self._packed_as(stream.peek(16))
            taken: Any = BufferedReader(_Start(stream, size or self.size))
            unpacked = _COMPRESSIONS[packing][1](taken) if packing else taken
            total, hashed = 0, hashlib.sha256()
            try:
                while block := unpacked.read(BLOCK if total else FIRST_BLOCK):
                    total += len(block)
                    self.position = stream.tell()
                    if packing:
                        self.check_growth(total)
                        hashed.update(block)
                    yield block
                if packing and not size:
                    self._unpacked = (total, hashed.hexdigest())
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                if not packing or getattr(error, "errno", None):
                    raise
                raise CutShort(f"it is not a whole {packing} file: {error}.") from None

    def text(self, *, translate: bool = True, length: int | None = None) -> Iterator[str]:
        """Yield the text without a byte-order mark, and with every kind of line end as one.

        With `length`, it ends after so many bytes of the content.
        """
        encoding = self.options.encoding
        decoder = IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate)
        line, started = 1, False
        try:
            for block in self.blocks() if length is None else _first(self.blocks(), length):
                text = decoder.decode(block)
                yield text if started else text.lstrip("\ufeff")
                line, started = line + text.count("\n"), True
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise _undecodable(error, encoding, line) from None

    def _packed_as(self, start: bytes) -> str | None:
        if self.options.type in ("XLSX", "PARQUET"):
            return None  # COMPRESSION then names what the format uses within
        given = self.options.compression
        if given != "AUTO":
            return given if given in _COMPRESSIONS else None
        found = (name for name, (mark, _) in _COMPRESSIONS.items() if re.match(mark, start))
        return next(found, None)


def prefix_digests(blocks: Iterable[bytes], lengths: Iterable[int]) -> dict[int, str]:
    """Give the SHA-256 of the first so many bytes, for each length that there are bytes for."""
    ahead = sorted(set(lengths), reverse=True)
    found, hashed, done = {}, hashlib.sha256(), 0
    for block in _first(blocks, ahead[0]):
        rest = memoryview(block)
        while ahead and ahead[-1] <= done + len(rest):
            hashed.update(rest[: ahead[-1] - done])
            rest, done = rest[ahead[-1] - done :], ahead.pop()
            found[done] = hashed.hexdigest()
        hashed.update(rest)
        done += len(rest)
    return found


def _first(blocks: Iterable[bytes], length: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[:length]
        length -= len(block)
        if length <= 0:
            return


def too_long(line: int, hint: str) -> Refused:
    return Refused(
        f"this record is longer than the limit of {MAX_RECORD:,} characters. {hint}", line
    )


def _undecodable(error: UnicodeError, encoding: str, line: int) -> Refused:
    advice = (
        "Save the file as UTF-8, or name its encoding in FILE_FORMAT, such as "
        "ENCODING = 'WINDOWS1252', 'GB18030' or 'UTF16'."
    )
    if not isinstance(error, UnicodeDecodeError):
        return Refused(f"it is not {encoding.upper()}: {error}. {advice}", line)
    before = error.object[: error.start].decode(encoding, "replace")
    after = error.object[error.start : error.start + 40].decode(encoding, "backslashreplace")
    value = before.rpartition("\n")[2][-40:] + after.partition("\n")[0].rstrip("\r")
    return Refused(f"is not {encoding.upper()}. {advice}", line + before.count("\n"), value=value)
