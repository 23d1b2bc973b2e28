"""A table's versions and times of change, as far as the streams on it have seen them.

A table is at version 1 when its first stream is created, and each changed row adds one.
"""

from collections.abc import Sequence

from engine.streams.layout import SEED
from engine.streams.registry import Entry

#: How many times of change outlive their consumption.
REMEMBERED = 32


async def latest_version(streams: Sequence[Entry]) -> int:
    # One statement each, so that a consumer cannot move changes between the two counts.
    versions = [
        await each.fetch_int(f"SELECT version + {each.counted} FROM {each.this_stream}")
        for each in (entry.capture for entry in streams)
    ]
    return max([1, *versions])


async def latest_instants(streams: Sequence[Entry]) -> list[int]:
    """List the latest times of change, newest first."""
    seen: list[list[int]] = [[]]
    for entry in [entry for entry in streams if not entry.layout.inserts_only] or streams:
        waiting = await entry.capture.fetch(
            f"SELECT DISTINCT _at FROM {entry.capture.changes} WHERE _cause <> {SEED}"
            f" ORDER BY _at DESC LIMIT {REMEMBERED}"
        )
        seen.append(sorted({*entry.recent, *(row[0] for row in waiting)}, reverse=True))
    # Each stream reads the clock for itself, so their times for one change must not be mixed.
    return max(seen, key=len)[:REMEMBERED]
