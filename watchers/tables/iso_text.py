"""Bounds on ISO 8601 texts whose order as text may not be their order in time."""

from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

_DATE_LENGTH = 10


def covering(texts: Collection[str]) -> tuple[str, str]:
    """Give bounds that hold all the texts, whether they are compared as text or as times.

    Mixed forms or offsets may leave no such pair among them. Dates a day further out then serve.
    """
    low, high = min(texts), max(texts)
    try:
        times = {text: _seconds(text) for text in texts}
        if (times[low], times[high]) == (min(times.values()), max(times.values())):
            return low, high
        return min(_day(text, -1) for text in texts), max(_day(text, 2) for text in texts)
    except (ValueError, OverflowError):
        return low, high


def _seconds(text: str) -> int:
    time = datetime.fromisoformat(text)
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _day(text: str, days: int) -> str:
    """A date is left as it is, or each merge would widen the bounds again."""
    if len(text) == _DATE_LENGTH:
        return text
    return str(date.fromisoformat(text[:_DATE_LENGTH]) + timedelta(days))
