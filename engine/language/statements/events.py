"""Statements about events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.language.options.events import OPTIONS, REQUIRED, options_of, plain_text, with_options
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.options import read_options, read_unsettable
from engine.language.syntax.statement import (
    Describe,
    OnExisting,
    Page,
    Rule,
    Show,
    Statement,
    Switch,
    Targeted,
    read_create,
    read_like,
    read_page,
    read_target,
)
from engine.model.events import EventDef, EventKind
from engine.model.names import Name


@dataclass(frozen=True, slots=True)
class CreateEvent(Statement):
    mode: OnExisting
    definition: EventDef


@dataclass(frozen=True, slots=True)
class AlterEvent(Statement):
    name: Name
    if_exists: bool
    #: None stands for an option that is UNSET.
    changes: Mapping[str, Any]


class SwitchEvent(Switch): ...


class DropEvent(Targeted): ...


class ShowEvents(Show): ...


class DescribeEvent(Describe): ...


@dataclass(frozen=True, slots=True)
class ShowEventHistory(Statement):
    name: Name | None
    page: Page


def _is_event_trigger(cursor: Cursor) -> bool:
    """PostgreSQL has CREATE, ALTER and DROP EVENT TRIGGER, which are the warehouse's."""
    return cursor.peek(2).word == "TRIGGER"


def _create(cursor: Cursor) -> CreateEvent | None:
    if _is_event_trigger(cursor):
        return None
    mode = read_create(cursor, "EVENT")
    name = cursor.name("the event's name")
    cursor.expect("ON")
    kind = EventKind[cursor.choose("FOLDER", "FILE", "TABLE")]
    if kind is EventKind.TABLE:
        table = cursor.table()
        if not cursor.accept("("):
            raise cursor.expected("the timestamp column in brackets, such as (updated_at)")
        event = EventDef(name, kind, table=table, column=cursor.identifier("a column"))
        cursor.expect(")")
    else:
        event = EventDef(name, kind, plain_text(cursor.string(f"the {kind}'s path in quotes")))
    known = {key: check for key, check in options_of(kind).items() if key not in REQUIRED}
    return CreateEvent(mode, with_options(event, read_options(cursor, known)))


def _alter(cursor: Cursor) -> Statement | None:
    if _is_event_trigger(cursor):
        return None
    name, if_exists = read_target(cursor, "ALTER", "EVENT")
    action = cursor.choose("SUSPEND", "RESUME", "SET", "UNSET")
    if action in ("SUSPEND", "RESUME"):
        return SwitchEvent(name, if_exists, action == "RESUME")
    if action == "UNSET":
        unset = read_unsettable(cursor, OPTIONS.keys() - REQUIRED)
        return AlterEvent(name, if_exists, dict.fromkeys(unset))
    if cursor.done:
        raise cursor.expected("an option")
    return AlterEvent(name, if_exists, read_options(cursor, OPTIONS))


def _drop(cursor: Cursor) -> DropEvent | None:
    return None if _is_event_trigger(cursor) else DropEvent(*read_target(cursor, "DROP", "EVENT"))


def _show(cursor: Cursor) -> ShowEvents:
    cursor.expect("SHOW", "EVENTS")
    return ShowEvents(read_like(cursor))


def _describe(cursor: Cursor) -> DescribeEvent:
    cursor.index += 2
    return DescribeEvent(cursor.name("the event's name"))


def _history(cursor: Cursor) -> ShowEventHistory:
    cursor.expect("SHOW", "EVENT", "HISTORY")
    name = None
    if cursor.accept("FOR"):
        if cursor.peek(1).word not in ("LIMIT", "OFFSET", ".") and cursor.peek(1).text:
            cursor.accept("EVENT")
        name = cursor.name("an event's name")
    return ShowEventHistory(name, read_page(cursor))


RULES = [
    Rule("CREATE EVENT", _create),
    Rule("ALTER EVENT", _alter),
    Rule("DROP EVENT", _drop),
    Rule("SHOW EVENTS", _show),
    Rule("SHOW EVENT", _history),
    Rule("DESC EVENT", _describe),
    Rule("DESCRIBE EVENT", _describe),
]
