"""What a watcher reports, and how several reports become one."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import islice

ADDED, MODIFIED, DELETED = "added", "modified", "deleted"

_NAMED = 3

#: (rank, value): a column's value, after a number that sorts it where its spelling cannot.
#: ISO 8601 text has the rank 0.
Bound = tuple[float, str | int | float]
_DATE_LENGTH = 10


@dataclass(frozen=True, slots=True)
class Files:
    #: What became of each path.
    changes: Mapping[str, str]

    def __str__(self) -> str:
        named = [f"{change} {path}" for path, change in islice(self.changes.items(), _NAMED)]
        more = len(self.changes) - len(named)
        return ", ".join(named) + (f" and {more:,} more" if more else "")


@dataclass(frozen=True, slots=True)
class Span:
    """Inclusive bounds on the timestamps of the rows that changed."""

    low: Bound
    high: Bound
    #: The values are instants in the watcher's session's zone, and do not say which that is.
    in_session_zone: bool = False
    #: The bounds reach back among rows that were there at an earlier look.
    again: bool = False

    def __str__(self) -> str:
        return f"rows from {self.low[1]} to {self.high[1]}"


Change = Files | Span


def merge(changes: Sequence[Change]) -> Change | None:
    """Add up one watcher's changes, oldest first."""
    files: dict[str, str] = {}
    bounds: list[Bound] = []
    in_session_zone = again = False
    for change in changes:
        if isinstance(change, Span):
            bounds += (change.low, change.high)
            in_session_zone |= change.in_session_zone
            again |= change.again
            continue
        for path, what in change.changes.items():
            files[path] = ADDED if what == MODIFIED and files.get(path) == ADDED else what
    if files:
        return Files(dict(sorted(files.items())))
    return span_over(bounds, in_session_zone, again)


def summarize(changes: Sequence[Change]) -> str:
    """Say how much is in some changes, for a message."""
    files = merge([each for each in changes if isinstance(each, Files)])
    if isinstance(files, Files):
        return f"{len(files.changes):,} file(s) ({files})"
    return f"{len(changes):,} change(s) ({merge(changes)})"


def span_over(bounds: Sequence[Bound], in_session_zone: bool, again: bool) -> Span | None:
    if not bounds:
        return None
    low, high = min(bounds, key=_order), max(bounds, key=_order)
    texts = {value for rank, value in bounds if rank == 0 and isinstance(value, str)}
    if {low[1], high[1]} <= texts and (wider := _covering(texts)) != (low[1], high[1]):
        return Span((0, wider[0]), (0, wider[1]), in_session_zone, again=True)
    return Span(low, high, in_session_zone, again)


def _order(bound: Bound) -> tuple[bool, Bound]:
    return isinstance(bound[1], str), bound  # numbers before text, as SQLite has it


def dump(change: Change) -> str:
    if isinstance(change, Files):
        return json.dumps({"files": change.changes})
    stored = {"from": change.low, "to": change.high, "in_session_zone": change.in_session_zone}
    return json.dumps({**stored, "_again": True} if change.again else stored)


def load(text: str) -> Change:
    stored = json.loads(text)
    if "files" in stored:
        return Files(stored["files"])
    low, high = tuple(stored["from"]), tuple(stored["to"])
    return Span(low, high, stored.get("in_session_zone", False), stored.get("_again", False))


def _covering(texts: Collection[str]) -> tuple[str, str]:
    """Give bounds that hold all these ISO 8601 texts, whether compared as text or as times.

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
