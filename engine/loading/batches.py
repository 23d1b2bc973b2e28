"""The shapes in which a file's rows pass from one step of a load to the next."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from engine.language.options.copy import LoadOptions
from engine.language.options.copy_select import Field
from engine.loading.problems import Problem
from engine.loading.targets import Target
from engine.loading.values.style import Style
from engine.warehouse.executor import Executor

#: How many records make a batch, where a file is not read by the character.
BATCH_ROWS = 2_000


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a statement asks of each file: the columns to fill, and how to read them."""

    targets: Sequence[Target]
    #: Every column of the table, since a header may name those that are not loaded.
    all_columns: Sequence[str]
    options: LoadOptions
    executor: Executor
    zone: tzinfo
    #: In a transform, the fields that it reads, under keys of its choosing.
    fields: Mapping[str, Field] | None = None


@dataclass(slots=True)
class Batch:
    """Records as the file has them, the line on which each starts, and those that are broken."""

    lines: list[int] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: The lines that were left out for holding nothing.
    empty_lines: set[int] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Cells:
    """Rows, held column by column."""

    lines: Sequence[int]
    columns: Mapping[str, Sequence[Any]]
    problems: Sequence[Problem] = ()

    def part(self, start: int, stop: int) -> "Cells":
        columns = {name: cells[start:stop] for name, cells in self.columns.items()}
        return Cells(self.lines[start:stop], columns)

    def after(self, line: int) -> "Cells":
        """Leave out the rows and the problems that start on the lines up to this one."""
        if not line:
            return self
        rest = self.part(bisect(self.lines, line), len(self.lines))
        return Cells(rest.lines, rest.columns, [p for p in self.problems if (p.line or 0) > line])

    def first(self, count: int) -> "Cells":
        """Keep `count` good rows, and the problems among them."""
        if len(self.lines) < count:
            return self
        some = self.part(0, count)
        problems = [each for each in self.problems if (each.line or 0) <= some.lines[-1]]
        return Cells(some.lines, some.columns, problems)


@dataclass(frozen=True, slots=True)
class CsvLines:
    """Lines of CSV that need no conversion, so that the warehouse's COPY can take them as is."""

    data: bytes
    columns: tuple[str, ...]
    #: The file's line on which they start.
    line: int = 0

    def after(self, line: int) -> "CsvLines":
        """Leave out the file's lines up to one at which a record ends."""
        rest = self.data.split(b"\n", max(line + 1 - self.line, 0))[-1]
        return CsvLines(rest, self.columns, max(self.line, line + 1))

    def cells(self, delimiter: str) -> Cells:
        """The rows are numbered from 0, and not by their lines."""
        text, width = self.data.decode(), len(self.columns)
        if '"' in text:
            pattern = rf'(?:"((?:[^"]++|"")*+)"|([^{delimiter}\n]*+))[{delimiter}\n]'
            fields = [bare or inner.replace('""', '"') for inner, bare in re.findall(pattern, text)]
        else:
            fields = text.replace("\n", delimiter).split(delimiter)[:-1]
        columns = {name: fields[place::width] for place, name in enumerate(self.columns)}
        return Cells(range(len(fields) // width), columns)


#: Gives a pattern for the values of a column that need no work, or None if there is none.
PlainPattern = Callable[[str], str | None]


@dataclass(frozen=True, slots=True)
class Contents:
    """A file whose format and layout have been worked out, ready to be read."""

    style: Style
    #: Reads it from the start, any number of times. It yields `CsvLines` only if given a pattern.
    read: Callable[[PlainPattern | None], Iterator[Cells | CsvLines]]
    #: What was skipped or assumed. It may grow as the file is read.
    notes: list[str]
    #: The delimiter within `CsvLines` lines.
    delimiter: str = ","
    #: A first line that looks like a header, although it names no column.
    suspect_line: int | None = None
    #: What ends the lines by which records are numbered.
    line_end: str = "\n"


_NEEDS_QUOTES = re.compile(r'["\\,;|\t\r]')


def as_csv(columns: Mapping[str, Sequence[Any]], delimiter: str) -> CsvLines:
    """There must be at least one row."""
    rows = zip(*map(_csv_fields, columns.values()), strict=True)
    return CsvLines(("\n".join(map(delimiter.join, rows)) + "\n").encode(), tuple(columns))


def _csv_fields(values: Sequence[str | None]) -> Sequence[str]:
    texts = [value or "" for value in values]
    joined = "".join(texts)
    if "\n" in joined or "" in values or _NEEDS_QUOTES.search(joined):
        return ["" if value is None else '"' + value.replace('"', '""') + '"' for value in values]
    return texts
