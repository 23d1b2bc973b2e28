"""Choose receipts' keys so that a state restored from a backup arrives at the same ones again.

A key starts with a time, as an id does, and receipts are pruned by that.
"""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from engine.catalog.flow import Flow
from engine.catalog.readers import readers_of
from engine.config.config import Config
from engine.model.ids import id_floor
from engine.model.runs import Attempt, Run, is_backfilling
from engine.model.time import DAY

_LONGEST_RETENTION = 14 * DAY
_TIME_DIGITS = len(id_floor(0))

#: Gives the key for a task's first attempt at an instant. None leaves it to the attempt's id.
ReceiptKeys = Callable[[str, int], str | None]


class WindowMark(NamedTuple):
    """A suffix for the keys of a flow that reads a window or an event: the work that was done."""

    flow: str
    task: str
    scope: str
    end: int

    def __str__(self) -> str:
        return f"w{self.flow}w{self.task}w{self.scope}w{self.end}"

    @classmethod
    def of(cls, key: str) -> "WindowMark":
        flow, task, scope, end = key.split("w")[-4:]
        return cls(flow, task, scope, int(end))


def tag(name: str) -> str:
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()


def flow_pattern(flow: Flow) -> str:
    """Return a LIKE pattern for the keys that have a flow's marks."""
    return f"%w{tag(flow.root.name.key)}w%w%w%"


def receipt_retention(config: Config) -> int:
    return min(config.service.history_retention, _LONGEST_RETENTION)


def is_pruned(key: str, config: Config, now: int) -> bool:
    """Tell whether a receipt with this key may be deleted, or may already have been."""
    return key < id_floor(now - receipt_retention(config))


def keys_for(run: Run, flow: Flow, config: Config) -> ReceiptKeys:
    if run.tick is not None:
        time, origin = id_floor(run.tick), run.schedule
    else:  # a run that a task started follows from that task's receipt
        origin = run.parent_receipt if run.parent_receipt and not run.continues else run.id
        time = origin[:_TIME_DIGITS]
    # A run that is given other changes, or a window with another end, is other work.
    changes = {key: owed["event"] for key, owed in run.owed.items() if "event" in owed}
    window_end = run.scheduled_time if readers_of(flow).window else None
    work = json.dumps([origin, run.event, changes, window_end], sort_keys=True).encode()
    seed = hashlib.blake2b(work).digest()
    has_changes = bool(readers_of(flow).event and (run.event or changes))
    is_marked = (window_end is not None or has_changes) and not is_backfilling(run)

    def key(task: str, now: int) -> str | None:
        digest = hashlib.blake2b(task.encode(), key=seed, digest_size=10).hexdigest()
        if is_marked:
            scope = run.window_scope or ""
            digest += str(WindowMark(tag(run.flow_key), tag(task), scope, run.scheduled_time))
        return None if is_pruned(time, config, now) else time + digest

    return key


def may_be_used(run: Run, attempt: Attempt, began: int) -> bool:
    """Tell whether an earlier try may hold a key, or a process from before `began` used it."""
    is_old = attempt.receipt[:_TIME_DIGITS] <= id_floor(began)
    return is_old or attempt.attempt > 1 or run.continues is not None
