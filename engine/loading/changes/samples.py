"""A sample of a file's rows, by which a corrected file is told from new rows under an old name.

The sample holds hashes, which are the same for every spelling of one value.
"""

import math
import re
import struct
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any, Self
from zlib import crc32

from engine.loading.batches import Cells, CsvLines
from engine.loading.problems import BadValue
from engine.loading.values import dates, numbers
from engine.loading.values.readers import TRUTH, Reader, all_match

_MAX_CELLS = 512
_MIN_ROWS, _MAX_ROWS = 16, 128
_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')
#: The hash of a cell that holds nothing.
EMPTY = crc32(b"")

#: Whole numbers, words, and keys such as ORD-17: only their letter case can be respelled.
_SIMPLE = r"0|-?[1-9][0-9]*+|[A-Za-z]++(?: [A-Za-z]++)*+|[A-Za-z]{2,}+[-_#][0-9]++"
_PLAIN_NUMBER = re.compile(r"-?[0-9]++(?:\.[0-9]++)?")
_MAY_BE_NUMBER = re.compile(r"\W*+(?:[^\W\d]{1,3}[ $.]*+)?\d[\d\We]*+[^\W\d]{0,3}\W*")
_MAY_BE_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?")
_SECONDS = re.compile(r":\d\d:\d\d")
_MAX_MOMENT = 40
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass
class Sample:
    """For each column, the hash of its value in every `step`th row."""

    columns: dict[str, list[int]] = field(default_factory=dict)
    step: int = 1
    rows: int = 0
    #: The columns whose times have seconds, which a spreadsheet drops on saving.
    with_seconds: list[str] = field(default_factory=list)

    def add(self, batch: Cells | CsvLines, delimiter: str, readers: Mapping[str, Reader]) -> None:
        count = batch.data.count(b"\n") if isinstance(batch, CsvLines) else len(batch.lines)
        room = min(max(_MAX_CELLS // (len(batch.columns) or 1), _MIN_ROWS), _MAX_ROWS)
        while self.rows + count > self.step * room:
            self.columns = {name: hashes[::2] for name, hashes in self.columns.items()}
            self.step *= 2
        before = math.ceil(self.rows / self.step)
        places = range(-self.rows % self.step, count, self.step)
        self.rows += count
        if not places:
            return
        chosen: Mapping[str, Sequence[Any]]
        if isinstance(batch, CsvLines):
            records = b"".join(_records_at(batch.data, places))
            chosen = CsvLines(records, batch.columns).cells(delimiter).columns
        else:
            chosen = {n: cells[places.start :: self.step] for n, cells in batch.columns.items()}
        for name, cells in chosen.items():
            hashes = self.columns.setdefault(name, [EMPTY] * before)
            hashes += fingerprints(cells, readers[name])
            if not before and has_seconds(cells):
                self.with_seconds.append(name)
        for name in self.columns.keys() - chosen.keys():
            self.columns[name] += [EMPTY] * len(places)

    def packed(self) -> dict[str, Any]:
        columns = {
            name: b64encode(struct.pack(f"<{len(hashes)}I", *hashes)).decode()
            for name, hashes in self.columns.items()
        }
        return {**vars(self), "columns": columns}

    @classmethod
    def unpacked(cls, stored: Mapping[str, Any]) -> Self:
        raw = {name: b64decode(text) for name, text in stored["columns"].items()}
        columns = {n: list(struct.unpack(f"<{len(each) // 4}I", each)) for n, each in raw.items()}
        return cls(**{**stored, "columns": columns})


def _records_at(data: bytes, places: Sequence[int]) -> Iterator[bytes]:
    """Yield the record that each of these lines belongs to."""
    lines = data.split(b"\n", places[-1])
    offset = start = 0
    for last, place in pairwise([0, *places]):
        offset += sum(map(len, lines[last:place])) + place - last
        known, start = start, offset
        while data.count(b'"', known, start) % 2:  # that line end is within a quoted field
            start = data.rfind(b"\n", 0, data.rfind(b'"', 0, start)) + 1
        if record := _RECORD.match(data, start):
            yield record[0]


def fingerprints(cells: Sequence[Any], reader: Reader) -> list[int]:
    """`reader` must not be the load's own, since reading a value may settle its convention."""
    if set(map(type, cells)) != {str}:  # 1, 1.0 and True would be one key
        return _hashes(cells, reader)
    distinct = list(dict.fromkeys(cells))
    known = dict(zip(distinct, _hashes(distinct, reader), strict=True))
    return list(map(known.__getitem__, cells))


def has_seconds(cells: Sequence[Any]) -> bool:
    return bool(_SECONDS.search(" ".join(str(cell)[:_MAX_MOMENT] for cell in cells)))


def _hashes(cells: Sequence[Any], reader: Reader) -> list[int]:
    texts = [text or "" for text in reader.read_plain(cells) or (_read(c, reader) for c in cells)]
    if all_match(_SIMPLE, texts):
        return [crc32(TRUTH.get(text, text).encode()) for text in map(str.lower, texts)]
    if all_match(_PLAIN_NUMBER.pattern, texts):
        return [crc32(_number(text).encode()) if text else EMPTY for text in texts]
    return [crc32(_normalised(text, reader).encode(errors="replace")) for text in texts]


def _read(cell: Any, reader: Reader) -> str:
    with suppress(BadValue):
        cell = reader.value(cell)
    return "" if cell is None else str(cell)


def _normalised(text: str, reader: Reader) -> str:
    """Normalise a value whatever its column's type, since spreadsheets reformat text too."""
    if _PLAIN_NUMBER.fullmatch(text):
        return _number(text)
    if _ISO_MOMENT.fullmatch(text):
        return _moment(text)
    if not text.isascii():
        with suppress(UnicodeError):  # it was saved as UTF-8, and is still read as Windows-1252
            text = text.encode("cp1252").decode()
        text = unicodedata.normalize("NFKC", text)
    text = " ".join(text.casefold().split())
    if _MAY_BE_NUMBER.fullmatch(text) and (found := numbers.readings(text.upper())[0]):
        return _number(
            found.get("." if reader.style.presumes_point else ",") or max(found.values())
        )
    with suppress(BadValue, OverflowError):
        if _MAY_BE_DATE.search(text) and (moments := dates.readings(text.upper())):
            moment: datetime = next(iter(moments.values()))
            moment = moment.astimezone(reader.style.zone) if moment.tzinfo else moment
            return _moment(moment.replace(tzinfo=None).isoformat(" "))
    return TRUTH.get(text, text)


def _number(text: str) -> str:
    """1.234 may be a little over one or over a thousand, so the two are spelled alike."""
    if text.removeprefix("-").isdigit():
        return text.lstrip("0") or "0"
    text = f"{float(text):.15g}"  # as many digits as a spreadsheet keeps
    return text.replace(".", "") if _THOUSANDS.fullmatch(text) else text


def _moment(iso: str) -> str:
    """04/03/2026 may have the day or the month first, so their order is ignored."""
    return " ".join([iso[:4], *sorted([iso[5:7], iso[8:10]]), iso[11:] or "00:00:00"])
