"""The scalar and aggregate functions that a translated query calls and SQLite lacks."""

import json
import math
import statistics
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from engine.gates import patterns
from engine.gates.operators import remainder
from engine.gates.values import round_half_up, to_boolean, to_json, to_number
from engine.history import times
from engine.history.limits import MAX_VALUE_BYTES
from engine.model.errors import HeadraceError


def _nonzero(number: float) -> float:
    if number == 0:
        raise HeadraceError("division by zero. DIV0(a, b) gives 0 instead.")
    return number


def _write_number(number: float) -> str:
    return str(number).removesuffix(".0")


def _variant_text(variant: str) -> str | None:
    value = json.loads(variant)
    return value if value is None or isinstance(value, str) else variant


def _variant_step(variant: str, step: str | int) -> str | None:
    value = json.loads(variant)
    if isinstance(value, list):
        value = dict(enumerate(value))
    found = value.get(step) if isinstance(value, dict) else None
    return None if found is None else to_json(found)


def _read_variant(text: str) -> str:
    try:
        return to_json(json.loads(text))
    except ValueError:
        raise HeadraceError(f"'{text[:60]}' is not JSON.") from None


def _items(variant: str) -> list[Any] | None:
    return value if isinstance(value := json.loads(variant), list) else None


def _joined(variant: str, separator: str) -> str:
    items = [item if isinstance(item, str) else to_json(item) for item in _items(variant) or ()]
    if len(items) * len(separator) > MAX_VALUE_BYTES:
        raise OverflowError
    return separator.join(items)


def _split_part(text: str, separator: str, number: int) -> str:
    parts = text.split(separator) if separator else [text]
    index = int(number) - 1 if number > 0 else int(number)
    return parts[index] if -len(parts) <= index < len(parts) else ""


def _pad(side: Callable[..., str], text: str, width: int, fill: str = " ") -> str:
    if width > MAX_VALUE_BYTES or len(fill) != 1:
        raise HeadraceError("padding takes one character, and a width below 16 million.")
    return side(text, int(width), fill)[: max(int(width), 0)]


def _rounded(method: Callable[[float], int], number: float, places: int = 0) -> float:
    scale = 10.0**places
    return method(number * scale) / scale if places else method(number)


_find = patterns.FUNCTIONS["RLIKE"].run

#: For these, a NULL argument gives NULL.
SCALARS: dict[str, Callable[..., Any]] = {
    "add_time": times.add_time,
    "time_between": times.time_between,
    "truncate_time": times.truncate_time,
    "time_part": times.time_part,
    "move_zone": times.move_zone,
    "read_time": times.read_time,
    "write_time": times.write_time,
    "read_number": to_number,
    "read_boolean": to_boolean,
    "read_variant": _read_variant,
    "write_number": _write_number,
    "variant_text": _variant_text,
    "variant_step": _variant_step,
    "array_size": lambda variant: None if (items := _items(variant)) is None else len(items),
    "array_has": lambda item, variant: json.loads(item) in (_items(variant) or ()),
    "array_text": _joined,
    "nonzero": _nonzero,
    "remainder": lambda number, divisor: remainder(number, _nonzero(divisor)),
    "round_half_up": lambda number, places=0: (
        round_half_up(number, int(places)) if places > 0 else int(round_half_up(number, places))
    ),
    "round_down": partial(_rounded, math.floor),
    "round_up": partial(_rounded, math.ceil),
    "round_inward": partial(_rounded, math.trunc),
    "raised": math.pow,
    "natural_log": math.log,
    "fold": str.casefold,
    "to_upper": str.upper,
    "to_lower": str.lower,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "split_part": _split_part,
    "pad_left": partial(_pad, str.rjust),
    "pad_right": partial(_pad, str.ljust),
    "matches": lambda text, pattern: _find(text, rf"\A(?:{pattern})\Z"),
    **{
        name.lower(): patterns.FUNCTIONS[name].run
        for name in ("REGEXP_SUBSTR", "REGEXP_COUNT", "REGEXP_REPLACE")
    },
}


def _interpolated(numbers: list[float], fraction: float) -> float:
    below, share = divmod(fraction * (len(numbers) - 1), 1)
    low = numbers[int(below)]
    return low + (numbers[int(below) + 1] - low) * share if share else low


_STATISTICS: dict[str, Callable[[list[float], float], float | None]] = {
    "percentile_cont": _interpolated,
    "percentile_disc": lambda numbers, share: numbers[max(math.ceil(share * len(numbers)) - 1, 0)],
    "stddev": lambda numbers, _: statistics.stdev(numbers) if len(numbers) > 1 else None,
    "variance": lambda numbers, _: statistics.variance(numbers) if len(numbers) > 1 else None,
}


class Statistic:
    """An aggregate that needs all its numbers at once: statistic(name, number, fraction)."""

    def __init__(self) -> None:
        self._numbers = array("d")
        self._asked = ("", 0.0)

    def step(self, name: str, number: float | None, fraction: float) -> None:
        self._asked = (name, fraction)
        if number is not None:
            self._numbers.append(number)
        if len(self._numbers) > MAX_VALUE_BYTES // 4:
            raise OverflowError

    def finalize(self) -> float | None:
        name, fraction = self._asked
        return _STATISTICS[name](sorted(self._numbers), fraction) if self._numbers else None


class Ordered:
    """An aggregate that makes a JSON array: ordered(variant, is_distinct, key, is_descending)."""

    def __init__(self) -> None:
        self._items: list[tuple[Any, str]] = []
        self._size = 0
        self._seen: set[str] = set()
        self._descending = False

    def step(self, item: str | None, distinct: bool, key: Any, descending: bool) -> None:
        if item is None or item == "null" or item in self._seen:
            return
        if distinct:
            self._seen.add(item)
        self._items.append((key, item))
        self._descending = bool(descending)
        self._size += len(item) + 8
        if self._size > MAX_VALUE_BYTES:
            raise OverflowError

    def finalize(self) -> str:
        self._items.sort(key=lambda pair: (pair[0] is None, pair[0]), reverse=self._descending)
        return f"[{','.join(item for _, item in self._items)}]"


class Extreme:
    """An aggregate that keeps the value beside the best key: extreme(value, key, is_greatest)."""

    def __init__(self) -> None:
        self._key: Any = None
        self._value: Any = None

    def step(self, value: Any, key: Any, greatest: bool) -> None:
        if key is not None and (self._key is None or (key > self._key) == greatest):
            self._key, self._value = key, value

    def finalize(self) -> Any:
        return self._value


class Single:
    """The value of a subquery, of which SQLite would take the first row and say nothing."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def step(self, value: Any) -> None:
        if self._values:
            raise HeadraceError("a subquery that stands for one value gave several rows.")
        self._values.append(value)

    def finalize(self) -> Any:
        return next(iter(self._values), None)


AGGREGATES = {kind.__name__.lower(): kind for kind in (Statistic, Ordered, Extreme, Single)}
