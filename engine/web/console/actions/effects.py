"""Tell what a deletion would do before it is done, by preparing it."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from engine.catalog.edit import Edit
from engine.model.errors import HeadraceError
from engine.model.objects import Entry, ObjectKind
from engine.model.tasks import TASK
from engine.model.users import ROLE, TOKEN, USER
from engine.web.console.language import _
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit


def effects(draft: Callable[[Visit], Draft]) -> Callable[[Visit], Awaitable[dict[str, Any]]]:
    """If the statement would be refused, its dialog says that instead."""

    async def facts(visit: Visit) -> dict[str, Any]:
        try:
            prepared = await visit.prepare([draft(visit)])
        except HeadraceError as error:
            visit.form.fail(error)
            return {"effects": []}
        return {"effects": [*prepared.notices, *_unannounced(prepared.plan.edit)]}

    return facts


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
