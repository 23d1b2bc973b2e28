"""Read the cells of a column of dates, time stamps or times."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from engine.loading.problems import BadValue
from engine.loading.targets import Target
from engine.loading.values import dates
from engine.loading.values.conventions import ConventionReader
from engine.loading.values.readers import Reader, as_text
from engine.loading.values.style import Style
from engine.warehouse.types import Kind

_DATE = (
    r"[12][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    r"|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"|(?:(?:19|20)(?:0[48]|[2468][048]|[13579][26])|2000)-02-29"
)
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
_DAY_AND_CLOCK = re.compile(r"([0-9./-]{8,10}) ([01]?[0-9]|2[0-3]):([0-5][0-9])(:[0-5][0-9])?")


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
            self.plain = _DATE
        elif style.executor.types.parses_text:
            offset = r"(?:Z|[+-](?:0[0-9]|1[0-4])(?::[0-5][0-9])?+)?+"
            offset = offset if target.kind is Kind.INSTANT else ""
            self.plain = rf"(?:{_DATE})[ T]{_CLOCK}(?:\.[0-9]{{1,6}}+)?+{offset}"
        elif target.kind is Kind.TIMESTAMP:
            self.plain = f"(?:{_DATE}) {_CLOCK}"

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
        return dates.readings(text)

    def presume(self, text: str, found: Mapping[str, datetime]) -> str | None:
        # No country writes the month first with dots.
        return dates.DAY_FIRST if re.match(r"\d+\.", text) else None

    def choices(self, text: str, found: Mapping[str, datetime]) -> tuple[str, str]:
        mark = next((mark for mark in text if mark in "/-."), "/")
        options = f"DATE_FORMAT = '{dates.DAY_FIRST}' or '{dates.MONTH_FIRST}' in FILE_FORMAT"
        meanings = " or ".join(f"{moment.day} {moment:%B %Y}" for moment in found.values())
        return meanings, options.replace("/", mark)

    def from_text(self, text: str) -> str:
        if self._given == "AUTO":
            if found := self.readings(text):
                return self._fit(self.choose(text, found))
            raise self.unreadable(
                f"Set {self._option} or, if it stands for no value, list it in NULL_IF."
            )
        if moment := dates.by_format(text, self._given):
            # A format that spells out the time asks for it to be dropped from a date.
            drops = "HH" in self._given.upper() or self._given.startswith(("EPOCH", "EXCEL"))
            return self._fit(moment, drops_time=drops)
        if re.match(_DATE, text) and (moment := self.readings(text).get("")):
            return self._fit(moment)
        raise BadValue(f"does not fit {self._option} = '{self._given}'.")

    def from_value(self, value: Any) -> str:
        if isinstance(value, datetime):
            return self._fit(value)
        if isinstance(value, date):
            return self._fit(datetime.combine(value, time()))
        is_number = type(value) in (int, Decimal)
        if (
            self.style.epoch
            and is_number
            and Decimal(value).is_finite()
            and 10_000 <= value < 100_000
        ):
            return self._fit(dates.counted_from(str(value), "EXCEL", self.style.epoch))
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
        self.plain = _CLOCK if self._given == "AUTO" else None

    def from_text(self, text: str) -> str:
        moment = None if self._given == "AUTO" else dates.by_format(text, self._given)
        found = moment.timetz() if moment else dates.time_of_day(text)
        if found is None or found.tzinfo:
            raise self.unreadable("Write it as 14:30:00, without a zone, or set TIME_FORMAT.")
        return found.isoformat()
