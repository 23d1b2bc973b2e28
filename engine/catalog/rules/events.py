"""What a new, changed or dropped event must satisfy."""

from typing import Any

from engine.catalog.edit import Edit
from engine.config.watched import names_a_stage, stage_at
from engine.language.syntax.cursor import parse_name
from engine.model.errors import BadDefinition, HeadraceError
from engine.model.events import EVENT, EventDef, EventKind
from engine.model.objects import Entry, ObjectKind
from engine.model.schedules import SCHEDULE
from engine.model.tasks import TASK


def check_events(edit: Edit) -> None:
    for key, entry in edit.changed(EVENT).items():
        old = edit.before.of(EVENT).get(key)
        try:
            if entry is None:
                _check_unbound(edit, key)
            elif edit.actor is None or old is None or old.definition != entry.definition:
                _check_target(edit, entry)
        except HeadraceError as error:
            name = (entry or edit.before.of(EVENT)[key]).name
            message = f'event "{name}": {error.message}'
            raise BadDefinition(message, (EVENT.name, key), *error.near) from None


def _check_target(edit: Edit, entry: Entry[EventDef]) -> None:
    event = entry.definition
    if not event.table:
        if names_a_stage(event.path):
            if not stage_at(edit.config, event.path)[1] and event.kind is EventKind.FILE:
                raise HeadraceError("its path names no file. To watch a stage, use a folder event.")
        elif not entry.from_config:
            edit.config.check_folder(event.path)
        return
    try:
        edit.config.warehouse(event.warehouse)
    except HeadraceError as error:
        raise HeadraceError(error.message, near=["WAREHOUSE", *error.near]) from None


def _check_unbound(edit: Edit, key: str) -> None:
    kinds: list[ObjectKind[Any]] = [TASK, SCHEDULE]
    for kind in kinds:
        for entry in edit.all(kind):
            named = entry.definition.settings.event
            if named and parse_name(named).key == key:
                unset = f"ALTER {kind.name.upper()} {entry.name} UNSET EVENT"
                fix = "take it out of the config" if entry.from_config else f"run {unset}"
                raise HeadraceError(
                    f'it cannot be dropped while it starts {kind.name} "{entry.name}". First {fix}.'
                )
