"""Tell whoever changes a task that a run which has begun will not see the change."""

from collections.abc import Iterator

from engine.catalog.edit import Edit
from engine.catalog.flow import Member
from engine.model.objects import Entry
from engine.model.tasks import TASK, TaskDef
from engine.runs.runner import Runner


def pinning_notices(edit: Edit, runner: Runner) -> Iterator[str]:
    """Yield one for each flow that the edit changes, and that has a run under way."""
    tasks, roots = edit.before.of(TASK), dict[str, None]()
    for key, new in edit.changed(TASK).items():
        if _behaviour(new) != _behaviour(tasks.get(key)):
            above = [link.key for link in new.definition.links] if new else []
            for each in (key, *above):
                roots |= dict.fromkeys(edit.forest.roots.get(each, ()))
    for root in roots:
        if runner.flow_queue(root).started and edit.visible(TASK.name, tasks[root]):
            yield (
                f'A run of "{tasks[root].name}" has already begun, and keeps the earlier '
                "definitions. To use the new ones there, cancel that run and resume it."
            )


def _behaviour(entry: Entry[TaskDef] | None) -> object:
    return entry and Member.of(entry).behaviour
