"""The values that one cron field stands for. croniter expands lists, ranges, steps and names.

The two day fields need more: croniter lacks L-n and LW, moves 31W into short months, spells 5L as
L5, and cannot mix a plain weekday with a numbered one.
"""

import re
from calendar import SATURDAY, SUNDAY, monthrange
from dataclasses import dataclass
from datetime import date

from triggers.errors import TriggerError

_TERM = re.compile(r"(?:\*|([0-9]{1,4}|[A-Z]{3})(?:-([0-9]{1,4}|[A-Z]{3}))?)(?:/([0-9]{1,4}))?")
_QUARTZ_DAY = re.compile(r"L(?:-([0-9]{1,2}))?(W?)|([0-9]{1,2})W")
_NUMBERED_WEEKDAY = re.compile(r"([0-9]|[A-Z]{3})(?:L|#([1-5]))")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    #: Its place in croniter's own order, where the second and the year come last.
    index: int
    low: int
    high: int
    names: tuple[str, ...] = ()
    hint: str = ""

    def values(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for term in text.split(",") for value in self._expand(term)}))

    def spell(self, text: str) -> str:
        """Check a field, and list its values so that croniter cannot misread them."""
        return "*" if text == "*" else ",".join(map(str, self.values(text)))

    def number(self, word: str) -> int:
        if word in self.names:
            return self.low + self.names.index(word)
        if not word.isdigit() or not self.low <= int(word) <= self.high:
            raise self.refuse(word)
        return int(word)

    def refuse(self, term: str) -> TriggerError:
        names = f" or {self.names[0]}-{self.names[-1]}" if self.names else ""
        return TriggerError(
            f'"{term}" is not a valid {self.name}. Use {self.low}-{self.high}{names}, '
            f"with * , - and /{self.hint}."
        )

    def _expand(self, term: str) -> list[int]:
        from croniter import croniter  # slow to import, and many commands never read a cron

        match = _TERM.fullmatch(term)
        if not match:
            raise self.refuse(term)
        step, span = int(match[3] or 1), self.high - self.low + 1
        if not 1 <= step <= span:
            raise TriggerError(
                f'the step in the {self.name} "{term}" must be from 1 to {span}. '
                "For a longer period, use an interval such as '90 minutes'."
            )
        first = self.number(match[1]) if match[1] else self.low
        last = self.number(match[2]) if match[2] else self.high
        if first == last or (match[1] and not match[2] and not match[3]):
            return [first]  # croniter reads 5-5 as *
        if first > last and self is YEAR:  # the other fields wrap round, as in 22-2
            raise TriggerError(f'the years "{term}" run backwards. Write the earlier one first.')
        fields = ["*"] * 7
        fields[self.index] = f"{first}-{last}/{step}"
        expanded = croniter.expand(" ".join(fields))[0][self.index]
        if expanded == ["*"]:
            return list(range(self.low, self.high + 1))
        return [int(value) for value in expanded]


_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

MINUTE = Field("minute", 0, 0, 59)
HOUR = Field("hour", 1, 0, 23)
DAY = Field("day of the month", 2, 1, 31, hint=", or ?, L, L-3, LW or 15W")
MONTH = Field("month", 3, 1, 12, _MONTHS)
WEEKDAY = Field("weekday", 4, 0, 7, _WEEKDAYS, ", or ?, 5L or 5#3 (#1 to #5)")
SECOND = Field("second", 5, 0, 59)
YEAR = Field("year", 6, 1970, 2099)


@dataclass(frozen=True, slots=True)
class QuartzDay:
    """A day of the month that is written with L or W."""

    #: Zero and below count back from the month's last day.
    day: int
    avoids_weekend: bool

    def within(self, year: int, month: int) -> int | None:
        length = monthrange(year, month)[1]
        day = self.day if self.day > 0 else length + self.day
        if not 1 <= day <= length:
            return None
        weekday = date(year, month, day).weekday()
        if self.avoids_weekend and weekday == SATURDAY:
            return day - 1 if day > 1 else day + 2
        if self.avoids_weekend and weekday == SUNDAY:
            return day + 1 if day < length else day - 2
        return day


def read_days(text: str) -> list[str | frozenset[QuartzDay]]:
    """Return the day-of-month field as alternatives: croniter's text, and days of our own."""
    plain, quartz = [], set()
    for term in text.split(","):
        if not (match := _QUARTZ_DAY.fullmatch(term)):
            plain.append(term)
        elif int(match[1] or 0) > 30:
            raise DAY.refuse(term)
        elif match[3]:
            quartz.add(QuartzDay(DAY.number(match[3]), avoids_weekend=True))
        else:
            quartz.add(QuartzDay(-int(match[1] or 0), avoids_weekend=bool(match[2])))
    pieces = (DAY.spell(",".join(plain)) if plain else "", frozenset(quartz))
    return [piece for piece in pieces if piece]


def read_weekdays(text: str) -> list[str]:
    """Return the weekday field as alternatives in croniter's spelling."""
    plain, numbered = [], set()
    for term in text.split(","):
        if match := _NUMBERED_WEEKDAY.fullmatch(term):
            weekday = WEEKDAY.number(match[1]) % 7
            numbered.add(f"{weekday}#{match[2]}" if match[2] else f"L{weekday}")
        else:
            plain.append("SAT" if term == "L" else term)  # in Quartz, the week's last day
    return [*([WEEKDAY.spell(",".join(plain))] if plain else []), *sorted(numbered)]
