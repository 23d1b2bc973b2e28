"""Excel workbooks, through openpyxl: find the sheet that holds the rows, and read them.

openpyxl's own cells cannot tell a formula without a result from an empty cell, know only Western
date formats, and leave escapes half decoded. So this builds on the parsers beneath them.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from decimal import Decimal
from functools import cache
from typing import Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles import numbers
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from engine.loading.batches import BATCH_ROWS, Batch, Contents, Wanted
from engine.loading.detect.layout import HEAD_ROWS, Layout, LayoutFinder, Row, head_of
from engine.loading.formats.grid import cells_of
from engine.loading.problems import Refused, listed
from engine.loading.source import BLOCK, Source
from engine.loading.values.style import Bold, Style
from engine.model.words import shown

MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_ESCAPES = re.compile(r"(?:_x[0-9A-Fa-f]{4}_)+")
_DIGIT_GROUPS = re.compile(r"0[0 -]*0")
#: The built-in formats whose codes differ with an East Asian or Thai locale, by their sort.
_LOCAL_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 75), 81], "yyyy-mm-dd"),
    **dict.fromkeys([32, 33, *range(75, 79), 80], "hh:mm:ss"),
    79: "[h]:mm:ss",
}
_WORKBOOK = "xl/workbook.xml"
# openpyxl reports this setting as true where the file does not have it.
_STALE = re.compile(rb"""fullCalcOnLoad\s*=\s*["'](?:1|true)""")


class Formatted(int):
    """A number whose format gives it leading zeros, as a postcode's does. Its text keeps them."""

    pattern: str

    def __str__(self) -> str:
        digits = f"{self:0{self.pattern.count('0')}d}"
        extra = len(digits) - self.pattern.count("0")
        return digits[:extra] + self.pattern.replace("0", "{}").format(*digits[extra:])


class WorkbookReader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl drops each "x005F_", after which an escape and its literal text look alike."""
        strings = []
        if part := self.package.find(SHARED_STRINGS):  # type: ignore[no-untyped-call]
            with self.archive.open(part.PartName[1:]) as xml:
                for _, node in iterparse(xml):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si" and (text := Text.from_tree(node)):
                        strings.append(text.content)
                        node.clear()
        self.shared_strings = strings


class SheetReader(WorkSheetParser):
    """`is_stale` says that the writer asked for every formula to be calculated on opening."""

    def __init__(self, xml: Any, sheet: Any, *, needs_results: bool, is_stale: bool) -> None:
        super().__init__(xml, sheet._shared_strings, data_only=True, epoch=sheet.parent.epoch)
        self._book = sheet.parent
        self._needs_results = needs_results
        self._is_stale = is_stale
        self._style = cache(self._look_up_style)

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yield the number and the values of each row that the file holds."""
        last = 0
        for line, cells in self.parse():
            self.row_dimensions.clear()  # or it would grow with the sheet
            if not last < line <= MAX_ROWS:
                raise Refused(f"a sheet has at most {MAX_ROWS:,} rows, in order.")
            filled = {cell["column"]: cell for cell in cells if cell["value"] is not None}
            if (width := max(filled, default=0)) > _MAX_COLUMNS:
                raise Refused(f"a sheet has at most {_MAX_COLUMNS:,} columns.", line)
            values: list[Any] = [None] * width
            for column, cell in filled.items():
                values[column - 1] = self._value(cell["value"], cell["style_id"] or 0)
            yield (last := line), values

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if self._needs_results and (formula := element.find(FORMULA_TAG)) is not None:
            is_empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
            is_placeholder = self._is_stale and cell["value"] == 0 and cell["data_type"] == "n"
            if (cell["value"] is None and not is_empty_text) or is_placeholder:
                raise Refused(
                    f"in cell {get_column_letter(cell['column'])}{cell['row']} has never been "
                    "calculated. Open the workbook in a spreadsheet and save it again.",
                    cell["row"],
                    value=f"={formula.text or ''}",
                )
        return cell

    def _value(self, value: Any, style_id: int) -> Any:
        """Return what the cell shows, without the noise in a binary fraction."""
        code, is_date, is_bold = self._style(style_id)
        if isinstance(value, str):
            text = _ESCAPES.sub(_unescape, value) if "_x" in value else value
            return Bold(text) if is_bold else text
        if is_date and type(value) in (int, float):
            try:
                value = from_excel(value, self.epoch, numbers.is_timedelta_format(code))
            except (OverflowError, ValueError):
                return "#VALUE!"
        if isinstance(value, datetime) and value.time() == time() and "h" not in code:
            return value.date()
        if isinstance(value, float):
            return Decimal(f"{value:.15g}")
        if type(value) is not int:
            return value
        # A spreadsheet keeps 15 digits, so zeros after those may stand for others that it dropped.
        if abs(value) >= 10**15 and (rounded := Decimal(f"{Decimal(value):.15g}")) == value:
            return rounded.normalize()
        if value >= 0 and _DIGIT_GROUPS.fullmatch(code):
            value = Formatted(value)
            value.pattern = code
        return value

    def _look_up_style(self, style_id: int) -> tuple[str, bool, bool]:
        """Return its number format, whether that is one of dates, and whether it is bold."""
        book = self._book
        if style_id >= len(book._cell_styles):
            return "", False, False
        style = book._cell_styles[style_id]
        if (custom := style.numFmtId - numbers.BUILTIN_FORMATS_MAX_SIZE) < 0:
            code = (_LOCAL_FORMATS | numbers.BUILTIN_FORMATS).get(style.numFmtId, "")
        else:
            code = book._number_formats[custom] if custom < len(book._number_formats) else ""
        is_bold = style.fontId < len(book._fonts) and bool(book._fonts[style.fontId].b)
        if numbers.is_date_format(code):
            return numbers.STRIP_RE.sub("", code).lower(), True, is_bold
        return re.sub(r'[\\"]', "", code) if '"0' not in code else "", False, is_bold


def _unescape(escapes: re.Match[str]) -> str:
    """Each escape is one unit of UTF-16, so an emoji takes two."""
    return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be", "surrogatepass")


def open_xlsx(source: Source, wanted: Wanted) -> Contents:
    is_stale = bool(_STALE.search(_workbook_xml(source)))
    skip = wanted.options.skip_header or 0
    heads = {}
    with _workbook(source) as book:
        style = Style(
            wanted.options, wanted.executor, wanted.zone, presumes_point=False, epoch=book.epoch
        )
        finder = LayoutFinder(wanted, style)
        for sheet in _candidates(book, wanted.options.sheet):
            with sheet._get_source() as xml:
                reader = SheetReader(xml, sheet, needs_results=False, is_stale=is_stale)
                heads[sheet.title] = head_of(_batches(reader), skip)
    title = _choose(heads, finder)
    # A row ends at its last value, so the widest tells how many columns there are.
    width = max((len(row.cells) for row in heads[title]), default=0)
    head = [Row(line, [*cells, *[None] * (width - len(cells))]) for line, cells in heads[title]]
    layout = finder.layout(head, skip)
    if sum(map(bool, heads.values())) > 1:
        layout.notes.append(f'Read only the sheet "{title}".')

    def batches() -> Iterator[Batch]:
        is_filled = bytearray(MAX_ROWS + 1)
        with _workbook(source) as book, book[title]._get_source() as xml:
            reader = SheetReader(xml, book[title], needs_results=True, is_stale=is_stale)
            for batch in _batches(reader):
                for line in batch.lines:
                    is_filled[line] = True
                yield batch
        if reader.merged_cells and wanted.options.empty_field_as_null is None:
            _refuse_merged(reader.merged_cells.mergeCell, layout, is_filled)

    return Contents(
        style,
        lambda _: cells_of(batches(), batches, layout, finder, ragged=True),
        layout.notes,
        suspect_line=layout.suspect_line,
    )


def _refuse_merged(ranges: Iterable[Any], layout: Layout, is_filled: bytearray) -> None:
    """A merged cell may be a label for each of its rows, or one amount for them all."""
    loaded = {place + 1 for place in layout.places.values()}
    for cells in ranges:
        is_data = cells.min_row >= layout.first_line and cells.min_col in loaded
        if is_data and is_filled.find(True, cells.min_row + 1, cells.max_row + 1) >= 0:
            raise Refused(
                f"cells {cells.coord} are merged, and their value may be meant for each row or "
                "for the first alone. Unmerge them and fill them in, or set "
                "EMPTY_FIELD_AS_NULL = TRUE to give it to the first alone.",
                cells.min_row,
            )


def _workbook_xml(source: Source) -> bytes:
    with source.open() as stream, _reading(), zipfile.ZipFile(stream) as archive:
        if _WORKBOOK not in archive.namelist():
            raise Refused(
                "it is a ZIP archive but no .xlsx workbook. Unpack it, or save it as CSV."
            )
        source.check_growth(sum(part.file_size for part in archive.infolist()))
        xml = archive.read(_WORKBOOK)
    if b"purl.oclc.org/ooxml/spreadsheetml" in xml:
        raise Refused("it is in Strict Open XML. Save it as an ordinary Excel Workbook.")
    return xml


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (Refused, OSError):
        raise
    except Exception as error:  # zipfile and openpyxl meet damage with errors of every type
        raise Refused(f"it cannot be read as an .xlsx workbook: {shown(error)}.") from None


@contextmanager
def _workbook(source: Source) -> Iterator[Any]:
    with source.open() as stream, _reading():
        reader = WorkbookReader(stream, read_only=True, data_only=True, keep_links=False)
        reader.read()
        with closing(reader.wb):
            yield reader.wb


def _candidates(book: Any, given: str | int | None) -> list[Any]:
    sheets = book.worksheets
    if given is None:
        found = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif isinstance(given, int):
        found = sheets[given - 1 : given]
    else:
        found = [sheet for sheet in sheets if sheet.title.casefold() == given.casefold()]
    if not found:
        raise Refused(f"SHEET must name one of {listed([sheet.title for sheet in sheets])}.")
    return list(found)


def _choose(heads: dict[str, list[Row]], finder: LayoutFinder) -> str:
    """Take the one sheet whose header names the columns, or the one that holds anything."""
    named = {
        title: max(finder.names.count(row.cells) for row in head)
        for title, head in heads.items()
        if head
    }
    most = max(named.values(), default=0)
    rivals = [title for title, count in named.items() if count == most or count > max(most / 2, 1)]
    if len(rivals) > 1:
        raise Refused(
            f"the sheets {listed(rivals)} could each hold the rows. Name one with SHEET = '..'."
        )
    return rivals[0] if rivals else next(iter(heads))


def _batches(reader: SheetReader) -> Iterator[Batch]:
    batch, size, held, last = Batch(), HEAD_ROWS, 0, 0
    for line, cells in reader.rows():
        if width := Row(line, cells).width:
            if line > last + 1:
                batch.empty_lines.add(line - 1)
            batch.lines.append(last := line)
            batch.records.append(cells[:width])
            held += width
        if len(batch.lines) >= size or held > BLOCK:
            yield batch
            batch, size, held = Batch(), BATCH_ROWS, 0
    yield batch
