"""How a database spells the creation, widening and merging of the tables that copies write."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import ClassVar, NamedTuple

from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.connection import Connection, Table, cleaning_up
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType


class UniqueIndex(NamedTuple):
    #: All that decide whether two rows collide, those in expressions and conditions too.
    columns: frozenset[str]
    #: It is on just those columns, for every row, and is checked at once.
    is_plain: bool


class Reference(NamedTuple):
    """A column that a foreign key refers to."""

    column: str
    #: The foreign key is in the same table.
    is_own: bool


class Tables(ABC):
    """In the SQL that it is given or gives, `t` is the target and `s` the staging table."""

    #: The longest name of a table or a column, as `length_of` measures it.
    longest_name: ClassVar[int | None] = None
    #: Names of columns that differ only in letter case are the same name.
    folds_names: ClassVar[bool] = True
    #: Stands between an INSERT's columns and its query.
    insert_option: ClassVar[str] = ""
    #: An insert that meets a key which is there fails, and can be undone by itself.
    tries_appending: ClassVar[bool] = True
    _temporary_schema: ClassVar[str | None] = "temp"

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        #: Runs DDL. A session puts its own here, so that streams on the table follow.
        self.run: Callable[[str], Awaitable[object]] = connection.execute

    @staticmethod
    def length_of(name: str) -> int:
        return len(name)

    async def types(self, table: Table) -> dict[str, ColumnType]:
        return {c.name: self.connection.executor.types.exact(c.type) for c in table.columns}

    @abstractmethod
    def spell(self, column: ColumnType, key_columns: int = 0) -> str:
        """Give the type that holds a column's values. It may be in a key of so many columns."""

    async def create(
        self, table: TableName, columns: Mapping[str, ColumnType], key: Sequence[str]
    ) -> None:
        await self._define(f"CREATE TABLE {table.sql} ({self._declared(columns, key)})")

    async def add_column(self, table: Table, name: str, column: ColumnType) -> None:
        await self._alter(table, f"ADD COLUMN {quote(name)} {self.spell(column)}")

    def spell_wider(self, table: Table, name: str, column: ColumnType) -> str:
        """As `spell`, for a column that is there. A native spelling is given without its size."""
        return self.spell(replace(column, native=""))

    async def retype(self, table: Table, name: str, spelled: str) -> None:
        await self._alter(table, f"ALTER COLUMN {quote(name)} TYPE {spelled}")

    async def allow_null(self, table: Table, name: str) -> None:
        await self._alter(table, f"ALTER COLUMN {quote(name)} DROP NOT NULL")

    @abstractmethod
    async def unique_indexes(self, table: Table) -> list[UniqueIndex]:
        """List them, the primary key too."""

    @abstractmethod
    async def references(self, table: Table) -> list[Reference]: ...

    async def is_referenced(self, table: Table) -> bool:
        return bool(await self.references(table))

    async def can_retype(self, table: Table, name: str) -> bool:
        return True

    async def takes_bulk(self, table: Table) -> bool:
        """Say whether `Bulk` can write it, where an INSERT could."""
        return True

    async def conflict_option(self, table: TableName) -> str:
        """Give what follows INSERT and UPDATE so that a collision of rows is an error."""
        return ""

    async def numbered(self, staging: TableName) -> str:
        """Give a column of an empty staging table that rises with each row that is written."""
        return "rowid"

    def is_duplicate(self, error: WarehouseError) -> bool:
        return error.code in self.connection.executor.loader.duplicate_codes

    async def collation(self, table: Table, column: str) -> str:
        """Name the rule by which a column compares text."""
        return next(each.type for each in table.columns if each.name == column)

    @asynccontextmanager
    async def temporary(
        self, query: str, key: Mapping[str, ColumnType]
    ) -> AsyncIterator[TableName]:
        """Give a table with a query's rows, for the length of a block in the open transaction."""
        table = TableName(f"_headrace_{uuid.uuid4().hex[:16]}", self._temporary_schema)
        await self.connection.execute(
            f"CREATE TEMPORARY TABLE {quote(table.name)} {self._index(key)} AS {query}"
        )
        try:
            yield table
        except BaseException:
            with cleaning_up(), suppress(WarehouseError):
                await self._abandon(table)
            raise
        await self._drop_temporary(table)

    async def prepare_join(self, staging: TableName, key: Sequence[str], rows: int) -> None:  # noqa: B027
        """Make a filled staging table quick to join by its key."""

    async def respell_times(
        self,
        table: TableName,
        staging: TableName,
        key: Mapping[str, ColumnType],
        times: Sequence[str],
    ) -> Sequence[Row]:
        """Where times are kept as text, spell those of the staged keys as the table does.

        Give a key that the table has in two spellings, if there is one.
        """
        return []

    def writing(
        self, table: Table | None, columns: Mapping[str, ColumnType]
    ) -> AbstractAsyncContextManager[None]:
        """Wrap the writing of some columns. None is a staging table."""
        return nullcontext()

    async def inserted(self, table: Table, columns: Sequence[str]) -> None:  # noqa: B027
        """Move on any sequence that does not follow the values that its column is given."""

    def update(
        self, table: TableName, staging: str, values: Mapping[str, str], where: str, option: str
    ) -> str:
        """`option` is the table's `conflict_option`."""
        changes = ", ".join(f"{quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {option} {table.sql} AS t SET {changes} FROM {staging} AS s WHERE {where}"

    def delete(self, table: TableName, staging: str, key: Sequence[str], also: str = "") -> str:
        """Delete the rows whose key is that of a staged row. `also` starts with AND."""
        return f"DELETE FROM {table.sql} AS t USING {staging} AS s WHERE {joined(key)} {also}"

    def delete_missing(self, table: TableName, staging: str, key: Sequence[str]) -> str:
        staged = f"SELECT 1 FROM {staging} AS s WHERE {joined(key)}"
        return f"DELETE FROM {table.sql} AS t WHERE NOT EXISTS ({staged})"

    @abstractmethod
    def differ(self, columns: Mapping[str, ColumnType]) -> str:
        """Give SQL for whether `t` and `s` differ in some columns, if only in letter case."""

    def _declared(self, columns: Mapping[str, ColumnType], key: Sequence[str]) -> str:
        parts = [
            f"{quote(name)} {self.spell(each, len(key))} NOT NULL"
            if name in key
            else f"{quote(name)} {self.spell(each)}"
            for name, each in columns.items()
        ]
        return ", ".join([*parts, f"PRIMARY KEY ({', '.join(map(quote, key))})"] if key else parts)

    def _index(self, key: Mapping[str, ColumnType]) -> str:
        """Declare an index for a temporary table, if it must have one from the start."""
        return ""

    async def _alter(self, table: Table, change: str) -> None:
        await self._define(f"ALTER TABLE {table.name.sql} {change}")

    async def _define(self, sql: str) -> None:
        await self.run(sql)

    async def _drop_temporary(self, table: TableName) -> None:
        await self.connection.execute(f"DROP TABLE {table.sql}")

    async def _abandon(self, table: TableName) -> None:  # noqa: B027
        """Drop a temporary table after a failure, unless the rollback will."""


def joined(key: Sequence[str]) -> str:
    return " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in key)


def digits_of(column: ColumnType) -> int:
    """Count the digits of the largest whole number that a column holds."""
    return len(str(2 ** (column.bits - 1)))
