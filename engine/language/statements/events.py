"""Statements about events."""

from engine.language.options.events import OPTIONS, REQUIRED, options_of, plain_text, with_options
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.options import read_changes, read_options
from engine.language.syntax.statement import (
    Alter,
    Describe,
    OnExisting,
    Page,
    Rules,
    Show,
    Statement,
    Switch,
    Targeted,
    read_create,
    read_page,
)
from engine.model.events import EventDef, EventKind
from engine.model.names import Name


class CreateEvent(Statement):
    mode: OnExisting
    definition: EventDef


class AlterEvent(Alter): ...


class SwitchEvent(Switch): ...


class DropEvent(Targeted): ...


class ShowEvents(Show): ...


class DescribeEvent(Describe): ...


class ShowEventHistory(Statement):
    name: Name | None
    page: Page


def _is_event_trigger(cursor: Cursor) -> bool:
    """PostgreSQL has CREATE, ALTER and DROP EVENT TRIGGER, which are the warehouse's."""
    return cursor.index == 2 and cursor.at("TRIGGER")


def _create(cursor: Cursor) -> CreateEvent | None:
    if _is_event_trigger(cursor):
        return None
    mode = read_create(cursor)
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
    name, if_exists = cursor.target()
    action = cursor.choose("SUSPEND", "RESUME", "SET", "UNSET")
    if action in ("SUSPEND", "RESUME"):
        return SwitchEvent(name, if_exists, action == "RESUME")
    return AlterEvent(name, if_exists, read_changes(cursor, OPTIONS, REQUIRED))


def _history(cursor: Cursor) -> ShowEventHistory:
    cursor.expect("HISTORY")
    name = None
    if cursor.accept("FOR"):
        cursor.accept_noun("EVENT")
        name = cursor.name("an event's name")
    return ShowEventHistory(name, read_page(cursor))


RULES: Rules = {
    "CREATE EVENT": _create,
    "ALTER EVENT": _alter,
    "DROP EVENT": lambda cursor: None if _is_event_trigger(cursor) else DropEvent.read(cursor),
    "SHOW EVENTS": ShowEvents.read,
    "SHOW EVENT": _history,
    "DESC|DESCRIBE EVENT": DescribeEvent.read,
}
