"""Take the wanted fields from the rows of a CSV file or a worksheet."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from engine.loading.batches import Batch, Cells, Wanted
from engine.loading.detect.layout import Layout, LayoutFinder, Row, is_label
from engine.loading.detect.names import is_blank
from engine.loading.detect.totals import LAST_ROWS, take_totals
from engine.loading.problems import Problem, Refused
from engine.model.words import counted, shown

_NO_VALUE = re.compile(r"\W*(?:n/?a|nan|null|none|unknown|x)\W*", re.IGNORECASE)

_Other = TypeVar("_Other")


def cells_of(
    batches: Iterable[Batch | _Other],
    again: Callable[[], Iterable[Batch | _Other]],
    layout: Layout,
    finder: LayoutFinder,
    *,
    ragged: bool = False,
) -> Iterator[Cells | _Other]:
    """Yield the fields that `layout` wants, without the header and the footer.

    Anything but a Batch is passed on. `again` reads the file anew, all of it as batches. `ragged`
    says that rows end at their last value.
    """
    wanted = finder.wanted
    if any(field.path or field.position < 1 for field in (wanted.fields or {}).values()):
        raise Refused("a path such as $1:key reads JSON or Parquet, and this file is neither.")
    footer = wanted.options.skip_footer
    last_rows = (footer or 0) + LAST_ROWS
    held = Batch()  # the last rows so far, which may turn out to be the footer

    def all_rows() -> Iterator[Row]:
        for batch in again():
            assert isinstance(batch, Batch)
            rows = map(Row, batch.lines, batch.records)
            yield from (row for row in rows if row.line >= layout.first_line)

    def take(count: int) -> Cells:
        if footer != 0:
            _refuse_second_table(held, count, layout, finder)
        ready = Batch(held.lines[:count], held.records[:count], held.problems)
        del held.lines[:count], held.records[:count]
        held.problems = []
        held.empty_lines = {n for n in held.empty_lines if held.lines and n >= held.lines[0] - 1}
        return _pick(ready, layout, wanted, ragged)

    for batch in batches:
        if not isinstance(batch, Batch):
            if held.lines or held.problems:
                yield take(len(held.lines))
            yield batch
            continue
        start = bisect_left(batch.lines, layout.first_line)
        held.lines += batch.lines[start:]
        held.records += batch.records[start:]
        held.problems += [p for p in batch.problems if (p.line or 0) >= layout.first_line]
        held.empty_lines |= {n for n in batch.empty_lines if n > layout.first_line}
        if len(held.lines) + len(held.problems) >= 200 + last_rows:
            yield take(max(len(held.lines) - last_rows, 0))
    if footer != 0:
        take_totals(held, footer, layout, all_rows)
    yield take(len(held.lines))


def _refuse_second_table(batch: Batch, count: int, layout: Layout, finder: LayoutFinder) -> None:
    """Look, in the first `count` rows, for an empty row, perhaps a title, a header and a row."""
    for empty in sorted(batch.empty_lines):
        start = bisect_left(batch.lines, empty)
        if start >= count or batch.lines[start] != empty + 1:
            continue
        rows = list(map(Row, batch.lines[start : start + 3], batch.records[start : start + 3]))
        title = rows.pop(0) if len(rows[0].filled) == 1 else None
        if len(rows) < 2 or rows[1].line != rows[0].line + 1 or len(rows[0].filled) < 2:
            continue
        if not all(is_label(cell) and not _NO_VALUE.fullmatch(cell) for cell in rows[0].filled):
            continue
        if layout.header and _bare(rows[0].filled) == _bare(layout.header.filled):
            is_other = title is not None and len(title.cells) > 1  # which would load as a row
        else:
            is_other = finder.names.count(rows[0].cells) > 0 or not finder.suits(rows[0], layout)
            is_other = is_other or _stands_out(batch, start, *rows[:2])
        if is_other:
            raise Refused(
                "a second table seems to start here. Give it a file of its own, "
                "or set SKIP_FOOTER = 0 if these are rows of the first.",
                empty + 1,
            )


def _stands_out(batch: Batch, start: int, header: Row, below: Row) -> bool:
    """In a table of text, only formatting shows a header: it is bold, or the width changes."""
    if header.is_bold:
        return not below.is_bold
    above = {len(Row(0, cells).filled) for cells in batch.records[max(start - 50, 0) : start]}
    first = Row(0, batch.records[start])  # the title, if there is one
    is_regular = len(above) == 1 and start > 1 and len(header.filled) == len(below.filled)
    return is_regular and len(first.filled) not in above


def _pick(batch: Batch, layout: Layout, wanted: Wanted, ragged: bool) -> Cells:
    lines, rows, problems = batch.lines, batch.records, batch.problems
    header, repeats = [], set()
    if layout.header and layout.header.width > 1:
        header = _bare(layout.header.cells)
        names = {*header, *layout.header.filled} - {""}
        repeats = {n for n, row in enumerate(rows) if len(row) > 1 and row[1] in names}
    if set(map(len, rows)) != {layout.width} or repeats:
        strict = wanted.options.error_on_column_count_mismatch
        lines, rows = [], []
        for number, (line, row) in enumerate(zip(batch.lines, batch.records, strict=True)):
            if number in repeats and _is_header_again(row, header, line):
                continue
            if strict and not _has_width(row, layout, ragged):
                problems.append(_wrong_width(line, row, layout))
            else:
                lines.append(line)
                rows.append(row[: layout.width] + [None] * (layout.width - len(row)))
    fields = list(zip(*rows, strict=True)) or [()] * layout.width
    return Cells(lines, {key: fields[place] for key, place in layout.places.items()}, problems)


def _bare(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip(' \ufeff"') for cell in cells]


def _is_header_again(row: Sequence[Any], header: list[str], line: int) -> bool:
    """Files that were joined end to end repeat their header."""
    names = _bare(row)
    if names != header and sorted(names) == sorted(header):
        raise Refused("this line is the header again, in another order. Split the file here.", line)
    return names == header


def _has_width(row: Sequence[Any], layout: Layout, ragged: bool) -> bool:
    if len(row) <= layout.width:
        return ragged or len(row) == layout.width
    return (ragged or len(row) in layout.padded) and all(map(is_blank, row[layout.width :]))


def _wrong_width(line: int, row: Sequence[Any], layout: Layout) -> Problem:
    if len(row) == 1 and re.search("[,;\t]", str(row[0])):
        hint = "Set FIELD_DELIMITER or, if each line is in quotes, export the file again."
    elif len(row) == 1:
        hint = "If the delimiter is an unusual one, set FIELD_DELIMITER."
    elif len(row) > layout.width:
        hint = "Put quotes round any field that holds the delimiter, and a name above every column."
    else:
        hint = "To fill the rest with NULL, set ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE."
    if not layout.header:
        hint += " If the file has other columns than the table, list them after the table's name."
    source = "the header has" if layout.header else "the load takes"
    reason = f"has {counted(len(row), 'field')}, but {source} {layout.width:,}. {hint}"
    value = " | ".join("" if cell is None else str(cell) for cell in row[:20])
    return Problem(reason, line, None, shown(value))
