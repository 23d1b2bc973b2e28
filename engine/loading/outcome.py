"""What became of each file under ON_ERROR, and the result that COPY INTO makes of that."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from engine.language.options.copy import LoadOptions
from engine.loading.problems import Problem
from engine.model.errors import HeadraceError
from engine.model.results import Result, RunWarning
from engine.model.words import counted

_COLUMNS = (
    *("file", "status", "rows_parsed", "rows_loaded", "error_limit", "errors_seen"),
    *("first_error", "first_error_line", "first_error_column_name", "first_error_value", "note"),
)
_MERGE_COLUMNS = ("rows_inserted", "rows_updated")
_ERROR_COLUMNS = ("file", "line", "column_name", "value", "error")
_MAX_NOTICES = 20


class Status(StrEnum):
    LOADED = "LOADED"
    PARTIALLY_LOADED = "PARTIALLY_LOADED"
    LOAD_FAILED = "LOAD_FAILED"
    LOAD_SKIPPED = "LOAD_SKIPPED"


@dataclass(slots=True)
class FileOutcome:
    """The counts, errors and notes of one file, which make its row in the result."""

    file: str
    on_error: str
    #: How many problems to keep, the earliest first. All are counted.
    keeps: int = 1
    good_rows: int = 0
    #: The file's earlier rows that ON_CHANGE = REPLACE deleted.
    deleted_rows: int = 0
    #: What MERGE_ON did with the good rows. The table had the others just as they are.
    inserted_rows: int = 0
    updated_rows: int = 0
    errors: int = 0
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_refused: bool = False
    is_skipped: bool = False
    #: Identifies the file and its content, as the subject of a warning.
    subject: str = ""
    #: A warning for the run besides bad rows, such as that no later load will take the file.
    warning: str | None = None

    def add(self, problems: Sequence[Problem]) -> None:
        if problems:
            self.errors += len(problems)
            earliest = sorted([*self.problems, *problems], key=lambda each: each.line or 0)
            self.problems = earliest[: self.keeps]

    def leave_out(self, problems: Sequence[Problem], unlisted: int = 0) -> None:
        """Add the problems of rows that were counted as good, and count some later ones."""
        self.good_rows -= len(problems) + unlisted
        self.errors += unlisted
        self.add(problems)

    def refuse(self, problem: Problem) -> None:
        """The reason for refusing a whole file is shown before any bad row."""
        self.errors += 1
        self.problems.insert(0, problem)
        self.is_refused = True

    def skip(self, why: str) -> None:
        self.restart()
        self.notes, self.warning = [why], None
        self.is_skipped = True

    def as_error(self) -> HeadraceError:
        return HeadraceError(f"{self.problems[0].within(self.file)} Nothing was loaded.")

    def restart(self) -> None:
        self.good_rows, self.errors, self.problems, self.is_refused = 0, 0, [], False

    @property
    def rows_parsed(self) -> int:
        return self.good_rows + self.errors - self.is_refused

    @property
    def rows_loaded(self) -> int:
        return self.good_rows if self.is_loaded else 0

    @property
    def merged(self) -> tuple[int, int]:
        """How many rows MERGE_ON inserted, and how many it updated."""
        return (self.inserted_rows, self.updated_rows) if self.is_loaded else (0, 0)

    @property
    def is_loaded(self) -> bool:
        """Whether its good rows stay in the table."""
        return self.status in (Status.LOADED, Status.PARTIALLY_LOADED)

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


def merged(outcomes: Sequence[FileOutcome]) -> tuple[int, int]:
    return sum(each.merged[0] for each in outcomes), sum(each.merged[1] for each in outcomes)


def load_result(
    outcomes: Sequence[FileOutcome], loaded_before: int, notices: list[str], options: LoadOptions
) -> Result:
    rows = sum(outcome.rows_loaded for outcome in outcomes)
    counts = Counter(outcome.status for outcome in outcomes)
    files = counts[Status.LOADED] + counts[Status.PARTIALLY_LOADED]
    bad = sum(outcome.errors for outcome in outcomes if outcome.status is Status.PARTIALLY_LOADED)
    rest = {
        f"{counted(bad, 'bad row')} left out": bad,
        f"{counted(counts[Status.LOAD_FAILED], 'file')} failed": counts[Status.LOAD_FAILED],
        f"{counted(counts[Status.LOAD_SKIPPED], 'file')} skipped": counts[Status.LOAD_SKIPPED],
        f"{counted(loaded_before, 'file')} loaded before": loaded_before,
    }
    parts = [f"Loaded {counted(rows, 'row')} from {counted(files, 'file')}"]
    if options.merge_on and rows:
        inserted, updated = merged(outcomes)
        parts.append(
            f"{inserted:,} inserted, {updated:,} updated, {rows - inserted - updated:,} unchanged"
        )
    message = "; ".join(parts + [text for text, count in rest.items() if count]) + "."
    # Notes are repeated as notices, since the last column of a wide row is easily missed.
    said = [
        f"{outcome.file}: {note}"
        for outcome in outcomes
        for note in outcome.notes
        if note.lower() not in (outcome.warning or "").lower()
    ]
    if len(said) > _MAX_NOTICES:
        said[_MAX_NOTICES:] = [f"There are {len(said) - _MAX_NOTICES:,} more notes on files."]
    shown = [outcome for outcome in outcomes if outcome.errors or not options.return_failed_only]
    warnings = [RunWarning(each.subject, text) for each in outcomes if (text := _warning(each))]
    columns = _COLUMNS + _MERGE_COLUMNS * bool(options.merge_on)
    table = [[*_row(each), *each.merged][: len(columns)] for each in shown]
    return Result(columns, table, message, rows, [*notices, *said], warnings)


def _warning(outcome: FileOutcome) -> str | None:
    if not outcome.problems:
        return outcome.warning and f"{outcome.file}: {outcome.warning}"
    left_out = "The file was not loaded."
    if outcome.status is Status.PARTIALLY_LOADED:
        left_out = f"The file was loaded without {counted(outcome.errors, 'bad row')}."
    return f"{outcome.problems[0].within(outcome.file)} {left_out}"


def _row(outcome: FileOutcome) -> list[Any]:
    first = outcome.problems[0] if outcome.problems else None
    error = (first.text, first.line, first.column, first.value) if first else (None,) * 4
    counts = (outcome.rows_parsed, outcome.rows_loaded, outcome.error_limit, outcome.errors)
    return [outcome.file, outcome.status.value, *counts, *error, " ".join(outcome.notes) or None]


def errors_result(outcomes: Sequence[FileOutcome]) -> Result:
    rows = [
        [outcome.file, problem.line, problem.column, problem.value, problem.text]
        for outcome in outcomes
        for problem in outcome.problems
    ]
    errors = sum(outcome.errors for outcome in outcomes)
    message = f"Found {counted(errors, 'error')} in {counted(len(outcomes), 'file')}"
    message += f", and listed {len(rows):,}" if errors > len(rows) else ""
    notices = [f"{outcome.file}: {note}" for outcome in outcomes for note in outcome.notes]
    return Result(
        _ERROR_COLUMNS, rows, f"{message}. Nothing was loaded.", 0, notices[:_MAX_NOTICES]
    )
