"""The values of a condition, and the conversions between them.

A moment is a naive datetime: a reading of the clock in the service's time zone.
"""

import json
import math
import re
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, TypeAlias

from engine.model.errors import HeadraceError

MAX_TEXT = 8 * 1024 * 1024
#: PostgreSQL's dates after and before all others, which stay text here, with their signs.
INFINITIES = {"infinity": 1, "-infinity": -1}

Value: TypeAlias = bool | int | float | str | date | list["Value"] | dict[str, "Value"] | None

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_DATE = re.compile(r"([0-9]{1,4})-([0-9]{1,2})-([0-9]{1,2})(?:[ T](.+))?")
_WIDE = Context(prec=800, rounding=ROUND_HALF_UP)  # holds any float at any scale that matters


def mismatch(value: Value, wanted: str) -> HeadraceError:
    shown = to_text(value)
    return HeadraceError(f"'{shown[:60]}{'..' if len(shown) > 60 else ''}' is not {wanted}.")


def check_length(length: int) -> None:
    if length > MAX_TEXT:
        raise HeadraceError(f"a string in a condition has at most {MAX_TEXT:,} characters.")


def adopt(value: Any, zone: tzinfo) -> Value:
    """Make a `Value` of what a warehouse, the run or a conversion gave."""
    if isinstance(value, datetime):
        try:
            return value.astimezone(zone).replace(tzinfo=None) if value.tzinfo else value
        except OverflowError:
            raise mismatch(value, "within the years 1 to 9999") from None
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, list | tuple):
        return [adopt(item, zone) for item in value]
    if value is None or isinstance(value, bool | int | float | str | date | dict):
        return value
    return str(value)


def to_boolean(value: Value) -> bool:
    if isinstance(value, int | float):
        return bool(value)
    if isinstance(value, str) and value.strip().lower() in _TRUTHS:
        return _TRUTHS[value.strip().lower()]
    raise mismatch(value, "TRUE or FALSE")


def to_number(value: Value) -> int | float:
    if isinstance(value, int | float):
        return value + 0  # TRUE is 1
    if isinstance(value, str) and _NUMBER.fullmatch(digits := value.strip()):
        is_whole = digits.lstrip("+-").isdigit() and len(digits) < 40
        if math.isfinite(number := int(digits) if is_whole else float(digits)):
            return number
    raise mismatch(value, "a number")


def to_whole(value: Value) -> int:
    return int(to_number(value))


def to_text(value: Value) -> str:
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds" if value.microsecond else "seconds")
    if isinstance(value, list | dict):
        return to_json(value)
    return str(value)


def to_json(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=to_text)


def to_date_or_moment(value: Value) -> date:
    """Read a date, or a date and time. The result is aware if the text gave an offset."""
    if isinstance(value, date):
        return value
    if isinstance(value, str) and (match := _DATE.fullmatch(value.strip())):
        with suppress(ValueError):
            day = date(*map(int, match.groups()[:3]))
            return datetime.combine(day, read_time(match[4])) if match[4] else day
    raise mismatch(value, "a date such as 2024-03-31 or 2024-03-31 18:00:00")


def to_moment(value: Value) -> datetime:
    found = to_date_or_moment(value)
    return found if isinstance(found, datetime) else datetime.combine(found, time())


def read_time(text: str) -> time:
    """Read a time of day, or raise ValueError."""
    if ":" not in text:
        raise ValueError(text)
    return time.fromisoformat(f"0{text}" if text[1:2] == ":" else text.replace(" ", ""))


def round_half_up(number: int | float, places: int = 0) -> int | float:
    """Round the decimal as it was written. `round` would round its binary approximation."""
    step = Decimal(1).scaleb(-max(-350, min(places, 350)))
    return type(number)(Decimal(repr(number)).quantize(step, context=_WIDE))


def cast(value: Value, kind: str, zone: tzinfo, scale: int | None = None) -> Value:
    if value is None:
        return None
    if kind in ("DATE", "DATETIME"):
        moment = to_moment(adopt(to_moment(value), zone))
        return moment.date() if kind == "DATE" else moment
    if kind == "DECIMAL":
        return to_number(value) if scale is None else round_half_up(to_number(value), scale)
    if kind == "DOUBLE":
        return float(to_number(value))
    return {"BOOLEAN": to_boolean, "BIGINT": to_whole}.get(kind, to_text)(value)


def compare(left: Value, right: Value, zone: tzinfo) -> int | None:
    """Give the sign of left minus right, reading text as whatever it is compared with."""
    if left is None or right is None:
        return None
    pair: Any = (left, right)
    if any(isinstance(side, date) for side in pair):
        signs = [INFINITIES.get(side, 0) if isinstance(side, str) else 0 for side in pair]
        pair = signs if any(signs) else [adopt(to_moment(side), zone) for side in pair]
    elif any(isinstance(side, bool) for side in pair) and str in map(type, pair):
        pair = [to_boolean(side) for side in pair]
    elif any(isinstance(side, int | float) for side in pair):
        pair = [to_number(side) for side in pair]
    elif not all(isinstance(side, str) for side in pair):
        pair = [to_text(side) for side in pair]
    return int(pair[0] > pair[1]) - int(pair[0] < pair[1])
