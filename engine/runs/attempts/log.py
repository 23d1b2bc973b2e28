"""The log of one attempt's statements."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from engine.model.errors import HeadraceError
from engine.model.results import Result, RunWarning
from engine.runs.warnings import bounded

MAX_ENTRIES = 1_000
MAX_CHARACTERS = 10_000
_MAX_WARNINGS = 100

LogEntry = dict[str, Any]


class AttemptLog:
    """A long body keeps its first statements and its latest."""

    def __init__(self) -> None:
        self.entries: list[LogEntry] = []
        #: The entries and the warnings of the statements whose transaction is still open.
        self._open: list[LogEntry] = []
        self._warnings: list[RunWarning] = []

    @contextmanager
    def statement(self, text: str, now: int, notices: list[str]) -> Iterator[LogEntry]:
        """Time a statement, and move into its entry the `notices` that come meanwhile."""
        entry: LogEntry = {"sql": text[:MAX_CHARACTERS], "start": now}
        self.entries[MAX_ENTRIES - 1 :] = [entry]
        began = time.perf_counter_ns()
        try:
            yield entry
        except HeadraceError as error:
            entry["error"] = error.message[:MAX_CHARACTERS]
            raise
        finally:
            entry["duration"] = (time.perf_counter_ns() - began) // 1_000
            if notices:
                said = [notice[:MAX_CHARACTERS] for notice in notices]
                entry["notices"] = [*entry.get("notices", ()), *said]
                notices.clear()

    def add_result(self, entry: LogEntry, result: Result, notices: list[str]) -> None:
        if result.rows_affected is not None:
            entry["rows"] = result.rows_affected
        if result.warnings:
            self._warnings += result.warnings
            entry["warnings"] = [each.message for each in bounded(result.warnings[:_MAX_WARNINGS])]
        if notices:
            entry["notices"] = notices

    def awaits_commit(self, entry: LogEntry) -> None:
        self._open[MAX_ENTRIES - 1 :] = [entry]

    def take_warnings(self) -> list[RunWarning]:
        taken, self._warnings = self._warnings, []
        return taken

    def transaction_ended(self) -> None:
        self._open = []

    def rolled_back(self) -> None:
        """Take the row counts and the warnings from the statements that did not commit."""
        for entry in self._open:
            entry.pop("rows", None)
            entry.pop("warnings", None)
            entry["rolled_back"] = True
        self._warnings, self._open = [], []
