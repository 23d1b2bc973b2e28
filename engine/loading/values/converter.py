"""Turn a file's cells into values for the table, setting aside the rows that cannot be."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from engine.language.options.copy import LoadOptions
from engine.language.options.copy_select import Field, Metadata
from engine.loading.batches import Cells, Contents, CsvLines
from engine.loading.changes.samples import Sample
from engine.loading.plan import Input, Plan
from engine.loading.problems import Ambiguous, BadValue, Problem, Refused
from engine.loading.targets import Target
from engine.loading.values.dates import MomentReader, TimeReader
from engine.loading.values.numbers import NumberReader
from engine.loading.values.readers import (
    ArrayReader,
    BinaryReader,
    BooleanReader,
    ConventionReader,
    JsonReader,
    Reader,
)
from engine.loading.values.style import Style
from engine.model.words import shown
from engine.warehouse.types import MOMENTS, NUMBERS, Kind

_READERS: dict[Kind, type[Reader]] = {
    **dict.fromkeys(NUMBERS, NumberReader),
    **dict.fromkeys(MOMENTS, MomentReader),
    Kind.TIME: TimeReader,
    Kind.BOOLEAN: BooleanReader,
    Kind.JSON: JsonReader,
    Kind.BINARY: BinaryReader,
    Kind.ARRAY: ArrayReader,
}


class Converter:
    """Converts a file's cells in one pass, and samples its rows. Every method blocks."""

    def __init__(
        self, plan: Plan, contents: Contents, metadata: Mapping[Metadata, Any], after_line: int = 0
    ) -> None:
        """Rows up to `after_line` were loaded before. They still show the file's conventions."""
        self.sample = Sample()
        self._after_line = after_line
        self._plan = plan
        self._contents = contents
        self._metadata = metadata
        self._rows_before = 0
        self._line = 0
        self._readers = readers_of(plan, contents.style)
        if plan.reader:
            own = {key: each.target for key, each in plan.inputs.items() if each.origin is None}
            self._readers |= {key: plan.reader(each, contents.style) for key, each in own.items()}
        self._sample_readers = readers_of(plan, contents.style)
        self._results = {name: _result_reader(plan, name, contents.style) for name in plan.computed}
        self._origins = {key: each.origin for key, each in plan.inputs.items()}
        self._surveyed = 0
        self._ahead = contents.read(None)
        for reader in self._readers.values():
            if isinstance(reader, ConventionReader):
                reader.survey = self._survey

    def batches(self, *, clean: bool) -> Iterator[Cells | CsvLines]:
        """With `clean`, lines that need no work are left as they are."""
        is_direct = not self._plan.computed and not any(self._origins.values())
        plain = (lambda key: self._readers[key].plain) if clean and is_direct else None
        for batch in self._contents.read(plain):
            self.sample.add(batch, self._contents.delimiter, self._sample_readers)
            if isinstance(batch, Cells):
                self._line = batch.lines[-1] if batch.lines else self._line
                yield self._read(self._with_metadata(batch).after(self._after_line), self._readers)
            elif (rest := batch.after(self._after_line)).data:
                yield rest

    def with_results(self, cells: Cells, rows: Sequence[Sequence[Any]]) -> Cells:
        """Put the computed columns, which the warehouse gave as `rows`, in the operands' place."""
        columns = {key: each for key, each in cells.columns.items() if key in self._plan.columns}
        columns.update(zip(self._results, zip(*rows, strict=True), strict=True))
        for name, reader in self._results.items():
            if isinstance(reader, ConventionReader):
                reader.observe(columns[name])
        return self._read(Cells(cells.lines, columns), self._results)

    def _with_metadata(self, cells: Cells) -> Cells:
        columns = dict(cells.columns)
        for key, origin in self._origins.items():
            if origin is Metadata.ROW_NUMBER:
                broken = sorted(problem.line or 0 for problem in cells.problems)
                places = enumerate(cells.lines, self._rows_before + 1)
                columns[key] = [str(number + bisect(broken, line - 1)) for number, line in places]
            elif isinstance(origin, Metadata):
                columns[key] = [self._metadata[origin]] * len(cells.lines)
        self._rows_before += len(cells.lines) + len(cells.problems)
        return Cells(cells.lines, columns, cells.problems)

    def _read(self, cells: Cells, readers: Mapping[str, Reader]) -> Cells:
        columns = dict(cells.columns)
        spoiled: dict[int, Problem] = {}
        for key in [key for key in columns if key in readers]:
            name, origin = readers[key].target.name, self._origins.get(key)
            is_lenient = isinstance(origin, Field) and origin.lenient and key not in self._plan.key
            columns[key], faults = readers[key].read(cells.columns[key])
            for place, fault in faults.items():
                line, value = cells.lines[place], cells.columns[key][place]
                if isinstance(fault, Ambiguous):
                    raise Refused(fault.message, line, name, value)
                if place not in spoiled and not is_lenient:
                    spoiled[place] = Problem(
                        fault.message, line, name, shown("" if value is None else value)
                    )
        if not spoiled:
            return Cells(cells.lines, columns, cells.problems)
        kept = [place not in spoiled for place in range(len(cells.lines))]
        columns = {key: list(compress(values, kept)) for key, values in columns.items()}
        return Cells(
            list(compress(cells.lines, kept)), columns, [*cells.problems, *spoiled.values()]
        )

    def _survey(self, asking: ConventionReader[Any]) -> dict[str, str]:
        """Read ahead in a second pass until a value settles the asking column's convention."""
        watched = {k: r for k, r in self._readers.items() if isinstance(r, ConventionReader)}
        while self._surveyed < self._line or not asking.shown:
            batch = next(self._ahead, None)
            if not isinstance(batch, Cells):
                break
            for key, reader in watched.items():
                reader.observe(batch.columns.get(key, ()))
            self._surveyed = batch.lines[-1] if batch.lines else self._surveyed
        alike = [reader for reader in watched.values() if type(reader) is type(asking)]
        return {name: example for reader in alike for name, example in reader.shown.items()}


def readers_of(plan: Plan, style: Style) -> dict[str, Reader]:
    inputs = plan.inputs.items()
    return {key: reader_for(each.target, _style_of(each, style)) for key, each in inputs}


def _style_of(each: Input, style: Style) -> Style:
    if isinstance(each.origin, Metadata):
        return Style(LoadOptions(), style.executor, style.zone, is_grid=False, drops_time=True)
    if each.origin is None or not each.origin.cast:
        return style
    options = style.options
    if given := each.origin.date_format:
        options = replace(options, date_format=given, time_format=given, timestamp_format=given)
    return replace(style, options=options, drops_time=each.origin.cast == "date")


def _result_reader(plan: Plan, name: str, style: Style) -> Reader:
    """The warehouse computes the column, so its spaces and empty strings are kept."""
    options = replace(style.options, null_if=(), trim_space=False, empty_field_as_null=False)
    style = replace(style, options=options, is_grid=True, drops_time=name in plan.recast)
    return reader_for(plan.columns[name], style)


def reader_for(target: Target, style: Style) -> Reader:
    return _READERS.get(target.kind, Reader)(target, style)


def fits(target: Target, style: Style, cell: Any) -> bool:
    """Say whether a cell could be of a column's type, under any convention."""
    try:
        reader_for(Target(target.name, target.kind), style).value(cell)
    except BadValue as fault:
        return isinstance(fault, Ambiguous)
    return True
