"""When a triggered task whose streams have data may run. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from engine.model.time import MINUTE, SECOND
from engine.streams.status import Mark

#: After a run that consumed nothing, new changes wait this long at first, and at most.
PAUSE = (SECOND, MINUTE)
#: Likewise for the same changes again, after a run that failed or was skipped.
RETRY = (30 * SECOND, 5 * MINUTE)


@dataclass(frozen=True, slots=True)
class LastRun:
    #: Each stream's mark as the run was started.
    marks: Mapping[str, Mark]
    started: int
    ended: int
    succeeded: bool = False
    #: How many runs in a row before it had consumed nothing.
    idle_runs: int = 0

    def consumed(self, marks: Mapping[str, Mark]) -> bool:
        return any(
            key not in self.marks or mark.consumed_at != self.marks[key].consumed_at
            for key, mark in marks.items()
        )


def next_run(
    last: LastRun | None, marks: Mapping[str, Mark], holding: Collection[str], interval: int
) -> int | None:
    """Give the earliest instant for a run, or None if it takes new changes to cause one."""
    if last is None:
        return 0
    news = any(marks[key] != last.marks.get(key) for key in holding)
    if news and last.consumed(marks):
        return last.started + interval
    if last.succeeded and not news:
        return None
    first, longest = PAUSE if news else RETRY
    pause = min(first << min(last.idle_runs, 16), longest)
    return max(last.started + interval, last.ended + pause)
