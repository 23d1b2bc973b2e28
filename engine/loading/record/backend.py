"""What the record of loaded files asks of a database. Each one has a subclass."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.loading.record.record import Record, Traced
from engine.model.names import TableName
from engine.model.results import Result
from engine.warehouse.connection import Column, Connection, Table
from engine.warehouse.types import Kind, kind_of

#: How much of a value its hash covers.
HASHED_CHARACTERS = 200

#: Values of these kinds have the same hash in a table as in a literal of no type.
PLAIN_KINDS = (Kind.TEXT, Kind.INTEGER, Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)


class RecordBackend(ABC):
    """Spells the record's SQL, tells one table from another, and hashes a table's rows.

    A table's id has an era, which a restore ends. Ids of different eras cannot be compared.
    """

    #: Ends a query that must see the load for which this one has waited.
    latest = ""
    #: Ends a query that holds its row until the transaction ends.
    lock = " FOR UPDATE"
    newest_first = "loaded_at DESC"
    #: SQL for one more column of `loaded_files`, `id`, where `$1` is the target.
    file_id = ""
    #: A restore gives every table a new id, and leaves no other sign.
    restores_renumber = True
    #: What may have happened to a table that has a new id.
    change = "replaced"
    #: Follows SELECT in a query that groups a whole table.
    grouping_hint = ""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def create(self, tables: Mapping[str, str]) -> None:
        """Create the record's tables, given each one's columns in standard SQL."""
        for name, columns in tables.items():
            await self.connection.create_own_table(name, columns)

    async def may_change(self, name: str) -> bool:
        """Say whether one of Headrace's own tables is there, for this login to delete from."""
        return await self.connection.has_own_table(name)

    def by(self, index: str) -> str:
        """Follow a table's name, to have the query use one of its indexes."""
        return ""

    def file_row(self, row: list[Any]) -> list[Any]:
        """Add the value of `file_id` to a row of `loaded_files`."""
        return row

    def key(self, table: TableName) -> str:
        """Give the name that a table's record is under."""
        return table.sql

    def table_of(self, key: str) -> TableName:
        return Cursor.over(Source(key)).table()

    def rename_target(self, table: TableName) -> TableName:
        """Give the name that follows RENAME TO, for a table that is to keep its name."""
        return TableName(table.name)

    def aside(self, key: str) -> str:
        """Give the end of the name under which a record waits for its table to be found."""
        return uuid.uuid4().hex

    @abstractmethod
    def keeping(self, tokens: Sequence[Token]) -> AbstractAsyncContextManager[None]:
        """Wrap any user's statement, so that the record follows one that empties, drops or
        renames a table. If the statement fails, the record stays as it was."""

    async def run_own(self, tokens: Sequence[Token]) -> Result | None:
        """Run a statement that Headrace supplies for this database. Return None for any other."""
        return None

    @abstractmethod
    async def trace(self, table: Table, record: Record, notices: list[str]) -> Traced: ...

    @abstractmethod
    async def identify(self, table: Table) -> str: ...

    async def id_after_load(self, table: Table, table_id: str) -> str:
        return table_id

    async def current_era(self) -> int | str:
        raise NotImplementedError

    def era_of(self, table_id: str) -> int | str:
        return table_id.partition(":")[0]

    @abstractmethod
    async def name_of(self, table_id: str, current_id: str = "") -> TableName | None:
        """Give the name that a table has now, if that is known. `current_id` is any table's."""

    async def may_exist(self, table_id: str) -> bool:
        return bool(await self.name_of(table_id))

    @abstractmethod
    def last_stored(self, table: Table, known_rows: int) -> list[str]:
        """Give the end of a query for the last row in storage, if that is cheap to find."""

    @abstractmethod
    def hash(self, column: Column) -> str:
        """Give SQL for a value's hash, which no setting of the session changes."""

    def signature(self, column: Column) -> str:
        """Values are compared only between columns of one name whose types spell them alike."""
        kind = kind_of(column.type)
        return f"{column.name} {kind.name if kind in (Kind.INTEGER, Kind.TEXT) else column.type}"

    def literal(self, column: Column, value: Any) -> str | None:
        """Spell a loaded value so that it has the hash that it has in its column, if possible."""
        return f"CAST({self.connection.literal(str(value))} AS {column.type})"
