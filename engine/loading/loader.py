"""What a load asks of its warehouse. Each database has a subclass."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from engine.language.options.copy_select import Expression
from engine.loading.batches import Cells
from engine.loading.plan import Plan
from engine.loading.problems import Problem
from engine.loading.targets import Target
from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.model.words import shown
from engine.warehouse.connection import Connection
from engine.warehouse.types import ColumnType, Kind

#: Raises what the commit would, for constraints that are not checked as a row is written.
Check = Callable[[], Awaitable[None]]


class Loader(ABC):
    """Writes the rows of one COPY INTO, and tells a refused row from a failure of its own."""

    #: Bad data, a broken constraint, a view's check, an index entry too large, a trigger's RAISE.
    row_faults: tuple[str, ...] = ("22", "23", "44", "54000", "P0")
    duplicate_codes: tuple[str, ...] = ("23505", "23P01")
    #: After an error, its transaction goes on only from a savepoint.
    errors_fail_transaction = False
    #: `undoable` undoes every write in its block, and not only those of this class.
    has_savepoints = True
    #: It has `copy_csv`, which takes the lines of a file that need no work as they are.
    copies_csv = False

    def __init__(self, connection: Connection, plan: Plan) -> None:
        self.connection = connection
        self.plan = plan
        self.table = plan.table.name

    @staticmethod
    @abstractmethod
    def operand(place: int, kind: Kind, cast: str | None) -> str:
        """Give SQL for the operand at a place in a row of `compute`'s, as a value of a kind."""

    @staticmethod  # noqa: B027
    def finish_column(plan: Plan, target: Target, expression: Expression, places: range) -> None:
        """Adjust the SQL of a computed column, whose operands are at `places`."""

    @staticmethod
    def looking(connection: Connection) -> AbstractAsyncContextManager[Connection]:
        """Give a session in which to read a table that is about to be altered."""
        return nullcontext(connection)

    @abstractmethod
    async def compute(self, operands: str) -> Sequence[Sequence[Any]]:
        """Work out the computed columns, from a JSON array that has each row's operands."""

    def session(self, zone: str | None) -> AbstractAsyncContextManager[None]:
        """Wrap the load. `zone` is given if it has instants, for those with no offset."""
        return nullcontext()

    def undoable(self) -> AbstractAsyncContextManager[None]:
        """Undo a block's writes if it raises, and let the transaction go on."""
        return self.connection.transaction()

    async def insert(self, cells: Cells) -> None:
        kinds = {name: self.plan.columns[name].kind for name in cells.columns}
        await self.connection.bulk.insert(self.table, kinds, cells.columns)

    async def copy_csv(self, columns: Sequence[str], data: AsyncIterator[bytes], by: str) -> int:
        """Write lines of CSV that are delimited `by` a character, and count them."""
        raise NotImplementedError

    async def delete(self, column: str, text: str) -> int:
        """Delete the rows in which a quoted column has exactly this text."""
        sql = f"DELETE FROM {self.table.sql} WHERE {self._equals(column)}"
        return await self.connection.execute(sql, text) or 0

    @asynccontextmanager
    async def temporary(
        self, purpose: str, query: str, key: Mapping[str, ColumnType], *, is_indexed: bool = False
    ) -> AsyncIterator[TableName]:
        """Give a table with a query's rows. One purpose always has the same columns."""
        async with self.connection.tables.temporary(query, key) as table:
            if is_indexed:
                await self.connection.tables.prepare_join(table, list(key), 0)
            yield table

    async def rehearse_merge(self, rows: TableName, columns: Sequence[str]) -> None:
        """Without savepoints: have `row_check` test the rows that a merge would leave."""
        raise NotImplementedError

    async def end_rehearsal(self) -> None:
        raise NotImplementedError

    async def write_record(self, sql: str, *args: Any) -> object:
        """Change the record of loaded files."""
        return await self.connection.execute(sql, *args)

    async def deferred_check(self) -> Check | None:
        """Give a check of the constraints that wait for the commit, if the table has any."""
        return None

    def row_check(self) -> Check | None:
        """Give a check that must follow the inserts of each `undoable` block, if one must."""
        return None

    async def links_its_rows(self) -> bool:
        """Say whether a row may be refused only because another has not been written yet."""
        return False

    async def sequences(self) -> list[tuple[str, str, int]]:
        """List the columns whose sequence ignores given values, with its name and its step."""
        return []

    async def advance(self, sequence: str, step: int, value: int) -> None:
        """Move a sequence past a value, and never backwards."""
        raise NotImplementedError

    def blames_a_row(self, error: WarehouseError) -> bool:
        # A constraint or a trigger may have ended the whole transaction.
        return (error.code or "").startswith(self.row_faults) and self.connection.in_transaction

    def is_duplicate(self, error: WarehouseError) -> bool:
        return error.code in self.duplicate_codes

    def refusal(self, error: WarehouseError, row: Cells) -> Problem:
        """Describe why the warehouse refused one row."""
        said = self._reason(error.message).rstrip(".")
        reason = f"was refused by the warehouse: {said[:500]}."
        for name, (value, *_) in row.columns.items():
            if self._blames(error.message, re.escape(name), value):
                return Problem(reason, row.lines[0], name, shown("" if value is None else value))
        return Problem(f"the row {reason}", row.lines[0])

    def _reason(self, message: str) -> str:
        """Leave out the warehouse's own number for the line, which would mislead."""
        return message

    def _blames(self, message: str, column: str, value: Any) -> bool:
        """Say whether an error is about a column, whose name is escaped for a pattern."""
        return bool(re.search(rf'column "?{column}[":]|Key \({column}\)', message))

    def _equals(self, column: str) -> str:
        return f"{column} = $1"
