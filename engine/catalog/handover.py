"""Pass what waits for a task, a schedule or an event on to its successor, or say what is lost.

The writes commit with the edit, so no crash comes between a rename and what goes with it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from engine.catalog.edit import Edit
from engine.catalog.event_sources import place_of, source_of
from engine.catalog.readers import reads_window, scope_of
from engine.config.config import Config
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError
from engine.model.events import EVENT, EventDef
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind
from engine.model.schedules import SCHEDULE, named_schedule_key, own_schedule_key
from engine.model.tasks import TASK, TaskDef
from engine.model.time import to_datetime
from engine.store.queries import events, objects, task_windows
from engine.store.store import Store
from watchers.changes import summarize

_KEYS: dict[ObjectKind[Any], Any] = {TASK: own_schedule_key, SCHEDULE: named_schedule_key}
T = TypeVar("T")

_TARGET = re.compile(r'\bINTO\s+([\w."`]+)', re.IGNORECASE)


class _Watched(NamedTuple):
    event: EventDef
    place: tuple[str, ...]


class _Binding(NamedTuple):
    schedule: str
    source: str
    event: Name


async def pass_on(edit: Edit, store: Store, old_config: Config) -> None:
    tasks = _renamed_tasks(edit)
    await _pass_windows(edit, store, tasks)
    _pass_scopes(edit, tasks)
    if edit.actor is None:
        old_config = await _with_former_default(edit, store, old_config)
    if edit.before.of(EVENT):
        await _pass_gaps(edit, store, tasks)
        await _pass_backlogs(edit, store, old_config, _renamed_schedules(edit, tasks))


async def _with_former_default(edit: Edit, store: Store, old_config: Config) -> Config:
    """At a start there is no older config, so the state keeps the default warehouse's name."""
    with suppress(HeadraceError):
        name = edit.config.warehouse(None).name
        edit.extra_writes.append(objects.set_meta("default_warehouse", name, if_changed=True))
    if former := await objects.meta(store, "default_warehouse"):
        service = replace(old_config.service, default_warehouse=former)
        return replace(old_config, service=service)
    return old_config


async def _pass_windows(edit: Edit, store: Store, renamed: Mapping[str, str]) -> None:
    before = edit.before.of(TASK)
    # With a start of its own, a task keeps its window when its flow gets another root.
    for key in before if edit.actor is None else edit.changed(TASK).keys() & before.keys():
        if reads_window(before[key].definition):
            edit.extra_writes.append(task_windows.take_from_flow(key, edit.forest.roots[key][0]))
    for key, entry in edit.changed(TASK).items():
        if key not in before or not reads_window(before[key].definition):
            continue
        if key in renamed:
            edit.extra_writes += task_windows.rename(key, renamed[key])
        elif entry and not reads_window(entry.definition):
            edit.extra_writes.append(task_windows.forget(key))
        elif not entry and (time := await _reached(store, key)):
            edit.notices.append(
                f'The window of task "{before[key].name}" had reached '
                f"{to_datetime(time, edit.config.service.timezone)}. A task with the same name "
                "goes on from there, and any other from the last success of its own flow."
            )


async def _reached(store: Store, task: str) -> int | None:
    return (await task_windows.read(store, {task: None})).get(task, (None, None))[1]


def _pass_scopes(edit: Edit, renamed: Mapping[str, str]) -> None:
    """A schedule whose CONFIG changes goes on from where it stood, unless another has the same."""
    tasks = edit.before.of(TASK)
    for key, entry in edit.changed(SCHEDULE).items():
        was = edit.before.of(SCHEDULE).get(key)
        if not (entry and was and (root := edit.get(TASK, entry.definition.flow))):
            continue
        old, new = (_scope(root, each) for each in (was, entry))
        if old == new:
            continue
        others: list[Entry[Any]] = [
            e for e in edit.all(SCHEDULE) if e.definition.flow.key == root.name.key
        ]
        others += [root] if root.definition.options.keys() & {"schedule", "event"} else []
        if all(_scope(root, each) != new for each in others if each is not entry):
            for task in edit.forest.reach([was.definition.flow.key]):
                if reads_window(tasks[task].definition):
                    edit.extra_writes.append(
                        task_windows.copy_scope(renamed.get(task, task), old, new)
                    )


def _scope(root: Entry[TaskDef], schedule: Entry[Any]) -> str:
    return scope_of(root.definition, schedule.definition.settings.config)


async def _pass_gaps(edit: Edit, store: Store, renamed: Mapping[str, str]) -> None:
    before = edit.before.of(TASK)
    dropped = {key for key, entry in edit.changed(TASK).items() if not entry and key in before}
    dropped -= renamed.keys()
    for old, new in renamed.items():
        edit.extra_writes += events.rename_task(old, new)
    for key in dropped and dropped & await events.tasks_with_gaps(store):
        missed = summarize(await events.missed_by(store, key))
        edit.notices.append(
            f'Task "{before[key].name}" had missed {missed}. Only a task with the same name '
            "will be given that."
        )


async def _pass_sources(edit: Edit, store: Store, old_config: Config) -> dict[str, str]:
    """Return the new source of each event that was renamed, or whose warehouse was, by its old."""
    if edit.actor and not edit.changed(EVENT):
        return {}
    old = _by_source(list(edit.before.of(EVENT).values()), old_config)
    new = _by_source(edit.all(EVENT), edit.config)
    gone = {source: each for source, each in old.items() if source not in new}
    come = {source: each for source, each in new.items() if source not in old}
    moved = _pair(
        gone,
        come,
        lambda each: (each.place, replace(each.event, name=Name(""))),
        lambda each: (each.place, each.event.kind, each.event.pattern),
    )
    tables = {source: each for source, each in gone.items() if each.event.table}
    moved |= _pair(
        {s: e for s, e in tables.items() if e.place[0] not in edit.config.warehouses},
        {s: e for s, e in come.items() if s not in moved.values()},
        lambda each: (each.event.name.key, each.place[1:]),
    )
    for source, successor in moved.items():
        edit.extra_writes += events.move_source(source, successor)
    for source in await events.sources_in_use(store) - new.keys() - moved.keys():
        subject = f'Event "{old[source].event.name}"' if source in old else "An event"
        lost = summarize(await events.waiting(store, source))
        edit.notices.append(
            f"{subject} no longer watches what it did. That discards {lost}, which no successful "
            "run had been given."
        )
    return moved


def _by_source(entries: list[Entry[EventDef]], config: Config) -> dict[str, _Watched]:
    found = {}
    for entry in entries:
        with suppress(HeadraceError):  # the config no longer has a default warehouse
            event = entry.definition
            found[source_of(entry, config)] = _Watched(event, place_of(event, config))
    return found


async def _pass_backlogs(
    edit: Edit, store: Store, old_config: Config, renamed: Mapping[str, str]
) -> None:
    moved = await _pass_sources(edit, store, old_config)
    old, new = _changed_bindings(edit, old_config)
    stored_as = {successor: source for source, successor in moved.items()}
    old = {each._replace(source=moved.get(each.source, each.source)) for each in old}
    leaving = {each[:2] for each in old} - {each[:2] for each in new}
    arriving = {each[:2] for each in new} - {each[:2] for each in old}
    for event in {each.event.key for each in old | new if each[:2] in leaving | arriving}:
        if (entry := edit.by_key(EVENT, event)) is None:
            continue
        source = source_of(entry, edit.config)
        stored = stored_as.get(source, source)
        heirs = {schedule for schedule, each in arriving if each == source}
        left = {schedule for schedule, each in leaving if each == source}
        for heir in heirs:
            edit.extra_writes += events.bind(source, heir)
        named = await events.heirs(store, stored)
        for schedule in sorted(left | (await events.holders(store, stored)).keys()):
            claimed = (schedule, *(() if schedule in left else named.get(schedule, ())))
            if schedule == events.NOBODY or any(_binds(edit, each, event) for each in claimed):
                continue
            successors = heirs & {renamed.get(schedule)} or heirs - set(renamed.values())
            edit.extra_writes += [events.name_heir(source, schedule, h) for h in successors]
            changes = await events.waiting(store, stored, schedule)
            if changes and (successors or schedule in left):
                fate = "That waits for the next schedule to bind the event."
                if successors:
                    fate = f"That goes to {', '.join(map(label, sorted(successors)))}."
                edit.notices.append(
                    f'Event "{entry.name}" has {summarize(changes)} that {label(schedule)} '
                    f"has not dealt with. {fate}"
                )


def label(schedule: str) -> str:
    """Name a schedule, which may no longer exist, by its key."""
    kind, _, key = schedule.partition(":")
    return f'{kind} "{key}"'


def _changed_bindings(edit: Edit, old_config: Config) -> tuple[set[_Binding], set[_Binding]]:
    old, new = set(), set()
    for kind, schedule_key in _KEYS.items():
        for key, entry in edit.changed(kind).items():
            if was := edit.before.of(EVENT).get(_event_of(edit.before.of(kind).get(key))):
                with suppress(HeadraceError):
                    old.add(_Binding(schedule_key(key), source_of(was, old_config), was.name))
            if now := edit.by_key(EVENT, _event_of(entry)):
                new.add(_Binding(schedule_key(key), source_of(now, edit.config), now.name))
    return old, new


def _binds(edit: Edit, schedule: str, event: str) -> bool:
    key = schedule.partition(":")[2]
    return any(
        schedule == schedule_key(key) and _event_of(edit.by_key(kind, key)) == event
        for kind, schedule_key in _KEYS.items()
    )


def _event_of(entry: Entry[Any] | None) -> str:
    named = entry and entry.definition.settings.event
    return parse_name(named).key if named else ""


def _pair(
    gone: Mapping[str, T], come: Mapping[str, T], *traits: Callable[[T], Hashable]
) -> dict[str, str]:
    """Match keys by each trait in turn, where just one on either side has its value."""
    pairs: dict[str, str] = {}
    for trait in traits:
        alike: defaultdict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for key in gone.keys() - pairs.keys():
            alike[trait(gone[key])][0].append(key)
        for key in come.keys() - pairs.values():
            alike[trait(come[key])][1].append(key)
        pairs |= {old[0]: new[0] for old, new in alike.values() if len(old) == len(new) == 1}
    return pairs


def _renamed_tasks(edit: Edit) -> dict[str, str]:
    """Return each new key by the old."""
    return _pair(
        *_gone_and_come(edit, TASK),
        lambda task: (task.body, task.condition, repr(sorted(task.options.items()))),
        lambda task: task.body,
        _window_targets,
    )


def _window_targets(task: TaskDef) -> Hashable:
    """A task that fills the same tables by a window is the same task, whatever else changed."""
    targets = frozenset(map(str.casefold, _TARGET.findall(task.body)))
    return targets if targets and reads_window(task) else task.name.key


def _renamed_schedules(edit: Edit, tasks: Mapping[str, str]) -> dict[str, str]:
    """As `_renamed_tasks`, for named schedules and for the roots' own."""
    named = _pair(
        *_gone_and_come(edit, SCHEDULE),
        lambda each: (tasks.get(each.flow.key, each.flow.key), repr(sorted(each.options.items()))),
        lambda each: tasks.get(each.flow.key, each.flow.key),
    )
    return {
        **{own_schedule_key(old): own_schedule_key(new) for old, new in tasks.items()},
        **{named_schedule_key(old): named_schedule_key(new) for old, new in named.items()},
    }


def _gone_and_come(edit: Edit, kind: ObjectKind[D]) -> tuple[dict[str, D], dict[str, D]]:
    before, changed = edit.before.of(kind), edit.changed(kind)
    return (
        {key: before[key].definition for key, e in changed.items() if not e and key in before},
        {key: e.definition for key, e in changed.items() if e and key not in before},
    )
