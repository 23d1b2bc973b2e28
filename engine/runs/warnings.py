"""Collect a run's warnings as its attempts end."""

import hashlib
from collections.abc import Iterable, Sequence

from engine.model.results import RunWarning
from engine.model.runs import Attempt, Run
from engine.store.base import Write
from engine.store.queries.warnings import TaskWarning, insert, warnings_of
from engine.store.store import Store
from sinks.text import clip

MAX_WARNINGS = 1_000
MAX_WARNING_CHARACTERS = 1_000


def bounded(warnings: Iterable[RunWarning]) -> list[RunWarning]:
    """Make an attempt's warnings fit to store and to send. The last stands for any excess."""
    kept = list(dict.fromkeys(map(_storable, warnings)))
    if len(kept) <= MAX_WARNINGS:
        return kept
    kept, rest = kept[: MAX_WARNINGS - 1], kept[MAX_WARNINGS - 1 :]
    # Its subject changes with theirs, so that a new one among them is still told.
    subject = hashlib.sha256("\n".join(sorted(each.subject for each in rest)).encode()).hexdigest()
    message = f"{len(rest):,} more warnings are not listed. The last: {rest[-1].message}"
    return [*kept, RunWarning(subject, message)]


def _storable(warning: RunWarning) -> RunWarning:
    # A file's name that is not UTF-8 holds surrogates, which neither a database nor Temporal takes.
    subject, message = (
        text.encode(errors="backslashreplace").decode()
        for text in (warning.subject, warning.message)
    )
    return RunWarning(subject, clip(message, MAX_WARNING_CHARACTERS))


class RunWarnings:
    """One run's warnings. A method that adds some returns the writes that store them."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._known: dict[TaskWarning, None] = {}

    def __len__(self) -> int:
        return len(self._known)

    async def load(self, store: Store) -> None:
        self._known = dict.fromkeys(await warnings_of(store, self._run_id))

    async def take_over(self, store: Store, repair: Run) -> list[Write]:
        """A task whose result a repair carries over keeps its warnings."""
        kept = {key for key, state in repair.carried.items() if "status" in state}
        earlier = await warnings_of(store, repair.continues or "")
        return self._add(each for each in earlier if each.task_key in kept)

    def add(self, attempt: Attempt, warnings: Sequence[RunWarning]) -> list[Write]:
        """One that an earlier attempt of the task gave is not counted twice."""
        task = (attempt.task, attempt.task_key)
        return self._add(TaskWarning(*task, each.subject, each.message) for each in warnings)

    def summary(self) -> str | None:
        if (first := next(iter(self._known), None)) is None:
            return None
        more = f" (and {len(self) - 1:,} more)" if len(self) > 1 else ""
        return f'task "{first.task}" warned: {first.message}{more}'

    def _add(self, warnings: Iterable[TaskWarning]) -> list[Write]:
        writes = []
        for warning in warnings:
            if warning not in self._known:
                self._known[warning] = None
                writes.append(insert(self._run_id, len(self), warning))
        return writes
