"""The record of loaded files on SQLite. A table's id is a marker, which goes where it goes."""

import uuid
from collections.abc import Sequence
from typing import Any

from engine.executors.sqlite.connection import CHECKSUM
from engine.language.syntax.lexer import Token
from engine.loading.record.backend import HASHED_CHARACTERS, PLAIN_KINDS
from engine.loading.record.record import TABLES
from engine.loading.record.upkeep import TransactionalRecords, read_change
from engine.model.errors import NotFound
from engine.model.names import TableName, quote
from engine.model.results import Result
from engine.warehouse.connection import Column, Table
from engine.warehouse.types import kind_of

_MARKER = "_headrace_loaded_"
_TRIGGERS = f"FROM sqlite_master m WHERE type = 'trigger' AND name GLOB '{_MARKER}*'"
# A script that makes a table anew may make its triggers again, the marker among them. So each
# marker is followed by a seal, a trigger on our own table, and counts only while it is the older
# of the two. VACUUM and a dump keep their order.
_SEAL = "SELECT rowid FROM sqlite_master WHERE name = m.name || '_seal'"
_MARKERS = f"{_TRIGGERS} AND rowid < ({_SEAL})"
# Before table $1 is marked: its old marker, and the seals of that and of dropped tables.
_UNUSED = f"""
    SELECT name {_TRIGGERS} AND replace(name, '_seal', '')
        NOT IN (SELECT name FROM sqlite_master WHERE tbl_name <> $1 COLLATE NOCASE)
"""


class SqliteRecords(TransactionalRecords):
    lock = ""
    restores_renumber = False

    def key(self, table: TableName) -> str:
        return table.name.lower()

    def table_of(self, key: str) -> TableName:
        return TableName(key)

    async def run_own(self, tokens: Sequence[Token]) -> Result | None:
        """SQLite has no TRUNCATE."""
        if not (change := read_change(tokens)) or change.verb != "TRUNCATE":
            return await super().run_own(tokens)
        async with self.connection.transaction(), self.keeping(tokens):
            for name in change.tables:
                if table := await self.connection.describe(name):
                    await self.connection.execute(f"DELETE FROM {table.name.sql}")
                elif not change.if_exists:
                    raise NotFound(f'table "{name}" does not exist.')
        return Result(message="TRUNCATE TABLE")

    async def identify(self, table: Table) -> str:
        query = f"SELECT name {_MARKERS} AND tbl_name = $1 COLLATE NOCASE"
        rows = await self.connection.fetch(query, table.name.name)
        return f"marker:{rows[0][0]}" if rows else ""

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        query = f"SELECT tbl_name {_MARKERS} AND name = $1"
        rows = await self.connection.fetch(query, table_id.partition(":")[2])
        return TableName(*rows[0]) if rows else None

    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        return ["ORDER BY rowid DESC LIMIT 1"]

    def hash(self, column: Column) -> str:
        start = f"substr(CAST({quote(column.name)} AS BLOB), 1, {HASHED_CHARACTERS})"
        return f"{CHECKSUM}({start}, x'00')"

    def signature(self, column: Column) -> str:
        return column.name

    def literal(self, column: Column, value: Any) -> str | None:
        return self.connection.literal(value) if kind_of(column.type) in PLAIN_KINDS else None

    async def _placed(self, name: TableName) -> TableName:
        return name

    async def _mark(self, table: Table) -> str:
        """The triggers never fire: SQLite lets them name a column that does not exist."""
        connection = self.connection
        virtual = "SELECT 1 FROM sqlite_master WHERE name = $1 AND rootpage = 0"
        if await connection.fetch(virtual, table.name.name):
            return ""
        for (unused,) in await connection.fetch(_UNUSED, table.name.name):
            await connection.execute(f"DROP TRIGGER main.{quote(unused)}")
        marker = _MARKER + uuid.uuid4().hex
        for name, on in (
            (marker, table.name.sql),
            (f"{marker}_seal", connection.own_table(TABLES)),
        ):
            await connection.execute(
                f"CREATE TRIGGER main.{name} AFTER UPDATE OF _headrace_never ON {on}"
                " BEGIN SELECT 1; END"
            )
        return f"marker:{marker}"
