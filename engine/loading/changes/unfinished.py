"""Keep a load from taking a line that a program is still writing."""

import codecs
import re
import time
from collections.abc import Sequence

from engine.loading.source import BLOCK, Source
from engine.stages.storage import StagedFile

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
