"""Keep the record of loaded files in step with statements that empty, drop or rename a table."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

from engine.executors.mysql import record
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.loading.record.moves import note_drop, note_rename, set_aside
from engine.loading.record.record import FILES, forget, target_key
from engine.loading.record.restores import note_new
from engine.loading.record.table_identity import catch_up, confirm
from engine.model.errors import HeadraceError, NotFound
from engine.model.names import TableName
from engine.model.results import Result
from engine.warehouse.connection import Connection

_MODIFIERS = ("OR", "REPLACE", "GLOBAL", "LOCAL", "UNLOGGED", "FOREIGN", "VIRTUAL")
# The tables that go with one that is emptied or dropped: its partitions, and for
# TRUNCATE .. CASCADE those that refer to it.
_FOLLOWERS = """
    WITH RECURSIVE links AS (
        SELECT inhparent AS parent, inhrelid AS child FROM pg_inherits WHERE $2
        UNION SELECT confrelid, conrelid FROM pg_constraint WHERE contype = 'f' AND $3
    ), found AS (
        SELECT to_regclass($1)::oid AS id
        UNION SELECT child FROM links JOIN found ON parent = id
    )
    SELECT relname, nspname FROM found
    JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace
"""


@dataclass(frozen=True, slots=True)
class _Change:
    verb: str
    tables: Sequence[TableName]
    only: bool = False
    cascade: bool = False
    if_exists: bool = False
    new_name: TableName | None = None


async def _forget_loads(tokens: Sequence[Token], connection: Connection) -> list[TableName]:
    """Update the record for a statement that is about to empty, drop, create or rename a table.

    The statement must run in the same transaction, as it does within `keeping_record`. List the
    tables that it leaves with no files.
    """
    change = _read_change(tokens)
    if change is None or not await _has_record(connection):
        return []
    cleared = []
    for name in change.tables:
        table = await connection.describe(name)
        if (table is None) != (change.verb == "CREATE"):
            continue  # the statement will fail, or do nothing
        if table is None:
            target = target_key(connection, await _placed(connection, name))
            await set_aside(connection, target)
            cleared.append(name)
            continue
        await catch_up(connection, table, trusts_rows=not change.new_name)
        found = table.name
        if change.new_name:
            new = target_key(connection, TableName(change.new_name.name, found.schema))
            await note_rename(connection, target_key(connection, found), new)
            continue
        emptied = [found]
        if connection.dialect == "postgresql":
            rows = await connection.fetch(_FOLLOWERS, found.sql, not change.only, change.cascade)
            emptied = [TableName(*row) for row in rows]
        note = note_drop if change.verb == "DROP" else forget
        for each in emptied:
            await note(connection, target_key(connection, each))
        cleared += [] if change.verb == "DROP" else emptied
    return cleared


@asynccontextmanager
async def keeping_record(tokens: Sequence[Token], connection: Connection) -> AsyncIterator[None]:
    """Run any statement within this. If it fails, the record stays as it was."""
    if connection.dialect == "mysql":
        async with record.keeping(tokens, connection):
            yield
        return
    concerned = _read_change(tokens) is not None and await _has_record(connection)
    async with connection.transaction() if concerned else nullcontext():
        cleared = await _forget_loads(tokens, connection) if concerned else []
        yield
        for name in cleared:
            await note_new(connection, name)


async def run_own(tokens: Sequence[Token], connection: Connection) -> Result | None:
    """Run a statement that Headrace supplies for a warehouse. Return None for any other."""
    change = None if connection.dialect == "mysql" else _read_change(tokens)
    if change and change.verb == "TRUNCATE" and connection.dialect == "sqlite":
        return await _truncate(tokens, change, connection)
    if change and change.new_name and change.new_name.name == change.tables[0].name:
        return await _confirm(change.tables[0], connection)
    return None


async def _confirm(name: TableName, connection: Connection) -> Result | None:
    """Renaming a table to its own name is how a user confirms that its record is its own."""
    if not await _has_record(connection) or not (table := await connection.describe(name)):
        return None
    async with connection.transaction():
        await confirm(connection, table)
    return Result(message="ALTER TABLE")


async def _truncate(tokens: Sequence[Token], change: _Change, connection: Connection) -> Result:
    async with connection.transaction():
        await _forget_loads(tokens, connection)
        for name in change.tables:
            if table := await connection.describe(name):
                await connection.execute(f"DELETE FROM {table.name.sql}")
            elif not change.if_exists:
                raise NotFound(f'table "{name}" does not exist.')
    return Result(message="TRUNCATE TABLE")


def _read_change(tokens: Sequence[Token]) -> _Change | None:
    verb = tokens[0].word if tokens else ""
    if verb not in ("TRUNCATE", "DROP", "CREATE", "ALTER"):
        return None
    cursor = Cursor(Source(""), tokens)
    cursor.take()
    while verb != "TRUNCATE" and cursor.peek().word in _MODIFIERS:
        cursor.take()
    temporary = verb == "CREATE" and (cursor.accept("TEMP") or cursor.accept("TEMPORARY"))
    if not cursor.accept("TABLE") and verb != "TRUNCATE":
        return None
    if_exists = cursor.accept("IF", "EXISTS") or cursor.accept("IF", "NOT", "EXISTS")
    only = cursor.at("ONLY")

    def table() -> TableName:
        cursor.accept("ONLY")
        bracketed = cursor.accept("[")  # one of SQLite's ways to quote
        name = cursor.table()
        cursor.accept("]" if bracketed else "*")
        return name

    try:
        tables = cursor.separated(table)
        new_name = cursor.table() if cursor.accept("RENAME", "TO") else None
    except HeadraceError:
        return None  # the warehouse will say what is wrong
    if temporary or (verb == "ALTER" and new_name is None):
        return None
    cascade = verb == "TRUNCATE" and tokens[-1].word == "CASCADE"
    return _Change(verb, tables, only, cascade, if_exists, new_name)


async def _has_record(connection: Connection) -> bool:
    if connection.dialect == "sqlite":
        return await connection.describe(TableName(f"_headrace_{FILES}")) is not None
    # Unlike a cast to regclass, this does not fail for a role that may not use the schema.
    return bool(
        await connection.fetch(
            "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE nspname = 'headrace' AND relname = $1"
            " AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'DELETE')",
            FILES,
        )
    )


async def _placed(connection: Connection, name: TableName) -> TableName:
    """Say where a table that is about to be created will be."""
    if name.schema or connection.dialect == "sqlite":
        return name
    [(schema,)] = await connection.fetch("SELECT current_schema()")
    return TableName(name.name, schema)
