"""Bulk reads and writes on MySQL, through an unbuffered result and many rows to an INSERT."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC
from typing import Any

from anyio import to_thread

from engine.executors.mysql import spelling
from engine.executors.mysql.connection import MysqlConnection, as_shown
from engine.model.names import TableName
from engine.warehouse.bulk import Bulk, RowStream
from engine.warehouse.rows import Row
from engine.warehouse.types import Kind

# Well below any server's max_allowed_packet.
_STATEMENT_CHARACTERS = 500_000
# Without it the server would cut or round a value that does not fit, and only warn, and
# would put the next number in the place of an AUTO_INCREMENT column's 0.
STRICT = (
    "CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''),"
    " ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')"
)
UTC_ZONE = "'+00:00'"


class MysqlBulk(Bulk):
    connection: MysqlConnection

    @asynccontextmanager
    async def read(self, query: str) -> AsyncIterator[RowStream]:
        """The query runs in UTC, the one zone in which every TIMESTAMP is shown exactly."""
        # The server would otherwise drop a reader that is slow to take the next batch.
        session = self.connection.setting(time_zone=UTC_ZONE, net_write_timeout="86400")
        async with session, self.connection.unbuffered(query) as (columns, next_rows):
            readers = [_READERS.get(each.kind) for _, each in columns]

            async def fetch(count: int) -> Sequence[Row]:
                return [
                    tuple(
                        v if not f or v is None else f(v) for f, v in zip(readers, row, strict=True)
                    )
                    for row in await next_rows(count)
                ]

            yield RowStream(columns, fetch)

    async def insert(
        self, table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
    ) -> None:
        for statement in await to_thread.run_sync(lambda: list(_inserts(table, kinds, columns))):
            await self.connection.execute(statement)

    def _strict(self) -> AbstractAsyncContextManager[None]:
        return self.connection.setting(sql_mode=STRICT, time_zone=UTC_ZONE)


_READERS: dict[Kind, Callable[[Any], Any]] = {
    Kind.BOOLEAN: lambda value: bool(value) if value in (0, 1) else value,
    Kind.INSTANT: lambda value: value if isinstance(value, str) else value.replace(tzinfo=UTC),
    Kind.TIME: lambda value: as_shown([value])[0],
}


def _inserts(
    table: TableName, kinds: Mapping[str, Kind], columns: Mapping[str, Sequence[Any]]
) -> Iterator[str]:
    names = ", ".join(map(spelling.name, columns))
    head = f"INSERT INTO {spelling.table(table)} ({names}) VALUES ("
    spelled = (map(speller(kinds[name]), each) for name, each in columns.items())
    rows: list[str] = []
    size = 0
    for row in map(",".join, zip(*spelled, strict=True)):
        if rows and size + len(row) > _STATEMENT_CHARACTERS:
            yield head + "),(".join(rows) + ")"
            rows, size = [], 0
        rows.append(row)
        size += len(row)
    yield head + "),(".join(rows) + ")"


def speller(kind: Kind) -> Callable[[Any], str]:
    if kind in (Kind.INTEGER, Kind.BOOLEAN):  # in quotes, a BIT would get the digits' codes
        return lambda value: "NULL" if value is None else str(int(value))
    if kind is Kind.INSTANT:
        return lambda value: "NULL" if value is None else _instant(value)
    return spelling.literal


def _instant(in_utc: str) -> str:
    return f"CONVERT_TZ({spelling.literal(in_utc.removesuffix('+00:00'))},'+00:00',@@time_zone)"
