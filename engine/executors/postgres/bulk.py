"""Bulk reads and writes on PostgreSQL, through COPY."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

from anyio import to_thread

from engine.executors.postgres.connection import PostgresConnection
from engine.executors.postgres.types import resolved
from engine.loading.batches import as_csv
from engine.model.names import TableName
from engine.runtime.pump import pumped
from engine.warehouse.bulk import Bulk, Cells, Raw, RowStream
from engine.warehouse.rows import Row
from engine.warehouse.types import Kind, TypedColumns

#: With these, every value is printed exactly, and in the one way that `_READERS` know.
_EXACT = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}
_FORMATS = {Raw.LINES: "text", Raw.BINARY: "binary"}
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPED[found[1]], text) if "\\" in text else text


def _or_text(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def reader(text: str) -> Any:
        try:
            return read(text)
        except ValueError:
            return text

    return reader


_READERS: dict[Kind, Callable[[str], Any]] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.FLOAT: float,
    Kind.BOOLEAN: "t".__eq__,
    Kind.DATE: _or_text(date.fromisoformat),
    Kind.TIME: _or_text(lambda text: text if text >= "24" else time.fromisoformat(text)),
    Kind.TIMESTAMP: _or_text(datetime.fromisoformat),
    Kind.INSTANT: _or_text(datetime.fromisoformat),
    Kind.BINARY: lambda text: bytes.fromhex(text[3:]),
}


class _Unfinished(Exception):
    """Rolls back a COPY that was stopped, which has failed its transaction."""


class PostgresBulk(Bulk):
    connection: PostgresConnection
    reads_raw = writes_raw = (Raw.BINARY, Raw.LINES)
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    async def columns(self, query: str) -> TypedColumns:
        connection = self.connection
        async with nullcontext() if connection.in_transaction else connection.transaction():
            return await resolved(connection, await connection.result_columns(query))

    @asynccontextmanager
    async def copy_out(self, query: str, **options: Any) -> AsyncIterator[AsyncIterable[bytes]]:
        """Give the bytes of COPY TO STDOUT, in whole rows. `options` are asyncpg's."""
        connection = self.connection
        with suppress(_Unfinished):
            async with connection.transaction():
                before = await self._set(_EXACT)
                async with pumped(partial(connection.copy_out, query, **options)) as chunks:
                    yield chunks
                if not chunks.is_complete:
                    raise _Unfinished
                await self._set(before)

    @asynccontextmanager
    async def read(
        self, query: str, columns: TypedColumns | None = None
    ) -> AsyncIterator[RowStream]:
        columns = columns or await self.columns(query)
        readers = [_READERS.get(each.kind, _unescaped) for _, each in columns]
        async with self.read_raw(query, columns, Raw.LINES) as chunks:
            following = aiter(chunks)

            async def next_batch() -> Sequence[Row]:
                chunk = await anext(following, None)
                return await to_thread.run_sync(_rows, chunk, readers) if chunk else []

            yield RowStream(columns, next_batch)

    @asynccontextmanager
    async def read_raw(
        self, query: str, columns: TypedColumns, form: Raw
    ) -> AsyncIterator[AsyncIterable[bytes]]:
        shapes = [
            "to_json({})" if each.kind is Kind.ARRAY else "{}::numeric" * (each.native == "money")
            for _, each in columns
        ]
        if form is Raw.LINES and any(shapes):
            names = [f"c{number}" for number in range(len(columns))]
            values = ((shape or "{}").format(n) for shape, n in zip(shapes, names, strict=True))
            query = f"SELECT {', '.join(values)} FROM ({query}\n) AS source ({', '.join(names)})"
        async with self.copy_out(query, format=_FORMATS[form]) as chunks:
            yield chunks

    async def write(
        self, table: TableName, kinds: Mapping[str, Kind], batches: AsyncIterable[Cells]
    ) -> None:
        """It is one statement, so rows may refer to each other in any order."""

        async def data() -> AsyncIterator[bytes]:
            async for batch in batches:
                yield await to_thread.run_sync(_as_csv, batch)

        await self.connection.copy_in(table, list(kinds), data(), format="csv")

    async def write_raw(
        self, table: TableName, columns: Sequence[str], chunks: AsyncIterable[bytes], form: Raw
    ) -> int:
        return await self.connection.copy_in(table, columns, chunks, format=_FORMATS[form])

    async def insert(self, table: TableName, kinds: Mapping[str, Kind], columns: Cells) -> None:
        async def data() -> AsyncIterator[bytes]:
            yield as_csv(columns, ",").data

        await self.connection.copy_in(table, list(columns), data(), format="csv")

    async def _set(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Change settings for the open transaction, and give their values before."""
        literal = self.connection.literal
        changes = ", ".join(
            f"current_setting('{name}'), set_config('{name}', {literal(value)}, true)"
            for name, value in settings.items()
        )
        [row] = await self.connection.fetch(f"SELECT {changes}")
        return dict(zip(settings, row[::2], strict=True))


def _rows(chunk: bytes, readers: Sequence[Callable[[str], Any]]) -> list[Row]:
    texts = chunk.decode()[:-1].replace("\n", "\t").split("\t")
    columns = (
        [None if text == "\\N" else read(text) for text in texts[place :: len(readers)]]
        for place, read in enumerate(readers)
    )
    return list(zip(*columns, strict=True))


def _as_csv(batch: Cells) -> bytes:
    def spelled(value: Any) -> str | None:
        if isinstance(value, bytes):
            return f"\\x{value.hex()}"
        return None if value is None else str(value)

    return as_csv({name: list(map(spelled, each)) for name, each in batch.items()}, ",").data
