"""Statements about the session and the service: SET, USE, SHOW WAREHOUSES and SHOW NODES."""

import asyncio
from collections import Counter
from dataclasses import replace

from engine.catalog import declared
from engine.catalog.access import usage
from engine.commands.access.users import use_role
from engine.commands.handler import Handler, admin, anyone, is_like
from engine.commands.sessions.session import Session
from engine.language.statements.sessions import (
    SetFlag,
    ShowNodes,
    ShowWarehouses,
    UseNamespace,
    UseWarehouse,
)
from engine.model.errors import HeadraceError
from engine.model.names import DEFAULT_SCHEMA, Name
from engine.model.results import Result
from engine.scheduling.credits import credits_used

_WAREHOUSE_COLUMNS = (
    *("name", "type", "is_default", "is_current", "max_concurrency", "running", "queued"),
    *("receipts", "credits_per_hour", "credits_used", "status"),
)
_NODE_COLUMNS = (
    *("name", "status", "is_leader", "is_current", "runs", "config"),
    *("host", "pid", "url", "version", "start_time"),
)


async def _set(statement: SetFlag, session: Session) -> Result:
    session.flags[statement.name] = statement.value
    return Result(message=f"{statement.name} is {statement.value} in this session.")


async def _use_warehouse(statement: UseWarehouse, session: Session) -> Result:
    name = session.env.config.warehouse(statement.name).name
    if session.in_transaction and name != session.warehouse.name:
        raise HeadraceError("a transaction is open. COMMIT or ROLLBACK before changing warehouse.")
    session.warehouse_name = name
    return Result(message=f'Using warehouse "{name}".')


async def _use_namespace(statement: UseNamespace, session: Session) -> Result:
    project = session.env.config.service.project
    name = statement.name.casefold()
    if statement.kind == "ROLE":
        return use_role(Name(statement.name), session)
    if statement.kind == "SCHEMA" and name != DEFAULT_SCHEMA:
        raise HeadraceError(
            f"a session's schema is always {DEFAULT_SCHEMA}. Write {statement.name}.name for an "
            "object in another, or SET search_path for the warehouse's own statements."
        )
    if statement.kind == "DATABASE" and name != project.casefold():
        raise HeadraceError(
            f'this service\'s project is "{project}", not "{statement.name}". To choose where '
            "statements run, write USE WAREHOUSE name."
        )
    return Result(message=f"Using {project}.{DEFAULT_SCHEMA}.")


async def _show_warehouses(statement: ShowWarehouses, session: Session) -> Result:
    config = session.env.config
    only = next(iter(config.warehouses)) if len(config.warehouses) == 1 else ""
    default = (config.service.default_warehouse or only).casefold()
    used = await credits_used(session.env.store)
    shown = {
        key: session.env.warehouses.get(definition)
        for key, definition in config.warehouses.items()
        if is_like(key, statement.like) and session.access.may(usage("warehouse", definition.name))
    }
    statuses = await asyncio.gather(*(warehouse.status() for warehouse in shown.values()))
    records = [
        {
            "name": warehouse.name,
            "type": warehouse.dialect,
            "is_default": key == default,
            "is_current": key == (session.warehouse_name or default).casefold(),
            "max_concurrency": warehouse.limit,
            "running": max(warehouse.slots.running, await session.env.node.slots_taken(key)),
            "queued": warehouse.slots.queued,
            "receipts": warehouse.definition.receipts,
            "credits_per_hour": warehouse.definition.credits_per_hour,
            "credits_used": used.get(key, 0.0),
            "status": status,
        }
        for (key, warehouse), status in zip(shown.items(), statuses, strict=True)
    ]
    return Result.of(_WAREHOUSE_COLUMNS, records)


async def _show_nodes(statement: ShowNodes, session: Session) -> Result:
    node = session.env.node
    in_force = declared.digest(await declared.in_force(session.env.store))
    started = [d.run for d in session.runner.drivers.values() if d.run.version]
    runs = Counter(run.node if node.shared else node.id for run in started)
    records = [
        {
            "name": member.id,
            "status": "DRAINING" if member.draining else "ACTIVE",
            "is_leader": member.id == node.leader,
            "is_current": member.id == node.id,
            "runs": runs[member.id],
            "config": "current" if member.config in ("", in_force) else "differs",
            "host": member.host,
            "pid": member.pid,
            "url": member.url,
            "version": member.version,
            "start_time": session.time(member.started_at),
        }
        for member in node.members.values()
    ]
    behind = [record["name"] for record in records if record["config"] == "differs"]
    notices = [
        f'The config of node "{name}" is not the one in force. Update and reload it.'
        for name in behind
    ]
    return replace(Result.of(_NODE_COLUMNS, records), notices=notices)


HANDLERS = [
    Handler(SetFlag, _set, anyone),
    Handler(UseWarehouse, _use_warehouse, lambda use, _: [usage("warehouse", use.name)]),
    Handler(UseNamespace, _use_namespace, anyone),
    Handler(ShowWarehouses, _show_warehouses, anyone),
    Handler(ShowNodes, _show_nodes, admin),
]
