"""What Headrace asks a warehouse's catalog, besides `Connection.describe`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from engine.language.syntax.lexer import Token
from engine.model.names import quote
from engine.warehouse.connection import Connection, Table

#: Its name, its level, its bounds, a test for its rows, and how many columns lead down to it.
Partition = tuple[str, int, str, str, int]


class Introspection(ABC):
    #: Triggers and routines find an unqualified name in their own schema, not in the session's.
    code_has_own_schema = False
    #: Transactions can commit in another order than that in which they wrote.
    has_late_commits = True
    #: How long after one call of `open_transactions` the next must wait to see anything new.
    transactions_gap_seconds = 0.0

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @abstractmethod
    async def code_behind(self, tables: str, functions: str, schemas: str) -> list[tuple[Any, ...]]:
        """Find the triggers, rules and views on some tables, and the code of some functions.

        Each argument lists names in lower case, as SQL. A row has a kind, the schema and name that
        were asked for, whether the name finds it without the schema, its own name, when it fires,
        and its code, which is NULL if it cannot be read.
        """

    @abstractmethod
    async def partition_columns(self, table: Table) -> list[str]:
        """List the columns of the database's own partitions, or else those of PARTITIONED BY."""

    async def partitions(self, table: Table) -> list[Partition]:
        """List the partitions that can be queried as tables."""
        return []

    @abstractmethod
    async def finds_quickly(self, table: Table, column: str) -> bool:
        """Say whether a range of a column's values is found without reading the whole table."""

    async def row_key(self, table: Table) -> tuple[str, ...]:
        """Give SQL for the columns that tell one row from another, if there are any."""
        return tuple(map(quote, table.primary_key))

    async def has_rows(self, query: str) -> bool:
        """Ask in one exchange with the database."""
        return bool(await self.connection.execute(query))

    async def open_transactions(self) -> list[tuple[Any, ...]]:
        """Give a row with a name for each other transaction that may yet commit rows."""
        return []

    async def open_transactions_now(self) -> list[tuple[Any, ...]]:
        """As `open_transactions`, waiting if need be for a list that is not an earlier call's."""
        return await self.open_transactions()

    def is_transaction_of(self, name: str, other: Connection) -> bool:
        """Say whether one of `open_transactions` is that of a connection to another warehouse."""
        return False

    async def clock_offset(self) -> float | None:
        """Give the seconds by which a server's local time is ahead of UTC."""
        return None

    async def login_powers(self, schema: str) -> tuple[bool, bool]:
        """Say whether the login is a superuser, and whether it may use a schema."""
        return False, False

    async def writes_without_rollback(self, tokens: Sequence[Token]) -> bool:
        """Say whether a statement writes a table that a rollback does not restore."""
        return False
