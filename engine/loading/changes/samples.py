"""A sample of a file's rows, by which a corrected file is told from new rows under an old name."""

import math
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

from engine.loading.batches import Cells, Clean
from engine.loading.changes.fingerprints import EMPTY, fingerprints, has_seconds
from engine.loading.values.readers import Reader

_MAX_CELLS = 512
_MIN_ROWS, _MAX_ROWS = 16, 128
_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')


@dataclass
class Sample:
    """For each column, the hash of its value in every `step`th row."""

    columns: dict[str, list[int]] = field(default_factory=dict)
    step: int = 1
    rows: int = 0
    #: The columns whose times have seconds, which a spreadsheet drops on saving.
    with_seconds: list[str] = field(default_factory=list)

    def add(self, batch: Cells | Clean, delimiter: str, readers: Mapping[str, Reader]) -> None:
        count = batch.data.count(b"\n") if isinstance(batch, Clean) else len(batch.lines)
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
        if isinstance(batch, Clean):
            records = b"".join(_records_at(batch.data, places))
            chosen = Clean(records, batch.columns).cells(delimiter).columns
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
