"""Make the catalog hold what the config declares."""

from dataclasses import replace

from engine.catalog.declared.removed import REMOVED, forget_old, remember, restore
from engine.catalog.dropping import drop_task
from engine.catalog.edit import Edit
from engine.config.load import SECTIONS
from engine.language.syntax.statement import OnExisting
from engine.model.objects import ADMIN
from engine.model.tasks import TASK
from engine.store.queries import audit
from engine.store.queries.objects import adapter


def declare(edit: Edit) -> None:
    """What the file declares starts ACTIVE in every dialect, and then keeps its status."""
    forget_old(edit)
    for declared in edit.config.objects.values():
        kind, definition = declared.kind, declared.definition
        old = edit.get(kind, definition.name)
        if old and not old.from_config:
            edit.notices.append(
                f'The config takes over {kind.name} "{old.name}", which a statement had created. '
                "The audit log keeps its old definition."
            )
            was = adapter(kind.type).dump_json(old.definition).decode()
            edit.extra_writes.append(
                audit.record(edit.now, "config", f"TAKE OVER {kind.name.upper()}", was)
            )
            edit.put(kind, replace(old, from_config=True, owner=ADMIN))
        edit.create(kind, definition, OnExisting.REPLACE)
        edit.put(kind, edit.require(kind, definition.name))  # unchanged, it is still checked
    for declared in edit.config.objects.values():
        restore(edit, declared.kind, declared.definition.name)

    for kind in (section.kind for section in SECTIONS):
        for key, entry in edit.before.of(kind).items():
            if entry.from_config and (kind.name, key) not in edit.config.objects:
                remember(edit, kind, entry)
                if kind is TASK:
                    drop_task(edit, entry.name)
                else:
                    edit.drop(kind, entry.name)
    for (kind, key), after in edit.changes.items():
        before = edit.before.of(kind).get(key)
        if after != before and kind is not REMOVED:
            verb = "DROP" if after is None else "ALTER" if before else "CREATE"
            shown = adapter(kind.type).dump_json(after.definition).decode() if after else key
            edit.extra_writes.append(
                audit.record(edit.now, "config", f"{verb} {kind.name.upper()}", shown)
            )
