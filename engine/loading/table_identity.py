"""Keep a record with its table when another client renames, swaps or replaces that table.

PostgreSQL numbers its tables. On SQLite a table is given a marker, which goes where it goes.
"""

import uuid
from dataclasses import replace

from engine.executors.base import Connection, Table
from engine.loading import mysql_identity
from engine.loading.record import (
    TABLES,
    Record,
    Traced,
    duplicate,
    forget,
    open_record,
    rename,
    target_key,
)
from engine.loading.targets import first_rows

# A restore numbers every table anew, ours too, so a number counts only beside that of ours.
_NUMBERS = """
    SELECT concat(oid, '.', xmin, ':', to_regclass($1)::oid) FROM pg_class
    WHERE oid = to_regclass($2)
"""
_MARKER = "_headrace_loaded_"
_MARKERS = f"SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB '{_MARKER}*'"


async def record_of(connection: Connection, table: Table, notices: list[str]) -> Record:
    """Open the record of the table that has this name now, and say in `notices` what was found."""
    target = target_key(connection, table.name)
    record = await open_record(connection, target)
    if table.is_view:
        return record
    if connection.dialect == "mysql":
        traced = await mysql_identity.trace(connection, table, record)
    else:
        traced = await _trace(connection, table, record, notices)
    if (former := traced.former) or traced.is_new:
        found = f"found {record.token}"  # `former` may be the name that is about to be reused
        if former:
            await rename(connection, former, found)
        await set_aside(connection, target)
        if former:
            await rename(connection, found, target)
            notices.append(f'Table "{table.name}" was renamed, and its files stay loaded.')
        record = await open_record(connection, target)
    elif traced.has_taken_over and await _may_exist(connection, record.table_id):
        await duplicate(connection, target, _aside(connection, target), record.table_id)
    await record.identify(traced.table_id)
    return record


async def note_rows(connection: Connection, table: Table, record: Record) -> None:
    """Call it after a load. On MySQL a table is also known by its first rows."""
    if connection.dialect == "mysql" and record.table_id:
        head = await mysql_identity.head_of(connection, table)
        await record.identify(replace(mysql_identity.read(record.table_id), head=head).text)


async def catch_up(connection: Connection, table: Table) -> None:
    """Put a table's own record under its name, before a statement changes that record."""
    if await connection.has_own_table(TABLES):
        known = f"SELECT 1 FROM {connection.own_table(TABLES)} WHERE target = $1 OR table_id = $2"
        table_id = await _identify(connection, table)
        if await connection.fetch(known, target_key(connection, table.name), table_id or "none"):
            await record_of(connection, table, [])


async def set_aside(connection: Connection, target: str) -> None:
    """Free a name. The record that it had is kept if its table may live on under another."""
    query = f"SELECT table_id FROM {connection.own_table(TABLES)} WHERE target = $1"
    rows = await connection.fetch(query, target) if await connection.has_own_table(TABLES) else []
    if rows and await _may_exist(connection, rows[0][0]):
        await rename(connection, target, _aside(connection, target))
    else:
        await forget(connection, target)


def _aside(connection: Connection, target: str) -> str:
    """MySQL may not say whether a table is gone, so only the last of each name is kept there."""
    return mysql_identity.SET_ASIDE + (
        target if connection.dialect == "mysql" else uuid.uuid4().hex
    )


async def is_empty(connection: Connection, table: Table) -> bool:
    return await first_rows(connection, table, "1", 1) == []


async def _trace(
    connection: Connection, table: Table, record: Record, notices: list[str]
) -> Traced:
    table_id = await _identify(connection, table) or await _mark(connection, table)
    if not table_id or table_id == record.table_id:
        return Traced(table_id)
    others = f"SELECT target FROM {connection.own_table(TABLES)} WHERE table_id = $1"
    for (former,) in await connection.fetch(others, table_id):
        return Traced(table_id, former)
    if record.table_id.partition(":")[0] != table_id.partition(":")[0]:
        return Traced(table_id)
    is_new = await is_empty(connection, table)
    state = "It is empty, so its files load again" if is_new else "Its files stay loaded"
    notices.append(f'Table "{table.name}" has been replaced since its last load. {state}.')
    return Traced(table_id, is_new=is_new, has_taken_over=not is_new)


async def _identify(connection: Connection, table: Table) -> str:
    if connection.dialect == "postgresql":
        rows = await connection.fetch(_NUMBERS, table.name.sql, connection.own_table(TABLES))
        return str(rows[0][0])
    rows = await connection.fetch(f"{_MARKERS} AND tbl_name = $1 COLLATE NOCASE", table.name.name)
    return f"marker:{rows[0][0]}" if rows else ""


async def _mark(connection: Connection, table: Table) -> str:
    """The trigger never fires: SQLite lets it name a column that does not exist."""
    virtual = "SELECT 1 FROM sqlite_master WHERE name = $1 AND rootpage = 0"
    if await connection.fetch(virtual, table.name.name):
        return ""
    name = _MARKER + uuid.uuid4().hex
    await connection.execute(
        f"CREATE TRIGGER main.{name} AFTER UPDATE OF _headrace_never ON {table.name.sql}"
        " BEGIN SELECT 1; END"
    )
    return f"marker:{name}"


async def _may_exist(connection: Connection, table_id: str) -> bool:
    if not table_id or connection.dialect == "mysql":
        return bool(table_id)
    query = f"{_MARKERS} AND name = $1"
    if connection.dialect == "postgresql":
        query = "SELECT FROM pg_class WHERE oid = $1::text::oid"
    return bool(await connection.fetch(query, table_id.partition(":")[2]))
