"""CREATE, ALTER and DROP EVENT, and what `headrace check` says of events."""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from engine.commands.handler import Handler, admin, missing
from engine.commands.objects import dropping, switch
from engine.commands.sessions.session import Session
from engine.config.config import Config
from engine.language.options.events import with_options
from engine.language.statements.events import AlterEvent, CreateEvent, DropEvent, SwitchEvent
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.events import EVENT, EventDef, Health
from engine.model.names import Name, TableName
from engine.model.results import Finding, Result
from engine.scheduling.events.events import FIRST_LOOK_SECONDS
from engine.scheduling.events.tables import TableSource
from engine.scheduling.events.watchers import selection_of
from engine.warehouse.pool import Warehouse, Warehouses
from watchers.base import Unwatchable, WatchError
from watchers.tables.watcher import inspect


async def _create(statement: CreateEvent, session: Session) -> Result:
    event = statement.definition
    notices: list[str] = []
    kept = statement.mode is OnExisting.KEEP and session.catalog.get(EVENT, event.name)
    if not kept:
        event, notices = await _tried(event, session)
    async with session.edit() as edit:
        message = edit.create(EVENT, event, statement.mode)
        edit.afterwards.append(partial(_first_look, event.name, session))
    return Result(message=message, notices=[*notices, *edit.notices])


async def _alter(statement: AlterEvent, session: Session) -> Result:
    if statement.if_exists and not session.catalog.get(EVENT, statement.name):
        return missing("event", statement.name)
    changes = dict(statement.changes)
    event = with_options(session.require(EVENT, statement.name).definition, changes)
    notices: list[str] = []
    if changes.keys() & {"warehouse", "table", "column"}:
        event, notices = await _tried(event, session)
        changes["warehouse"] = event.warehouse
    async with session.edit() as edit:
        edit.redefine(EVENT, with_options(edit.require(EVENT, event.name).definition, changes))
        edit.afterwards.append(partial(_first_look, event.name, session))
    return Result(message=f'Event "{event.name}" altered.', notices=[*notices, *edit.notices])


async def _switch(statement: SwitchEvent, session: Session) -> Result:
    return await switch(EVENT, statement, session, partial(_first_look, statement.name, session))


async def _tried(event: EventDef, session: Session) -> tuple[EventDef, list[str]]:
    """Fix a table event's warehouse, and refuse a wrong column. One that is down may come back."""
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
            pass  # the first look will say it
    return replace(event, warehouse=warehouse.name), [warning] if warning else []


async def _try_table(
    warehouse: Callable[[], Warehouse], table: TableName, column: str
) -> str | None:
    source = TableSource(warehouse, table, column)
    await inspect(source, await source.describe())
    warnings = [(await source.open_transactions()).notice, await source.missing_index()]
    return "\n".join(filter(None, warnings)) or None


async def _first_look(name: Name, session: Session) -> list[str]:
    """Answer after the first look, so that whatever the user changes next is a change."""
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


HANDLERS = [
    Handler(CreateEvent, _create, admin, audited=True),
    Handler(AlterEvent, _alter, admin, audited=True),
    Handler(SwitchEvent, _switch, admin, audited=True),
    Handler(DropEvent, dropping(EVENT), admin, audited=True),
]
