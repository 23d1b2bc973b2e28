"""Dates and times as people and spreadsheets write them, in any locale."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime, time, timedelta, timezone

from engine.language.options.date_formats import compile_format
from engine.loading.problems import Ambiguous, BadValue

DAY_FIRST = "DD/MM/YYYY"
MONTH_FIRST = "MM/DD/YYYY"
EXCEL_EPOCH = datetime.fromisoformat("1899-12-30")

_MAX_LENGTH = 80
_CENTURY_START = 1970
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# English, French, German, Spanish, Italian, Portuguese, Dutch and Russian.
_MONTH_NAMES = (
    "january janvier januar jänner enero gennaio janeiro januari января январь",
    "february février februar febrero febbraio fevereiro februari февраля февраль",
    "march mars märz mrz marzo março maart mrt марта",
    "april avril abril aprile апреля апрель",
    "may mai mayo maggio maio mei мая май",
    "june juin juni junio giugno junho июня июнь",
    "july juillet juli julio luglio julho июля июль",
    "august août agosto augustus августа",
    "september septembre septiembre settembre setembro сентября сентябрь",
    "october octobre oktober octubre ottobre outubro октября октябрь",
    "november novembre noviembre novembro ноября ноябрь",
    "december décembre dezember diciembre dicembre dezembro декабря декабрь",
)
_TIME = (
    r"(?P<early>上午|下午|午前|午後|오전|오후)? ?"
    r"(?P<hour>\d\d?)(?:[:h时時](?P<minute>\d\d)(?:[:分](?:(?P<second>\d\d)秒?"
    r"(?:[.,](?P<fraction>\d{1,9}))?)?)?|(?= ?[ap]\.? ?m))"
    r" ?(?P<half>[ap]\.? ?m\.?)? ?(?:(?:UTC|GMT)(?=[+-]))?"
    r"(?P<offset>Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)?(?: UTC)?"
)
_THEN_TIME = rf"(?:(?:T|,? (?:at |à |um |- )?|(?<=日)){_TIME})?"
_WEEKDAY = r"(?:[^\W\d_]{2,}(?:-feira)?\.?,? )??"
_NAME = r"(?P<month>[^\W\d_]{3,})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = re.compile(_TIME, re.IGNORECASE)
_REST = re.compile(_THEN_TIME, re.IGNORECASE)
_SPELLINGS = [
    re.compile(date + _THEN_TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?(?P<day>\d\d?)\.?",
        r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<other>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        rf"{_WEEKDAY}{_DAY}[-/ ]?(?:de |of )?{_NAME}[-/,]? ?(?:de )?{_YEAR}(?: г\.)?",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}(?:[-/]|,? ){_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<year>(?:19|20|21|99)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
] + [compile_format(spelled) for spelled in ("YYYYMMDDTHHMISS", "YYYYMMDDTHHMISSTZH")]
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?")
# Seconds or milliseconds from 2001 to 2030. No date without separators starts this way.
_UNIX_TIME = re.compile(r"1[0-8]\d{8}(?:(\d{3})|\.\d+)?")


def _fold(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold().rstrip("."))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _months() -> dict[str, int]:
    """Map each name, and each beginning of one that only a single month has, to its month."""
    found: dict[str, set[int]] = {}
    for number, names in enumerate(_MONTH_NAMES, 1):
        for name in map(_fold, names.split()):
            for end in range(3, len(name) + 1):
                found.setdefault(name[:end], set()).add(number)
    return {name: numbers.pop() for name, numbers in found.items() if len(numbers) == 1}


_MONTHS = _months()


def readings(text: str) -> dict[str, datetime]:
    """Return the moment that `text` is if the day comes first, and if the month does.

    The key is "" for one that reads the same either way.
    """
    text = _tidy(text)
    if unix := _UNIX_TIME.fullmatch(text):
        return {"": counted_from(text, "EPOCH_MS" if unix[1] else "EPOCH")}
    if _SERIAL.fullmatch(text):
        raise BadValue(
            "is a number. If it is a spreadsheet's count of days, set DATE_FORMAT = 'EXCEL'."
        )
    match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
    if not match:
        return {}
    parts = match.groupdict()
    if parts.get("first"):
        orders = {
            DAY_FIRST: parts | {"day": parts["first"], "month": parts["other"]},
            MONTH_FIRST: parts | {"month": parts["first"], "day": parts["other"]},
        }
    else:
        orders = {"": parts}
    found = {order: moment for order, each in orders.items() if (moment := _build(each))}
    if found and len(parts["year"]) == 2:
        shape = "DD{0}MM{0}YY" if DAY_FIRST in found else "MM{0}DD{0}YY"
        shape = shape.format(parts["mark"]) if parts.get("mark") else "DD-MON-YY"
        raise Ambiguous(
            f"has a year of two digits. Say how to read it, as in DATE_FORMAT = '{shape}'."
        )
    if len(found) == 2 and found[DAY_FIRST] == found[MONTH_FIRST]:
        return {"": found[DAY_FIRST]}
    return found


def by_format(text: str, spelled: str) -> datetime | None:
    """Read a value in a given format. One that has no time may still be followed by a time."""
    text = _tidy(text)
    if spelled in ("EXCEL", "EPOCH", "EPOCH_MS"):
        return counted_from(text, spelled) if re.fullmatch(r"-?\d+([.,]\d+)?", text) else None
    pattern = compile_format(spelled)
    if match := pattern.fullmatch(text):
        return _build(match.groupdict())
    match = None if "hour" in pattern.groupindex else pattern.match(text)
    rest = match and _REST.fullmatch(text, match.end())
    return _build(match.groupdict() | rest.groupdict()) if match and rest else None


def counted_from(number: str, unit: str, epoch: datetime = EXCEL_EPOCH) -> datetime:
    count = float(number.replace(",", "."))
    try:
        if unit != "EXCEL":
            return _UNIX_EPOCH + timedelta(seconds=count / (1_000 if unit == "EPOCH_MS" else 1))
        # Spreadsheets count a 29 February 1900, which never was.
        count += epoch == EXCEL_EPOCH and count < 60
        return epoch + timedelta(seconds=round(count * 86_400))
    except (OverflowError, ValueError):
        raise BadValue("is outside the years 1 to 9999.") from None


def time_of_day(text: str) -> time | None:
    match = _CLOCK.fullmatch(_tidy(text))
    moment = match and _build(match.groupdict())
    return moment.timetz() if moment else None


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()) if len(text) < _MAX_LENGTH else ""


def _build(parts: Mapping[str, str | None]) -> datetime | None:
    year = int(parts.get("year") or 1)
    if len(parts.get("year") or "") == 2:
        year = _CENTURY_START + (year - _CENTURY_START) % 100
    month = parts.get("month") or "1"
    hour = int(parts.get("hour") or 0)
    if half := parts.get("half") or parts.get("early"):
        afternoon = half[0] in "pP" or half in ("下午", "午後", "오후")
        if hour > 12 and not afternoon:
            return None
        hour = hour if hour > 12 else hour % 12 + 12 * afternoon
    try:
        return datetime(
            year,
            int(month) if month.isdecimal() else _MONTHS.get(_fold(month), 0),
            int(parts.get("day") or 1),
            hour,
            int(parts.get("minute") or 0),
            int(parts.get("second") or 0),
            int((parts.get("fraction") or "").ljust(6, "0")[:6]),
            _zone(parts.get("offset")),
        )
    except ValueError:
        return None


def _zone(offset: str | None) -> timezone | None:
    if not offset or offset[0] not in "+-":
        return UTC if offset else None
    digits = offset[1:].replace(":", "")
    hours, minutes = (digits, "0") if len(digits) < 3 else (digits[:-2], digits[-2:])
    return timezone(int(f"{offset[0]}1") * timedelta(hours=int(hours), minutes=int(minutes)))
