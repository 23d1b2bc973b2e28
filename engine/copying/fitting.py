"""Turn a value that one database gave into one that another's column holds exactly, or refuse."""

import json
import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

import simplejson

from engine.warehouse.bulk import as_single, shortest_single
from engine.warehouse.tables import digits_of
from engine.warehouse.types import INTERVAL_SCALES, ColumnType, Kind, Types

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_LOOKS_NUMERIC = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
_CLOCK = re.compile(r"-?([0-9]+):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?")
_CLOCK_PART = re.compile(r"([0-9]+):([0-9]{2}):([0-9]{2})")
_ZERO_DATE = re.compile(r"0000-|[0-9]{4}-(00|[0-9]{2}-00)")
_FRACTION = re.compile(r"\.([0-9]*[1-9])")
_TRUTH = {"true": 1, "t": 1, "1": 1, "false": 0, "f": 0, "0": 0}
_MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)
_WITH_SECONDS = (Kind.TIME, Kind.TIMESTAMP, Kind.INSTANT, Kind.INTERVAL)


class Misfit(Exception):
    """Its text follows the value in a sentence."""


@dataclass(frozen=True, slots=True)
class Crossing:
    """What all the columns of one copy share."""

    #: The target's.
    types: Types
    #: The source is the same kind of database, so its own spellings mean the same.
    is_alike: bool
    #: The zone of a time that has none, in a column of instants.
    zone: tzinfo
    null_invalid_dates: bool = False
    strip_nul: bool = False


class Fitter:
    """Gives the cell for a value that is not NULL, in the form that `Bulk.write` takes."""

    def __init__(self, source: ColumnType, target: ColumnType, crossing: Crossing) -> None:
        self._source = source
        self._target = target
        self._crossing = crossing
        self._types = crossing.types
        self._high = 2 ** (target.bits - 1)
        self._low = 0 if target.is_unsigned else -self._high
        self._reads_as_number = self._types.reads_as_number(target)
        self.fit: Callable[[Any], Any] = getattr(self, f"_as_{target.kind.name.lower()}")
        if self._types.is_dynamic and crossing.is_alike and source.native == target.native:
            self.fit = self._as_other
        elif crossing.null_invalid_dates and source.kind in _MOMENTS:
            fit = self.fit
            self.fit = lambda value: None if _is_zero_date(value) else fit(value)

    def _as_integer(self, value: Any) -> int:
        if type(value) is not int:
            number = _number(value)
            if not number.is_finite() or number != number.to_integral_value():
                raise Misfit("is not a whole number")
            value = int(value if isinstance(value, float) else number)
        is_chosen = not self._target.choices or str(value) in self._target.choices
        if not (is_chosen and self._low <= value < self._high):
            raise Misfit("is out of range")
        return int(value)

    def _as_decimal(self, value: Any) -> Any:
        number, target = _number(value), self._target
        if self._types.is_dynamic:
            return _integer_or_double(number)
        if not number.is_finite():
            if not self._types.has_non_finite_decimals:
                raise Misfit("is not a finite number")
            return str(number)
        text = format(number, "f")
        if target.length is not None:
            whole, _, fraction = text.lstrip("-0").partition(".")
            scale = target.scale or 0
            if len(fraction.rstrip("0")) > max(scale, 0) or whole[len(whole) + scale :].strip("0"):
                raise Misfit("would be rounded")
            if number and number.adjusted() >= target.length - scale:
                raise Misfit("is out of range")
            text = text.rstrip("0").removesuffix(".") if len(fraction) > max(scale, 0) else text
        return text

    def _as_float(self, value: Any) -> float:
        if type(value) is not float:
            number = _number(value)
            value = float(number)
            if number.is_finite() and number not in (Decimal(repr(value)), Decimal(value)):
                raise Misfit("would be rounded")
        if not math.isfinite(value):
            if not (self._types.has_non_finite or (self._types.is_dynamic and math.isinf(value))):
                raise Misfit("is not a finite number")
            return float(value)
        if self._target.scale is not None and round(value, self._target.scale) != value:
            raise Misfit("would be rounded")
        if self._target.bits == 64:
            return float(value)
        try:
            single = as_single(value)
        except OverflowError:
            raise Misfit("is out of range") from None
        is_single = self._source.kind is Kind.FLOAT and self._source.bits == 32
        if not is_single and value not in (single, shortest_single(single)):
            raise Misfit("would be rounded")
        return single

    def _as_boolean(self, value: Any) -> int:
        if isinstance(value, str) and value.lower() in _TRUTH:
            return _TRUTH[value.lower()]
        if value not in (0, 1):
            raise Misfit("is neither true nor false")
        return int(value)

    def _as_text(self, value: Any) -> str:
        text, target = value if type(value) is str else _spelled(value), self._target
        if "\0" in text:
            if self._crossing.strip_nul:
                text = text.replace("\0", "")
            elif not self._types.holds_nul:
                raise Misfit("holds the character NUL, which STRIP_NUL = TRUE would remove")
        if target.kind is Kind.TEXT and target.length is not None and len(text) > target.length:
            raise Misfit(f"has {len(text):,} characters")
        if target.most_bytes and len(text) * 4 > target.most_bytes:
            size = len(text.encode(target.encoding, "replace"))
            if size > target.most_bytes:
                raise Misfit(f"has {size:,} bytes")
        if target.is_set:
            members = text.split(",")
            if text != ",".join(each for each in target.choices if each in members):
                raise Misfit("is not a list of the column's choices, each once and in their order")
        elif target.choices and text not in target.choices:
            raise Misfit("is not one of the column's choices")
        is_number = self._reads_as_number and _LOOKS_NUMERIC.fullmatch(text)
        if is_number and text != str(_integer_or_double(_number(text))):
            raise Misfit("would be turned into a number")
        return text

    def _as_json(self, value: Any) -> str:
        text, keeps_digits = self._as_text(value), self._target.length is None
        if keeps_digits and self._source.kind is Kind.JSON and self._crossing.is_alike:
            return text
        if not self._types.holds_nul and re.search(r"(?<!\\)(\\\\)*\\u0000", text):
            raise Misfit("holds the character NUL")
        check = str if keeps_digits else _as_a_double_holds_it
        try:
            json.loads(text, parse_float=check, parse_int=check, parse_constant=_not_json)
        except (ValueError, RecursionError):
            raise Misfit("is not JSON") from None
        return text

    def _as_array(self, value: Any) -> str:
        text = self._as_text(value)
        if is_same_type(self._source, self._target, self._crossing):
            return text
        with suppress(ValueError, RecursionError):
            items = simplejson.loads(text, use_decimal=True)
            if isinstance(items, list) and (spelled := self._types.array(items)) is not None:
                self._check_elements(items)
                return spelled
        raise Misfit("cannot be put into this type exactly, as it can into JSON")

    def _check_elements(self, items: list[Any]) -> None:
        element = self._types.exact(self._target.native.removesuffix("[]"))
        if element.kind in (Kind.DECIMAL, Kind.FLOAT, Kind.TEXT, *_WITH_SECONDS):
            fit, waiting = Fitter(ColumnType(Kind.OTHER), element, self._crossing).fit, [*items]
            for item in waiting:  # it grows meanwhile
                if isinstance(item, list):
                    waiting += item
                elif item is not None and not isinstance(item, dict):
                    fit(item)

    def _as_binary(self, value: Any) -> bytes:
        if isinstance(value, str):
            value = uuid.UUID(value).bytes if self._source.kind is Kind.UUID else value.encode()
        if not isinstance(value, bytes):
            raise Misfit("is not binary data")
        most = self._target.length
        if most is not None and (
            len(value) > most or (self._target.is_padded and len(value) < most)
        ):
            raise Misfit(f"has {len(value):,} bytes")
        return value

    def _as_uuid(self, value: Any) -> str:
        try:
            return str(
                uuid.UUID(bytes=value) if isinstance(value, bytes) else uuid.UUID(str(value))
            )
        except ValueError:
            raise Misfit("is not a UUID") from None

    def _as_date(self, value: Any) -> str:
        if type(value) is not date:
            value = self._moment(value)
        if isinstance(value, datetime):
            if (value := _in_utc(value)).time() != time():
                raise Misfit("would lose its time of day")
            value = value.date()
        return str(value)

    def _as_timestamp(self, value: Any) -> str:
        moment = self._moment(value)
        return self._with_seconds(moment if isinstance(moment, str) else str(_in_utc(moment)))

    def _as_instant(self, value: Any) -> str:
        moment = self._moment(value)
        if not isinstance(moment, str):
            moment = f"{_in_utc(moment.replace(tzinfo=moment.tzinfo or self._crossing.zone))}+00:00"
        return self._with_seconds(moment)

    def _as_time(self, value: Any) -> str:
        text = _spelled(value)
        found = _CLOCK.fullmatch(text)
        is_midnight = text == "24:00:00" and self._types.has_non_finite
        if not (is_midnight or (found and text[0] != "-" and int(found[1]) < 24)):
            raise Misfit("is not a time of day")
        return self._with_seconds(text)

    def _as_interval(self, value: Any) -> str:
        text, hours = _spelled(value), self._target.length
        found = _CLOCK.fullmatch(text)
        if hours and not (found and int(found[1]) <= hours):
            raise Misfit(f"is not a span of up to {hours} hours")
        if not (found or isinstance(value, str)):
            raise Misfit("is not an interval")
        if not _has_no_finer_part(text, self._target.scale or 0):
            raise Misfit("would be rounded")
        # Only a database that writes a + before a part reads one there.
        return self._with_seconds(text if self._types.parses_text else text.replace("+", ""))

    def _as_other(self, value: Any) -> Any:
        """A column with no type takes any value. Any other type reads its own text."""
        if not self._types.is_dynamic or isinstance(value, date | time):
            return self._with_seconds(self._as_text(value))
        if isinstance(value, Decimal):
            with suppress(Misfit):
                return _integer_or_double(value)
        elif isinstance(value, float):
            return self._as_float(value)
        elif isinstance(value, bytes) or (isinstance(value, int) and -(2**63) <= value < 2**63):
            return value
        return self._as_text(value)

    def _moment(self, value: Any) -> datetime | str:
        """Text is left for the target to read, if it spells what Python cannot hold."""
        if isinstance(value, date):
            return value if isinstance(value, datetime) else datetime.combine(value, time())
        if isinstance(value, str):
            if _is_zero_date(value) and not self._crossing.is_alike:
                raise Misfit("is not a real date, for which NULL_INVALID_DATES = TRUE gives NULL")
            if is_same_kind(self._source, self._target, self._crossing) or (
                value in ("infinity", "-infinity") and self._types.has_non_finite
            ):
                return value
            if _decimals(value) > 6:
                raise Misfit("would be rounded")
            with suppress(ValueError):
                return datetime.fromisoformat(value)
        raise Misfit("is not a date that both databases have")

    def _with_seconds(self, text: str) -> str:
        if self._target.scale is not None and _decimals(text) > max(self._target.scale, 0):
            raise Misfit("would be rounded")
        return text


def is_same_kind(source: ColumnType, target: ColumnType, crossing: Crossing) -> bool:
    return crossing.is_alike and source.kind is target.kind


def is_same_type(source: ColumnType, target: ColumnType, crossing: Crossing) -> bool:
    return is_same_kind(source, target, crossing) and source.native == target.native


def passes_as_text(source: ColumnType, target: ColumnType) -> bool:
    """Say whether a target that reads the source's text gets each value exactly, or refuses it."""
    kinds = source.kind, target.kind
    if kinds == (Kind.INTEGER, Kind.DECIMAL):
        return (target.scale or 0) >= 0
    if source.kind is not target.kind or source.kind is Kind.ARRAY:
        return kinds in ((Kind.INTEGER, Kind.BOOLEAN), (Kind.ARRAY, Kind.JSON))
    if source.kind is Kind.FLOAT:
        return source.bits == target.bits
    if source.kind is Kind.TEXT:  # spaces beyond the length would be cut off
        return _covers(target.length, source.length) and not target.most_bytes
    if source.kind is Kind.DECIMAL:
        return target.length is None or _covers(target.scale or 0, source.scale)
    return source.kind not in (*_WITH_SECONDS, Kind.OTHER) or _covers(target.scale, source.scale)


def widened(source: ColumnType, target: ColumnType) -> ColumnType | None:
    """Give a type that holds the values of both, if the target's own does not and one does."""
    kinds = source.kind, target.kind
    if kinds == (Kind.INTEGER, Kind.INTEGER):
        is_unsigned = source.is_unsigned and target.is_unsigned
        if source.bits > target.bits or is_unsigned != target.is_unsigned:
            return ColumnType(Kind.INTEGER, max(source.bits, target.bits), is_unsigned=is_unsigned)
    elif {*kinds} <= {Kind.INTEGER, Kind.DECIMAL}:
        return _wider_decimal(source, target)
    elif kinds == (Kind.FLOAT, Kind.FLOAT) and source.bits > target.bits:
        return ColumnType(Kind.FLOAT)
    elif source.kind is target.kind and source.kind in (Kind.TEXT, Kind.BINARY):
        if not _covers(target.length, source.length):
            return ColumnType(source.kind, length=source.length)
    elif kinds == (Kind.TIMESTAMP, Kind.DATE):
        return ColumnType(Kind.TIMESTAMP, scale=6)
    elif {*kinds} <= {*_WITH_SECONDS} and not _covers(target.scale, min(source.scale or 0, 6)):
        return ColumnType(target.kind, scale=6, native=re.sub(r"\(.*", "", target.native))
    return None


def _wider_decimal(source: ColumnType, target: ColumnType) -> ColumnType | None:
    def sides(each: ColumnType) -> tuple[int, int]:
        if each.kind is Kind.INTEGER:
            return digits_of(each), 0
        return (each.length or 0) - (each.scale or 0), each.scale or 0

    if target.kind is Kind.DECIMAL and target.length is None:
        return None
    if source.kind is Kind.DECIMAL and source.length is None:
        return ColumnType(Kind.DECIMAL)
    whole, scale = map(max, sides(source), sides(target))
    is_enough = (whole, scale) == sides(target)
    return None if is_enough else ColumnType(Kind.DECIMAL, length=whole + scale, scale=scale)


def _covers(limit: int | None, needed: int | None) -> bool:
    return limit is None or (needed is not None and needed <= limit)


def _number(value: Any) -> Decimal:
    if isinstance(value, Decimal | int) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(value)
    if isinstance(value, float):
        return Decimal(repr(value))
    raise Misfit("is not a number")


def _integer_or_double(number: Decimal) -> int | float:
    if number.is_finite() and number == number.to_integral_value() and -(2**63) <= number < 2**63:
        return int(number)
    if number.is_nan() or Decimal(repr(float(number))) != number:
        raise Misfit("would be rounded")
    return float(number)


def _as_a_double_holds_it(text: str) -> str:
    is_whole = text.lstrip("-").isdecimal() and len(text) < 21 and -(2**63) <= int(text) < 2**64
    if not is_whole and Decimal(repr(float(text))) != Decimal(text):
        raise Misfit("has a number that would be rounded")
    return text


def _not_json(word: str) -> None:
    raise ValueError(word)


def _is_zero_date(value: Any) -> bool:
    return isinstance(value, str) and bool(_ZERO_DATE.match(value))


def _decimals(text: str) -> int:
    found = _FRACTION.search(text)
    return len(found[1]) if found else 0


def _has_no_finer_part(interval: str, scale: int) -> bool:
    """Say whether its text is sure to have only the fields that a scale keeps."""
    if scale >= 0:
        return True
    in_words = _CLOCK_PART.sub(r"\1 hours \2 minutes \3 seconds", interval)
    kept = "|".join(field for field, each in INTERVAL_SCALES.items() if each <= scale)
    kept += "|mon" * (scale >= INTERVAL_SCALES["month"])
    return not re.sub(rf"(?<!\S)[-+]?([0-9]+ ({kept})s?|0+ [a-z]+)(?!\S)", "", in_words).strip()


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except OverflowError:
        raise Misfit("is out of range") from None


def _spelled(value: Any) -> str:
    if isinstance(value, bytes):
        raise Misfit("is binary data")
    if isinstance(value, datetime) and value.tzinfo:
        return f"{_in_utc(value)}+00:00"
    if isinstance(value, bool):
        return str(value).lower()
    return format(value, "f") if isinstance(value, Decimal) else str(value)
