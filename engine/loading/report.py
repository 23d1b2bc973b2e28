"""The result of a COPY INTO."""

from collections.abc import Sequence
from typing import Any

from engine.loading.outcome import FileOutcome, Status
from engine.model.results import Result, RunWarning
from engine.model.words import counted

_COLUMNS = (
    *("file", "status", "rows_parsed", "rows_loaded", "error_limit", "errors_seen"),
    *("first_error", "first_error_line", "first_error_column_name", "first_error_value", "note"),
)
_ERROR_COLUMNS = ("file", "line", "column_name", "value", "error")
_MAX_NOTICES = 20


def load_result(
    outcomes: Sequence[FileOutcome],
    loaded_before: int,
    notices: Sequence[str],
    *,
    failed_only: bool,
) -> Result:
    rows = sum(outcome.rows_loaded for outcome in outcomes)
    counts = {status: sum(outcome.status is status for outcome in outcomes) for status in Status}
    files = counts[Status.LOADED] + counts[Status.PARTIALLY_LOADED]
    bad = sum(outcome.errors for outcome in outcomes if outcome.status is Status.PARTIALLY_LOADED)
    rest = {
        f"{counted(bad, 'bad row')} left out": bad,
        f"{counted(counts[Status.LOAD_FAILED], 'file')} failed": counts[Status.LOAD_FAILED],
        f"{counted(counts[Status.LOAD_SKIPPED], 'file')} skipped": counts[Status.LOAD_SKIPPED],
        f"{counted(loaded_before, 'file')} loaded before": loaded_before,
    }
    parts = [f"Loaded {counted(rows, 'row')} from {counted(files, 'file')}"]
    message = "; ".join(parts + [text for text, count in rest.items() if count]) + "."
    # A row of the result is wide, and easily passed over.
    said = [
        f"{outcome.file}: {note}"
        for outcome in outcomes
        for note in outcome.notes
        if note.lower() not in (outcome.warning or "").lower()
    ]
    if len(said) > _MAX_NOTICES:
        said[_MAX_NOTICES:] = [f"There are {len(said) - _MAX_NOTICES:,} more notes on files."]
    shown = [outcome for outcome in outcomes if outcome.errors or not failed_only]
    warnings = [RunWarning(each.subject, text) for each in outcomes if (text := _warning(each))]
    return Result(_COLUMNS, list(map(_row, shown)), message, rows, [*notices, *said], warnings)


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
