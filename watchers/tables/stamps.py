"""How a column spells time, and the SQL that sums its newest rows up through its index."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple, TypeVar

from watchers.base import SECOND, Unwatchable

#: A slice of time with no more rows than this lists them, which tells a delete from a change.
MAX_LISTED = 32
SAMPLE_ROWS = 1_000

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DIGITS = re.compile(r"[0-9]{1,19}(\.[0-9]+)?")
#: PostgreSQL fails a whole query for a date that it cannot cast, such as 0000-00-00.
_CASTABLE = "(?!0000)[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_NEEDS_NO_ESCAPE = re.compile(r"[\w :.,+/-]+")
_UNIX_JULIAN_DAY = 2_440_587.5
_YEAR_1990, _YEAR_2200 = 631_152_000, 7_258_118_400
_FAR = 10**12  # seconds; stands in for infinity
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

    dialect: str
    table: str
    column: str
    type: str
    #: Columns that tell one row from another, if there are any.
    key: tuple[str, ...] = ()

    @property
    def is_timestamp(self) -> bool:
        return self.dialect != "sqlite" and self.type.startswith(("timestamp", "date"))

    @property
    def is_mysql_instant(self) -> bool:
        """MySQL keeps a TIMESTAMP in UTC, and shows it in the session's zone."""
        return self.dialect == "mysql" and self.type.startswith("timestamp")

    @property
    def is_text(self) -> bool:
        return any(word in self.type.lower() for word in ("char", "text", "clob"))

    def gained(self, were: Counter[_Hash], are: Counter[_Hash]) -> set[_Hash]:
        """Give the hashes of the rows that are new, or may be.

        With no key in the hash, rows of one time look alike, so fewer of them may be other ones.
        """
        if self.key == ("rowid",) or (self.key and self.dialect != "sqlite"):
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
        return float(value) if _DIGITS.fullmatch(value) else None
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return float(str(value)) if is_number else None


def _spelling(value: object) -> Spelling | None:
    if isinstance(value, str) and _ISO.match(value):
        return Spelling.ISO
    if (number := _number(value)) is None:
        return None
    if isinstance(value, float) and _YEAR_1990 <= (value - _UNIX_JULIAN_DAY) * 86_400 < _YEAR_2200:
        return Spelling.JULIAN
    fitting = (unit for unit, n in _PER_SECOND.items() if _YEAR_1990 <= number / n < _YEAR_2200)
    return next(fitting, None)


@dataclass(frozen=True, slots=True)
class Stamps:
    """Writes the queries. In them, time is seconds since 1970, and a time with no zone is UTC."""

    target: Target
    spelling: Spelling

    @property
    def sorts_as_text(self) -> bool:
        is_text = self.target.is_text or self.target.dialect == "sqlite"
        return is_text and self.spelling is Spelling.ISO

    @property
    def may_be_local(self) -> bool:
        naive = self.spelling is Spelling.TIMESTAMP and "with time zone" not in self.target.type
        return (naive and not self.target.is_mysql_instant) or self.spelling is Spelling.ISO

    @property
    def lowest_bound(self) -> float:
        """The time below which the index cannot be given a bound."""
        if self.target.is_text and self.spelling in _PER_SECOND:
            return 10**9 + _DAY  # numbers with fewer digits sort elsewhere
        return _DAY if self.target.is_mysql_instant else _EARLIEST_LITERAL + _DAY

    def newest(self, until: float) -> str:
        """Select the time of the last row up to `until`."""
        where = f"{self._column} <= {self._literal(until)} AND {self._seconds} <= {until}"
        return (
            f"SELECT {self._seconds} FROM {self.target.table} t WHERE {where} "
            f"ORDER BY {self._column} DESC LIMIT 1"
        )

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
        number, dialect = self._slice(width), self.target.dialect
        order = "n IS NULL DESC, n DESC" if dialect == "mysql" else "1 DESC NULLS FIRST"
        listed = "string_agg(h::text, ',')" if dialect == "postgresql" else "group_concat(h)"
        follows = f"{number} = {newest.slice} AND {self._after(newest)}" if newest else "1 = 0"
        return (
            f"SELECT {number} AS n, count(*), sum(h), "
            f"CASE WHEN count(*) <= {MAX_LISTED} THEN {listed} END, "
            f"min(s), {self._value('min(v)')}, max(s), {self._value('max(v)')}, {follows} "
            f"FROM ({self._rows(self._from(since))}) r "
            f"GROUP BY 1, 9 ORDER BY {order} LIMIT {limit}"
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

    def last_offset(self) -> str:
        """Select the offset of the ISO 8601 text that sorts last, in seconds. For MySQL alone."""
        return (
            f"SELECT {self._mysql_offset} FROM {self.target.table} t "
            f"WHERE {self._seconds} IS NOT NULL ORDER BY {self._column} DESC LIMIT 1"
        )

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
        number, dialect = self._slice(width), self.target.dialect
        since, until = None if start is None else start * width / SECOND, end * width / SECOND
        reach = self._from(since)
        if not is_top:
            reach = f"{reach} AND {self._until(until)}" if start is not None else self._first(until)
        wanted = f"{number} < {end}" + ("" if start is None else f" AND {number} >= {start}")
        if self.target.is_text or dialect == "sqlite":
            digits = {"sqlite": "GLOB '*[1-9]*'", "mysql": "REGEXP '[1-9]'"}.get(
                dialect, "~ '[1-9]'"
            )
            wanted += f" OR s IS NULL AND v {digits}"
        # With a limit, each row's time is worked out once, and not wherever it is named.
        return f"({self._rows(reach)} LIMIT {2**62}) r WHERE {wanted}"

    def _slice(self, width: int, seconds: str = "s") -> str:
        place = f"{seconds} * {SECOND} / {width}"
        if self.target.dialect == "sqlite":
            return f"CAST({place} AS INTEGER)"
        is_mysql = self.target.dialect == "mysql"
        return f"CAST(floor({place}) AS SIGNED)" if is_mysql else f"floor({place})::int8"

    def _after(self, newest: Newest) -> str:
        """Compare values where that can be done, since a rank is too coarse for nanoseconds."""
        value = newest.value
        if self.target.is_mysql_instant or not _NEEDS_NO_ESCAPE.fullmatch(str(value)):
            return f"s > {newest.rank!r}"
        if self.target.dialect == "sqlite":
            return f"v > {value!r}"
        return (
            f"v > '{value}'" if self.target.is_text or self.target.is_timestamp else f"v > {value}"
        )

    @property
    def _column(self) -> str:
        # Unqualified, a column that has been dropped would be a string to SQLite.
        return f"t.{self.target.column}"

    @property
    def _seconds(self) -> str:
        column = self._column
        if self.target.dialect == "sqlite":
            if self.spelling is Spelling.ISO:
                return f"round(({self._sqlite_julian_day} - {_UNIX_JULIAN_DAY}) * 86400, 3)"
            number = f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN {column} * 1.0 END"
            return self._scaled(number)
        if self.target.dialect == "mysql":
            return self._mysql_seconds
        if self.spelling is Spelling.TIMESTAMP:
            seconds = f"date_part('epoch', {column})"
        elif self.spelling is Spelling.ISO:
            seconds = f"date_part('epoch', {column}::timestamptz)"
        else:
            seconds = self._scaled(f"{column}::float8")
        clamped = f"least(greatest({seconds}, -{_FAR}), {_FAR})"
        if not self.target.is_text:
            return clamped
        shape = f"^{_CASTABLE}" if self.spelling is Spelling.ISO else f"^{_DIGITS.pattern}$"
        return f"CASE WHEN {column} ~ '{shape}' THEN {clamped} END"

    @property
    def _sqlite_julian_day(self) -> str:
        """SQLite reads the offset +01:00, but neither +01 nor +0100."""
        column = self._column
        respelled = (
            f"CASE WHEN {column} GLOB '*:*[-+]??' THEN {column} || ':00' "
            f"WHEN {column} GLOB '*:*[-+]????' "
            f"THEN substr({column}, 1, length({column}) - 2) || ':' || substr({column}, -2) END"
        )
        return (
            f"CASE WHEN {column} GLOB '[0-9][0-9][0-9][0-9]-*' "
            f"THEN coalesce(julianday({column}), julianday({respelled})) END"
        )

    @property
    def _mysql_offset(self) -> str:
        """TIME_TO_SEC reads the number -53000 as -05:30:00."""
        text = f"REGEXP_SUBSTR(SUBSTRING({self._column}, 12), '[+-][0-9]{{2}}(:?[0-9]{{2}})?')"
        number = f"CAST(RPAD(REPLACE({text}, ':', ''), 7, '0') AS SIGNED)"
        return f"coalesce(TIME_TO_SEC({number}), 0)"

    @property
    def _mysql_seconds(self) -> str:
        column, since_1970 = self._column, "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6"
        if self.target.is_mysql_instant:
            return f"(UNIX_TIMESTAMP({column}) + 0e0)"
        if self.spelling is Spelling.TIMESTAMP:
            return since_1970.format(column)
        if self.spelling is Spelling.ISO:
            time = f"REGEXP_SUBSTR({column}, '^{_ISO.pattern}([ T][0-9:.]+)?')"
            local = since_1970.format(f"CAST({time} AS DATETIME(6))")
            return f"({local} - {self._mysql_offset})"
        clamped = f"least(greatest({self._scaled(f'({column} + 0e0)')}, -{_FAR}), {_FAR})"
        is_number = f"{column} REGEXP '^[0-9]+([.][0-9]+)?$'" if self.target.is_text else "TRUE"
        return f"CASE WHEN {is_number} THEN {clamped} END"

    def _scaled(self, number: str) -> str:
        if self.spelling is Spelling.JULIAN:
            return f"({number} - {_UNIX_JULIAN_DAY}) * 86400"
        return f"{number} / {_PER_SECOND[self.spelling]}"

    @property
    def _hash(self) -> str:
        key = [f"t.{name}" for name in self.target.key]
        if self.target.dialect != "sqlite":
            # The text of a timestamp depends on the session's settings.
            time = self._seconds if self.target.is_timestamp else self._column
            if self.target.dialect == "mysql":
                parts = ", ".join(f"CAST({part} AS BINARY)" for part in [*key, time])
                # A CRC alone is linear, so rows that swap their times could keep their sum.
                return f"CRC32(SHA2(CONCAT_WS(',', {parts}), 224))"
            return f"hashtext(ROW({', '.join([*key, time])})::text)"
        # SQLite has no hash function. A product, unlike a sum, changes when rows swap their times.
        row = f"{key[0]} % 1000000007" if key else "0"
        fine = self._seconds if self.spelling in (Spelling.ISO, Spelling.JULIAN) else self._column
        time = f"CAST({fine} * {1 if self.spelling is Spelling.NANOSECONDS else 1000} AS INTEGER)"
        return f"({row} + 7919) * ({time} % 998244353 + 104729) % 2147483647"

    def _value(self, value: str) -> str:
        """Select a value as a body can give it back: exactly, and whatever DateStyle says."""
        if self.target.dialect == "sqlite" or self.target.type.endswith(("int", "integer")):
            return value
        if self.target.dialect == "mysql":
            is_whole = re.match(r"[a-z]*int\b", self.target.type)
            return value if is_whole else f"CAST({value} AS CHAR)"
        return f"to_json({value}) #>> '{{}}'"

    def _from(self, since: float | None) -> str:
        column = self._column
        if since is None:
            return f"{column} IS NOT NULL"
        if self.target.is_mysql_instant:  # the index goes by local time, which may step back
            return f"{column} >= {self._literal(since - 3600)} AND {self._seconds} >= {since - 1}"
        if self.spelling is not Spelling.ISO:
            return f"{column} >= {self._literal(since - 1)}"
        # The index narrows the rows down by their text, which shows local time.
        text = f"{column} >= {self._literal(since - _WESTMOST_OFFSET)}"
        if self.target.dialect == "sqlite" and not self.target.is_text:
            text = f"({text} OR {column} > 0 AND {column} < '')"  # numbers, to be told of
        return f"{text} AND coalesce({self._seconds} >= {since - 1}, TRUE)"

    def _until(self, until: float) -> str:
        """Give the index an upper bound, with room for any offset and for a repeated hour."""
        room = 3600 if self.target.is_mysql_instant else 0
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
            return repr(seconds / 86_400 + _UNIX_JULIAN_DAY)
        if self.spelling in _PER_SECOND:
            number = int(seconds) * _PER_SECOND[self.spelling]
            return f"'{number}'" if self.target.is_text else str(number)
        moment = datetime.fromtimestamp(max(seconds, _EARLIEST_LITERAL), UTC)
        if self.target.is_mysql_instant:
            return f"FROM_UNIXTIME({max(int(seconds), 0)})"
        if self.spelling is Spelling.TIMESTAMP and self.target.dialect != "mysql":
            return f"'{moment.isoformat(' ', 'seconds')}'"
        return f"'{moment.isoformat(' ', 'seconds')[:19]}'"
