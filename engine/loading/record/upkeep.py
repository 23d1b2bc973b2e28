"""Keep the record of loaded files in step with statements that empty, drop or rename a table."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.loading.record.backend import RecordBackend
from engine.loading.record.moves import note_drop, note_rename, set_aside
from engine.loading.record.record import FILES, GONE, TABLES, Record, Traced, forget, has_had_files
from engine.loading.record.table_identity import catch_up, confirm, note_new
from engine.loading.targets import first_rows, is_empty
from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.model.results import Result
from engine.warehouse.connection import Table

_MODIFIERS = ("OR", "REPLACE", "GLOBAL", "LOCAL", "UNLOGGED", "FOREIGN", "VIRTUAL")


@dataclass(frozen=True, slots=True)
class TableChange:
    verb: str
    tables: Sequence[TableName]
    only: bool = False
    cascade: bool = False
    if_exists: bool = False
    replaces: bool = False
    new_name: TableName | None = None


class TransactionalRecords(RecordBackend):
    """For a database whose DDL is transactional, and which has an id for each table."""

    @asynccontextmanager
    async def keeping(self, tokens: Sequence[Token]) -> AsyncIterator[None]:
        if (change := read_change(tokens)) is None or not await self._has_record():
            yield
            return
        async with self.connection.transaction():
            cleared = await self._follow(change)
            yield
            for name in cleared:
                await note_new(self.connection, name)

    async def run_own(self, tokens: Sequence[Token]) -> Result | None:
        """Renaming a table to its own name is how a user confirms that its record is its own."""
        change = read_change(tokens)
        if not (change and change.new_name and change.new_name.name == change.tables[0].name):
            return None
        table = await self._has_record() and await self.connection.describe(change.tables[0])
        if not table:
            return None
        async with self.connection.transaction():
            await confirm(self.connection, table)
        return Result(message="ALTER TABLE")

    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced:
        connection = self.connection
        # The lock of this read keeps DDL off the table from here on.
        await first_rows(connection, table, "1", 0)
        table_id = await self.identify(table) or await self._mark(table)
        if not table_id or table_id == record.table_id:
            return Traced(table_id)
        others = f"SELECT target, summary FROM {connection.own_table(TABLES)} WHERE table_id = $1"
        for former, summary in await connection.fetch(others, table_id):
            if has_had_files(summary):
                return Traced(table_id, former)
        if not record.table_id:
            return Traced(table_id)
        is_new = await is_empty(connection, table)
        if self.era_of(record.table_id) not in (self.era_of(table_id), GONE):
            return Traced(table_id, may_be_another=not is_new, is_restored=True)
        state = "It is empty, so its files load again" if is_new else "Its files stay loaded"
        notices.append(f'Table "{table.name}" has been replaced since its last load. {state}.')
        return Traced(table_id, is_new=is_new, may_be_another=not is_new)

    async def _mark(self, table: Table) -> str:
        """Give an id to a table that has none, if that can be done."""
        return ""

    async def _has_record(self) -> bool:
        return await self.may_change(FILES)

    async def _emptied_with(self, table: TableName, change: TableChange) -> list[TableName]:
        """List a table that is emptied or dropped, and those that go with it."""
        return [table]

    async def _placed(self, name: TableName) -> TableName:
        """Say where a table that is about to be created will be."""
        if name.schema:
            return name
        [(schema,)] = await self.connection.fetch("SELECT current_schema()")
        return TableName(name.name, schema)

    async def _follow(self, change: TableChange) -> list[TableName]:
        """Update the record for a statement that is about to run. List the tables it clears."""
        connection, cleared = self.connection, []
        for name in change.tables:
            table = await connection.describe(name)
            if table is None and change.verb == "CREATE":
                await set_aside(connection, self.key(await self._placed(name)))
                cleared.append(name)
            if table is None or (change.verb == "CREATE" and not change.replaces):
                continue  # unless it is new, the statement will fail or do nothing
            await catch_up(connection, table, trusts_rows=not change.new_name)
            if change.new_name:
                new = self.key(TableName(change.new_name.name, table.name.schema))
                await note_rename(connection, self.key(table.name), new)
                continue
            emptied, stays = await self._emptied_with(table.name, change), change.verb == "TRUNCATE"
            for each in emptied:
                await (forget if stays else note_drop)(connection, self.key(each))
            cleared += emptied if stays else []
        return cleared


def read_change(tokens: Sequence[Token]) -> TableChange | None:
    verb = tokens[0].word if tokens else ""
    if verb not in ("TRUNCATE", "DROP", "CREATE", "ALTER"):
        return None
    cursor = Cursor(Source(""), tokens)
    cursor.take()
    replaces = cursor.at("OR", "REPLACE")
    while verb != "TRUNCATE" and cursor.peek().word in _MODIFIERS:
        cursor.take()
    temporary = verb == "CREATE" and (cursor.accept("TEMP") or cursor.accept("TEMPORARY"))
    if not cursor.accept("TABLE") and verb != "TRUNCATE":
        return None
    if_exists = cursor.accept("IF", "EXISTS") or cursor.accept("IF", "NOT", "EXISTS")
    only = cursor.at("ONLY")

    def table() -> TableName:
        cursor.accept("ONLY")
        bracketed = cursor.accept("[")  # some databases quote a name so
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
    return TableChange(verb, tables, only, cascade, if_exists, replaces, new_name)
