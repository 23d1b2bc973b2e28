"""What a new or changed task or schedule must satisfy, apart from the shape of its flow."""

from collections.abc import Callable, Mapping
from typing import Any

from engine.catalog.edit import Edit
from engine.catalog.rules.events import check_events
from engine.catalog.schedules import sinks_named
from engine.language.body import parse_body
from engine.language.body_rules import refuse_our_statements
from engine.language.conditions.reader import parse_condition
from engine.language.options.tasks import ROOT_OPTIONS
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.timing import parse_timing
from engine.model.errors import BadDefinition, HeadraceError
from engine.model.events import EVENT
from engine.model.names import Name
from engine.model.objects import ObjectKind
from engine.model.options import Settings
from engine.model.schedules import SCHEDULE
from engine.model.streams import STREAM
from engine.model.tasks import TASK, TaskDef
from engine.model.users import USER
from sinks.registry import reaches
from triggers.interval import Interval


def check_definitions(edit: Edit) -> None:
    """A reload checks all that the file declares, since the rest of the file may have changed."""
    check_events(edit)
    kinds: list[ObjectKind[Any]] = [TASK, SCHEDULE]
    for kind in kinds:
        for key, entry in edit.changed(kind).items():
            old = edit.before.of(kind).get(key)
            if entry is None or (edit.actor and old and old.definition == entry.definition):
                continue
            try:
                check_schedule(
                    edit, entry.definition.options, old.definition.options if old else {}
                )
                if kind is TASK:
                    _check_task(edit, entry.definition, old.definition if old else None)
            except HeadraceError as error:
                message = f'{kind.name} "{entry.name}": {error.message}'
                raise BadDefinition(message, (kind.name, key), *error.near) from None


def _check_task(edit: Edit, task: TaskDef, old: TaskDef | None) -> None:
    if misplaced := [] if task.is_root else [name for name in ROOT_OPTIONS if name in task.options]:
        option = misplaced[0].upper()
        role = "is a finalizer" if task.finalize else "runs AFTER another"
        raise HeadraceError(
            f"only the root of a flow can have {option}, and this task {role}. "
            f"Move {option} to the root, or UNSET it.",
            near=[option],
        )
    # Cutting a link must work even if the task names something that is gone.
    if (
        edit.actor
        and old
        and (old.body, old.condition, old.options)
        == (
            task.body,
            task.condition,
            task.options,
        )
    ):
        return
    compatibility = edit.config.service.compatibility
    warehouse = _within("WAREHOUSE", lambda: edit.config.warehouse(task.warehouse))
    body = parse_body(task.body, task.autocommit)
    refuse_our_statements(body, [each.syntax for each in warehouse.possible_executors])
    if (user := task.settings.execute_as_user) is not None:
        _find(edit, USER, Name(user), "USER")
    if body.ddl and not compatibility.ddl_in_body:
        message = (
            f"the {compatibility.name} dialect allows no DDL in a body, and this has {body.ddl}."
        )
        raise HeadraceError(message, near=["SQL", "AS", body.ddl])
    if task.autocommit and task.settings.consumes:
        message = "CONSUMES needs the body to be one transaction, so it cannot go with AUTOCOMMIT."
        raise HeadraceError(message, near=["CONSUMES"])
    streams = [("CONSUMES", parse_name(name)) for name in task.settings.consumes]
    if task.condition:
        condition = parse_condition(task.condition)
        if condition.has_subquery and not compatibility.subquery_in_when:
            message = f"the {compatibility.name} dialect allows no subquery in WHEN."
            raise HeadraceError(message, near=["WHEN", "SELECT"])
        streams += [("WHEN", name) for name in condition.streams]
    for clause, name in streams:
        stream = _find(edit, STREAM, name, clause)
        home = stream.warehouse.casefold() if stream else None
        # If its warehouse was renamed, a stream finds the new name once the config is in force.
        if home != warehouse.name.casefold() and home in edit.config.warehouses:
            raise HeadraceError(
                f'stream "{name}" is in warehouse "{stream.warehouse}", and the task runs in '
                f'"{warehouse.name}".',
                near=[clause, name.name],
            )


def check_schedule(edit: Edit, options: Mapping[str, Any], old: Mapping[str, Any]) -> None:
    given = {k: value for k, value in options.items() if not edit.actor or old.get(k) != value}
    service, new, whole = edit.config.service, Settings(given), Settings(options)
    if text := new.schedule:
        timing, compatibility = parse_timing(text, service.timezone), service.compatibility
        problem = None
        if isinstance(timing, Interval) and not compatibility.allows_interval(timing.period, text):
            problem = (
                f"in the {compatibility.name} dialect an interval is {compatibility.interval_rule}."
            )
        elif Settings(old).schedule != text and timing.next_after(edit.now) is None:
            problem = f"'{text}' will never fire."
        if problem:
            # In a statement, the option comes after any SCHEDULE that names the kind of object.
            raise HeadraceError(
                problem, near=["FOR", "SET", "SCHEDULE"] if edit.actor else ["SCHEDULE"]
            )
    if (event := new.event) is not None:
        _within("EVENT", lambda: edit.require(EVENT, parse_name(event, service.project)))
    for option, name in sinks_named(given):
        _within(option.upper(), lambda: edit.config.sink(name))  # noqa: B023 (called at once)
    for name in new.notify_users:
        _find(edit, USER, Name(name), "NOTIFY_USERS")
    wanted = whole.notify_on not in (None, "NEVER") or "notify_users" in options
    if wanted and not sinks_named(options):
        edit.notices.append("Nobody will be notified until NOTIFY names a sink.")
    for address in new.notify_to:
        named = (edit.config.sinks.get(name.casefold()) for _, name in sinks_named(options))
        if not any(sink and reaches(sink.settings, address) for sink in named):
            edit.notices.append(f'None of the sinks named can use the address "{address[:80]}".')


def _find(edit: Edit, kind: ObjectKind[Any], name: Name, clause: str) -> Any:
    """Only a running service can create a stream or a user, so a config may name one to come."""
    if edit.actor is None and not edit.get(kind, name):
        edit.notices.append(f'The config names {kind.name} "{name}", which does not exist yet.')
        return None
    entry = _within(clause, lambda: edit.require(kind, name))
    if kind is STREAM and not edit.visible(kind.name, entry):
        raise HeadraceError(
            edit.before.not_found(kind, name, edit.visible).message, near=[clause, name.name]
        )
    return entry.definition


def _within(clause: str, find: Callable[[], Any]) -> Any:
    try:
        return find()
    except HeadraceError as error:
        raise HeadraceError(error.message, near=[clause, *error.near]) from None
