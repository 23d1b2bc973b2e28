"""Read the text of a SCHEDULE option, and times that a user types."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from engine.model.errors import HeadraceError
from engine.model.time import parse_duration, to_instant
from triggers.cron import Cron, find_zone
from triggers.errors import TriggerError
from triggers.interval import Interval

_CRON_FIELD = re.compile(r"(?:[\W\dLW]|MON|TUE|WED|THU|FRI|SAT|SUN)+", re.IGNORECASE)


def parse_zone(name: object) -> ZoneInfo:
    try:
        return find_zone(str(name))
    except TriggerError as error:
        raise HeadraceError(str(error)) from None


def parse_timing(text: str, zone: ZoneInfo, anchor: int = 0) -> Interval | Cron:
    """`zone` serves a cron expression that names none. An interval counts from `anchor`."""
    words = text.split()
    try:
        if [word.upper() for word in words[:2]] == ["USING", "CRON"]:
            fields = words[2:]
            if fields and fields[-1][0].isalpha() and not _CRON_FIELD.fullmatch(fields[-1][:99]):
                zone = find_zone(fields.pop())
            return Cron(" ".join(fields), zone)
        if len(words) >= 5:
            raise HeadraceError(f"write a cron expression as 'USING CRON {text[:80]}'.")
        return Interval(_period(text), anchor)
    except TriggerError as error:
        raise HeadraceError(str(error)) from None


def parse_time(text: str, zone: ZoneInfo) -> int:
    """Read an ISO 8601 date or time. One with no offset is in `zone`."""
    try:
        moment = datetime.fromisoformat(text.strip())
        return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    except (ValueError, OverflowError):
        raise HeadraceError(
            f"\"{text[:80]}\" is not a time. Write one like '2027-03-01' or '2027-03-01 08:00'.",
            near=[text],
        ) from None


def parse_end(text: str, zone: ZoneInfo) -> int:
    """Read the last instant of a range. A date alone stands for the whole of that day."""
    with suppress(ValueError, OverflowError):
        following = date.fromisoformat(text.strip()) + timedelta(days=1)
        return parse_time(following.isoformat(), zone) - 1
    return parse_time(text, zone)


def _period(text: str) -> int:
    try:
        return parse_duration(text)
    except HeadraceError:
        raise HeadraceError(
            f"\"{text[:80]}\" is not a schedule. Write an interval such as '5 minutes', "
            "or 'USING CRON 0 4 * * * UTC'."
        ) from None
