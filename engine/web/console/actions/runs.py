"""The buttons that start, repair, continue and cancel runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine.commands.runs.backfills import backfill_zone, timed_schedule
from engine.commands.runs.history import require_run
from engine.model.results import Result
from engine.runs.cancelling import cancelled_with, foresee
from engine.web.console.actions.action import Action, saying, target
from engine.web.console.language import _, later
from engine.web.console.runs.flows import outer_of
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit
from triggers.cron import zone_name


def _execute(visit: Visit) -> Draft:
    kind, name = target(visit)
    draft = Draft(f"EXECUTE {kind} {{}}", name)
    config = visit.form["config"]
    return draft.add("USING CONFIG = {}", config, field="config") if config else draft


def _backfill(visit: Visit) -> Draft:
    form = visit.form
    draft = _execute(visit).add("BACKFILL FROM {}", form.required("from"), field="from")
    draft.add("TO {}", form.required("to"), field="to")
    return draft.add("CONCURRENCY = {}", form["concurrency"] or 1, field="concurrency")


async def _backfill_facts(visit: Visit) -> Mapping[str, Any]:
    kind, name = target(visit)
    _schedule, timing = timed_schedule(name, kind == "SCHEDULE", visit.session)
    return {"zone": zone_name(backfill_zone(timing, visit.session))}


def _continue(visit: Visit) -> Draft:
    """The button names the instances that its page showed as paused, and passes no others."""
    paused = visit.form.required("at").split()
    places = ", ".join("{}" for _instance in paused)
    return Draft(f"ALTER RUN {{}} CONTINUE AT {places}", visit.form["run"], *paused)


def _cancel(visit: Visit) -> Draft:
    """Only the button that says so stops a finalizer."""
    keeping = "" if visit.form["stop_finalizer"] else " KEEP FINALIZER"
    return Draft(f"ALTER RUN {{}} CANCEL{keeping}", visit.form["run"])


async def _cancel_effects(visit: Visit) -> Mapping[str, Any]:
    runner, run = visit.session.runner, await require_run(visit.form["run"], visit.session)
    drivers = cancelled_with(runner, run)
    return {
        "run": run,
        "unfinished": len(drivers),
        "has_begun": any(driver.run.version for driver in drivers),
        "cancelled_by": next((d.cancelled_by for d in drivers if d.run.id == run.id), None),
        "nested": len(runner.with_nested([run.id])[run.id][1:]),
        "outer": await outer_of(visit, run),
        "reached": await foresee(runner, run, keep_finalizer=not visit.form["stop_finalizer"]),
    }


def _after_cancel(visit: Visit, result: Result) -> Sequence[str]:
    match result.rows[0][result.columns.index("status")]:
        case "CANCELLED":
            return [_("The run is cancelled.")]
        case "SUCCEEDED" | "FAILED" | "SKIPPED":
            return [_("The run has ended, and none of its tasks was cancelled.")]
    return [_("The run is being cancelled. It ends once its cleanup has run.")]


def _on_run(words: str) -> Callable[[Visit], Draft]:
    def draft(visit: Visit) -> Draft:
        task = [target(visit)[1]] if "{}" in words else []
        found = Draft(f"ALTER RUN {{}} {words}", visit.form["run"], *task)
        comment = visit.form["comment"]
        return found.add("COMMENT {}", comment, field="comment") if comment else found

    return draft


ACTIONS = {
    "run": Action(_execute),
    "run_with": Action(_execute, dialog="runs"),
    "backfill": Action(
        _backfill, saying(later("The backfill of “{name}” is queued.")), "runs", _backfill_facts
    ),
    "resume": Action(_on_run("RETRY")),
    "redo": Action(_on_run("REDO {}"), dialog="runs"),
    "force": Action(_on_run("FORCE SUCCESS {}"), dialog="runs"),
    "cancel": Action(_cancel, _after_cancel, "runs", _cancel_effects),
    "continue": Action(_continue, saying(later("The run goes on."))),
}
