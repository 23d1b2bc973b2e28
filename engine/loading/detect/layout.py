"""Work out, from a sheet's first rows, where its data starts and which field goes where."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.loading.batches import Batch, Wanted
from engine.loading.detect.names import NameMatcher, is_blank
from engine.loading.problems import Refused, listed
from engine.loading.targets import Target, by_position
from engine.loading.values.converter import fits
from engine.loading.values.style import Bold, Style
from engine.model.words import counted
from engine.warehouse.types import Kind

#: A header is looked for among this many rows.
HEAD_ROWS = 50

_HEAD_SIZE = 1_000_000
_LABEL = re.compile(r"\W*[^\W\d]\D*\d{0,2}\D*")
_UNCHECKED = (Kind.TEXT, Kind.OTHER, Kind.ARRAY)


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]

    @property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if not is_blank(cell)]

    @property
    def is_bold(self) -> bool:
        return {type(cell) for cell in self.filled} == {Bold}

    @property
    def width(self) -> int:
        """The count of fields, less the empty ones at the end."""
        blank = next((n for n, cell in enumerate(reversed(self.cells)) if not is_blank(cell)), None)
        return 0 if blank is None else len(self.cells) - blank


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a sheet's data starts, and which field fills which column."""

    first_line: int
    #: The field that each column, or each input of a transform, is taken from.
    places: dict[str, int]
    width: int
    #: The greater widths that rows may have, as long as the extra fields are empty.
    padded: frozenset[int]
    header: Row | None = None
    notes: list[str] = field(default_factory=list)
    #: The first row's line, if that row looks like a header although it names no column.
    suspect_line: int | None = None


def head_of(batches: Iterable[Batch | str], skip: int) -> list[Row]:
    """Return the last rows that SKIP_HEADER covers, and the first after them."""
    skipped: list[Row] = []
    rows: list[Row] = []
    broken = size = 0
    for batch in batches:
        assert isinstance(batch, Batch)
        for row in map(Row, batch.lines, batch.records):
            length = sum(len(cell) + 8 if isinstance(cell, str) else 8 for cell in row.cells)
            if row.line > skip:
                rows.append(row)
                size += length
            elif length < _HEAD_SIZE // 10:
                skipped.append(row)
            if len(rows) >= HEAD_ROWS or size > _HEAD_SIZE:
                return skipped[-HEAD_ROWS:] + rows
        del skipped[:-HEAD_ROWS]
        broken += sum((problem.line or 0) > skip for problem in batch.problems)
        if broken >= HEAD_ROWS:
            break
    return skipped + rows


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


class LayoutFinder:
    """Finds the header among a sheet's first rows, and maps its fields by name or position."""

    def __init__(self, wanted: Wanted, style: Style) -> None:
        self.wanted = wanted
        self._style = style
        self._options = wanted.options
        self.names = NameMatcher(wanted)
        self._by_name = self.names.mode not in (None, "NONE") and wanted.fields is None

    def layout(self, head: Sequence[Row], skip: int) -> Layout:
        told = self._by_name or self._options.parse_header
        rows = [row for row in head if row.line > skip]
        header = None
        if told or (self._options.parse_header is None and self._options.skip_header != 0):
            skipped = [row for row in head if row.line <= skip]
            found = (self._best(skipped[::-1]), self._find_header(rows))
            header = self._best([row for row in found if row])
        if header is None and rows and told and (not skip or self._options.parse_header):
            header = rows[0]
        notes = []
        if header and (above := [row for row in rows if row.line < header.line]):
            notes.append(f"Skipped {counted(len(above), 'line')} above the header.")
        first_line = max(skip, header.line if header else 0) + 1
        rows = [row for row in rows if row.line >= first_line]
        places = self._places_by_name(header, rows, notes) if head else None
        if header and places is not None:
            width = max([header.width, *(place + 1 for place in places.values())])
            return Layout(first_line, places, width, _padded(header, rows, width), header, notes)
        return self._by_position(first_line, header, rows, notes)

    def positional(self, width: int) -> Sequence[Target]:
        return by_position(self.wanted.targets, width)

    def fits(self, row: Row) -> bool:
        pairs = zip(self.positional(len(row.cells)), row.cells, strict=False)
        return all(fits(target, self._style, cell) for target, cell in pairs)

    def suits(self, row: Row, layout: Layout) -> bool:
        """Say whether each field of a row could go in the column that `layout` gives it."""
        places = layout.places if self.wanted.fields is None else {}
        return all(
            fits(target, self._style, row.cells[place])
            for target in self.wanted.targets
            if (place := places.get(target.name, len(row.cells))) < len(row.cells)
        )

    def _best(self, rows: Sequence[Row]) -> Row | None:
        best = max(rows, key=lambda row: self.names.count(row.cells), default=None)
        return best if best and self.names.count(best.cells) else None

    def _find_header(self, rows: Sequence[Row]) -> Row | None:
        header = self._best(rows)
        if header is None:
            return None
        is_sure = self.names.count(header.cells) >= min(2, len(header.filled))
        may_doubt = self._by_name or not self._options.skip_header
        if not is_sure and not (may_doubt and all(map(is_label, header.filled))):
            return None
        above = [row for row in rows if row.line < header.line]
        stands_apart = not above or (header.line > above[-1].line + 1 and len(above) <= 10)
        data = next((row for row in above if self._could_be_data(row, header)), None)
        if data is None or (is_sure and stands_apart):
            return header
        if not is_sure or self._options.skip_header:
            return None
        raise Refused(
            f"this line names the columns, but line {data.line} above it could be data. "
            f"Set SKIP_HEADER = {header.line} to start below it, or SKIP_HEADER = 0 to load all.",
            header.line,
        )

    def _could_be_data(self, row: Row, header: Row) -> bool:
        if len(row.cells) < header.width or not self.fits(row):
            return False
        pairs = zip(self.positional(len(row.cells)), row.cells, strict=False)
        has_typed = any(t.kind not in _UNCHECKED and not is_blank(cell) for t, cell in pairs)
        return has_typed or len(row.filled) >= len(header.filled)

    def _places_by_name(
        self, header: Row | None, rows: Sequence[Row], notes: list[str]
    ) -> dict[str, int] | None:
        """Return None for a file that is to be read by position."""
        if self.wanted.fields is not None or self.names.mode == "NONE":
            return None
        places = self.names.places(header.cells, header.line) if header else {}
        if not header or not places:
            if self._by_name:
                columns = listed([target.name for target in self.wanted.targets])
                raise Refused(f"no header in the file names any of the columns {columns}.")
            return None
        unknown = self.names.unknown(header.cells, places.values())
        absent = self.names.absent(places)
        order = [target.name for target in self.positional(header.width)]
        in_order = len(order) == header.width and all(order[n] == c for c, n in places.items())
        is_told = self._options.skip_header or self._options.parse_header
        if in_order and absent and is_told and not self._by_name:
            return None
        how = f"SKIP_HEADER = {header.line}" if in_order else "MATCH_BY_COLUMN_NAME = NONE"
        notes += self.names.describe_mismatch(
            unknown, absent, header.line, f", or load by position with {how}"
        )
        unnamed = [n for n, name in enumerate(header.cells[: header.width]) if is_blank(name)]
        for place in unnamed:
            if any(not is_blank(cell) for row in rows for cell in row.cells[place : place + 1]):
                notes.append(f"Field {place + 1} has no name, and was left out.")
        return places

    def _by_position(
        self, first_line: int, header: Row | None, rows: Sequence[Row], notes: list[str]
    ) -> Layout:
        is_told = header or (self._options.skip_header, self._options.parse_header) != (None, None)
        suspect = None if is_told else _suspect(rows)
        fields = self.wanted.fields
        width = header.width if header else usual_width(rows)
        if fields is None:
            places = {target.name: n for n, target in enumerate(self.positional(width))}
            width = len(places)
        else:
            places = {key: each.position - 1 for key, each in fields.items()}
            needed = max(places.values(), default=0) + 1
            if rows and needed > width and self._options.error_on_column_count_mismatch:
                has = counted(width, "field")
                raise Refused(f"the transform reads ${needed}, but rows have {has}.", rows[0].line)
            width = max(width, needed)
        padded = _padded(header, rows, width)
        if suspect and fields is not None:
            notes.append(f"Took line {suspect.line} for a header.")
            return Layout(suspect.line + 1, places, width, padded, None, notes)
        if suspect and self.fits(suspect) and len(suspect.cells) == width:
            raise Refused(
                f"{listed(list(map(str, suspect.filled)))} looks like a header, but names no "
                f"column. Set SKIP_HEADER = {suspect.line} to load by position below it, "
                "or SKIP_HEADER = 0 if it is data.",
                suspect.line,
            )
        suspect_line = None
        is_guess = not is_told and usual_width(rows[-3:][::-1]) == width
        if is_guess and all(map(is_label, rows[0].filled)):
            suspect_line = rows[0].line
            if self.fits(rows[0]) and len(rows[0].cells) == width:
                notes.append(f"Line {suspect_line} names no column, so it was loaded as data.")
        return Layout(first_line, places, width, padded, header, notes, suspect_line)


def is_label(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) < 100 and bool(_LABEL.fullmatch(cell))


def _suspect(rows: Sequence[Row]) -> Row | None:
    """Return the first row if it is all words, and bold or above a column of numbers or dates."""
    if len(rows) < 2 or not all(map(is_label, rows[0].filled)):
        return None
    if rows[0].is_bold and not rows[1].is_bold:
        return rows[0]
    for place, name in enumerate(rows[0].cells):
        below = [cell for row in rows[1:] for cell in Row(0, row.cells[place : place + 1]).filled]
        if below and not is_blank(name) and all(re.match(r"\W*\d", str(cell)) for cell in below):
            return rows[0]
    return None


def _padded(header: Row | None, rows: Sequence[Row], width: int) -> frozenset[int]:
    """Find the widths that are padding. An extra empty field in just one row may be a mistake."""
    widths = {len(header.cells)} if header else set()
    if all(len(row.cells) == len(rows[0].cells) and row.width <= width for row in rows):
        widths |= {len(row.cells) for row in rows[:1]}
    return frozenset(each for each in widths if each > width)
