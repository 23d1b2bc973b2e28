"""Tell what a deletion would do before it is done, by preparing it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from engine.catalog.catalog import Catalog
from engine.catalog.edit import Edit
from engine.commands.tasks.needs import can_run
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
