"""How times, durations, numbers and addresses are written."""

import unicodedata
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote, urlencode

from engine.model.time import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_datetime, to_instant
from engine.web.console.language import _

#: The zone of the viewer whose request is being answered.
zone: ContextVar[tzinfo] = ContextVar("zone", default=UTC)


def local(moment: int | datetime) -> datetime:
    """Take an instant from the state, or a time from a statement's result."""
    return to_datetime(moment if isinstance(moment, int) else to_instant(moment), zone.get())


def clock_time(moment: int | datetime) -> str:
    return local(moment).strftime("%Y-%m-%d %H:%M:%S")


def iso_time(moment: int | datetime) -> str:
    return local(moment).isoformat(timespec="seconds")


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


def fit(text: str, columns: int) -> str:
    """Cut text to a width in which a Chinese character counts twice. SVG cannot do that itself."""
    if len(text) * 2 <= columns:
        return text
    for index, character in enumerate(text):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[: index - 1] + "…"
    return text


def url(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path


def task_url(name: object) -> str:
    return f"/tasks/{quote(str(name), safe='')}"
