"""Lay rows of text out in columns.

rich's Table is too slow for a large result, and crushes a wide one to fit the screen.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

from engine.cli.client.terminal import visible

_GAP = " │ "
#: Off a terminal a longer value sticks out, so that one such value does not pad every row.
_WIDEST = 200
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class _Column:
    cells: list[list[str]]  # the lines of the heading, then of each row
    width: int
    numeric: bool

    def pad(self, line: str) -> str:
        space = " " * (self.width - cell_len(line))
        return space + line if self.numeric else line + space


def lay_out(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    """Yield a table's lines. A `width` of 0 is no limit.

    When the table is too wide, a single row is transposed and several rows are shown in
    bands of columns. Nothing is left out.
    """
    texts = list(zip(headings, *rows, strict=True))
    columns = [_column(cells) for cells in texts]
    if not width:
        yield from _table([replace(column, width=min(column.width, _WIDEST)) for column in columns])
    elif _width(columns) <= width:
        yield from _table(columns)
    elif len(rows) == 1:
        yield from _transposed(headings, rows[0], width)
    else:
        yield from _in_bands(texts, width)


def _transposed(headings: Sequence[str], row: Sequence[str], width: int) -> Iterator[str]:
    """A long word is left for the terminal to wrap, so that a token can be copied whole."""
    names = _column(headings, width // 2)
    values = _column(row, width - names.width - len(_GAP), chop=False)
    return _rows([names, replace(values, numeric=False)])


def _in_bands(texts: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    """Each band begins with the first column. Past the first band, a column that holds one value
    throughout is named once at the end, which spares SHOW TASKS and SHOW RUNS most of their bands.
    """
    first = _column(texts[0], width // 2 if len(texts) > 1 else width)
    bands = [[first]]
    constants: list[str] = []
    for cells in texts[1:]:
        column = _column(cells, width - first.width - len(_GAP))
        fits = _width([*bands[-1], column]) <= width
        if (constants or len(bands) > 1 or not fits) and len(set(cells[1:])) <= 1:
            constants.append("=".join(cells[:2]))
        elif fits:
            bands[-1].append(column)
        else:
            bands.append([first, column])
    yield from _table(bands[0])
    for band in bands[1:]:
        yield ""
        yield from _table(band)
    if constants:
        label = "In every row" if len(texts[0]) > 1 else "More columns"
        yield ""
        yield from _rows([_column([f"{label}: {', '.join(constants)}"], width)])


def _column(texts: Sequence[str], wrap_at: int | None = None, *, chop: bool = True) -> _Column:
    cells = [visible(text).expandtabs(4).split("\n") for text in texts]
    if wrap_at is not None:
        cells = [
            [piece for line in lines for piece in _wrap(line, wrap_at, chop)] for lines in cells
        ]
    values = set(texts[1:]) - {"NULL"}
    numeric = bool(values) and all(map(_NUMBER.fullmatch, values))
    return _Column(cells, max(cell_len(line) for lines in cells for line in lines), numeric)


def _wrap(line: str, width: int, chop: bool) -> list[str]:
    """Break at spaces, then with `chop` wherever a long word or wide characters still stick out."""
    if cell_len(line) <= width:
        return [line]
    width = max(width, 2)
    pieces = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
    if chop:
        pieces = [part for piece in pieces for part in chop_cells(piece, width)]
    return pieces or [""]


def _width(columns: Sequence[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _table(columns: Sequence[_Column]) -> Iterator[str]:
    yield from _rows(columns, slice(1))
    yield "─┼─".join("─" * column.width for column in columns)
    yield from _rows(columns, slice(1, None))


def _rows(columns: Sequence[_Column], part: slice = slice(None)) -> Iterator[str]:
    for row in zip(*(column.cells[part] for column in columns), strict=True):
        for lines in zip_longest(*row, fillvalue=""):
            yield _GAP.join(map(_Column.pad, columns, lines)).rstrip(" ")
