"""Statements about events, and what `headrace check` says of them."""

import json
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from engine.commands.handler import (
    Handler,
    admin,
    anyone,
    describe,
    dropping,
    provenance,
    show,
    switch,
    uses,
)
from engine.commands.sessions.session import Session
from engine.config.config import Config
from engine.language.options.events import KEYS_OF, with_options
from engine.language.statements.events import (
    AlterEvent,
    CreateEvent,
    DescribeEvent,
    DropEvent,
    ShowEventHistory,
    ShowEvents,
    SwitchEvent,
)
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.events import EVENT, EventDef, Health
from engine.model.names import Name, TableName
from engine.model.objects import Entry
from engine.model.results import MAX_ROWS, Finding, Result
from engine.model.time import format_duration
from engine.scheduling.events.events import FIRST_LOOK_SECONDS
from engine.scheduling.events.listener import Listener
from engine.scheduling.events.tables import TableSource
from engine.scheduling.events.watchers import selection_of
from engine.store.base import Row
from engine.store.queries import events
from engine.warehouse.pool import Warehouse, Warehouses
from watchers.base import Unwatchable, WatchError
from watchers.tables.watcher import inspect

DEFAULT_ENTRIES = 100

_COLUMNS = (
    *("name", "kind", "target", "status", "health", "error", "schedules", "last_change_time"),
    *("last_look_time", "pending_files", "notice", "every", "windows", "options", "comment"),
    *("watched_by", "owner", "create_time", "last_modified_time", "source"),
)
_HISTORY = ("event", "time", "type", "summary", "message", "runs", "details")


async def _create(statement: CreateEvent, session: Session) -> Result:
    event = statement.definition
    notices: list[str] = []
    kept = statement.mode is OnExisting.KEEP and session.catalog.get(EVENT, event.name)
    if not kept:
        event, notices = await _validated(event, session)
    async with session.edit() as edit:
        message = edit.create(EVENT, event, statement.mode)
        edit.afterwards.append(partial(_first_look, event.name, session))
    return Result(message=message, notices=[*notices, *edit.notices])


async def _alter(statement: AlterEvent, session: Session) -> Result:
    changes = dict(statement.changes)
    event = with_options(session.target(EVENT, statement).definition, changes)
    notices: list[str] = []
    if changes.keys() & {"warehouse", "table", "column"}:
        event, notices = await _validated(event, session)
        changes["warehouse"] = event.warehouse
    async with session.edit() as edit:
        edit.redefine(EVENT, with_options(edit.require(EVENT, event.name).definition, changes))
        edit.afterwards.append(partial(_first_look, event.name, session))
    return Result(message=f'Event "{event.name}" altered.', notices=[*notices, *edit.notices])


async def _switch(statement: SwitchEvent, session: Session) -> Result:
    return await switch(EVENT, statement, session, partial(_first_look, statement.name, session))


async def _validated(event: EventDef, session: Session) -> tuple[EventDef, list[str]]:
    """Pin a table event's warehouse, and refuse a wrong column. The warehouse may be down."""
    if event.table is None:
        return event, []
    warehouse = session.env.warehouse(event.warehouse or session.warehouse_name)
    warning = None
    with anyio.move_on_after(FIRST_LOOK_SECONDS):
        try:
            warning = await _try_table(lambda: warehouse, event.table, event.column)
        except Unwatchable as error:
            column = [event.column] if "column" in str(error) else []
            raise HeadraceError(str(error), near=[event.table.name, *column]) from None
        except WatchError:
            pass  # `_first_look` reports it
    return replace(event, warehouse=warehouse.name), [warning] if warning else []


async def _try_table(
    warehouse: Callable[[], Warehouse], table: TableName, column: str
) -> str | None:
    source = TableSource(warehouse, table, column)
    await inspect(source, await source.describe())
    warnings = [(await source.open_transactions()).notice, await source.missing_index()]
    return "\n".join(filter(None, warnings)) or None


async def _first_look(name: Name, session: Session) -> list[str]:
    """Wait for the watcher's first scan, so that whatever the user changes next is detected."""
    if not (listener := session.parts.events.listeners.get(name.key)):
        return []
    # Until a table's older rows have all been read, a backdated one would pass for one of them.
    with anyio.move_on_after(None if listener.entry.definition.table else FIRST_LOOK_SECONDS):
        await listener.first_look()
    health, report = await listener.status()
    notices = {
        Health.BROKEN: f"It cannot watch yet: {report.error}",
        Health.STARTING: "It is still at its first look. SHOW EVENTS says when it watches.",
        Health.NODE_AWAY: f'It cannot watch until node "{listener.node}" has joined.',
    }
    return [notices[health]] if health in notices else []


async def check_events(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    """Nothing here is an error: a table or a folder that is missing may be made later."""
    for event in config.declared(EVENT):
        try:
            warning = await _warning(event, config, warehouses)
        except (WatchError, HeadraceError) as error:
            warning = str(error)
        level = "warning" if warning else "ok"
        yield Finding(f"event {event.name}", level, warning or f"can watch {event.target}")


async def _warning(event: EventDef, config: Config, warehouses: Warehouses) -> str | None:
    if event.table is None:
        await anyio.to_thread.run_sync(selection_of(event, config).scan)
        return None
    definition = config.warehouse(event.warehouse)
    if isinstance(definition.address, Path) and not definition.address.exists():
        return f'table "{event.table}" does not exist yet.'  # connecting would create the file
    return await _try_table(lambda: warehouses.get(definition), event.table, event.column)


async def _listed(entries: Sequence[Entry[EventDef]], session: Session) -> Result:
    listeners = [session.parts.events.listeners[entry.name.key] for entry in entries]
    return Result.of(_COLUMNS, [await _record(listener, session) for listener in listeners])


async def _record(listener: Listener, session: Session) -> dict[str, Any]:
    entry, event, part = listener.entry, listener.entry.definition, session.parts.events
    health, report = await listener.status()
    changed = await events.last_change(session.env.store, entry.name.key, entry.created_at)
    return {
        "name": str(entry.name),
        "kind": event.kind.value,
        "target": event.target,
        "status": entry.status,
        "health": health.value,
        "error": report.error,
        "schedules": [
            str(schedule.name)
            for schedule in part.schedules_of(entry.name.key)
            if session.may_monitor(schedule.flow.key)
        ],
        "last_change_time": session.time(changed),
        "last_look_time": session.time(listener.looked_at if listener.on_duty else None),
        "watched_by": listener.node,
        "pending_files": None if event.table else report.pending,
        "notice": " ".join(filter(None, [report.notice, await part.unclaimed(listener)])) or None,
        "every": format_duration(event.period),
        "windows": list(map(str, event.windows)),
        "options": {
            key: _shown(value)
            for key in KEYS_OF[event.kind]
            if key not in _COLUMNS and (value := getattr(event, key)) is not None
        },
        "comment": event.comment,
        **provenance(entry, session),
    }


def _shown(value: object) -> object:
    """Spell an option's value as a statement would give it."""
    match value:
        case bool():
            return value
        case int():
            return format_duration(value)
        case tuple():
            return list(value)
    return str(value)


async def _history(statement: ShowEventHistory, session: Session) -> Result:
    keys = None
    if statement.name:
        keys = [session.require(EVENT, statement.name).name.key]
    elif not session.access.is_admin:
        keys = [entry.name.key for entry in session.visible(EVENT)]
    limit = min(statement.page.limit or DEFAULT_ENTRIES, MAX_ROWS)
    entries, runs = await events.read_log(session.env.store, keys, limit, statement.page.offset)
    records = []
    for entry in entries:
        meant = runs[entry["id"]]
        seen = [r for r in meant if session.may_monitor(r["flow_key"])]
        unbound = entry["type"] == "CHANGED" and not meant
        message = "no run: no schedule binds this event" if unbound else _outcomes(seen, session)
        records.append(
            {
                **entry,
                "time": session.time(entry["time"]),
                "message": message,
                "runs": [row["run_id"] for row in seen if row["run_id"]],
                "details": json.loads(entry["details"]),
            }
        )
    cut = statement.page.limit is None and len(entries) == limit
    more = f"These are the newest {limit}. Add LIMIT n for more." if cut else None
    return Result.of(_HISTORY, records, more)


def _outcomes(rows: Sequence[Row], session: Session) -> str | None:
    def outcome(row: Row) -> str:
        if row["run_id"]:
            return row["status"] or "its run has left the history"
        schedule = session.catalog.schedules.get(row["schedule"])
        if schedule and schedule.event and not schedule.active:
            return "no run while it is suspended"
        return "no run: it was unbound first, and left this to its successor"

    return "; ".join(f"{row['title']}: {outcome(row)}" for row in rows) or None


HANDLERS = [
    Handler(CreateEvent, _create, admin, audited=True),
    Handler(AlterEvent, _alter, admin, audited=True),
    Handler(SwitchEvent, _switch, admin, audited=True),
    Handler(DropEvent, dropping(EVENT), admin, audited=True),
    Handler(ShowEvents, partial(show, EVENT, _listed), anyone),
    Handler(DescribeEvent, partial(describe, EVENT, _listed), uses(EVENT.name)),
    Handler(ShowEventHistory, _history, uses(EVENT.name)),
]
