"""What becomes of ticks that are overdue."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Protocol

from triggers.interval import Interval

#: Under NONE, a tick this many microseconds late is dropped.
GRACE = 60_000_000
#: Missed cron ticks are counted one by one, and no further than this.
MAX_COUNTED = 1_000


class Timing(Protocol):
    def next_after(self, instant: int) -> int | None:
        """Return the first tick strictly after `instant`, or None if there is no more."""

    def last_until(self, instant: int) -> int | None:
        """Return the last tick at or before `instant`, or None if there was none."""


class Catchup(StrEnum):
    NONE = "NONE"
    LATEST = "LATEST"
    ALL = "ALL"


@dataclass(frozen=True, slots=True)
class Missed:
    """Ticks that will never run. Unless `exact`, there were more than `count`."""

    first: int
    last: int
    count: int
    exact: bool


@dataclass(frozen=True, slots=True)
class Plan:
    run: tuple[int, ...]
    missed: Missed | None
    #: The next instant to store. Under ALL it is still overdue when there was no room for it.
    next_at: int | None


def catch_up(timing: Timing, due: int, now: int, policy: Catchup, room: int) -> Plan:
    """Decide about the ticks from `due` to `now`. `room` limits how many ALL starts."""
    if policy is Catchup.ALL:
        run = tuple(islice(_ticks(timing, due, now), max(room, 0)))
        return Plan(run, None, timing.next_after(run[-1]) if run else due)

    newest = _last_since(timing, due, now)
    next_at = timing.next_after(now)
    if policy is Catchup.NONE and now - newest >= GRACE:
        return Plan((), _missed(timing, due, newest), next_at)
    if newest == due:
        return Plan((due,), None, next_at)
    return Plan((newest,), _missed(timing, due, _last_since(timing, due, newest - 1)), next_at)


def _last_since(timing: Timing, due: int, until: int) -> int:
    # A stored instant counts as a tick even if new zone rules have moved the others.
    last = timing.last_until(until)
    return due if last is None else max(due, last)


def _missed(timing: Timing, first: int, last: int) -> Missed:
    if isinstance(timing, Interval):
        return Missed(first, last, 1 - (first - last) // timing.period, exact=True)
    count = sum(1 for _ in islice(_ticks(timing, first, last), MAX_COUNTED + 1))
    return Missed(first, last, min(count, MAX_COUNTED), exact=count <= MAX_COUNTED)


def _ticks(timing: Timing, tick: int | None, last: int) -> Iterator[int]:
    while tick is not None and tick <= last:
        yield tick
        tick = timing.next_after(tick)
