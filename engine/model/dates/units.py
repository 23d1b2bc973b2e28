"""Add, count and truncate units of time as a wall clock does, ignoring daylight saving."""

import calendar
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import TypeVar

from engine.model.time import HOUR, MILLISECOND, MINUTE, SECOND, to_instant

MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
DAYS_IN = {"week": 7, "day": 1}
#: The units within a day, in microseconds.
LENGTH_OF = {
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": MILLISECOND,
    "microsecond": 1,
}
UNITS = (*MONTHS_IN, *DAYS_IN, *LENGTH_OF)

_PARTS: dict[str, Callable[[datetime], int]] = {
    "quarter": lambda moment: (moment.month + 2) // 3,
    "week": lambda moment: moment.isocalendar().week,
    "millisecond": lambda moment: moment.microsecond // MILLISECOND,
    "dayofweek": lambda moment: moment.isoweekday() % 7,
    "dayofweekiso": datetime.isoweekday,
    "dayofyear": lambda moment: moment.timetuple().tm_yday,
    "epoch_second": lambda moment: to_instant(moment) // SECOND,
    "epoch_millisecond": lambda moment: to_instant(moment) // MILLISECOND,
    "epoch_microsecond": to_instant,
}
_D = TypeVar("_D", bound=date)


def by_spelling(*groups: str) -> dict[str, str]:
    """Map each word of a group to the group's first, which is the unit's name here."""
    return {spelling: group.split()[0] for group in groups for spelling in group.split()}


def days_in(day: date) -> int:
    return calendar.monthrange(day.year, day.month)[1]


def add(start: _D, amount: int, unit: str) -> _D:
    """Adding months to the 31st gives the last day of a shorter month."""
    if unit in DAYS_IN:
        return start + timedelta(days=amount * DAYS_IN[unit])
    if unit in LENGTH_OF:
        return start + timedelta(microseconds=amount * LENGTH_OF[unit])
    year, month = divmod(start.year * 12 + start.month - 1 + amount * MONTHS_IN[unit], 12)
    day = min(start.day, calendar.monthrange(year, month + 1)[1])
    return start.replace(year=year, month=month + 1, day=day)


def difference(later: datetime, earlier: datetime, unit: str = "day") -> int:
    """Count the starts of a unit that lie between two moments."""
    return _ordinal(later, unit) - _ordinal(earlier, unit)


def truncate(moment: datetime, unit: str) -> datetime:
    count = _ordinal(moment, unit)
    if unit in MONTHS_IN:
        year, month = divmod(count * MONTHS_IN[unit], 12)
        return datetime(year, month + 1, 1, tzinfo=moment.tzinfo)
    return add(datetime(1, 1, 1, tzinfo=moment.tzinfo), count, unit)


def part(moment: datetime, name: str) -> int:
    return _PARTS[name](moment) if name in _PARTS else int(getattr(moment, name))


def _ordinal(moment: datetime, unit: str) -> int:
    """Count the whole units since the calendar began, which was on a Monday."""
    if unit in MONTHS_IN:
        return (moment.year * 12 + moment.month - 1) // MONTHS_IN[unit]
    if unit in DAYS_IN:
        return (moment.toordinal() - 1) // DAYS_IN[unit]
    since = moment - datetime(1, 1, 1, tzinfo=moment.tzinfo)
    return since // timedelta(microseconds=LENGTH_OF[unit])
