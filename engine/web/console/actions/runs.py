"""The buttons that start, repair, continue and cancel runs."""

from collections.abc import Callable

from engine.web.console.actions.action import Action, saying, target
from engine.web.console.language import later
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit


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
    "backfill": Action(_backfill, saying(later("The backfill of “{name}” is queued.")), "runs"),
    "resume": Action(_on_run("RETRY")),
    "redo": Action(_on_run("REDO {}"), dialog="runs"),
    "force": Action(_on_run("FORCE SUCCESS {}"), dialog="runs"),
    "cancel": Action(_on_run("CANCEL"), saying(later("The run is cancelled.")), "runs"),
    "continue": Action(_on_run("CONTINUE"), saying(later("The run goes on."))),
}
