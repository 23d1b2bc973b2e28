"""The buttons that enable, disable and delete objects, and set breakpoints."""

from collections.abc import Callable

from engine.model.results import Result
from engine.web.console.actions.action import Action, named, saying, target, title
from engine.web.console.actions.effects import effects
from engine.web.console.language import _, later
from engine.web.console.runs.flows import entry_of
from engine.web.console.statements import Draft, switch
from engine.web.console.visit import Visit


def _on_target(words: str) -> Callable[[Visit], Draft]:
    def draft(visit: Visit) -> Draft:
        kind, name = target(visit)
        return Draft(words.replace("KIND", kind), name)

    return draft


def _deleting(draft: Callable[[Visit], Draft], then: str | None = None) -> Action:
    return Action(draft, saying(later("“{name}” is deleted.")), "objects", effects(draft), then)


def _disabled(visit: Visit, result: Result) -> list[str]:
    """A root's switch also stops its flow's other schedules, though their own switches are on."""
    kind, name = target(visit)
    schedules = visit.catalog.schedules_of(name.key) if kind == "TASK" else ()
    others = [each.title for each in schedules if not each.is_own and entry_of(visit, each).active]
    extra_writes = _("These schedules of its flow stop too: {names}", names=_(", ").join(others))
    return [_("“{name}” is disabled.", name=title(visit)), *([extra_writes] if others else [])]


ACTIONS = {
    "enable": Action(
        lambda visit: switch(*target(visit), True), saying(later("“{name}” is enabled."))
    ),
    "disable": Action(lambda visit: switch(*target(visit), False), _disabled),
    "set_breakpoint": Action(
        _on_target("ALTER TASK {} SET BREAKPOINT"), saying(later("Runs now pause before “{name}”."))
    ),
    "clear_breakpoint": Action(
        _on_target("ALTER TASK {} UNSET BREAKPOINT"),
        saying(later("Runs no longer pause before “{name}”.")),
    ),
    "drop_task": _deleting(_on_target("DROP TASK {}"), "/tasks"),
    "drop": _deleting(_on_target("DROP KIND {}")),
    "drop_user": _deleting(named("DROP USER {}")),
    "drop_role": _deleting(named("DROP ROLE {}")),
}
