"""CREATE, ALTER and DROP TASK."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from engine.catalog.access import on_task
from engine.catalog.dropping import drop_task, redefine_task, without_links
from engine.catalog.edit import Edit
from engine.commands.handler import Handler, missing
from engine.commands.objects import dropping
from engine.commands.sessions.session import Session
from engine.commands.tasks import needs as task_needs
from engine.commands.tasks.name_reuse import take_name
from engine.commands.tasks.notices import definition_notices
from engine.language.compatibility import PERIODIC_TASK_FLAG
from engine.language.options.tasks import inert_notices, merge_options
from engine.language.statements.tasks import (
    AlterTask,
    CloneTask,
    CreateTask,
    DropTask,
    SetBreakpoint,
    SwitchTask,
)
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.incidents import IncidentKind
from engine.model.names import Name
from engine.model.results import Result
from engine.model.tasks import TASK, TaskDef
from engine.model.users import Grant, Privilege


def holding(privilege: Privilege) -> Callable[[Any, Session], Iterable[Grant]]:
    """The need of a statement that names one task."""

    def needs(statement: Any, session: Session) -> Iterable[Grant]:
        spared = task_needs.is_spared(TASK, statement, session)
        return [] if spared else [on_task(privilege, statement.name)]

    return needs


async def _create(statement: CreateTask, session: Session) -> Result:
    _require_flag(session)
    task, compatibility = statement.definition, session.env.config.service.compatibility
    async with session.edit() as edit:
        old = edit.get(TASK, task.name)
        if old is None:
            take_name(edit, task.name, session)
        message = edit.create(TASK, task, statement.mode, active=compatibility.starts_active)
        if old and statement.mode is OnExisting.KEEP:
            return Result(message=message)
        if old is None and not compatibility.starts_active:
            edit.notices.append(f"It is SUSPENDED until: ALTER TASK {task.name} RESUME")
        elif old and (statement.mode is OnExisting.REPLACE or old.definition != task):
            _after_altering(edit, task.name)
    notices = [*edit.notices, *inert_notices(task.options), *definition_notices(task, session)]
    return Result(message=message, notices=notices)


async def _clone(statement: CloneTask, session: Session) -> Result:
    original = session.require(TASK, statement.original).definition
    return await _create(
        CreateTask(statement.mode, replace(original, name=statement.name)), session
    )


async def _alter(statement: AlterTask, session: Session) -> Result:
    async with session.edit() as edit:
        if statement.if_exists and not edit.get(TASK, statement.name):
            return missing("task", statement.name)
        old = edit.require(TASK, statement.name).definition
        task = _altered(old, statement, session.env.config.service.project)
        redefine_task(edit, task)
        _after_altering(edit, task.name)
    notices = [*edit.notices, *inert_notices(statement.options)]
    if statement.body or statement.condition:
        notices += definition_notices(task, session)
    return Result(message=f'Task "{task.name}" altered.', notices=notices)


def _altered(task: TaskDef, change: AlterTask, project: str) -> TaskDef:
    for parent in change.remove_after:
        if parent.key not in {each.key for each in task.after}:
            message = f'task "{task.name}" does not run AFTER "{parent}".'
            raise HeadraceError(message, near=["AFTER", parent.name])
    task = without_links(task, {parent.key for parent in change.remove_after})
    after = {parent.key: parent for parent in (*change.add_after, *task.after)}
    order = dict.fromkeys(parent.key for parent in (*task.after, *change.add_after))
    kept = {name: value for name, value in task.options.items() if name not in change.unset}
    options = merge_options(kept, change.options)
    tags = {**kept.get("tag", {}), **change.options.get("tag", {})}
    options["tag"] = {key: value for key, value in tags.items() if f"tag.{key}" not in change.unset}
    if not options["tag"]:
        del options["tag"]
    finalize = None if "finalize" in change.unset else task.finalize
    if "finalize" in options:
        finalize = parse_name(options.pop("finalize"), project)
    return replace(
        task,
        body=change.body or task.body,
        after=tuple(after[key] for key in order),
        finalize=finalize,
        condition=None if "when" in change.unset else change.condition or task.condition,
        options=options,
    )


def _after_altering(edit: Edit, name: Name) -> None:
    if edit.config.service.compatibility.altering_suspends and edit.require(TASK, name).active:
        edit.switch(TASK, name, False, "DEFINITION_CHANGED")
        edit.notices.append(f"The change has suspended it. To go on: ALTER TASK {name} RESUME")


async def _switch(statement: SwitchTask, session: Session) -> Result:
    async with session.edit() as edit:
        if statement.if_exists and not edit.get(TASK, statement.name):
            return missing("task", statement.name)
        entry = edit.require(TASK, statement.name)
        keys = [entry.name.key]
        for key in edit.forest.reach(keys) if statement.with_dependents else keys:
            edit.switch(
                TASK, session.catalog.of(TASK)[key].name, statement.active, "USER_SUSPENDED"
            )
        if statement.active and entry.marks.get("suspended_reason") == "SUSPENDED_DUE_TO_ERRORS":
            cleared = session.parts.notifier.cleared
            edit.afterwards.append(partial(cleared, IncidentKind.TASK_SUSPENDED, str(entry.name)))
    if statement.with_dependents:
        message = f'Task "{entry.name}" and all that depends on it are ACTIVE.'
        return Result(["system$task_dependents_enable"], [[message]])
    return Result(
        message=f'Task "{entry.name}" is {"ACTIVE" if statement.active else "SUSPENDED"}.',
        notices=edit.notices,
    )


async def _breakpoint(statement: SetBreakpoint, session: Session) -> Result:
    async with session.edit() as edit:
        if statement.if_exists and not edit.get(TASK, statement.name):
            return missing("task", statement.name)
        edit.mark(TASK, statement.name, breakpoint=statement.on or None)
    return Result(
        message=f'Runs {"now" if statement.on else "no longer"} pause before "{statement.name}".'
    )


async def _drop(statement: DropTask, session: Session) -> Result:
    _require_flag(session)
    return await dropping(TASK, drop_task)(statement, session)


def _require_flag(session: Session) -> None:
    compatibility = session.env.config.service.compatibility
    if compatibility.needs_flag and session.flags.get(PERIODIC_TASK_FLAG, "").lower() != "true":
        raise HeadraceError(
            f"in the {compatibility.name} dialect, CREATE and DROP TASK need this first: "
            f"SET {PERIODIC_TASK_FLAG}=true;"
        )


HANDLERS = [
    Handler(CreateTask, _create, task_needs.to_create, audited=True),
    Handler(CloneTask, _clone, task_needs.to_clone, audited=True),
    Handler(AlterTask, _alter, task_needs.to_alter, audited=True),
    Handler(SwitchTask, _switch, task_needs.to_switch, audited=True),
    Handler(SetBreakpoint, _breakpoint, holding(Privilege.OPERATE), audited=True),
    Handler(DropTask, _drop, holding(Privilege.OWNERSHIP), audited=True),
]
