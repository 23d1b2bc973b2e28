"""Snowflake's date and time arithmetic, on instants. Each function takes its zone by name."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from engine.gates.values import mismatch, to_moment
from engine.model.dates import units
from engine.model.dates.patterns import read_snowflake, write_snowflake
from engine.model.dates.units import LENGTH_OF, UNITS
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.time import HOUR, to_datetime, to_instant

_SPELLINGS = units.by_spelling(
    "year years y yy yyyy yr yrs",
    "quarter quarters q qtr qtrs",
    "month months mm mon mons",
    "week weeks w wk weekofyear woy weekiso",
    "day days d dd dayofmonth",
    "hour hours h hh hr hrs",
    "minute minutes m mi min mins",
    "second seconds s sec secs",
    "millisecond milliseconds ms msec",
    "microsecond microseconds us usec",
    "dayofweek weekday dow dw",
    "dayofweekiso dayofweek_iso dow_iso",
    "dayofyear yearday doy dy",
    "epoch_second epoch epoch_seconds",
    "epoch_millisecond epoch_milliseconds",
    "epoch_microsecond epoch_microseconds",
)


def unit_named(word: str, *, or_part: bool = False) -> str:
    """A unit is a length of time. A part may also be such a thing as the day of the week."""
    unit = _SPELLINGS.get(word.lower())
    if unit and (or_part or unit in UNITS):
        return unit
    hint = did_you_mean(word, UNITS)
    raise HeadraceError(f'"{word[:60]}" is not a unit of time.{hint}', near=[word])


def add_time(unit: str, amount: float, instant: int, zone: str) -> int:
    """Days and longer units keep the time of day, across a change of daylight saving too."""
    count = round(amount)
    if unit in LENGTH_OF:
        return instant + count * LENGTH_OF[unit]
    return to_instant(units.add(to_datetime(instant, ZoneInfo(zone)), count, unit))


def time_between(unit: str, earlier: int, later: int, zone: str) -> int:
    """Count the starts of a unit that lie between two instants."""
    if unit in LENGTH_OF:
        length = LENGTH_OF[unit]
        shift = _offset(earlier, zone) if length == HOUR else 0
        return (later + shift) // length - (earlier + shift) // length
    local = ZoneInfo(zone)
    return units.difference(to_datetime(later, local), to_datetime(earlier, local), unit)


def truncate_time(unit: str, instant: int, zone: str) -> int:
    if unit in LENGTH_OF:
        return instant - (instant + _offset(instant, zone)) % LENGTH_OF[unit]
    return to_instant(units.truncate(to_datetime(instant, ZoneInfo(zone)), unit))


def time_part(part: str, instant: int, zone: str) -> int:
    return units.part(to_datetime(instant, ZoneInfo(zone)), part)


def move_zone(instant: int, old: str, new: str) -> int:
    """Return the instant at which clocks in `new` read as those in `old` do at `instant`."""
    return to_instant(to_datetime(instant, ZoneInfo(old)).replace(tzinfo=ZoneInfo(new)))


def read_time(text: str, zone: str, pattern: str | None = None) -> int:
    moment = to_moment(text) if pattern is None else read_snowflake(text, pattern)
    if moment is None:
        raise mismatch(text, f"a time in the format '{pattern:.60}'")
    return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))


def write_time(instant: int, pattern: str, zone: str) -> str:
    return write_snowflake(to_datetime(instant, ZoneInfo(zone)), pattern)


def _offset(instant: int, zone: str) -> int:
    offset = to_datetime(instant, ZoneInfo(zone)).utcoffset() or timedelta()
    return offset // timedelta(microseconds=1)
