"""What CSV and JSON share: lines of UTF-8, which are then recoded and compressed."""

import bz2
import codecs
import lzma
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from engine.exporting.formats.base import Output, Writer
from engine.language.options.export import FormatOptions

#: gzip's default level takes three times as long, for files that are a tenth smaller.
_GZIP_LEVEL = 3
_COMPRESSORS: dict[str, Callable[[], Any]] = {
    "GZIP": lambda: zlib.compressobj(_GZIP_LEVEL, wbits=zlib.MAX_WBITS + 16),
    "BZ2": bz2.BZ2Compressor,
    "XZ": lambda: lzma.LZMACompressor(preset=1),
}


class TextWriter(Writer):
    def __init__(self, output: Output, options: FormatOptions, header: bytes = b"") -> None:
        self.overhead = len(header)
        self._output = output
        self._compressor = _COMPRESSORS.get(options.compression, lambda: None)()
        is_recoded = options.encoding != "utf-8" and options.type != "JSON"
        self._encoder = codecs.getincrementalencoder(options.encoding)() if is_recoded else None
        self._send(header)

    def write(self, records: Sequence[bytes]) -> None:
        self._send(b"".join(records))

    def close(self) -> None:
        self._send(b"", final=True)
        if self._compressor:
            self._output.write(self._compressor.flush())

    def _send(self, data: bytes, *, final: bool = False) -> None:
        if self._encoder:
            data = self._encoder.encode(data.decode(), final)
        if data := self._compressor.compress(data) if self._compressor else data:
            self._output.write(data)
