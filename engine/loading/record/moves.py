"""Move records between names, so that neither a renamed table nor its copy loses its files."""

import uuid
from collections.abc import Iterable

from engine.loading.record.record import (
    ERA,
    GONE,
    SET_ASIDE,
    TABLES,
    Record,
    duplicate,
    find_table,
    forget,
    open_record,
    rename,
)
from engine.warehouse.connection import Connection


async def follow(connection: Connection, former: str, target: str) -> Record:
    """Move a record to the name that another client has given its table."""
    moving = f"moving {uuid.uuid4().hex}"  # `former` may be the name that `set_aside` will use
    await rename(connection, former, moving)
    await set_aside(connection, target)
    await rename(connection, moving, target)
    if await find_table(connection, former):
        await _leave_copy(connection, target, former)
    return await open_record(connection, target)


async def _leave_copy(connection: Connection, target: str, former: str) -> None:
    """The next table of a former name may be a copy, which must not load these files again."""
    if (summary := (await open_record(connection, target)).summary).columns:
        await (await duplicate(connection, target, former)).identify(GONE, summary)


async def note_rename(connection: Connection, old: str, new: str) -> None:
    """Follow a rename through Headrace."""
    if not await connection.has_own_table(TABLES):
        await rename(connection, old, new)
    elif await (await open_record(connection, old)).has_files():
        await set_aside(connection, new)
        await rename(connection, old, new)
        await _leave_copy(connection, new, old)
    else:
        await forget(connection, old)
        # A record that has an id stays: the next load checks whether this table is a copy.
        if not await _stored_id(connection, new):
            await forget(connection, new)


async def note_drop(connection: Connection, target: str) -> None:
    """Keep the record for a copy that may be renamed into the table's place."""
    record = await open_record(connection, target) if await _stored_id(connection, target) else None
    if record and await record.has_files():
        await record.identify(GONE)
    else:
        await forget(connection, target)


async def set_aside(connection: Connection, target: str) -> None:
    """Free a name. The record that it had is kept if its table may live on under another."""
    if await _may_exist(connection, await _stored_id(connection, target)):
        await rename(connection, target, _aside(connection, target))
    else:
        await forget(connection, target)


async def dismiss(connection: Connection, names: Iterable[str]) -> None:
    """Set aside those of these records that have no table, so that no load considers them."""
    for name in names:
        if name.startswith(ERA):
            await forget(connection, name)
        elif not await find_table(connection, name):
            await rename(connection, name, _aside(connection, name))


async def set_copy_aside(connection: Connection, target: str, record: Record) -> None:
    """Keep a record for the table that it was made for, when another table inherits it."""
    if await _may_exist(connection, record.table_id):
        aside = await duplicate(connection, target, _aside(connection, target))
        await aside.identify(record.table_id, record.summary)


async def _stored_id(connection: Connection, target: str) -> str:
    query = f"SELECT table_id FROM {connection.own_table(TABLES)} WHERE target = $1"
    rows = await connection.fetch(query, target) if await connection.has_own_table(TABLES) else []
    return str(rows[0][0]) if rows else ""


def _aside(connection: Connection, target: str) -> str:
    return SET_ASIDE + connection.records.aside(target)


async def _may_exist(connection: Connection, table_id: str) -> bool:
    return table_id not in ("", GONE) and await connection.records.may_exist(table_id)
