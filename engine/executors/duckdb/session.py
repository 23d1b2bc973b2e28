"""One DuckDB session. Every method but `interrupt` blocks, and runs in the connection's thread."""

import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import duckdb

from engine.executors.duckdb import guard
from engine.executors.duckdb.database import Database
from engine.executors.duckdb.errors import translate
from engine.model.errors import ConnectionLost, WarehouseError
from engine.warehouse.rows import Row

_BATCH_ROWS = 200
_FINER_THAN_PYTHON = re.compile(r"\.[0-9]{7}")
#: The driver would change some values of these types, such as an infinite date or a month. So they
#: are selected as text, which is read back where Python holds it exactly.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "DATE": date.fromisoformat,
    "FLOAT": float,
    **dict.fromkeys(("TIME", "TIME_NS"), time.fromisoformat),
    **dict.fromkeys(
        ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"),
        datetime.fromisoformat,
    ),
}
_AS_TEXT = re.compile(r"DATE|TIME|FLOAT|INTERVAL|STRUCT|MAP|UNION|VARIANT")


def returns_rows(sql: str) -> bool:
    """Say whether a write has RETURNING."""
    starts = duckdb.tokenize(sql) if "returning" in sql.lower() else ()
    data = sql.encode().lower() if starts else b""
    return any(data.startswith(b"returning", at) and kind.name == "keyword" for at, kind in starts)


class Session:
    def __init__(self, path: Path) -> None:
        self.database = Database.join(path)
        self.id = uuid.uuid4().hex[:12]
        #: The name and type of each column of the last statement's rows, if it has rows.
        self.columns: list[tuple[str, str]] = []
        #: An error has left the open transaction able only to roll back.
        self.has_failed = False
        self._cursor = self.database.root.cursor()
        self._readers: dict[int, Callable[[str], Any]] = {}
        self._sql = ""

    @property
    def in_transaction(self) -> bool:
        return self.id in self.database.transactions

    def own(self, sql: str, args: Sequence[Any] = ()) -> int | None:
        """Start a statement of ours. Give its count of rows, unless it has rows to fetch."""
        with self._translating(sql):
            return self._started(self._cursor.execute(sql, args), may_be_count=True)

    def users(self, sql: str, *, exact: bool) -> int | None:
        """As `own`, for a user's statement. With `exact`, no value changes on its way."""
        with self._translating(sql):
            statements = self._cursor.extract_statements(sql)
            if len(statements) > 1:
                raise WarehouseError("DuckDB would read this as several statements.", "42601")
            guard.check(sql)
            kind = statements[0].type if statements else None
            if kind == duckdb.StatementType.TRANSACTION:
                self.control(sql)
                return None
            if kind == duckdb.StatementType.SELECT and exact:
                self._select(sql)
                return None
            has_rows = kind == duckdb.StatementType.SELECT or returns_rows(sql)
            return self._started(self._cursor.execute(sql), may_be_count=not has_rows)

    def describe(self, query: str) -> list[tuple[str, str]]:
        """Give the name and type of each column of a user's query, without running it."""
        with self._translating(query):
            kinds = [each.type for each in self._cursor.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise WarehouseError("DuckDB would not read this as one query.", "42601")
            guard.check(query)
            bound = self._cursor.sql(query)
            return list(zip(bound.columns, map(str, bound.types), strict=True))

    def control(self, sql: str) -> None:
        """Begin or end a transaction. One that fails to commit has ended too."""
        self.columns, begins = [], sql.lstrip()[:5].upper() in ("BEGIN", "START")
        try:
            with self._translating(sql):
                self._cursor.execute(sql)
        finally:
            if not begins:
                self.database.transactions.pop(self.id, None)
                self.has_failed = False
        if begins:
            self.database.transactions[self.id] = uuid.uuid4().hex

    def beside(self, sql: str, args: Sequence[Any]) -> None:
        """Run a query outside the open transaction, which its error therefore leaves whole."""
        [(zone,)] = self._cursor.execute("SELECT current_setting('TimeZone')").fetchall()
        own, self._cursor = self._cursor, self.database.root.cursor()  # which `interrupt` reaches
        try:
            with self._cursor:
                self._cursor.execute("SET TimeZone = $1", [zone]).execute(sql, args).fetchall()
        except duckdb.Error as error:
            raise translate(error, "") from None
        finally:
            self._cursor = own

    def fetch(self, count: int) -> list[Row]:
        with self._translating(self._sql):
            rows: list[Row] = list(self._cursor.fetchmany(count)) if self.columns else []
        return [self._read(row) for row in rows] if self._readers else rows

    def rows(self) -> Iterator[Row]:
        while batch := self.fetch(_BATCH_ROWS):
            yield from batch

    def renew(self) -> None:
        """Start afresh. This rolls back, and drops settings and temporary tables."""
        self._end()
        with self._translating(""):
            self._cursor = self.database.root.cursor()

    def close(self) -> None:
        self._end()
        self.database.leave()

    def interrupt(self) -> None:
        with suppress(duckdb.ConnectionException):  # it has just been closed
            self._cursor.interrupt()

    def _end(self) -> None:
        self._cursor.close()
        self.database.transactions.pop(self.id, None)
        self.has_failed = False

    def _started(self, result: Any, *, may_be_count: bool) -> int | None:
        self._readers = {}
        self.columns = [(name, str(kind)) for name, kind, *_ in result.description or ()]
        if may_be_count and self.columns in ([("Count", "BIGINT")], [("Success", "BOOLEAN")]):
            rows, self.columns = result.fetchall(), []
            return int(rows[0][0]) if rows else None
        return None

    def _select(self, sql: str) -> None:
        bound = self._cursor.sql(sql)
        names, types = bound.columns, list(map(str, bound.types))
        if any(map(_AS_TEXT.match, types)):
            casts = ("::VARCHAR" if _AS_TEXT.match(kind) else "" for kind in types)
            values = ", ".join(f"#{number}{cast}" for number, cast in enumerate(casts, 1))
            sql = f"SELECT {values} FROM (\n{sql}\n)"
        self._cursor.execute(sql)
        self.columns = list(zip(names, types, strict=True))
        self._readers = {n: _FROM_TEXT[kind] for n, kind in enumerate(types) if kind in _FROM_TEXT}

    def _read(self, row: Row) -> Row:
        values = list(row)
        for place, read in self._readers.items():
            text = values[place]
            try:
                if text and (read is float or not _FINER_THAN_PYTHON.search(text)):
                    values[place] = read(text)
            except ValueError:
                continue
        return tuple(values)

    @contextmanager
    def _translating(self, sql: str) -> Iterator[None]:
        self._sql = sql
        try:
            yield
        except duckdb.Error as error:
            self.has_failed = self.in_transaction
            ours = translate(error, sql)
            self.database.is_broken |= isinstance(ours, ConnectionLost)
            raise ours from None
        except (ValueError, OverflowError) as error:  # the driver cannot convert a value
            raise WarehouseError(str(error)) from None
