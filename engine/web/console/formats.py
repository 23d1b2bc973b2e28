"""How times, durations, numbers and addresses are written."""

from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote, urlencode

from engine.model.time import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_datetime, to_instant
from engine.web.console.language import _

#: The zone of the viewer whose request is being answered.
zone: ContextVar[tzinfo] = ContextVar("zone", default=UTC)


def local(moment: int | datetime, in_zone: tzinfo | None = None) -> datetime:
    """Take an instant from the state, or a time from a statement's result."""
    instant = moment if isinstance(moment, int) else to_instant(moment)
    return to_datetime(instant, in_zone or zone.get())


def clock_time(
    moment: int | datetime, now: int | None = None, in_zone: tzinfo | None = None
) -> str:
    """Write a time as every page shows it: 2027-03-01 20:00:00 UTC+8, in the viewer's zone.

    Given `now`, it leaves out the year if that is this year, and the date if that is today.
    """
    there = local(moment, in_zone)
    pattern = "%Y-%m-%d %H:%M:%S"
    if now is not None and (today := local(now, in_zone)).year == there.year:
        pattern = "%H:%M:%S" if today.date() == there.date() else "%m-%d %H:%M:%S"
    sign, hours, minutes = (offset := f"{there:%z}")[0], int(offset[1:3]), offset[3:5]
    ahead = f"{sign}{hours}:{minutes}".removesuffix(":00") if there.utcoffset() else ""
    return f"{there:{pattern}} UTC{ahead}"


def iso_time(moment: int | datetime, in_zone: tzinfo | None = None) -> str:
    """Write a time for programs to read."""
    return local(moment, in_zone).isoformat(timespec="seconds")


def duration(length: int | None) -> str:
    if length is None:
        return ""
    if length < SECOND:
        return _("{n} ms", n=max(length, 0) // MILLISECOND)
    if length < MINUTE:
        return _("{n} s", n=f"{length // (SECOND // 10) / 10:g}")
    if length < HOUR:
        return _("{m} min {s} s", m=length // MINUTE, s=length % MINUTE // SECOND)
    return _("{h} h {m} min", h=length // HOUR, m=length % HOUR // MINUTE)


def elapsed(start: int | None, end: int | None, now: int) -> int | None:
    return None if start is None else (end or now) - start


def relative(moment: int | datetime, now: int) -> str:
    ahead = to_instant(local(moment)) - now
    if (length := abs(ahead)) < MINUTE:
        # What happened while the page was being made is a moment ahead of its `now`.
        return _("in under a minute") if ahead > SECOND else _("just now")
    if length < 2 * HOUR:
        span = _("{n} min", n=length // MINUTE)
    else:
        span = _("{n} h", n=length // HOUR) if length < 2 * DAY else _("{n} days", n=length // DAY)
    return _("in {span}", span=span) if ahead > 0 else _("{span} ago", span=span)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}"


def url(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def task_url(name: object) -> str:
    return f"/tasks/{quote(str(name), safe='')}"
