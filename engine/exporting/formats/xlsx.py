"""The cells of a workbook: real numbers and dates, and text for what a cell would round."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from xml.sax.saxutils import escape

from engine.exporting.formats.base import Format, Output, Shape, Unwritable, Writer
from engine.exporting.formats.spelling import Spelling, in_zone
from engine.exporting.formats.workbook import HEADER_STYLE, TEXT_STYLE, Styles, WorkbookWriter
from engine.language.options.export import FormatOptions
from engine.model.errors import HeadraceError
from engine.warehouse.types import NUMBERS, ColumnType, Kind

MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
#: A spreadsheet keeps this many digits of a number.
_DIGITS = 15
#: No rounding may reach these first places, which are the cents of an amount.
_KEPT_DECIMALS = 2
_MAX_SHOWN_DECIMALS = 30
_DAY_ZERO = datetime.fromisoformat("1899-12-30")
#: Excel counts a 29 February 1900, so its earlier days differ from other programs'.
_FIRST = datetime.fromisoformat("1900-03-01")
#: Readers round to milliseconds, so a later time would become the next day's midnight.
_LAST_TIME = time(23, 59, 59, 999_499)
_LAST = datetime.combine(date.max, time(23, 59, 59, 999_000))
_DAY = timedelta(days=1)
# What XML cannot hold or would change, and text that looks like the escape for that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_MIN_WIDTH, _NUMBER_WIDTH, _MAX_WIDTH = 6, 12, 60
_MOMENT_WIDTHS = {Kind.DATE: 10, Kind.TIME: 12, Kind.TIMESTAMP: 23, Kind.INSTANT: 33}


class Xlsx(Format):
    def __init__(self, options: FormatOptions, shape: Shape) -> None:
        super().__init__(options, shape)
        if len(self.names) > MAX_COLUMNS:
            raise HeadraceError(f"a sheet has at most {MAX_COLUMNS:,} columns. Export to CSV.")
        self._styles = Styles()
        self._spellings = [Spelling(each, FormatOptions(), shape.zone) for _, each in shape.columns]
        self._letters = [_letters(place) for place in range(len(self.names))]
        self._widths = [self._width(place) for place in range(len(self.names))]

    def open(self, output: Output) -> Writer:
        names = [_text(name[:MAX_CHARACTERS], HEADER_STYLE) for name in self.names]
        header = self._row(names) if self.options.header else None
        sheet, last = self.options.sheet, self._letters[-1]
        return WorkbookWriter(output, sheet, self._styles, self._widths, header, last)

    def _encode(self, columns: Sequence[Sequence[Any]]) -> list[bytes]:
        cells = (
            self._each(at, values, partial(self._cell, self.shape.columns[at][1], spelling))
            for at, (values, spelling) in enumerate(zip(columns, self._spellings, strict=True))
        )
        return list(map(self._row, zip(*cells, strict=True)))

    def _row(self, cells: Sequence[str]) -> bytes:
        """A NUL stands for the row's number, which only the file's writer knows."""
        pairs = zip(self._letters, cells, strict=True)
        inner = "".join([f'<c r="{letters}\0"{cell}</c>' for letters, cell in pairs if cell])
        return f'<row r="\0">{inner}</row>'.encode()

    def _cell(self, column: ColumnType, spelling: Spelling, value: Any) -> str:
        """Give what follows a cell's address, or nothing for NULL."""
        match value:
            case None:
                return ""
            case str():
                return _text(value)
            case bool():
                return f' t="b"><v>{value:d}</v>'
            case int() if abs(value) < 10**_DIGITS:
                return self._number(value, "0")
            case float() if value == 0 or 1e-307 < abs(value) < 1e308:
                return f"><v>{spelling(value)}</v>"
            case Decimal() if _fits(value, may_round=column.scale is None or self.shape.is_dynamic):
                decimals = min(column.scale or 0, _MAX_SHOWN_DECIMALS)
                code = "General" if column.scale is None else f"0.{'0' * decimals}".rstrip(".")
                return self._number(f"{value:f}", code)
            case datetime():
                if cell := self._moment(value):
                    return cell
            case date() if value >= _FIRST.date():
                return self._number((value - _DAY_ZERO.date()).days, "yyyy-mm-dd")
            case time() if value.tzinfo is None and value <= _LAST_TIME:
                since = datetime.combine(_DAY_ZERO, value) - _DAY_ZERO
                return self._number(since / _DAY, _clock(value))
        return _text(spelling(value))

    def _moment(self, value: datetime) -> str | None:
        code = f"yyyy-mm-dd {_clock(value)}"
        if value.tzinfo:  # a cell has no zone, so its format states the offset
            value = in_zone(value, self.shape.zone)
            offset = f"{value:%z}"
            code += f' "UTC{offset[:3]}:{offset[3:5]}"'.replace("+00:00", "")
            value = value.replace(tzinfo=None)
        return self._number((value - _DAY_ZERO) / _DAY, code) if _FIRST <= value <= _LAST else None

    def _number(self, number: object, code: str) -> str:
        return f' s="{self._styles[code]}"><v>{number}</v>'

    def _width(self, place: int) -> int:
        """A number or a date that is too wide shows as ####, so those get room for later rows."""
        name, column = self.shape.columns[place]
        spelling, widest = self._spellings[place], _MIN_WIDTH
        values = [row[place] for row in self.shape.sample if row[place] is not None]
        for text in {spelling(value)[: 2 * _MAX_WIDTH] for value in values}:
            widest = max(widest, _columns_taken(text))
        if column.kind in NUMBERS or any(type(value) in (int, float) for value in values):
            widest = max(widest + 2, _NUMBER_WIDTH + (column.scale or 0))
        with_filter_button = _columns_taken(name) + 3
        widest = max(widest, _MOMENT_WIDTHS.get(column.kind, 0), with_filter_button)
        return min(widest + 2, _MAX_WIDTH)


def _text(text: str, style: int = TEXT_STYLE) -> str:
    if len(text) > MAX_CHARACTERS // 2 and len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
        raise Unwritable(
            f"is longer than the {MAX_CHARACTERS:,} characters that a workbook's cell holds. "
            "Shorten it in the query, or export to another format."
        )
    text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text))
    return f' s="{style}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'


def _fits(number: Decimal, *, may_round: bool) -> bool:
    """`may_round` says that the database keeps no fixed number of places, as for a quotient.

    Its last digits matter less than its being a number, since a spreadsheet's SUM skips text.
    """
    if not number.is_finite() or not -300 < number.adjusted() < _DIGITS:
        return False
    if may_round and number.adjusted() < _DIGITS - _KEPT_DECIMALS:
        return True
    return Decimal(f"{float(number):.{_DIGITS}g}") == number


def _clock(value: datetime | time) -> str:
    return "hh:mm:ss.000" if value.microsecond else "hh:mm:ss"


def _columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def _letters(place: int) -> str:
    before, last = divmod(place, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)
