"""The record of loaded files on MySQL."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from engine.executors.mysql import record_upkeep, table_identity
from engine.executors.mysql.bulk import speller
from engine.executors.mysql.table_identity import Identity
from engine.language.syntax.lexer import Token
from engine.loading.record.backend import HASHED_CHARACTERS, PLAIN_KINDS, RecordBackend
from engine.loading.record.record import FILES, Record, Traced, sha256
from engine.model.names import TableName, quote
from engine.warehouse.connection import Column, Table
from engine.warehouse.types import Kind, kind_of

_FILES_KEY = "PRIMARY KEY (target, path, digest)"
# A path may be longer than a key can be, so the key is a hash.
_HASHED_KEY = "id CHAR(64) PRIMARY KEY, KEY (target(140), path(600))"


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

    def keeping(self, tokens: Sequence[Token]) -> AbstractAsyncContextManager[None]:
        return record_upkeep.keeping(tokens, self.connection)

    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced:
        return await table_identity.trace(self.connection, table, record)

    async def identify(self, table: Table) -> str:
        return (await table_identity.identify(self.connection, table)).text

    async def id_after_load(self, table: Table, table_id: str) -> str:
        """A table's first rows are part of its identity."""
        head = await table_identity.head_of(self.connection, table)
        return replace(Identity.parse(table_id), head=head).text

    async def current_era(self) -> int:
        return await table_identity.current_era(self.connection)

    def era_of(self, table_id: str) -> int:
        return Identity.parse(table_id).era

    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        return await table_identity.name_of(self.connection, table_id, current_id)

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
