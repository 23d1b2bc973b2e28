"""The record of loaded files on DuckDB. A table's id is a marker at the end of its comment.

Tables are numbered anew each time that the file is opened. A trigger or an index would outlast
that, as a comment does, but would keep the table from being altered.
"""

import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from engine.language.syntax.lexer import Token
from engine.loading.record.backend import HASHED_CHARACTERS, PLAIN_KINDS
from engine.loading.record.record import GONE, TABLES, Record, Traced
from engine.loading.record.table_identity import name_before_restore
from engine.loading.record.upkeep import TransactionalRecords
from engine.loading.targets import is_empty
from engine.model.names import TableName, quote
from engine.warehouse.connection import Column, Table
from engine.warehouse.types import Kind, kind_of

_MARKER = r" ?\[(headrace:[0-9a-f]{32})\]"
_COMMENTS = f"""
    SELECT table_name, CASE WHEN temporary THEN 'temp' ELSE schema_name END,
           regexp_replace(comment, '{_MARKER}', '', 'g'), regexp_extract(comment, '{_MARKER}', 1)
    FROM duckdb_tables() WHERE comment IS NOT NULL
"""


class DuckdbRecords(TransactionalRecords):
    # Of two loads that write a table's row, the second fails with a conflict.
    lock = ""
    restores_renumber = False
    change = "replaced or given a new comment"

    def key(self, table: TableName) -> str:
        return table.sql.lower()

    @asynccontextmanager
    async def keeping(self, tokens: Sequence[Token]) -> AsyncIterator[None]:
        """Put back the marker that a new comment overwrites."""
        if [token.word for token in tokens[:3]] != ["COMMENT", "ON", "TABLE"]:
            async with super().keeping(tokens):
                yield
            return
        async with self.connection.transaction():
            before = await self._markers()
            yield
            for name, marker in before.items() - (await self._markers()).items():
                await self._write_marker(name, marker)

    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced:
        """Another program may have written a comment over the table's marker, or cleared it."""
        found: list[str] = []
        traced = await super().trace(table, record, found)
        is_known = traced.former or record.table_id in (traced.table_id, GONE)
        if is_known or not await self._may_have_lost_marker(table, record):
            notices += found
            return traced
        if record.table_id:
            return replace(traced, is_new=False, may_be_another=True)
        # As after a restore, no stored id says whether it was loaded under another name.
        return replace(traced, former=await name_before_restore(self.connection, table, "", []))

    async def identify(self, table: Table) -> str:
        """A marker that was copied to a second table identifies neither."""
        markers = await self._markers()
        marker = markers.get(table.name, "")
        return marker if list(markers.values()).count(marker) == 1 else ""

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        markers = await self._markers()
        return next((name for name, marker in markers.items() if marker == table_id), None)

    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        return ["ORDER BY rowid DESC LIMIT 1"]

    def hash(self, column: Column) -> str:
        value = quote(column.name)
        value = f"epoch_us({value})" if kind_of(column.type) is Kind.INSTANT else value
        text = f"left({value}::VARCHAR, {HASHED_CHARACTERS})"
        return f"coalesce(md5_number_lower({text}) % 2147483647, 0)::BIGINT"

    def literal(self, column: Column, value: Any) -> str | None:
        """A cast that failed would end the transaction."""
        if kind_of(column.type) not in PLAIN_KINDS or "\0" in str(value):
            return None
        declared = "hugeint" if kind_of(column.type) is Kind.INTEGER else column.type
        return f"TRY_CAST({self.connection.literal(str(value))} AS {declared})"

    async def _may_have_lost_marker(self, table: Table, record: Record) -> bool:
        if await self._comment(table.name):
            return True
        # With a record it is tested as a replacement anyway. With no rows, none can be repeated.
        if record.table_id or await is_empty(self.connection, table):
            return False
        stored = await self.connection.fetch(
            f"SELECT table_id FROM {self.connection.own_table(TABLES)}"
            f" WHERE table_id NOT IN ('', '{GONE}')"
        )
        return not {marker for (marker,) in stored} <= set((await self._markers()).values())

    async def _mark(self, table: Table) -> str:
        marker = f"headrace:{uuid.uuid4().hex}"
        await self._write_marker(table.name, marker)
        return marker

    async def _write_marker(self, name: TableName, marker: str) -> None:
        comment = self.connection.literal(f"{await self._comment(name)} [{marker}]".lstrip())
        await self.connection.execute(f"COMMENT ON TABLE {name.sql} IS {comment}")

    async def _markers(self) -> dict[TableName, str]:
        rows = await self.connection.fetch(_COMMENTS)
        return {TableName(name, schema): marker for name, schema, _, marker in rows if marker}

    async def _comment(self, table: TableName) -> str:
        """Give a table's comment without the marker."""
        rows = await self.connection.fetch(_COMMENTS)
        return next(
            (text for name, schema, text, _ in rows if TableName(name, schema) == table), ""
        )
