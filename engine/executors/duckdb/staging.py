"""A temporary table in which a file's rows wait until they are known to fit their table.

DuckDB has no savepoints, and any error fails the whole transaction. So a row that the table would
refuse must be found by a query, before it is inserted.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.executors.duckdb.bulk import as_rows
from engine.executors.duckdb.connection import locate
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote, quote_text
from engine.warehouse.connection import Connection
from engine.warehouse.tables import joined
from engine.warehouse.types import Kind

_STAGED = "temp._headrace_staged"
_RIVALS = "temp._headrace_rivals"
_UNIQUE = ("PRIMARY KEY", "UNIQUE", "INDEX")
_NUMBER, _FAULT = "_headrace_batch", "_headrace_fault"
_COLUMNS = """
    SELECT column_name, data_type, coalesce(column_default, 'NULL') FROM duckdb_columns()
    WHERE table_oid = $1 AND NOT is_generated ORDER BY column_index
"""
_CONSTRAINTS = """
    SELECT constraint_type, constraint_column_names, expression, referenced_table,
           referenced_column_names
    FROM duckdb_constraints() WHERE table_oid = $1
    UNION ALL SELECT 'INDEX', expressions::VARCHAR[], NULL, NULL, NULL
    FROM duckdb_indexes() WHERE table_oid = $1 AND is_unique
"""


class Staging:
    """Rows are added in numbered batches, and the latest batches can be taken back."""

    def __init__(self, connection: Connection, table: TableName) -> None:
        self.batches = 0
        #: Conditions for the table's rows that are to be deleted before these are inserted.
        self.deletions: list[str] = []
        self._connection = connection
        self._table = table
        self._checked = 0
        self._exists = False
        #: The rows that a new one may repeat a key of: the table, or those in `_RIVALS`.
        self._rivals = table.sql
        self._defaulted: set[str] = set()
        #: The key by which the staged rows take the place of the table's, if they are merged.
        self._key: Sequence[str] = ()
        self._columns: list[tuple[Any, ...]] = []
        self._constraints: list[tuple[Any, ...]] = []

    async def add(self, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]) -> None:
        await self._create()
        given = {name: f"v{number}" for number, name in enumerate(columns, 1)}
        self._defaulted |= {n for n, _, sql in self._columns if n not in given and sql != "NULL"}
        values, faults = [], ["NULL"]
        for name, declared, default in self._columns:
            values.append(f"TRY_CAST({given[name]} AS {declared})" if name in given else default)
            if name in given:
                said = quote_text(f'it does not fit column "{name}", of type {declared}')
                faults.append(
                    f"if({given[name]} IS NOT NULL AND {values[-1]} IS NULL, {said}, NULL)"
                )
        rows, arguments = await as_rows(kinds, columns)
        await self._connection.execute(
            f"INSERT INTO {_STAGED} SELECT {', '.join(values)}, {self.batches},"
            f" coalesce({', '.join(faults)}) FROM ({rows})",
            *arguments,
        )
        self.batches += 1

    async def add_merged(self, rows: TableName, given: Sequence[str], key: Sequence[str]) -> None:
        """Add rows as a merge of their `given` columns would leave them. They are only to check."""
        await self._create()
        self._key, table, values = key, self._table.sql, []
        self._defaulted |= {n for n, _, sql in self._columns if n not in given and sql != "NULL"}
        for name, declared, default in self._columns:
            column = quote(name)
            if default.startswith("nextval(") and "INT" in declared:  # spare the sequence's values
                used = f"SELECT {column} FROM {table} UNION ALL SELECT {column} FROM {_STAGED}"
                default = (
                    f"(SELECT coalesce(max({column}), 0) FROM ({used})) + row_number() OVER ()"
                )
            lacking = f"if(t.{quote(key[0])} IS NULL, CAST({default} AS {declared}), t.{column})"
            values.append(f"s.{column}" if name in given else lacking)
        await self._connection.execute(
            f"INSERT INTO {_STAGED} SELECT {', '.join(values)}, {self.batches}, NULL"
            f" FROM {rows.sql} AS s LEFT JOIN {table} AS t ON {joined(key)}"
        )
        self.batches += 1

    async def check(self) -> None:
        """Raise what inserting them would, for the batches that were added since the last check."""
        if self._checked == self.batches:
            return
        new = f"(FROM {_STAGED} WHERE {_NUMBER} >= {self._checked}) AS new_rows"
        tests = [f"SELECT {_FAULT}, '22000' FROM {new} WHERE {_FAULT} IS NOT NULL"]
        tests += [self._test(new, *constraint) for constraint in self._constraints]
        query = " UNION ALL ".join(f"({test} LIMIT 1)" for test in tests)
        for said, code in sorted(await self._connection.fetch(query), key=lambda row: row[1]):
            await self._narrow()
            raise WarehouseError(said, code)
        self._checked = self.batches

    async def take_back(self, batches: int, deletions: int) -> None:
        """Keep only so many of each."""
        if batches < self.batches:
            await self._connection.execute(f"DELETE FROM {_STAGED} WHERE {_NUMBER} >= {batches}")
        self.batches, self._checked = batches, min(self._checked, batches)
        del self.deletions[deletions:]

    async def apply(self) -> None:
        table = self._table.sql
        for condition in self.deletions:
            await self._connection.execute(f"DELETE FROM {table} WHERE {condition}")
        if self.batches:
            names = self._names
            await self._connection.execute(
                f"INSERT INTO {table} ({names}) SELECT {names} FROM {_STAGED}"
            )

    async def drop(self) -> None:
        exists, self._exists = self._exists, False
        self.batches, self._checked, self.deletions = 0, 0, []
        self._rivals, self._defaulted = self._table.sql, set()
        if exists:
            await self._connection.execute(f"DROP TABLE {_STAGED}; DROP TABLE IF EXISTS {_RIVALS}")

    @property
    def _names(self) -> str:
        return ", ".join(quote(name) for name, _, _ in self._columns)

    async def _create(self) -> None:
        if not self._columns:
            [(*_, number)] = await locate(self._connection, self._table)
            self._columns = await self._connection.fetch(_COLUMNS, number)
            self._constraints = await self._connection.fetch(_CONSTRAINTS, number)
        if not self._exists:
            await self._connection.execute(
                f"CREATE OR REPLACE TEMP TABLE {_STAGED} AS SELECT {self._names},"
                f" 0::BIGINT AS {_NUMBER}, NULL::VARCHAR AS {_FAULT}"
                f" FROM {self._table.sql} LIMIT 0"
            )
            self._exists = True

    async def _narrow(self) -> None:
        """Spare the checks that follow a scan of the table each.

        A file's first check sees all its rows, and later ones see the same rows in parts. That does
        not hold of a key that a default fills.
        """
        keys = [
            ", ".join(names if kind == "INDEX" else map(quote, names))
            for kind, names, *_ in self._constraints
            if kind in _UNIQUE
        ]
        is_made_up = any(name in key for name in self._defaulted for key in keys)
        if keys and not is_made_up and self._rivals != _RIVALS:
            shared = " OR ".join(f"({key}) IN (SELECT {key} FROM {_STAGED})" for key in keys)
            await self._connection.execute(
                f"CREATE OR REPLACE TEMP TABLE {_RIVALS} AS FROM {self._table.sql} WHERE {shared}"
            )
            self._rivals = _RIVALS

    def _test(
        self, new: str, kind: str, names: list[str], test: str, parent: str, theirs: list[str]
    ) -> str:
        """Select a message and a code for the new rows that break one constraint."""
        parts = names if kind == "INDEX" else list(map(quote, names))
        key, listed = f"Key ({', '.join(names)})", ", ".join(f"k{n}" for n in range(len(parts)))

        def keys(source: str, values: Sequence[str] = parts) -> str:
            return (
                f"(SELECT {', '.join(f'{v} AS k{n}' for n, v in enumerate(values))} FROM {source})"
            )

        if kind == "NOT NULL":
            said, rows = f'column "{names[0]}" must not be NULL', f"{new} WHERE {parts[0]} IS NULL"
        elif kind == "CHECK":
            about = f' of column "{names[0]}"' * (len(set(names)) == 1)
            said, rows = f"it fails the CHECK {test}{about}", f"{new} WHERE NOT ({test})"
        elif kind == "FOREIGN KEY":
            parents = keys(TableName(parent, self._table.schema).sql, list(map(quote, theirs)))
            said = f'{key} is not in table "{parent}", so it violates a foreign key'
            rows = f"{keys(new)} ANTI JOIN {parents} USING ({listed}) WHERE COLUMNS(*) IS NOT NULL"
        else:
            kept = " AND ".join(f"({each}) IS NOT TRUE" for each in self.deletions) or "true"
            if self._key:
                kept = f"NOT EXISTS (FROM {_STAGED} AS s WHERE {joined(self._key)})"
            every = f"{keys(_STAGED)} UNION ALL {keys(f'{self._rivals} AS t WHERE {kept}')}"
            said = f"{key} is a duplicate, so it violates a unique constraint"
            rows = f"({every}) SEMI JOIN {keys(new)} USING ({listed})"
            rows += f" GROUP BY {listed} HAVING count(*) > 1"
        code = "23505" if kind in _UNIQUE else "23000"
        return f"SELECT {quote_text(said)}, '{code}' FROM {rows}"
