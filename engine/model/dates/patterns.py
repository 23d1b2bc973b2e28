"""Date patterns in three notations: MaxCompute's, Java's and Snowflake's.

They give the same letters different meanings: mm is the minute in Java's, and otherwise the month.
A reader returns None for text that does not fit its pattern.
"""

import re
from contextlib import suppress
from datetime import datetime

from engine.model.dates.units import part
from engine.model.errors import HeadraceError

MAX_PATTERN = 1_000

_MAXCOMPUTE = {  # each with its attribute and its width
    "yyyy": ("year", 4),
    "mm": ("month", 2),
    "dd": ("day", 2),
    "hh": ("hour", 2),
    "hh24": ("hour", 2),
    "mi": ("minute", 2),
    "ss": ("second", 2),
    "ff3": ("microsecond", 3),
    "sss": ("microsecond", 3),
    "ff6": ("microsecond", 6),
}
_MAXCOMPUTE_FIELD = re.compile(r"(yyyy|mm|dd|hh24|hh|mi|(?-i:SSS)|ss|ff3|ff6)", re.I | re.ASCII)
_JAVA = {
    "y": "year",
    "M": "month",
    "d": "day",
    "D": "dayofyear",
    "u": "dayofweekiso",
    "H": "hour",
    "h": "hour",
    "m": "minute",
    "s": "second",
    "S": "millisecond",
}
_JAVA_FIELD = re.compile(r"'([^']*)'|([yMdHhmsSEDua])\2*")
_ONLY_JAVA = re.compile(r"M|H|SSS|E|:mm|mm:")
_SNOWFLAKE = {
    "YYYY": "%Y",
    "YY": "%y",
    "MMMM": "%B",
    "MON": "%b",
    "MM": "%m",
    "DD": "%d",
    "DY": "%a",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%H",
    "AM": "%p",
    "PM": "%p",
    "MI": "%M",
    "SS": "%S",
    "TZH:TZM": "%z",
    "TZHTZM": "%z",
}
_SNOWFLAKE_FIELD = re.compile(rf'"([^"]*)"|FF([0-9]?)|{"|".join(_SNOWFLAKE)}|%', re.I | re.ASCII)


def write_maxcompute(moment: datetime, pattern: str) -> str:
    def field(match: re.Match[str]) -> str:
        name, width = _MAXCOMPUTE[match[0].lower()]
        return (
            _fraction(moment, width) if name == "microsecond" else f"{part(moment, name):0{width}}"
        )

    return _MAXCOMPUTE_FIELD.sub(field, _checked(pattern))


def read_maxcompute(text: str, pattern: str) -> datetime | None:
    """Fields have fixed widths. One that comes a second time stands for any text that wide."""
    shape, seen = "", set()
    for number, piece in enumerate(_MAXCOMPUTE_FIELD.split(_checked(pattern))):
        if number % 2 == 0:
            shape += re.escape(piece)
            continue
        name, width = _MAXCOMPUTE[piece.lower()]
        shape += f".{{{width}}}" if name in seen else f"(?P<{name}>[0-9]{{{width}}})"
        seen.add(name)
    if "year" not in seen:
        raise HeadraceError(f"the pattern '{pattern[:60]}' needs yyyy.")
    if match := re.fullmatch(shape, text):
        found = {n: int(match[n].ljust(6, "0") if n == "microsecond" else match[n]) for n in seen}
        with suppress(ValueError):
            return datetime.min.replace(**found)  # type: ignore[arg-type]  # noqa: DTZ901
    return None


def write_maxcompute_or_java(moment: datetime, pattern: str) -> str:
    """MaxCompute picks DATE_FORMAT's notation by a session flag. Here the pattern tells which."""
    only_maxcompute = "mi" in pattern.lower() or (pattern.isupper() and "YYYY" in pattern)
    if only_maxcompute or not _ONLY_JAVA.search(pattern):
        return write_maxcompute(moment, pattern)
    return _JAVA_FIELD.sub(lambda match: _java_field(moment, match), _checked(pattern))


def write_snowflake(moment: datetime, pattern: str) -> str:
    def field(match: re.Match[str]) -> str:
        if match[2] is not None:
            return _fraction(moment, int(match[2] or 9))
        text = moment.strftime(_directive(match))
        return f"{text[:3]}:{text[3:]}" if match[0].upper() == "TZH:TZM" else text

    return _SNOWFLAKE_FIELD.sub(field, pattern)


def read_snowflake(text: str, pattern: str) -> datetime | None:
    with suppress(ValueError, re.error):
        return datetime.strptime(text, _SNOWFLAKE_FIELD.sub(_directive, pattern))  # noqa: DTZ007
    return None


def _java_field(moment: datetime, match: re.Match[str]) -> str:
    letter, width = match[2], len(match[0])
    if letter is None:
        return match[1] or "'"
    if letter == "a":
        return "AM" if moment.hour < 12 else "PM"
    if letter == "E" or (letter == "M" and width > 2):
        name = moment.strftime("%A" if letter == "E" else "%B")
        return name if width > 3 else name[:3]
    number = part(moment, _JAVA[letter])
    if letter == "h":
        number = number % 12 or 12
    return f"{number % 100 if match[0] == 'yy' else number:0{width}}"


def _directive(match: re.Match[str]) -> str:
    """Spell one of Snowflake's fields for strftime and strptime."""
    if match[1] is not None or match[0] == "%":
        return match[0].strip('"').replace("%", "%%")
    return _SNOWFLAKE.get(match[0].upper(), "%f")


def _fraction(moment: datetime, digits: int) -> str:
    return f"{moment.microsecond:06}000"[:digits]


def _checked(pattern: str) -> str:
    if len(pattern) > MAX_PATTERN:
        raise HeadraceError(f"a date pattern has at most {MAX_PATTERN:,} characters.")
    return pattern
