"""Statements that give a flow more schedules than its root's own."""

from collections.abc import Collection, Mapping
from dataclasses import field
from typing import Any

from engine.language.options.tasks import NAMED_SCHEDULE_OPTIONS, merge_options
from engine.language.statements.runs import read_task
from engine.language.statements.tasks import read_unset
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.options import read_options, read_set
from engine.language.syntax.statement import (
    Describe,
    OnExisting,
    Rules,
    Statement,
    Switch,
    Targeted,
    read_create,
)
from engine.model.names import Name
from engine.model.schedules import ScheduleDef


class CreateSchedule(Statement):
    mode: OnExisting
    definition: ScheduleDef


class AlterSchedule(Targeted):
    options: Mapping[str, Any] = field(default_factory=dict)
    unset: Collection[str] = ()


class SwitchSchedule(Switch): ...


class DropSchedule(Targeted): ...


class ShowSchedules(Statement):
    like: str | None
    flow: Name | None


class DescribeSchedule(Describe): ...


def _create(cursor: Cursor) -> CreateSchedule:
    mode = read_create(cursor)
    name = cursor.name("the schedule's name")
    cursor.expect("FOR")
    flow = read_task(cursor, [option.upper() for option in NAMED_SCHEDULE_OPTIONS])
    options = merge_options({}, read_options(cursor, NAMED_SCHEDULE_OPTIONS))
    return CreateSchedule(mode, ScheduleDef(name, flow, options))


def _alter(cursor: Cursor) -> Statement:
    name, if_exists = cursor.target()
    action = cursor.choose("SUSPEND", "RESUME", "SET", "UNSET")
    if action in ("SUSPEND", "RESUME"):
        return SwitchSchedule(name, if_exists, action == "RESUME")
    if action == "UNSET":
        return AlterSchedule(name, if_exists, unset=read_unset(cursor, NAMED_SCHEDULE_OPTIONS))
    return AlterSchedule(name, if_exists, read_set(cursor, NAMED_SCHEDULE_OPTIONS))


def _show(cursor: Cursor) -> ShowSchedules:
    like = cursor.like()
    return ShowSchedules(like, read_task(cursor) if cursor.accept("FOR") else None)


RULES: Rules = {
    "CREATE SCHEDULE": _create,
    "ALTER SCHEDULE": _alter,
    "DROP SCHEDULE": DropSchedule.read,
    "SHOW SCHEDULES": _show,
    "DESC|DESCRIBE SCHEDULE": DescribeSchedule.read,
}
