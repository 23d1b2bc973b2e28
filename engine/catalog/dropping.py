"""What goes with a task that is dropped."""

from collections.abc import Collection
from dataclasses import replace

from engine.catalog.edit import Edit
from engine.catalog.owners import remember_owner
from engine.model.names import Name
from engine.model.schedules import SCHEDULE
from engine.model.tasks import TASK, TaskDef


def drop_task(edit: Edit, name: Name) -> None:
    """Drop a task and its schedules. Its children are not linked to its parents."""
    remember_owner(edit, name)
    edit.drop(TASK, name)
    for key in edit.forest.below(name.key):
        child = edit.by_key(TASK, key)
        # A child that the config declares can be changed only there.
        if child and not child.from_config:
            redefine_task(edit, without_links(child.definition, {name.key}))
    for schedule in edit.all(SCHEDULE):
        if schedule.definition.flow.key == name.key and not schedule.from_config:
            edit.drop(SCHEDULE, schedule.name)
            edit.notices.append(f'Its schedule "{schedule.name}" is dropped with it.')


def without_links(task: TaskDef, keys: Collection[str]) -> TaskDef:
    after = tuple(parent for parent in task.after if parent.key not in keys)
    finalize = None if task.finalize and task.finalize.key in keys else task.finalize
    return replace(task, after=after, finalize=finalize)


def redefine_task(edit: Edit, task: TaskDef) -> None:
    """Change a task's links. One that loses them all must not start running by itself."""
    was_root = edit.require(TASK, task.name).definition.is_root
    edit.redefine(TASK, task)
    if task.is_root and not was_root:
        edit.switch(TASK, task.name, False, "CHILD_BECAME_ROOT")
        seen = edit.visible(TASK.name, edit.require(TASK, task.name))
        subject = f'Task "{task.name}"' if seen else "Another task"
        edit.notices.append(f"{subject} has no predecessor left, and is suspended.")
