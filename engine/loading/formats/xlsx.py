"""Excel workbooks, through openpyxl: find the sheet that holds the rows, and read them."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from engine.loading.batches import BATCH_ROWS, Batch, Contents, Wanted
from engine.loading.detect.layout import HEAD_ROWS, Layout, LayoutFinder, Row, head_of
from engine.loading.formats.grid import cells_of
from engine.loading.formats.xlsx_cells import MAX_ROWS, SheetReader, WorkbookReader
from engine.loading.problems import Refused, listed
from engine.loading.source import BLOCK, Source
from engine.loading.values.style import Style
from engine.model.words import shown

_WORKBOOK = "xl/workbook.xml"
# openpyxl reports this setting as true where the file does not have it.
_STALE = re.compile(rb"""fullCalcOnLoad\s*=\s*["'](?:1|true)""")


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
