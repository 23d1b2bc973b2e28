"""How a column spells time, and the SQL that sums its newest rows up through its index."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import ClassVar, NamedTuple, TypeVar

from watchers.base import SECOND, Unwatchable

#: A slice of time with no more rows than this lists them, which tells a delete from a change.
MAX_LISTED = 32
SAMPLE_ROWS = 1_000

ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
DIGITS = re.compile(r"[0-9]{1,19}(\.[0-9]+)?")
_NEEDS_NO_ESCAPE = re.compile(r"[\w :.,+/-]+")
UNIX_JULIAN_DAY = 2_440_587.5
_YEAR_1990, _YEAR_2200 = 631_152_000, 7_258_118_400
FAR = 10**12  # seconds; stands in for infinity
_WESTMOST_OFFSET = 12 * 3600
_DAY = 86_400
_EARLIEST_LITERAL = -6e10

_Hash = TypeVar("_Hash", bound=Hashable)


class Spelling(StrEnum):
    TIMESTAMP = "timestamp"  # one of the database's own types
    ISO = "iso"
    SECONDS = "s"
    MILLISECONDS = "ms"
    MICROSECONDS = "us"
    NANOSECONDS = "ns"
    JULIAN = "julian"


_PER_SECOND = {
    Spelling.SECONDS: 1,
    Spelling.MILLISECONDS: 10**3,
    Spelling.MICROSECONDS: 10**6,
    Spelling.NANOSECONDS: 10**9,
}


class Newest(NamedTuple):
    """The newest row that any look has seen."""

    slice: int
    rank: float
    value: str | int | float
    #: The value that sorts last, in a column of ISO 8601 text. Offsets may make it another row's.
    last_text: str = ""


@dataclass(frozen=True, slots=True)
class Target:
    """A column as its warehouse describes it. The table, column and key are quoted for SQL."""

    #: Writes the queries, in the SQL of its database.
    stamps: type["Stamps"]
    table: str
    column: str
    type: str
    #: Columns that tell one row from another, if there are any.
    key: tuple[str, ...] = ()

    @property
    def is_timestamp(self) -> bool:
        return not self.stamps.is_dynamic and self.type.startswith(("timestamp", "date"))

    @property
    def is_local_instant(self) -> bool:
        """It holds instants, and compares and shows them as times in the session's zone."""
        return self.stamps.has_local_instants and self.type.startswith("timestamp")

    @property
    def is_text(self) -> bool:
        return any(word in self.type.lower() for word in ("char", "text", "clob"))

    def gained(self, were: Counter[_Hash], are: Counter[_Hash]) -> set[_Hash]:
        """Give the hashes of the rows that are new, or may be.

        With no key in the hash, rows of one time look alike, so fewer of them may be other ones.
        """
        if self.key == ("rowid",) or (self.key and not self.stamps.is_dynamic):
            return {each for each, count in are.items() if count > were.get(each, 0)}
        return {each for each, count in are.items() if count != were.get(each, 0)}

    def sample(self) -> str:
        column = f"t.{self.column}"
        return (
            f"SELECT {column} FROM {self.table} t WHERE {column} IS NOT NULL "
            f"ORDER BY {column} DESC LIMIT {SAMPLE_ROWS}"
        )


def spelling_of(target: Target, values: Iterable[object]) -> Spelling | None:
    """Say what most of `values` are, so that a stray one misleads nothing. None if it is empty."""
    values = [value for value in values if value != ""]
    votes = Counter(spelling for value in values if (spelling := _spelling(value)))
    if votes:
        return votes.most_common(1)[0][0]
    if any(_number(value) is not None for value in values):
        return Spelling.SECONDS
    if values:
        raise Unwatchable(
            f'column {target.column} holds "{str(values[0])[:60]}", which is not a time. Watch a '
            "timestamp, ISO 8601 text such as 2027-01-31 14:05:00, or a number since 1970."
        )
    return None


def _number(value: object) -> float | None:
    if isinstance(value, str):
        return float(value) if DIGITS.fullmatch(value) else None
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return float(str(value)) if is_number else None


def _spelling(value: object) -> Spelling | None:
    if isinstance(value, str) and ISO_DATE.match(value):
        return Spelling.ISO
    if (number := _number(value)) is None:
        return None
    if isinstance(value, float) and _YEAR_1990 <= (value - UNIX_JULIAN_DAY) * 86_400 < _YEAR_2200:
        return Spelling.JULIAN
    fitting = (unit for unit, n in _PER_SECOND.items() if _YEAR_1990 <= number / n < _YEAR_2200)
    return next(fitting, None)


@dataclass(frozen=True)
class Stamps(ABC):
    """Writes the queries. In them, time is seconds since 1970, and a time with no zone is UTC.

    Each kind of database has a subclass, with the expressions that it spells in its own way.
    """

    #: Any column may hold a value of any type.
    is_dynamic: ClassVar[bool] = False
    has_local_instants: ClassVar[bool] = False
    #: Orders the slices, whose number is `n`: NULL, and then the highest.
    _order: ClassVar[str] = "1 DESC NULLS FIRST"
    #: Joins the hashes `h` with commas.
    _listed: ClassVar[str] = "group_concat(h)"
    #: Tests text for a digit other than 0.
    _has_digits: ClassVar[str]

    target: Target
    spelling: Spelling

    @property
    def sorts_as_text(self) -> bool:
        is_text = self.target.is_text or self.is_dynamic
        return is_text and self.spelling is Spelling.ISO

    @property
    def is_in_text(self) -> bool:
        """Its times are text, so a value may be no time at all."""
        return self.target.is_text or self.sorts_as_text

    @property
    def may_be_local(self) -> bool:
        naive = self.spelling is Spelling.TIMESTAMP and "with time zone" not in self.target.type
        return (naive and not self.target.is_local_instant) or self.spelling is Spelling.ISO

    @property
    def lowest_bound(self) -> float:
        """The time below which the index cannot be given a bound."""
        if self.target.is_text and self.spelling in _PER_SECOND:
            return 10**9 + _DAY  # numbers with fewer digits sort elsewhere
        return _DAY if self.target.is_local_instant else _EARLIEST_LITERAL + _DAY

    def newest(self, until: float) -> str:
        """Select the time of the last row up to `until`."""
        where = f"{self._column} <= {self._literal(until)} AND {self._seconds} <= {until}"
        return (
            f"SELECT {self._seconds} FROM {self.target.table} t WHERE {where} "
            f"ORDER BY {self._column} DESC LIMIT 1"
        )

    def since(self, since: float) -> str:
        """Give a test of the rows from `since` on, and of those whose text is no time.

        A few earlier ones may pass it too.
        """
        if since < self.lowest_bound:
            return "1 = 1"
        return self._from(since) + f" OR {self.no_time}" * self.is_in_text

    @property
    def seconds(self) -> str:
        """The row's time. A value that is no time is before all others."""
        return f"coalesce({self._seconds}, -{FAR})"

    @property
    def no_time(self) -> str:
        """A test of the rows that hold NULL, or text that is no time."""
        return f"{self._seconds if self.is_in_text else self._column} IS NULL"

    def within(self, start: int | None, end: int) -> str:
        """Give a test of just the rows whose `seconds` are from `start` up to `end`."""
        tests = f"{self.seconds} < {end}"
        if start is not None:
            tests += f" AND {self.seconds} >= {start}"
        if start is None or start < self.lowest_bound:
            return f"{self._from(None)} AND {tests}"
        return f"{self._from(start)} AND {self._until(end)} AND {tests}"

    def lowest(self, since: float | None) -> str:
        """Select the first row from `since` on, as a rank and a value."""
        return (
            f"SELECT {self._seconds}, {self._value(self._column)} FROM {self.target.table} t "
            f"WHERE {self._from(since)} AND {self._seconds} IS NOT NULL "
            f"ORDER BY {self._column} LIMIT 1"
        )

    def slices(self, since: float | None, width: int, limit: int, newest: Newest | None) -> str:
        """Sum up each `width` microseconds from `since` on: unreadable rows, then newest first.

        The columns: the slice's number, a count, a checksum, each row's hash if they are few,
        the rank and value of the lowest row and of the highest, and whether these rows follow
        `newest` in its slice. That slice alone may come in two parts.
        """
        number = self._slice(width)
        follows = f"{number} = {newest.slice} AND {self._after(newest)}" if newest else "1 = 0"
        return (
            f"SELECT {number} AS n, count(*), sum(h), "
            f"CASE WHEN count(*) <= {MAX_LISTED} THEN {self._listed} END, "
            f"min(s), {self._value('min(v)')}, max(s), {self._value('max(v)')}, {follows} "
            f"FROM ({self._rows(self._from(since))}) r "
            f"GROUP BY 1, 9 ORDER BY {self._order} LIMIT {limit}"
        )

    def differs(self, since: float | None, count: int, checksum: int) -> str:
        """Select a row unless the slices from `since` on still add up to these."""
        return (
            f"SELECT 1 FROM (SELECT count(*) AS n, coalesce(sum({self._hash}), 0) AS h "
            f"FROM {self.target.table} t WHERE {self._from(since)}) r "
            f"WHERE n <> {count} OR h <> {checksum}"
        )

    def extent(self, start: int | None, end: int, width: int, limit: int) -> str:
        """Select the number of the last `limit` rows in some slices, and their first slice."""
        number = self._slice(width, self._seconds)
        where = f"{self._until(end * width / SECOND)} AND {number} < {end}"
        if start is not None:
            where += f" AND {self._from(start * width / SECOND)} AND {number} >= {start}"
        return (
            f"SELECT count(*), min(n) FROM (SELECT {number} AS n FROM {self.target.table} t "
            f"WHERE {where} ORDER BY {self._column} DESC LIMIT {limit}) r"
        )

    def sums(self, start: int | None, end: int, width: int, is_top: bool) -> str:
        """Sum up the readable rows of some slices, and apart from them the unreadable.

        The columns: whether they are unreadable, a count, a checksum, and the rank and value of
        the lowest row and of the highest.
        """
        return (
            f"SELECT s IS NULL, count(*), sum(h), "
            f"min(s), {self._value('min(v)')}, max(s), {self._value('max(v)')} "
            f"FROM {self._between(start, end, width, is_top)} GROUP BY 1"
        )

    def hashes(self, start: int | None, end: int, width: int, is_top: bool, limit: int) -> str:
        """Select each row's slice, or NULL if it is unreadable, and its hash."""
        rows = self._between(start, end, width, is_top)
        return f"SELECT {self._slice(width)}, h FROM {rows} LIMIT {limit}"

    def last_offset(self) -> str | None:
        """Select the offset of the text that sorts last, if version 0.1.0 ignored offsets here."""
        return None

    def _rows(self, where: str) -> str:
        return (
            f"SELECT {self._column} AS v, {self._seconds} AS s, {self._hash} AS h "
            f"FROM {self.target.table} t WHERE {where}"
        )

    def _between(self, start: int | None, end: int, width: int, is_top: bool) -> str:
        """Give the rows from slice `start` up to `end`.

        Values that have digits and are no time come too: those that sort among these rows and,
        if `is_top`, those that sort after them.
        """
        number = self._slice(width)
        since, until = None if start is None else start * width / SECOND, end * width / SECOND
        reach = self._from(since)
        if not is_top:
            reach = f"{reach} AND {self._until(until)}" if start is not None else self._first(until)
        wanted = f"{number} < {end}" + ("" if start is None else f" AND {number} >= {start}")
        if self.target.is_text or self.is_dynamic:
            wanted += f" OR s IS NULL AND v {self._has_digits}"
        # With a limit, each row's time is worked out once, and not wherever it is named.
        return f"({self._rows(reach)} LIMIT {2**62}) r WHERE {wanted}"

    def _slice(self, width: int, seconds: str = "s") -> str:
        return self._whole(f"{seconds} * {SECOND} / {width}")

    def _whole(self, number: str) -> str:
        return f"CAST(floor({number}) AS BIGINT)"

    def _after(self, newest: Newest) -> str:
        """Compare values where that can be done, since a rank is too coarse for nanoseconds."""
        value = newest.value
        if self.target.is_local_instant or not _NEEDS_NO_ESCAPE.fullmatch(str(value)):
            return f"s > {newest.rank!r}"
        if self.is_dynamic:
            return f"v > {value!r}"
        return (
            f"v > '{value}'" if self.target.is_text or self.target.is_timestamp else f"v > {value}"
        )

    @property
    def _column(self) -> str:
        # Unqualified, a column that has been dropped would be a string to SQLite.
        return f"t.{self.target.column}"

    @property
    @abstractmethod
    def _seconds(self) -> str:
        """The row's time, or NULL if its value is none."""

    def _scaled(self, number: str) -> str:
        if self.spelling is Spelling.JULIAN:
            return f"({number} - {UNIX_JULIAN_DAY}) * 86400"
        return f"{number} / {_PER_SECOND[self.spelling]}"

    @property
    @abstractmethod
    def _hash(self) -> str:
        """A hash of the row's key and time, which no setting of the session changes."""

    @property
    def _hashed(self) -> list[str]:
        # The text of a timestamp depends on the session's settings.
        time = self._seconds if self.target.is_timestamp else self._column
        return [*(f"t.{name}" for name in self.target.key), time]

    @abstractmethod
    def _value(self, value: str) -> str:
        """Select a value exactly, in a form that a body can give back."""

    def _from(self, since: float | None) -> str:
        column = self._column
        if since is None:
            return f"{column} IS NOT NULL"
        if self.target.is_local_instant:  # the index goes by local time, which may step back
            return f"{column} >= {self._literal(since - 3600)} AND {self._seconds} >= {since - 1}"
        if self.spelling is not Spelling.ISO:
            return f"{column} >= {self._literal(since - 1)}"
        # The index narrows the rows down by their text, which shows local time.
        text = f"{column} >= {self._literal(since - _WESTMOST_OFFSET)}"
        if self.is_dynamic and not self.target.is_text:
            text = f"({text} OR {column} > 0 AND {column} < '')"  # numbers, to be told of
        return f"{text} AND coalesce({self._seconds} >= {since - 1}, TRUE)"

    def _until(self, until: float) -> str:
        """Give the index an upper bound, with room for any offset and for a repeated hour."""
        room = 3600 if self.target.is_local_instant else 0
        if self.spelling is Spelling.ISO:  # within a day, a T sorts after any time with a space
            day_after = self._literal(until + 14 * 3600 + _DAY)[:11]
            return f"{self._column} < {day_after}'"
        return f"{self._column} <= {self._literal(until + room + 2)}"

    def _first(self, until: float) -> str:
        """Bound the oldest rows. As text, a number from before 2001 sorts after today's."""
        may_be_text = self.spelling in _PER_SECOND and (self.target.is_text or not self.target.type)
        shorter = f" OR {self._column} >= '{'2' * self.target.is_text}'" if may_be_text else ""
        return f"({self._until(until)}{shorter})"

    def _literal(self, seconds: float) -> str:
        if self.spelling is Spelling.JULIAN:
            return repr(seconds / 86_400 + UNIX_JULIAN_DAY)
        if self.spelling in _PER_SECOND:
            number = int(seconds) * _PER_SECOND[self.spelling]
            return f"'{number}'" if self.target.is_text else str(number)
        moment = datetime.fromtimestamp(max(seconds, _EARLIEST_LITERAL), UTC)
        if self.spelling is Spelling.TIMESTAMP and not self.has_local_instants:
            return f"'{moment.isoformat(' ', 'seconds')}'"
        return f"'{moment.isoformat(' ', 'seconds')[:19]}'"
