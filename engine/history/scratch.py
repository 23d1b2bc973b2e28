"""An empty SQLite database for one query. It holds only what that query's user may see."""

import json
import math
import resource
import sqlite3
import statistics
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from engine.gates import patterns
from engine.gates.function import or_null
from engine.gates.operators import remainder
from engine.gates.values import round_half_up, to_boolean, to_json, to_number
from engine.history import limits, times
from engine.history.limits import MAX_VALUE_BYTES
from engine.history.relations.relation import Source
from engine.history.relations.viewer import Viewer
from engine.history.translation.values import Kind
from engine.model.errors import HeadraceError

_STEPS_BETWEEN_CHECKS = 5_000
_SETUP = "PRAGMA journal_mode = OFF; PRAGMA case_sensitive_like = ON; PRAGMA cache_size = -16000"


class Scratch:
    """It spills into temporary files, which have no name and vanish when it is closed."""

    def __init__(self, viewer: Viewer) -> None:
        self._deadline = viewer.deadline
        self._failure: HeadraceError | None = None
        self._written_before = _bytes_written()
        self._db = db = sqlite3.connect("")
        db.executescript(_SETUP)
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        db.setlimit(sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 2_000)
        db.set_progress_handler(self._noting(self._check), _STEPS_BETWEEN_CHECKS)
        constants = {"query_time": lambda: viewer.now, "service_zone": lambda: viewer.zone.key}
        lenient = {f"try_{k}": or_null(v) for k, v in SCALARS.items() if k.startswith("read_")}
        for name, function in (SCALARS | constants | lenient).items():
            db.create_function(name, -1, self._scalar(function), deterministic=True)
        for name, kind in AGGREGATES.items():
            noted: Any = type(name, (kind,), {"step": self._noting(kind.step)})
            db.create_aggregate(name, -1, noted)

    def close(self) -> None:
        self._db.close()

    def load(self, source: Source, places: Sequence[int], rows: Iterable[Sequence[Any]]) -> None:
        """Make its table, and fill the columns at `places`. The others stay NULL."""
        table, kinds = source.table, source.relation.columns.values()
        collations = (" COLLATE NOCASE" if kind is Kind.NAME else "" for kind in kinds)
        columns = ", ".join(f"c{place}{each}" for place, each in enumerate(collations))
        names, marks = ", ".join(f"c{place}" for place in places), ", ".join("?" * len(places))
        with self._explained():
            self._db.execute(f"CREATE TABLE {table} ({columns})")
            self._db.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)
            self._db.execute(f"ANALYZE {table}")

    def rows(self, sql: str) -> Iterator[Sequence[Any]]:
        with self._explained():
            yield from self._db.execute(sql)

    def _check(self) -> None:
        self._deadline.check()
        if _bytes_written() - self._written_before > limits.MAX_SCRATCH_BYTES:
            raise HeadraceError(
                f"a history query has {limits.MAX_SCRATCH_BYTES >> 20:,} MB of temporary space, "
                "and this one needs more. Narrow it, and give each join a condition."
            )

    def _scalar(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            self._deadline.check()  # a few slow calls could come between SQLite's own checks
            return None if None in args else function(*args)

        return self._noting(call)

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The sqlite3 module drops an exception's message, so keep it."""

        def call(*args: Any) -> Any:
            try:
                return function(*args)
            except HeadraceError as error:
                self._failure = error
                raise

        return call

    @contextmanager
    def _explained(self) -> Iterator[None]:
        self._failure = None
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure or _explain(str(error)) from None


def _explain(message: str) -> HeadraceError:
    if "user-defined" in message or "too big" in message:
        return HeadraceError("a value in this history query is too large, or out of range.")
    if "stack overflow" in message or "too large" in message:
        return limits.too_complex()
    if "misuse of" in message or "not allowed in" in message:
        return HeadraceError(
            "an aggregate or a window function is out of place. Filter on an aggregate with "
            "HAVING, and on a window function with QUALIFY."
        )
    return HeadraceError(f"this history query failed: {message}.")


def _bytes_written() -> int:
    """SQLite cannot cap the files of its sorts, but Linux counts each thread's writes."""
    thread = getattr(resource, "RUSAGE_THREAD", None)
    return 0 if thread is None else resource.getrusage(thread).ru_oublock * 512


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

    _key: Any = None
    _value: Any = None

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
