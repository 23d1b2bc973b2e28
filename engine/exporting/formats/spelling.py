"""Values as text. The default spelling is PostgreSQL's, so its server can write a CSV file too."""

import base64
import math
import struct
from collections.abc import Callable
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from engine.exporting.formats.base import Unwritable
from engine.exporting.formats.date_patterns import formatter
from engine.language.options.export import FormatOptions
from engine.warehouse.types import ColumnType, Kind

Spell = Callable[[Any], str]

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_SINGLE = struct.Struct("f")


class Spelling(dict[type, Spell]):
    """For one column, the function that spells each type of value."""

    def __init__(self, column: ColumnType, options: FormatOptions, zone: tzinfo) -> None:
        is_single = column.kind is Kind.FLOAT and column.bits == 32
        number, mark = single_text if is_single else double_text, options.decimal_separator
        moment = formatter(options.timestamp_format) or _moment_text
        super().__init__(
            {
                bool: lambda value: "true" if value else "false",
                float: number if mark == "." else lambda v: number(v).replace(".", mark),
                Decimal: "{:f}".format if mark == "." else lambda v: f"{v:f}".replace(".", mark),
                bytes: _BINARY[options.binary_format],
                date: formatter(options.date_format) or date.isoformat,
                time: formatter(options.time_format) or _moment_text,
                datetime: lambda value: moment(in_zone(value, zone) if value.tzinfo else value),
            }
        )

    def __missing__(self, kind: type) -> Spell:
        return str

    def __call__(self, value: Any) -> str:
        return self[type(value)](value)


def in_zone(instant: datetime, zone: tzinfo) -> datetime:
    try:
        return instant.astimezone(zone)
    except OverflowError:  # it is within hours of the year 1 or 10000, and keeps its own offset
        return instant


def double_text(value: float) -> str:
    if -1e15 < value < 1e15:
        return repr(value).removesuffix(".0")
    if not math.isfinite(value):
        return _NOT_FINITE[repr(value)]

    def is_nearest(text: str) -> bool:
        return 2 * abs(Decimal(text) - Decimal(value)) < math.ulp(value)

    shortest = len(Decimal(repr(value)).normalize().as_tuple().digits)
    return _shortest(value, shortest, is_nearest)


def single_text(value: float) -> str:
    """Give the digits of a 32-bit number, and not those that widening it has added."""
    if not value or not math.isfinite(value):
        return double_text(value)
    [value] = _SINGLE.unpack(_SINGLE.pack(value))
    fraction, exponent = math.frexp(abs(value))
    above = math.ldexp(1, max(exponent, -125) - 25)
    below = above / 2 if fraction == 0.5 and exponent > -125 else above
    text = _shortest(value, 1, lambda text: -below < abs(float(text)) - abs(value) < above)
    return double_text(float(text)) if 1e-4 <= abs(float(text)) < 1e6 else text


def _shortest(value: float, digits: int, is_nearest: Callable[[str], bool]) -> str:
    """Unlike repr, this passes over digits that lie just halfway to the next number."""
    texts = (f"{value:.{count - 1}e}" for count in range(digits, 18))
    return next(filter(is_nearest, texts))


def _moment_text(value: datetime | time) -> str:
    """A fraction has no zeros at its end, and an offset has minutes only if it needs them."""
    text = str(value)
    if value.tzinfo is None:
        return text.rstrip("0") if value.microsecond else text
    sign = max(text.rfind("+"), text.rfind("-"))
    local = text[:sign].rstrip("0") if value.microsecond else text[:sign]
    return local + text[sign:].removesuffix(":00")


def _utf8(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Unwritable("is not UTF-8. Set BINARY_FORMAT to HEX or BASE64.") from None


_BINARY: dict[str, Spell] = {
    # Without a prefix, a spreadsheet would take 1e10 for a number, and no bytes would be NULL.
    "": lambda value: f"\\x{value.hex()}",
    "HEX": lambda value: value.hex().upper(),
    "BASE64": lambda value: base64.b64encode(value).decode(),
    "UTF8": _utf8,
}
