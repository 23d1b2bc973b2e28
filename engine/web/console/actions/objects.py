"""The buttons that enable, disable and delete objects, and set breakpoints."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from engine.catalog.catalog import Catalog
from engine.catalog.edit import Edit
from engine.commands.tasks.needs import can_run
from engine.model.errors import HeadraceError
from engine.model.objects import Entry, ObjectKind
from engine.model.results import Result
from engine.model.tasks import TASK
from engine.model.users import ROLE, TOKEN, USER
from engine.web.console.actions.action import Action, named, saying, target, title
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
    stopping = _("These schedules of its flow stop too: {names}", names=_(", ").join(others))
    return [_("“{name}” is disabled.", name=title(visit)), *([stopping] if others else [])]


def effects(draft: Callable[[Visit], Draft]) -> Callable[[Visit], Awaitable[dict[str, Any]]]:
    """List what a statement would change, by preparing it, or else why it would be refused."""

    async def facts(visit: Visit) -> dict[str, Any]:
        try:
            prepared = await visit.prepare([draft(visit)])
        except HeadraceError as error:
            visit.form.fail(error)
            return {"effects": []}
        broken = await _broken(visit, prepared.after)
        return {"effects": [*broken, *prepared.notices, *_unannounced(prepared.plan.edit)]}

    return facts


async def _broken(visit: Visit, after: Catalog) -> list[str]:
    """Name the tasks that could no longer run. Those that lose their owner have a notice."""
    found = []
    for key, entry in after.of(TASK).items():
        old = visit.catalog.of(TASK).get(key)
        fails = old and old.owner == entry.owner and not can_run(after, entry)
        if old and fails and can_run(visit.catalog, old):
            named = _("Task “{name}” will fail.", name=entry.name)
            found.append(named if visit.may("MONITOR", key) else _("Another task will fail."))
        await asyncio.sleep(0)  # thousands of tasks must not hold the scheduler up
    return found


def _unannounced(edit: Edit) -> Iterator[str]:
    """Yield what else changes, of which the statement itself gives no notice."""
    for (kind, key), new in edit.changes.items():
        old = edit.before.of(kind).get(key)
        if old and edit.visible(kind.name, old) and (effect := _effect(kind, old, new)):
            yield effect


def _effect(kind: ObjectKind[Any], old: Entry[Any], new: Entry[Any] | None) -> str | None:
    name = old.name
    if new is None:
        return _("The token {name} is revoked.", name=name) if kind is TOKEN else None
    if kind is TASK and new.definition.links and new.definition.links != old.definition.links:
        return _("Task “{name}” no longer waits for it.", name=name)
    if kind is USER:
        return _("User “{name}” loses it.", name=name.name)
    if kind is ROLE and len(old.definition.grants) > len(new.definition.grants):
        return _("Role “{name}” loses a grant.", name=name.name)
    if kind is not TASK and new.owner != old.owner:
        return _("“{name}” is left with no owner.", name=name)
    return None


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
