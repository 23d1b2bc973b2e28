"""What the console calls the engine's fixed words."""

from engine.web.console.language import _, later

LABELS = {
    "SCHEDULED": later("Queued"),
    "EXECUTING": later("Running"),
    "PAUSED": later("Paused"),
    "SUCCEEDED": later("Succeeded"),
    "WARNED": later("With warnings"),
    "FORCED": later("Forced"),
    "RETRYING": later("Waiting to retry"),
    "CANCELLING": later("Cancelling"),
    "FAILED": later("Failed"),
    "SKIPPED": later("Skipped"),
    "CANCELLED": later("Cancelled"),
    "WAITING": later("Waiting"),
    "NOT_RUN": later("Did not run"),
    "ACTIVE": later("Enabled"),
    "SUSPENDED": later("Disabled"),
    "PENDING": later("Pending"),
    "DELIVERED": later("Delivered"),
    "SCHEDULE": later("Scheduled"),
    "EVENT": later("Event"),
    "STREAM": later("Stream"),
    "MANUAL": later("Manual"),
    "BACKFILL": later("Backfill"),
    "TASK": later("By a task"),
    "FLOW": later("Nested flow"),
    "RESUME": later("Resume"),
    "REDO": later("Redo"),
    "FORCE_SUCCESS": later("Force success"),
    "OWN": later("Task's own"),
    "NAMED": later("Named"),
    "SQL": later("SQL"),
    "LOAD": later("File load"),
    "FINALIZER": later("Finalizer"),
    "FOLDER": later("Folder"),
    "FILE": later("File"),
    "TABLE": later("Table"),
}


def outcome(status: str, warnings: int) -> str:
    """The status to show: a success that left work undone must not look like any other."""
    return "WARNED" if status == "SUCCEEDED" and warnings else status


def attempt_outcome(status: str, forced_by: str | None, due_time: int | None, now: int) -> str:
    """Tell a forced success from a real one, and the wait for a retry from that for a slot."""
    if forced_by:
        return "FORCED"
    return "RETRYING" if status == "SCHEDULED" and due_time and due_time > now else status


def label(word: object) -> str:
    """A word with no label is shown as it is."""
    text = str(word or "")
    return _(LABELS[text.upper()]) if text.upper() in LABELS else text
