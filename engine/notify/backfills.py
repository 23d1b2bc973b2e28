"""Sum a backfill up once its last run has ended."""

from collections import Counter

from engine.model.notifications import Alert
from engine.model.runs import Status
from engine.notify import policy, reports
from engine.runs.environment import Environment
from engine.store.queries import alerts
from engine.store.queries.runs import find_run

_MOST_INSTANTS = 50


async def summary(
    env: Environment, backfill: str, now: int, redact: reports.Redact
) -> reports.Report | None:
    """An instant that failed, and has been repaired meanwhile, counts as a success."""
    rows = await alerts.backfill_runs(env.store, backfill)
    counts = Counter(
        Status.SUCCEEDED if row["status"] == Status.FAILED and not row["failing"] else row["status"]
        for row in rows
    )
    failed = [row for row in rows if row["status"] == Status.FAILED and row["failing"]]
    first = await find_run(env.store, (failed or rows)[0]["id"]) if rows else None
    if first is None:
        return None
    status = next((s for s in (Status.FAILED, Status.CANCELLED) if counts[s]), Status.SUCCEEDED)
    data = {
        "flow": first.flow,
        "schedule": first.title,
        "backfill_id": backfill,
        "run_id": first.id,
        "error": reports.error_text(first.message or "", redact) if failed else None,
        "first_time": reports.iso(rows[0]["scheduled_time"]),
        "last_time": reports.iso(rows[-1]["scheduled_time"]),
        **{each.lower(): counts[each] for each in Status if each.is_final},
        "failed_times": [reports.iso(row["scheduled_time"]) for row in failed[:_MOST_INSTANTS]],
    }
    alert = Alert(f"backfill.{status.lower()}", now, first.flow, data, first.flow_key)
    audiences = policy.for_run(env, first, status)
    return reports.Report(alert, None, audiences=audiences)
