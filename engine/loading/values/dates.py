"""Dates and times as people and spreadsheets write them, in any locale."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from engine.language.options.date_formats import compile_format
from engine.loading.problems import Ambiguous, BadValue
from engine.loading.targets import Target
from engine.loading.values.readers import ConventionReader, Reader, as_text
from engine.loading.values.style import Style
from engine.warehouse.types import Kind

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
_PLAIN_DATE = (
    r"[12][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"|(?:(?:19|20)(?:0[48]|[2468][048]|[13579][26])|2000)-02-29"
)
_PLAIN_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_DAY_AND_CLOCK = re.compile(r"([0-9./-]{8,10}) ([01]?[0-9]|2[0-3]):([0-5][0-9])(:[0-5][0-9])?")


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


class MomentReader(ConventionReader[datetime]):
    neutral = r"[0-9]{4}-[^\n]*+"

    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        self._option, self._given = "DATE_FORMAT", style.options.date_format
        if target.kind is not Kind.DATE and style.options.timestamp_format != "AUTO":
            self._option, self._given = "TIMESTAMP_FORMAT", style.options.timestamp_format
        if self._given != "AUTO" and not self._given.upper().startswith("YYYY-MM-DD"):
            return
        if target.kind is Kind.DATE:
            self.plain = _PLAIN_DATE
        elif style.executor.types.parses_text:
            offset = r"(?:Z|[+-](?:0[0-9]|1[0-4])(?::[0-5][0-9])?+)?+"
            offset = offset if target.kind is Kind.INSTANT else ""
            self.plain = rf"(?:{_PLAIN_DATE})[ T]{_PLAIN_CLOCK}(?:\.[0-9]{{1,6}}+)?+{offset}"
        elif target.kind is Kind.TIMESTAMP:
            self.plain = f"(?:{_PLAIN_DATE}) {_PLAIN_CLOCK}"

    def respell(self, texts: list[str]) -> list[str]:
        """Time stamps seldom repeat, but their days do, so each day is read once."""
        if self.target.kind is not Kind.TIMESTAMP or self._option != "DATE_FORMAT":
            return []
        days: dict[str, str] = {}
        spelled = []
        for text in texts:
            if match := _DAY_AND_CLOCK.fullmatch(text):
                day, hour, minute, second = match.groups(":00")
                if day not in days:
                    try:
                        days[day] = self.from_text(f"{day} 00:00")[:10]
                    except BadValue:
                        return []
                spelled.append(f"{days[day]} {hour:0>2}:{minute}{second}")
            elif text:
                return []
            else:
                spelled.append(text)
        return spelled

    def readings(self, text: str) -> Mapping[str, datetime]:
        return readings(text)

    def presume(self, text: str, found: Mapping[str, datetime]) -> str | None:
        # No country writes the month first with dots.
        return DAY_FIRST if re.match(r"\d+\.", text) else None

    def choices(self, text: str, found: Mapping[str, datetime]) -> tuple[str, str]:
        mark = next((mark for mark in text if mark in "/-."), "/")
        options = f"DATE_FORMAT = '{DAY_FIRST}' or '{MONTH_FIRST}' in FILE_FORMAT"
        meanings = " or ".join(f"{moment.day} {moment:%B %Y}" for moment in found.values())
        return meanings, options.replace("/", mark)

    def from_text(self, text: str) -> str:
        if self._given == "AUTO":
            if found := self.readings(text):
                return self._fit(self.choose(text, found))
            raise self.unreadable(
                f"Set {self._option} or, if it stands for no value, list it in NULL_IF."
            )
        if moment := by_format(text, self._given):
            # A format that spells out the time asks for it to be dropped from a date.
            drops = "HH" in self._given.upper() or self._given.startswith(("EPOCH", "EXCEL"))
            return self._fit(moment, drops_time=drops)
        if re.match(_PLAIN_DATE, text) and (moment := self.readings(text).get("")):
            return self._fit(moment)
        raise BadValue(f"does not fit {self._option} = '{self._given}'.")

    def from_value(self, value: Any) -> str:
        if isinstance(value, datetime):
            return self._fit(value)
        if isinstance(value, date):
            return self._fit(datetime.combine(value, time()))
        is_number = type(value) in (int, Decimal) and Decimal(value).is_finite()
        if self.style.epoch and is_number and 10_000 <= value < 100_000:
            return self._fit(counted_from(str(value), "EXCEL", self.style.epoch))
        return self.from_text(as_text(value))

    def _fit(self, moment: datetime, drops_time: bool = False) -> str:
        kind, zone = self.target.kind, self.style.zone
        try:
            if kind is Kind.INSTANT and not self.style.executor.types.parses_text:
                return as_text(moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC))
            if kind is Kind.INSTANT:
                return as_text(moment)  # the session is in `zone`
            if moment.tzinfo and (kind is Kind.TIMESTAMP or moment.time() != time()):
                moment = moment.astimezone(zone)
        except OverflowError:
            raise BadValue("is outside the years 1 to 9999.") from None
        if kind is Kind.TIMESTAMP:
            return as_text(moment.replace(tzinfo=None))
        if moment.time() != time() and not drops_time and not self.style.drops_time:
            raise BadValue(
                "has a time of day, which a date column would lose. Use a timestamp column, "
                "or drop the time with a transform such as $1::date."
            )
        return moment.date().isoformat()


class TimeReader(Reader):
    def __init__(self, target: Target, style: Style) -> None:
        super().__init__(target, style)
        self._given = style.options.time_format
        self.plain = _PLAIN_CLOCK if self._given == "AUTO" else None

    def from_text(self, text: str) -> str:
        moment = None if self._given == "AUTO" else by_format(text, self._given)
        if moment is None and (clock := _CLOCK.fullmatch(_tidy(text))):
            moment = _build(clock.groupdict())
        if moment is None or moment.tzinfo:
            raise self.unreadable("Write it as 14:30:00, without a zone, or set TIME_FORMAT.")
        return moment.time().isoformat()
