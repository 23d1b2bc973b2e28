"""Convert a column's cells to the one spelling that a warehouse cannot misread."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeVar
from uuid import UUID

from engine.loading.problems import Ambiguous, BadValue
from engine.loading.targets import Target
from engine.loading.values.style import Quoted, Style
from engine.warehouse.types import NUMBERS, Kind

MAX_NESTING = 100

_YES = "true t yes y on 1 1.0 wahr ja vrai oui verdadero sí si sì vero verdadeiro sim waar"
_NO = "false f no n off 0 0.0 falsch nein faux non falso não onwaar nee ложь нет"
TRUTH = dict.fromkeys([*_YES.split(), "истина", "да", "是", "真"], "1") | dict.fromkeys(
    [*_NO.split(), "否", "假"], "0"
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Takes the place of a value that could not be decoded. It spoils a row that loads it."""

    reason: str

    def __str__(self) -> str:
        return "?"


class Reader:
    """Reads text, and the types that are left to the warehouse. Subclasses read the others."""

    #: A pattern for the values that need no work, if there is one.
    plain: str | None = None

    def __init__(self, target: Target, style: Style) -> None:
        self.target = target
        self.style = style
        self._nulls = style.nulls
        self._is_text = target.kind is Kind.TEXT or (
            target.kind is Kind.OTHER and style.executor.types.is_dynamic
        )
        self._trims = style.trims or not self._is_text
        self._empty_is_null = style.empty_is_null or not self._is_text
        self._length = (
            target.length if style.truncates or not style.executor.types.is_dynamic else None
        )

    def read(self, cells: Sequence[Any]) -> tuple[list[Any], dict[int, BadValue]]:
        """Return the values, and what is wrong at each place that has none. Ambiguity ends it."""
        values = self.read_plain(cells)
        if values is not None and not (self.target.required and None in values):
            return values, {}
        values = []
        faults: dict[int, BadValue] = {}
        known: dict[str, Any] = {}
        for cell in cells:
            if type(cell) is str and cell in known:
                values.append(known[cell])
                continue
            try:
                values.append(self.value(cell))
            except BadValue as fault:
                faults[len(values)] = fault.with_traceback(None)
                values.append(None)
                if isinstance(fault, Ambiguous):
                    break
            else:
                if type(cell) is str:
                    known[cell] = values[-1]
        return values, faults

    def value(self, cell: Any) -> Any:
        if isinstance(cell, str):
            protected = self._is_text and type(cell) is Quoted
            cell = cell.strip() if self._trims and not protected else str(cell)
            if cell in self._nulls or (not cell and self._empty_is_null and not protected):
                cell = None
        if cell is None:
            if self.target.is_key:
                raise BadValue("is empty, but MERGE_ON needs a value in this column.")
            if self.target.required:
                raise BadValue("is empty, but the column must have a value.")
            return None
        return self.from_text(cell) if isinstance(cell, str) else self.from_value(cell)

    def from_text(self, text: str) -> Any:
        if _UNSTORABLE.search(text):
            raise BadValue("holds a NUL or half a Unicode character, which text cannot store.")
        if self._length and self.style.truncates:
            return text[: self._length]
        if self._length and len(text.rstrip(" ")) > self._length:
            raise BadValue(
                f"is longer than the column's {self._length:,} characters. "
                "Widen the column, or set TRUNCATECOLUMNS = TRUE."
            )
        return text

    def from_value(self, value: Any) -> Any:
        """Read what a JSON, Parquet or Excel file holds as something other than text."""
        if self._is_text and self.target.kind is Kind.OTHER:  # a column with no type
            if isinstance(value, float | Decimal) and fits_a_float(str(value)):
                return float(value)
            if isinstance(value, bytes) or (type(value) in (int, bool) and abs(value) < 2**63):
                return value
        return self.from_text(as_text(value))

    def unreadable(self, hint: str = "") -> BadValue:
        hint = hint or "If it stands for no value, list it in NULL_IF."
        return BadValue(f"is not {self.target.kind.value}. {hint}")

    def read_plain(self, cells: Sequence[Any]) -> list[Any] | None:
        """Check all cells at once, which is many times faster when none needs work."""
        if set(map(type, cells)) != {str}:
            return None
        texts = list(map(str.strip, cells)) if self._trims else list(cells)
        if not self._nulls.isdisjoint(texts):
            return None
        if self.target.kind is Kind.TEXT:
            too_long = self._length and max(map(len, texts)) > self._length
            if too_long or _UNSTORABLE.search("".join(texts)):
                return None
        elif not (self.plain and all_match(self.plain, texts)):
            texts = self.respell(texts)
        return ([text or None for text in texts] if self._empty_is_null else texts) or None

    def respell(self, texts: list[str]) -> list[str]:
        """Convert all cells at once if they share a common spelling, or return none."""
        return []


def all_match(pattern: str, texts: Collection[str]) -> bool:
    """Say, in one call, whether each text is empty or matches."""
    joined = "\n".join(texts)
    each = rf"(?:(?:{pattern})?\n)*+"
    return joined.count("\n") == len(texts) - 1 and bool(re.fullmatch(each, joined + "\n"))


class BooleanReader(Reader):
    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        words = "|true|false|TRUE|FALSE|True|False|t|f" if style.executor.types.parses_text else ""
        self.plain = f"[01]{words}"

    def from_text(self, text: str) -> str:
        if text.casefold() not in TRUTH:
            raise self.unreadable()
        return TRUTH[text.casefold()]


class JsonReader(Reader):
    def from_text(self, text: str) -> Any:
        if not self.style.is_grid and text[0] not in "[{":
            return self.from_value(text)
        try:
            json.loads(text, parse_constant=int, parse_int=str)  # int refuses NaN
        except (ValueError, RecursionError):
            if self.style.is_grid:
                raise self.unreadable() from None
            return self.from_value(text)
        return super().from_text(text)

    def from_value(self, value: Any) -> Any:
        return super().from_text(as_json(value))


class BinaryReader(Reader):
    def from_text(self, text: str) -> Any:
        spelling = self.style.options.binary_format
        try:
            if spelling == "HEX":
                return self.from_value(bytes.fromhex(text.removeprefix("\\x").removeprefix("0x")))
            is_base64 = spelling == "BASE64"
            return self.from_value(
                base64.b64decode(text, validate=True) if is_base64 else text.encode()
            )
        except ValueError:
            raise BadValue(f"is not {spelling}. Set BINARY_FORMAT: HEX, BASE64 or UTF8.") from None

    def from_value(self, value: Any) -> Any:
        value = value.bytes if isinstance(value, UUID) else value
        if not isinstance(value, bytes):
            raise self.unreadable()
        return f"\\x{value.hex()}" if self.style.executor.types.parses_text else value


class ArrayReader(Reader):
    def from_text(self, text: str) -> Any:
        """An export writes an array as JSON, which a database that parses text would refuse."""
        if text.startswith("[") and self.style.executor.types.parses_text:
            with suppress(ValueError, RecursionError):
                text = as_array(json.loads(text, parse_float=Decimal))
        return super().from_text(text)

    def from_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            raise self.unreadable()
        is_native = self.style.executor.types.parses_text
        return self.from_text(as_array(value) if is_native else as_json(value))


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise BadValue(f"nests deeper than the limit of {MAX_NESTING} levels.")


def as_array(value: Any, depth: int = 0) -> str:
    _check_depth(depth)
    if isinstance(value, list):
        return "{" + ",".join(as_array(item, depth + 1) for item in value) + "}"
    if value is None:
        return "NULL"
    return '"' + as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def typed(value: Any, kind: Kind) -> Any:
    """Make what a reader gave fit to show in a result."""
    if value is None or kind not in (*NUMBERS, Kind.BOOLEAN):
        return value
    if kind is Kind.BOOLEAN:
        return TRUTH[value.casefold()] == "1"
    return int(value) if kind is Kind.INTEGER else Decimal(value)


def as_text(value: object) -> str:
    match value:
        case bool() | dict() | list() | tuple():
            return as_json(value)
        case datetime():
            return value.isoformat(" ")
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(abs(value), timedelta(minutes=1))
            sign = "-" * (value < timedelta())
            return f"{sign}{minutes // 60}:{minutes % 60:02}:{str(seconds)[5:]}"
        case Decimal() if value.is_finite() and -100 < value.adjusted() < 0:
            return f"{value:f}"  # not 1E-8, nor 0E-9 for a zero
        case Unreadable():
            raise BadValue(value.reason)
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise BadValue("is binary data. Load it into a binary column.") from None
    return str(value)


def as_json(value: Any, depth: int = 0) -> str:
    """Like json.dumps, but a Decimal keeps all its digits."""
    _check_depth(depth)
    match value:
        case dict():
            pairs = (f"{as_json(str(k))}:{as_json(v, depth + 1)}" for k, v in value.items())
            return "{" + ",".join(pairs) + "}"
        case list() | tuple():
            return "[" + ",".join(as_json(item, depth + 1) for item in value) + "]"
        case float() | Decimal():
            if not Decimal(value).is_finite():
                raise BadValue("holds NaN or an infinity, which JSON cannot store.")
            return as_text(value)
        case None | int() | str():
            return json.dumps(value, ensure_ascii=False)
    return as_json(as_text(value))


def fits_a_float(number: str) -> bool:
    """Say whether a 64-bit float would keep it down to the hundredths."""
    value = Decimal(number)
    if not value.is_finite():
        return value.is_infinite()
    kept = Decimal(repr(float(value)))
    return kept.is_finite() and abs(kept - value) < Decimal("0.005")


class ConventionReader(Reader, ABC, Generic[_T]):
    """Reads a column in which 1.234 or 03/04/2026 can mean two things.

    A value that reads only one way is taken so, and shows its column's convention. One that reads
    two ways follows the rest of its column, or else the rest of the file, or it is refused.
    """

    #: A pattern for common values that read the same under every convention.
    neutral: str

    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        #: For each convention that the column shows, a value that shows it.
        self.shown: dict[str, str] = {}
        #: Fills `shown` from the file, and returns what the other columns of this sort show.
        self.survey: Callable[[ConventionReader[_T]], Mapping[str, str]] = lambda _: {}
        self._settled: str | None = None

    def observe(self, cells: Sequence[Any]) -> None:
        texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        if all_match(self.neutral, texts):
            return
        for text in map(str.strip, texts):
            try:
                found = {} if text in self._nulls else self.readings(text)
            except BadValue:
                continue
            if len(found) == 1 and "" not in found:
                self.shown.setdefault(next(iter(found)), text)

    @abstractmethod
    def readings(self, text: str) -> Mapping[str, _T]: ...

    @abstractmethod
    def presume(self, text: str, found: Mapping[str, _T]) -> str | None:
        """Name the convention that holds unless the file shows otherwise, if one does."""

    @abstractmethod
    def choices(self, text: str, found: Mapping[str, _T]) -> tuple[str, str]:
        """Return the two readings in words, and the options that choose between them."""

    def settle(self, convention: str) -> None:
        self._settled = convention

    def choose(self, text: str, found: Mapping[str, _T]) -> _T:
        if "" in found:
            return found[""]
        if len(found) > 1 and self._settled is None:
            self.settle(self._decide(text, found))
        if self._settled is None:
            return next(iter(found.values()))
        if self._settled not in found:
            raise Ambiguous(
                "is not written like the values above it, so those may have been misread. "
                f"Mend the file, or set {self.choices(text, {})[1]}."
            )
        return found[self._settled]

    def _decide(self, text: str, found: Mapping[str, _T]) -> str:
        elsewhere = self.survey(self)
        presumed = self.presume(text, found)
        evidence = self.shown or {**({presumed: ""} if presumed else {}), **elsewhere}
        if len(evidence) == 1:
            return next(iter(evidence))
        meanings, options = self.choices(text, found)
        examples = " and ".join(f'"{example}"' for example in evidence.values() if example)
        why = f"the file also has {examples}" if examples else "nothing in the file settles it"
        raise Ambiguous(f"could be {meanings}, and {why}. Set {options}.")
