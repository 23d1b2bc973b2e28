"""The local times that occur twice when the clocks go back.

Nothing says in which zone a column's local times are, so those of every zone count.
"""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

_DAY = 86_400
_STEP = 14 * _DAY  # no zone changes its clocks twice within this
_FIRST, _LAST = 0, 4_102_444_800  # 1970 and 2100


def repeated_around(local: float) -> tuple[int, int] | None:
    """Return the start and the end of the repeated times that `local` is among.

    All three are seconds since 1970, as if local time were UTC. The first call for a year reads
    every zone's file, which blocks.
    """
    if not _FIRST <= local < _LAST:
        return None
    year = datetime.fromtimestamp(local, UTC).year
    spans = [(start, end) for start, end in _repeated_in(year) if start <= local < end]
    return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None


@cache
def _repeated_in(year: int) -> set[tuple[int, int]]:
    first = int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
    samples = range(first - _DAY, first + 367 * _DAY + _STEP, _STEP)
    spans = set()
    # A research station there goes back two hours, which would double every look's cost.
    for name in (name for name in available_timezones() if not name.startswith("Antarctica/")):
        zone = ZoneInfo.no_cache(name)
        offsets = [(at, _offset(zone, at)) for at in samples]
        for (low, before), (high, after) in pairwise(offsets):
            if after < before:
                change = _first_with(after, zone, low, high)
                spans.add((change + after, change + before))
    return spans


def _first_with(offset: int, zone: ZoneInfo, low: int, high: int) -> int:
    return low + bisect_left(range(low, high), True, key=lambda at: _offset(zone, at) == offset)


def _offset(zone: ZoneInfo, instant: int) -> int:
    offset = datetime.fromtimestamp(instant, zone).utcoffset()
    return int(offset.total_seconds()) if offset else 0
