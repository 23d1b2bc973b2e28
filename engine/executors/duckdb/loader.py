"""COPY INTO on DuckDB. What a file changes is held back until it is known to load."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from engine.executors.duckdb.connection import DuckdbConnection
from engine.executors.duckdb.staging import Staging
from engine.loading.batches import Cells
from engine.loading.loader import Check, Loader
from engine.loading.plan import Plan
from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.warehouse.connection import Connection
from engine.warehouse.types import Kind

_TYPES = {
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.INSTANT: "TIMESTAMPTZ",
    Kind.JSON: "JSON",
}
#: A decimal has 38 digits at most, and a product has the decimals of both its factors.
_DECIMALS = 12
_TOO_FINE = rf"\.\d{{{_DECIMALS}}}\d*[1-9]|[eE]-\d\d"
_ROWS = """(
    SELECT unnest(given) AS value, generate_subscripts(given, 1) AS key
    FROM (SELECT from_json($1, '[["VARCHAR"]]') AS given)
)"""
_SEQUENCES = """
    SELECT DISTINCT ON (column_name) column_name, named, increment_by
    FROM (SELECT *, regexp_extract(column_default, '^nextval.(''.*'').$', 1) AS named
          FROM duckdb_columns() WHERE schema_name = $1 AND table_name = $2)
    JOIN duckdb_sequences() s
      ON lower(regexp_extract(named, '([^.''"]+)["'']+$', 1)) = lower(sequence_name)
    WHERE NOT cycle ORDER BY s.schema_name <> $1
"""


class DuckdbLoader(Loader):
    connection: DuckdbConnection
    has_savepoints = False

    def __init__(self, connection: Connection, plan: Plan) -> None:
        super().__init__(connection, plan)
        self._staging = Staging(connection, self.table)
        self._record_writes: list[tuple[str, Sequence[Any]]] = []
        self._depth = 0

    @staticmethod
    def operand(place: int, kind: Kind, cast: str | None) -> str:
        value = f"value[{place + 1}]"
        if kind is Kind.DECIMAL:
            said = f"a number in a transform has at most {_DECIMALS} decimals. Cast it to DOUBLE."
            exact = f"if(regexp_matches({value}, '{_TOO_FINE}'), error('{said}'), {value})"
            return f"CAST({exact} AS DECIMAL(38, {_DECIMALS}))"
        unknown = cast if kind in (Kind.OTHER, Kind.ARRAY) else "VARCHAR"
        return f"CAST({value} AS {_TYPES.get(kind, unknown)})"

    async def compute(self, operands: str) -> Sequence[Sequence[Any]]:
        """It is first tried outside the transaction, where a bad value does no harm."""
        connection, query = self.connection, f"{self.plan.select} FROM {_ROWS} ORDER BY key"
        try:
            await connection.call(lambda: connection.session.beside(query, [operands]))
        except WarehouseError as error:
            # Any other error may come of not seeing what the transaction has made.
            if self.blames_a_row(error):
                raise
        return await connection.fetch(query, operands)

    @asynccontextmanager
    async def undoable(self) -> AsyncIterator[None]:
        staging, writes = self._staging, self._record_writes
        batches, deletions, recorded = staging.batches, len(staging.deletions), len(writes)
        is_outermost = not self._depth
        async with (
            nullcontext() if self.connection.in_transaction else self.connection.transaction()
        ):
            self._depth += 1
            try:
                yield
            except Exception:
                del writes[recorded:]
                if self.connection.in_transaction and not self.connection.session.has_failed:
                    await (
                        staging.drop() if is_outermost else staging.take_back(batches, deletions)
                    )
                raise
            finally:
                self._depth -= 1
            if is_outermost:
                await staging.apply()
                await staging.drop()
                while writes:
                    sql, args = writes.pop(0)
                    await self.connection.execute(sql, *args)

    async def insert(self, cells: Cells) -> None:
        await self._staging.add(
            {n: self.plan.columns[n].kind for n in cells.columns}, cells.columns
        )

    def row_check(self) -> Check:
        return self._staging.check

    async def delete(self, column: str, text: str) -> int:
        """Bytes are compared, since a collation may take a.csv for A.csv."""
        same = f"encode({column}) = encode({self.connection.literal(text)})"
        if same in self._staging.deletions:
            return 0
        self._staging.deletions.append(same)
        [(count,)] = await self.connection.fetch(
            f"SELECT count(*) FROM {self.table.sql} WHERE {same}"
        )
        return int(count)

    async def rehearse_merge(self, rows: TableName, columns: Sequence[str]) -> None:
        await self._staging.add_merged(rows, columns, self.plan.key)

    async def end_rehearsal(self) -> None:
        await self._staging.drop()

    async def write_record(self, sql: str, *args: Any) -> None:
        if self._depth:
            self._record_writes.append((sql, args))
        else:
            await self.connection.execute(sql, *args)

    async def sequences(self) -> list[tuple[str, str, int]]:
        return await self.connection.fetch(_SEQUENCES, self.table.schema, self.table.name)

    async def advance(self, sequence: str, step: int, value: int) -> None:
        [(drawn,)] = await self.connection.fetch(f"SELECT nextval({sequence})")
        if (steps := (value - drawn) // step) > 0:
            await self.connection.fetch(f"SELECT setval({sequence}, {drawn + steps * step})")

    def blames_a_row(self, error: WarehouseError) -> bool:
        return super().blames_a_row(error) and not self.connection.session.has_failed
