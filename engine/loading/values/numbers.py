"""Numbers as people and spreadsheets write them, in any locale."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from engine.loading.problems import Ambiguous, BadValue
from engine.loading.targets import Target
from engine.loading.values.readers import ConventionReader, all_match, fits_a_float
from engine.loading.values.style import Style
from engine.warehouse.types import Kind

_MAX_LENGTH = 1_000
_SIGNS = str.maketrans("−–－＋，．（）’٫٬", "---+,.()'. ")
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₽₩₪₫₺₴₦₱฿￥元]|USD|EUR|GBP|CHF|CNY|RMB|JPY|kr\.?|zł|Kč|Ft)"
_PARTS = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>{_CURRENCY}?) ?(?P<inner>-?) ?(?P<open>\(?)"
    r"(?P<digits>[0-9.,](?:[0-9.,]|[ '](?=[0-9]))*+)(?P<exponent>[eE][+-]?[0-9]{1,3})?"
    rf"(?P<close>\)?)(?P<minus>-?) ?(?P<after>{_CURRENCY}?)"
)
_FRACTION = r"(?:\.[0-9]{1,30}+)?+"


def _grouped(mark: str, other: str) -> re.Pattern[str]:
    """Digits in groups of three, or of two and then three as in India, and a fraction."""
    groups = rf"[1-9][0-9]{{0,2}}(?P<g>[{other} '])(?:[0-9]{{3}}(?P=g))*[0-9]{{3}}"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    return re.compile(rf"(?P<whole>[0-9]*|{groups}{lakhs})(?:[{mark}](?P<fraction>[0-9]*))?")


_BY_MARK = {".": _grouped(".", ","), ",": _grouped(",", ".")}
_NOT_DIGITS = str.maketrans("", "", ".,' ")


def readings(text: str) -> tuple[dict[str, str], str]:
    """Return the number that `text` is under each decimal mark, and its currency sign.

    The key is "" for a number that reads the same under both.
    """
    if len(text) > _MAX_LENGTH:
        return {}, ""
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(each, each)) for each in text).translate(_SIGNS)
    text = " ".join(text.split())
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _PARTS.fullmatch(text[1:-1].strip() if bracketed else text)
    if not parts or bool(parts["open"]) != bool(parts["close"]):
        return {}, ""
    minus = "" if parts["digits"][-1] in ".," else parts["minus"]  # a price of 12.- has no cents
    signs = parts["sign"] + parts["inner"] + parts["open"] + minus + "(" * bracketed
    if len(signs) > 1:
        return {}, ""
    found = {}
    for mark, pattern in _BY_MARK.items():
        number = pattern.fullmatch(parts["digits"])
        if not number or not (number["whole"] or number["fraction"]):
            continue
        whole = number["whole"].translate(_NOT_DIGITS)
        if whole == number["whole"] or not parts["exponent"]:
            fraction = f".{number['fraction']}" if number["fraction"] else ""
            sign = "" if signs in ("", "+") else "-"
            found[mark] = f"{sign}{whole or 0}{fraction}{parts['exponent'] or ''}"
    if len(found) == 2 and found["."] == found[","]:
        found = {"": found["."]}
    return found, parts["before"] + parts["after"]


def is_whole(number: str) -> bool:
    value = Decimal(number)
    return value == value.to_integral_value()


def whole(number: str, bits: int) -> str:
    value = Decimal(number)
    if not is_whole(number):
        raise BadValue("is not a whole number.")
    _, digits, exponent = value.as_tuple()
    if len(digits) > 2 and int(exponent) > 0 and value.adjusted() >= 11:
        raise BadValue(
            "has lost its last digits, as long numbers do in a spreadsheet. "
            "Export the column again, formatted as text."
        )
    if not -(2 ** (bits - 1)) <= value < 2 ** (bits - 1):
        raise BadValue(f"is too large for a {bits}-bit integer.")
    return str(int(value))


class NumberReader(ConventionReader[str]):
    neutral = r"-?[0-9]++"

    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        self._given = style.options.decimal_separator
        self._currency = ""
        self._has_whole = False
        self._holds_any_float = target.kind is Kind.FLOAT and style.executor.types.has_non_finite
        self._is_inexact = target.kind is Kind.DECIMAL and style.executor.types.is_dynamic
        self._digits = "-?[0-9]{1,13}+" if self._is_inexact else "-?[0-9]{1,30}+"
        self._make_plain(self._given)

    def observe(self, cells: Sequence[Any]) -> None:
        super().observe(cells)
        if self.style.doubts_point and not self._has_whole:
            self._has_whole = any(str(cell).strip().isdigit() and cell != "0" for cell in cells)

    def settle(self, convention: str) -> None:
        super().settle(convention)
        self._make_plain(convention)

    def _make_plain(self, mark: str | None) -> None:
        digits = {16: 4, 32: 9}.get(self.target.bits, 18)
        if self.target.kind is Kind.INTEGER or mark == ",":
            self.plain = rf"-?[0-9]{{1,{digits}}}+" + "|1[0-9]{9}" * (digits == 9)
        else:
            unless_grouped = "" if mark else r"(?!-?[1-9][0-9]{0,2}+\.[0-9]{3}(?![0-9]))"
            self.plain = unless_grouped + self._digits + _FRACTION

    def read_plain(self, cells: Sequence[Any]) -> list[Any] | None:
        if not {int, float, Decimal}.issuperset(map(type, cells)):
            return super().read_plain(cells)
        texts = list(map(str, cells))
        pattern = self.plain if self.target.kind is Kind.INTEGER else self._digits + _FRACTION
        return texts if pattern and all_match(pattern, texts) else None

    def respell(self, texts: list[str]) -> list[str]:
        mark = self._given or self._settled
        fraction = "[0-9]{1,30}+" if mark else "[0-9]{1,2}+"
        if mark == "." or self.target.kind is Kind.INTEGER:
            return []
        is_simple = all_match(rf"{self._digits}(?:,{fraction})?+", texts)
        return [text.replace(",", ".") for text in texts] if is_simple else []

    def readings(self, text: str) -> Mapping[str, str]:
        return readings(text)[0]

    def presume(self, text: str, found: Mapping[str, str]) -> str | None:
        is_integer = self.target.kind is Kind.INTEGER
        is_usual = is_integer if "," in text else not self._has_whole
        if self.style.presumes_point and is_usual:
            return "."
        fitting = [mark for mark, number in found.items() if is_whole(number)]
        return fitting[0] if is_integer and len(fitting) == 1 else None

    def choices(self, text: str, found: Mapping[str, str]) -> tuple[str, str]:
        return " or ".join(found.values()), "DECIMAL_SEPARATOR = '.' or ',' in FILE_FORMAT"

    def from_text(self, text: str) -> str:
        found, currency = readings(text)
        if not found:
            if text in ("NaN", "Infinity", "-Infinity") and self._holds_any_float:
                return text
            is_percent = text.endswith("%")
            raise self.unreadable("Save percentages as plain numbers." if is_percent else "")
        self._currency = self._currency or currency
        if currency and currency != self._currency:
            raise Ambiguous(
                f"is in another currency than the {self._currency} above it. "
                "Load the column as text, or give the currency a column of its own."
            )
        if not self._given or "" in found:
            return self._fit(self.choose(text, found))
        if self._given not in found:
            raise BadValue(f"is not a number with DECIMAL_SEPARATOR = '{self._given}'.")
        return self._fit(found[self._given])

    def from_value(self, value: Any) -> Any:
        if not isinstance(value, int | float | Decimal):
            raise self.unreadable("Load it into another type of column.")
        number = Decimal(repr(value) if isinstance(value, float) else value)
        if number.is_finite():
            return self._fit(str(number))
        if {str(number), str(value)} & self._nulls:
            return self.value(None)
        if not self._holds_any_float:
            raise BadValue(
                "is not a number that this column can hold. "
                f"If it stands for no value, list '{number}' in NULL_IF."
            )
        return str(number)

    def _fit(self, number: str) -> str:
        if math.isinf(float(number)):
            raise BadValue("is too large a number.")
        if self.target.kind is Kind.INTEGER:
            return whole(number, self.target.bits)
        if self._is_inexact and abs(value := Decimal(number)) >= 10**13:
            if is_whole(number) and abs(value) < 2**63:
                return str(int(value))
            if not fits_a_float(number):
                raise BadValue(
                    f"has more digits than {self.style.executor.title} keeps of a number. Load it "
                    "into a TEXT column, or into a REAL one to have it rounded."
                )
        return number
