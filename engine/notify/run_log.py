"""A run's log as a file to attach to a mail."""

from collections.abc import Iterator
from datetime import tzinfo

from engine.model.runs import Attempt, Status
from engine.model.time import MILLISECOND, to_datetime
from engine.notify.reports import Redact
from engine.store.queries.runs import attempts_failed_first
from engine.store.store import Store
from sinks.message import Attachment

MAX_ATTEMPTS = 200
MAX_CHARACTERS = 1_000_000

_CUT = "The log is cut here. SHOW LOG FOR an attempt's id gives the rest."


async def run_log(store: Store, run_id: str, zone: tzinfo, redact: Redact) -> Attachment | None:
    """Failed attempts come first, so that a log which is cut still has them."""
    attempts = await attempts_failed_first(store, run_id, MAX_ATTEMPTS + 1)
    if not attempts:
        return None
    parts: list[str] = []
    room = MAX_CHARACTERS
    for attempt in attempts[:MAX_ATTEMPTS]:
        text = redact("\n".join(_lines(attempt, zone)))
        parts.append(text[:room])
        if (room := room - len(text)) < 0:
            break
    if room < 0 or len(attempts) > MAX_ATTEMPTS:
        parts.append(_CUT)
    return Attachment(f"run-{run_id}.log", "\n\n".join(parts) + "\n")


def _lines(attempt: Attempt, zone: tzinfo) -> Iterator[str]:
    yield f"== {attempt.task}, attempt {attempt.attempt} ({attempt.id}): {attempt.status}"
    for entry in attempt.log:
        start = to_datetime(entry["start"], zone).isoformat(" ", "milliseconds")
        rows = f", {entry['rows']} rows" if "rows" in entry else ""
        rows += ", rolled back" if entry.get("rolled_back") else ""
        yield f"-- {start}, {entry.get('duration', 0) / MILLISECOND:.1f} ms{rows}"
        yield entry["sql"]
        yield from (f"NOTICE: {notice}" for notice in entry.get("notices", ()))
        yield from (f"WARNING: {warning}" for warning in entry.get("warnings", ()))
    if attempt.message:
        yield f"ERROR: {attempt.message}" if attempt.status is Status.FAILED else attempt.message
