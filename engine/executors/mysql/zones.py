"""Stand in for a time zone on a server that has no zone tables."""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

HOW_TO_LOAD = (
    "Load the server's zone tables (mysql_tzinfo_to_sql /usr/share/zoneinfo | mysql -u root mysql)"
)

_FIRST_YEAR, _LAST_YEAR = 1970, 2037  # what every server's TIMESTAMP holds
_STEP = 14 * 86_400  # no zone changes its clocks twice within this


def present_offset(zone: str) -> str:
    offset = f"{datetime.now(ZoneInfo(zone)):%z}"
    return f"{offset[:3]}:{offset[3:5]}"


@cache
def clock_changes(zone: str) -> list[int]:
    """List the instants at which a zone's offset changes, in seconds since 1970."""
    first, last = (
        int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (_FIRST_YEAR, _LAST_YEAR + 1)
    )

    def change(low: int, high: int) -> int:
        before = _local(zone, low).utcoffset()
        return low + bisect_left(
            range(low, high), True, key=lambda at: _local(zone, at).utcoffset() != before
        )

    return [
        change(low, high)
        for low, high in pairwise(range(first, last, _STEP))
        if _local(zone, low).utcoffset() != _local(zone, high).utcoffset()
    ]


@cache
def is_system_zone(zone: str) -> str:
    """Give a query with a row if the server's machine changes its clocks just as the zone does."""
    tests = (
        f"CONVERT_TZ('{_local('UTC', at):%F %T}', '+00:00', 'SYSTEM') = '{_local(zone, at):%F %T}'"
        for change in clock_changes(zone)
        for at in (change - 1, change)
    )
    return f"SELECT 1 FROM DUAL WHERE {' AND '.join(tests)}"


def _local(zone: str, instant: int) -> datetime:
    return datetime.fromtimestamp(instant, ZoneInfo(zone))
