"""What became of each file, and how many bad rows ON_ERROR lets it have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from engine.loading.problems import Problem


class Status(StrEnum):
    LOADED = "LOADED"
    PARTIALLY_LOADED = "PARTIALLY_LOADED"
    LOAD_FAILED = "LOAD_FAILED"
    LOAD_SKIPPED = "LOAD_SKIPPED"


@dataclass(slots=True)
class FileOutcome:
    file: str
    on_error: str
    #: How many problems to keep, the earliest first. All are counted.
    keeps: int = 1
    good_rows: int = 0
    #: The file's earlier rows that ON_CHANGE = REPLACE deleted.
    deleted_rows: int = 0
    errors: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_refused: bool = False
    is_skipped: bool = False
    #: The file and its content, which is what a warning is about.
    subject: str = ""
    #: What a run should hear of besides bad rows, such as a file that no later load will take.
    warning: str | None = None

    def add(self, problems: Sequence[Problem]) -> None:
        if problems:
            self.errors += len(problems)
            earliest = sorted([*self.problems, *problems], key=lambda each: each.line or 0)
            self.problems = earliest[: self.keeps]

    def refuse(self, problem: Problem) -> None:
        """The reason for refusing a whole file is shown before any bad row."""
        self.errors += 1
        self.problems.insert(0, problem)
        self.is_refused = True

    def skip(self, why: str) -> None:
        self.restart()
        self.notes, self.warning = [why], None
        self.is_skipped = True

    def restart(self) -> None:
        self.good_rows, self.errors, self.problems, self.is_refused = 0, 0, [], False

    @property
    def rows_parsed(self) -> int:
        return self.good_rows + self.errors - self.is_refused

    @property
    def rows_loaded(self) -> int:
        return self.good_rows if self.status in (Status.LOADED, Status.PARTIALLY_LOADED) else 0

    @property
    def rows_replaced(self) -> int:
        return self.deleted_rows if self.status in (Status.LOADED, Status.PARTIALLY_LOADED) else 0

    @property
    def error_limit(self) -> int:
        """The count of bad rows at which the file fails."""
        if self.on_error == "CONTINUE":
            return max(self.rows_parsed, 1)
        limit = self.on_error.removeprefix("SKIP_FILE_")
        if limit.endswith("%"):
            return int(self.rows_parsed * float(limit[:-1]) / 100) + 1
        return int(limit) if limit.isdigit() else 1

    @property
    def is_hopeless(self) -> bool:
        """Whether the file fails, whatever the rest of it holds."""
        is_fixed = self.on_error != "CONTINUE" and not self.on_error.endswith("%")
        return self.is_refused or (is_fixed and self.errors >= self.error_limit)

    @property
    def status(self) -> Status:
        if self.is_skipped:
            return Status.LOAD_SKIPPED
        if not self.errors:
            return Status.LOADED
        failed = self.is_refused or self.errors >= self.error_limit or not self.good_rows
        return Status.LOAD_FAILED if failed else Status.PARTIALLY_LOADED
