"""The record of loaded files on MySQL, whose DDL cannot share a transaction with the record.

A named lock keeps loads away until the record has followed a statement. If the session is lost
before that, the next load finds the table by its identity, and by a mark left before the statement.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from engine.executors.mysql import table_identity
from engine.executors.mysql.bulk import speller
from engine.executors.mysql.innodb import numbered_table
from engine.executors.mysql.table_identity import LOCK, Identity
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.loading.record.backend import HASHED_CHARACTERS, PLAIN_KINDS, RecordBackend
from engine.loading.record.moves import note_drop, note_rename, set_aside
from engine.loading.record.record import (
    FILES,
    GONE,
    Record,
    Traced,
    Unclear,
    forget,
    open_record,
    sha256,
)
from engine.loading.record.table_identity import (
    OtherRows,
    note_new,
    record_at_face_value,
    record_of,
)
from engine.loading.record.table_summary import summarize
from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError, suppress_refusal
from engine.model.names import TableName, quote
from engine.warehouse.connection import Column, Connection, Table, cleaning_up
from engine.warehouse.types import Kind, kind_of

_FILES_KEY = "PRIMARY KEY (target, path, digest)"
# A path may be longer than a key can be, so the key is a hash.
_HASHED_KEY = "id CHAR(64) PRIMARY KEY, KEY (target(140), path(600))"
#: A table, and its new name or None if it gets none.
_Move = tuple[TableName, TableName | None]

_MODIFIERS = ("UNIQUE", "FULLTEXT", "SPATIAL", "ONLINE", "LOCAL", "NO_WRITE_TO_BINLOG")
_PARTS = ("COLUMN", "INDEX", "KEY")
_YEAR = 365 * 86_400


class MysqlRecords(RecordBackend):
    # Under REPEATABLE READ, only a locking read sees what has committed since the snapshot.
    latest = " FOR UPDATE"
    # With DESC it would read an index backwards, and lock a row of another table's record.
    newest_first = "-loaded_at"
    file_id = "SHA2(CONCAT(SHA2($1, 256), SHA2(path, 256), digest), 256)"
    change = "replaced or altered"
    grouping_hint = "SQL_BIG_RESULT"  # or it builds an index on disk

    async def create(self, tables: Mapping[str, str]) -> None:
        """With hundreds of columns, a sample or a table's id passes the 64 kB of a TEXT."""
        wide = {name: each.replace(" TEXT", " MEDIUMTEXT") for name, each in tables.items()}
        await super().create(wide | {FILES: tables[FILES].replace(_FILES_KEY, _HASHED_KEY)})

    def by(self, index: str) -> str:
        """MySQL would rather scan a small table, and so wait for the loads into other tables."""
        return f" FORCE INDEX ({index})"

    def file_row(self, row: list[Any]) -> list[Any]:
        return [*row, sha256(sha256(row[0]) + sha256(row[1]) + row[2])]

    def rename_target(self, table: TableName) -> TableName:
        return table

    def aside(self, key: str) -> str:
        """MySQL may not say whether a table is gone, so only the last of each name is kept."""
        return key

    @asynccontextmanager
    async def keeping(self, tokens: Sequence[Token]) -> AsyncIterator[None]:
        connection = self.connection
        try:
            verb, moves = _read(Cursor(Source(""), tokens))
        except HeadraceError:
            verb, moves = "", []  # the warehouse will say what is wrong
        if not moves or not await connection.has_own_table(FILES):
            yield
            return
        names = [old for old, _ in moves]
        if verb == "ALTER":
            locked, upkeep = [], _altering(connection, names)
        elif verb == "RENAME":
            locked = [*names, *(new for _, new in moves if new)]
            upkeep = _renaming(connection, moves)
        else:
            locked, upkeep = names, _emptying(connection, names, verb)
        async with _locking(connection, locked), upkeep:
            yield

    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced:
        return await table_identity.trace(self.connection, table, record)

    async def identify(self, table: Table) -> str:
        return (await table_identity.identify(self.connection, table)).text

    async def id_after_load(self, table: Table, table_id: str) -> str:
        """A table's first rows are part of its identity."""
        head = await table_identity.head_of(self.connection, table)
        return replace(Identity.parse(table_id), head=head).text

    async def current_era(self) -> int:
        [(era,)] = await self.connection.fetch(f"SELECT {table_identity.CURRENT_ERA}")
        return int(era or 0)

    def era_of(self, table_id: str) -> int:
        return Identity.parse(table_id).era

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        wanted = Identity.parse(table_id)
        if wanted.same_number(Identity.parse(current_id)) is None:
            return None
        [(is_mariadb,)] = await self.connection.fetch(f"SELECT {table_identity.IS_MARIADB}")
        number = int(wanted.number.partition(":")[2])
        return await numbered_table(self.connection, number, is_mariadb=is_mariadb)

    async def may_exist(self, table_id: str) -> bool:
        return True

    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        return [f"LIMIT 1 OFFSET {known_rows - 1}"] if known_rows and not table.primary_key else []

    def hash(self, column: Column) -> str:
        value, kind = quote(column.name), kind_of(column.type)
        value = f"UNIX_TIMESTAMP({value})" if kind is Kind.INSTANT else value
        if kind in (Kind.DECIMAL, Kind.FLOAT, Kind.INSTANT):
            value += " + 0e0"  # as a double, since their signatures leave out the precision
        elif kind is Kind.TIMESTAMP:
            value = f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {value})"
        elif kind is Kind.TEXT:
            value = f"CONVERT({value} USING utf8mb4)"
        return f"coalesce(CRC32(LEFT({value}, {HASHED_CHARACTERS})), 0)"

    def literal(self, column: Column, value: Any) -> str | None:
        return speller(kind)(value) if (kind := kind_of(column.type)) in PLAIN_KINDS else None


@asynccontextmanager
async def _locking(connection: Connection, names: Iterable[TableName]) -> AsyncIterator[None]:
    ordered = sorted({name.name.lower() for name in names})
    try:
        for name in ordered:
            await connection.fetch(f"SELECT GET_LOCK({LOCK}, {_YEAR})", name)
        yield
    finally:
        with cleaning_up(), suppress(WarehouseError):
            for name in ordered:
                await connection.fetch(f"SELECT RELEASE_LOCK({LOCK})", name)


@asynccontextmanager
async def _altering(connection: Connection, names: Sequence[TableName]) -> AsyncIterator[None]:
    """Wrap a statement that changes a table's identity, although it stays the same table."""
    sure = []
    for name in names:
        if (table := await connection.describe(name)) and await _has_files(connection, table.name):
            with suppress(Unclear):
                async with connection.transaction():
                    await record_of(connection, await connection.with_standard_types(table), [])
                sure.append(table.name)
    yield
    with cleaning_up():
        for name in sure:
            async with connection.transaction():
                await _identify_anew(connection, name)


@asynccontextmanager
async def _emptying(
    connection: Connection, names: Sequence[TableName], verb: str
) -> AsyncIterator[None]:
    marked: list[tuple[Record, str]] = []
    tables = {name: await connection.describe(name) for name in names}
    emptied = [table for table in tables.values() if table and verb != "CREATE"]
    if verb.startswith("CREATE") and not tables[names[0]]:
        target = await _placed(connection, names[0])
        if await _has_files(connection, target):
            async with connection.transaction():
                await set_aside(connection, target.sql)
    for table in emptied:
        if await _has_files(connection, table.name):
            async with connection.transaction():
                record = await record_at_face_value(connection, table, trusts_rows=True)
                if (before := record.table_id) not in ("", GONE):
                    marked.append((record, before))
                    mark = replace(Identity.parse(before), is_being_emptied=True)
                    await record.identify(mark.text)
    try:
        yield
    except HeadraceError as error:
        for record, before in () if isinstance(error, ConnectionLost) else marked:
            await record.identify(before)
        raise
    with cleaning_up():
        for table in emptied:
            async with connection.transaction():
                await (note_drop if verb == "DROP" else forget)(connection, table.name.sql)
        if verb != "DROP" and (emptied or not tables[names[0]]):
            async with connection.transaction():
                await note_new(connection, names[0])


@asynccontextmanager
async def _renaming(connection: Connection, moves: Sequence[_Move]) -> AsyncIterator[None]:
    """Renaming a table to its own name is how a user confirms that its record is its own."""
    before = {old: await connection.describe(old) for old, _ in moves}
    recorded = set()
    for old, table in before.items():
        if table and ((old, old) in moves or await _has_files(connection, table.name)):
            with suppress(OtherRows):  # the table's next load will raise that
                async with connection.transaction():
                    await record_at_face_value(connection, table, trusts_rows=(old, old) in moves)
                recorded.add(table.name)
    yield
    with cleaning_up():

        async def key(name: TableName) -> TableName:
            table = before.get(name) or await connection.describe(name)
            return table.name if table else await _placed(connection, name)

        async with connection.transaction():
            for old, new in moves:
                source, target = await key(old), await key(new or old)
                if source != target:
                    await note_rename(connection, source.sql, target.sql)
                    recorded = {target if each == source else each for each in recorded}
            for name in recorded:
                await _identify_anew(connection, name)


async def _identify_anew(connection: Connection, name: TableName) -> None:
    if (table := await connection.describe(name)) and not table.is_view:
        record = await open_record(connection, table.name.sql)
        table = await connection.with_standard_types(table)
        table_id = await connection.records.identify(table)
        has_files = await record.has_files()  # see `has_had_files`
        summary = await summarize(connection, table, record.summary) if has_files else None
        await record.identify(table_id, summary)


async def _has_files(connection: Connection, name: TableName) -> bool:
    query = f"SELECT 1 FROM {connection.own_table(FILES)} WHERE target = $1 LIMIT 1"
    with suppress_refusal():  # as under LOCK TABLES
        return bool(await connection.fetch(query, name.sql))
    return False


async def _placed(connection: Connection, name: TableName) -> TableName:
    """Spell a table that does not exist as `describe` would."""
    [(database,)] = await connection.fetch("SELECT DATABASE()")
    return TableName(name.name) if name.schema in ("public", database) else name


def _read(cursor: Cursor) -> tuple[str, list[_Move]]:
    """ALTER stands for any statement that keeps a table's name and its rows."""

    def move() -> _Move:
        old = cursor.table()
        cursor.expect("TO")
        return old, cursor.table()

    verb = cursor.take().word
    if verb not in ("TRUNCATE", "DROP", "CREATE", "RENAME", "ALTER", "OPTIMIZE"):
        return verb, []
    replaces = cursor.accept("OR", "REPLACE")
    while cursor.peek().word in _MODIFIERS:
        cursor.take()
    if cursor.accept("INDEX"):
        while not cursor.done and cursor.take().word != "ON":
            pass
        return "ALTER", [(cursor.table(), None)]
    if not (cursor.accept("TABLE") or cursor.accept("TABLES") or verb == "TRUNCATE"):
        return verb, []
    cursor.accept("IF", "EXISTS")
    cursor.accept("IF", "NOT", "EXISTS")
    if verb == "RENAME":
        return verb, cursor.separated(move)
    if verb == "ALTER":
        table = cursor.table()
        while not cursor.done:
            if cursor.take().word == "RENAME" and cursor.peek().word not in _PARTS:
                cursor.index += cursor.peek().word in ("TO", "AS")
                return "RENAME", [(table, cursor.table())]
        return verb, [(table, None)]
    verb = "CREATE OR REPLACE" if replaces else "ALTER" if verb == "OPTIMIZE" else verb
    return verb, [(table, None) for table in cursor.separated(cursor.table)]
