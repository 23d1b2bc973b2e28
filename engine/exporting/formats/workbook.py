"""The package of a workbook with one sheet, written as a stream.

openpyxl and XlsxWriter keep the whole sheet in a temporary file, which a crash would leave behind
with its data, and they round a number to 16 digits.
"""

import zipfile
from collections.abc import Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from engine.exporting.formats.base import Output, Writer
from engine.model.errors import HeadraceError

MAX_ROWS = 1_048_576
#: A larger part needs ZIP64, which not every spreadsheet reads.
_MAX_SHEET_BYTES = 2_000_000_000
HEADER_STYLE, TEXT_STYLE = 1, 2

_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_SHEET = "worksheets/sheet1.xml"
_FIRST_CUSTOM_FORMAT = 164
_FONT = '<sz val="11"/><name val="Calibri"/><family val="2"/>'
_FROZEN = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'


class Styles(dict[str, int]):
    """Gives each number format the index of a style, as it is first asked for."""

    def __missing__(self, code: str) -> int:
        self[code] = TEXT_STYLE + 1 + len(self)
        return self[code]

    def xml(self) -> str:
        def style(number_format: int, font: int, more: str = "") -> str:
            ids = f'numFmtId="{number_format}" fontId="{font}" fillId="0" borderId="0"'
            return f"<xf {ids} {more}/>"

        numbered = list(enumerate(self, _FIRST_CUSTOM_FORMAT))
        codes = [f'<numFmt numFmtId="{n}" formatCode={quoteattr(code)}/>' for n, code in numbered]
        # With quotePrefix, a text stays one after somebody has edited its cell.
        cells = [
            style(0, 0, 'xfId="0"'),
            style(0, 1, 'xfId="0" applyFont="1" quotePrefix="1"'),
            style(0, 0, 'xfId="0" quotePrefix="1"'),
            *(style(number, 0, 'xfId="0" applyNumberFormat="1"') for number, _ in numbered),
        ]
        fills = [
            f'<fill><patternFill patternType="{each}"/></fill>' for each in ("none", "gray125")
        ]
        lists = {
            "numFmts": codes,
            "fonts": [f"<font>{_FONT}</font>", f"<font><b/>{_FONT}</font>"],
            "fills": fills,
            "borders": ["<border><left/><right/><top/><bottom/><diagonal/></border>"],
            "cellStyleXfs": [style(0, 0)],
            "cellXfs": cells,
            "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
        }
        inner = (f'<{k} count="{len(v)}">{"".join(v)}</{k}>' for k, v in lists.items() if v)
        return f"<styleSheet {_MAIN}>{''.join(inner)}</styleSheet>"


class _Stream:
    """zipfile wants these two methods, and to be told how much was written."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, data: bytes) -> int:
        self._output.write(data)
        return len(data)

    def flush(self) -> None:
        pass


class WorkbookWriter(Writer):
    def __init__(
        self,
        output: Output,
        title: str,
        styles: Styles,
        widths: Sequence[int],
        header: bytes | None,
        last_column: str,
    ) -> None:
        stream: Any = _Stream(output)
        self._archive = zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=3)
        self._title, self._styles = title, styles
        self._last_column = last_column if header else None
        self._rows = self._bytes = 0
        self._part("[Content_Types].xml", _content_types())
        self._part("_rels/.rels", _relations(officeDocument="xl/workbook.xml"))
        self._part("xl/_rels/workbook.xml.rels", _relations(worksheet=_SHEET, styles="styles.xml"))
        self._sheet = self._archive.open(f"xl/{_SHEET}", "w")
        view = f'<sheetView workbookViewId="0">{_FROZEN if header else ""}</sheetView>'
        columns = "".join(
            f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
            for number, width in enumerate(widths, 1)
        )
        start = f"<worksheet {_MAIN}><sheetViews>{view}</sheetViews><cols>{columns}</cols>"
        self._sheet.write(f"{_DECLARATION}{start}<sheetData>".encode())
        self.write([header] if header else [])

    def write(self, records: Sequence[bytes]) -> None:
        numbered = enumerate(records, self._rows + 1)
        data = b"".join([row.replace(b"\0", b"%d" % number) for number, row in numbered])
        self._rows += len(records)
        self._bytes += len(data)
        if self._rows > MAX_ROWS or self._bytes > _MAX_SHEET_BYTES:
            limit = f"{MAX_ROWS:,} rows, with its header" if self._rows > MAX_ROWS else "2 GB"
            raise HeadraceError(
                f"a workbook's sheet holds at most {limit}. Divide the rows with PARTITION BY, "
                "or export to CSV or Parquet."
            )
        self._sheet.write(data)

    def close(self) -> None:
        last, names, filters = self._last_column, "", ""
        if last:
            filters = f'<autoFilter ref="A1:{last}{self._rows}"/>'
            title = self._title.replace("'", "''").replace("&", "&amp;").replace("<", "&lt;")
            names = (
                '<definedNames><definedName name="_xlnm._FilterDatabase" localSheetId="0" '
                f"hidden=\"1\">'{title}'!$A$1:${last}${self._rows}</definedName></definedNames>"
            )
        self._sheet.write(f"</sheetData>{filters}</worksheet>".encode())
        self._sheet.close()
        sheets = f'<sheets><sheet name={quoteattr(self._title)} sheetId="1" r:id="rId1"/></sheets>'
        inner = f"<bookViews><workbookView/></bookViews>{sheets}{names}"
        self._part(
            "xl/workbook.xml", f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">{inner}</workbook>'
        )
        self._part("xl/styles.xml", self._styles.xml())
        self._archive.close()

    def abandon(self) -> None:
        self._sheet.close()
        self._archive.close()

    def _part(self, name: str, xml: str) -> None:
        with self._archive.open(name, "w") as part:
            part.write((_DECLARATION + xml).encode())


def _content_types() -> str:
    kind = "application/vnd.openxmlformats-"
    parts = {"workbook.xml": "sheet.main", _SHEET: "worksheet", "styles.xml": "styles"}
    spreadsheet = f"{kind}officedocument.spreadsheetml"
    overrides = "".join(
        f'<Override PartName="/xl/{name}" ContentType="{spreadsheet}.{of}+xml"/>'
        for name, of in parts.items()
    )
    return (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{kind}package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>'
    )


def _relations(**targets: str) -> str:
    inner = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{inner}</Relationships>'
