"""Bulk reads and writes on MySQL, through an unbuffered result and many rows to an INSERT."""

from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime, time, timedelta
from typing import Any

from anyio import to_thread

from engine.executors.mysql import spelling
from engine.executors.mysql.connection import MysqlConnection, as_clock
from engine.executors.mysql.subquery import numbering, selecting
from engine.model.errors import WarehouseError
from engine.model.names import TableName
from engine.runtime.pacing import Pace
from engine.warehouse.bulk import Bulk, Cells, Raw, RowStream, shortest_single
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType, Kind, TypedColumns

# Well below any server's max_allowed_packet.
_STATEMENT_CHARACTERS = 500_000
# Without it the server would cut or round a value that does not fit, and only warn, and
# would put the next number in the place of an AUTO_INCREMENT column's 0.
STRICT = (
    "CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''),"
    " ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')"
)
UTC_ZONE = "'+00:00'"
_EPOCH = datetime.fromtimestamp(0, UTC)
_Spellers = Mapping[str, Callable[[Any], str]]
#: UTF-8 has none of these bytes, so the server can join values with them and escape nothing.
_NULL, _TAB, _LINE_END = b"\xfd", b"\xfe", b"\xff"
_SEPARATORS = bytes.maketrans(_TAB + _LINE_END, b"\t\n")
_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b"\r": b"\\r", _NULL: b"\\N"}


class MysqlBulk(Bulk):
    connection: MysqlConnection
    reads_raw = (Raw.LINES,)
    begin_reading = "START TRANSACTION READ ONLY"  # and each statement has a snapshot

    async def columns(self, query: str) -> TypedColumns:
        exact = self.connection.executor.types.exact
        return [(name, exact(kind)) for name, kind in await self.connection.result_columns(query)]

    @asynccontextmanager
    async def read(
        self, query: str, columns: TypedColumns | None = None
    ) -> AsyncIterator[RowStream]:
        columns = columns or await self.columns(query)
        shapes = [_exactly(each) for _, each in columns]
        if any(shapes):
            values = ((shape or "{0}").format(f"c{n}") for n, shape in enumerate(shapes))
            query = await selecting(self.connection, ", ".join(values), query, columns)
        readers = {n: read for n, (_, each) in enumerate(columns) if (read := _reader(each))}
        pace = Pace()

        def typed(row: Row) -> Row:
            values = list(row)
            for place, read in readers.items():
                if values[place] is not None:
                    values[place] = read(values[place])
            return tuple(values)

        async with self._patient(), self.connection.unbuffered(query) as next_rows:

            async def next_batch() -> Sequence[Row]:
                await pace.pause()  # the driver does not yield while it has bytes at hand
                return list(map(typed, await next_rows())) if readers else await next_rows()

            yield RowStream(columns, next_batch)

    async def numbered(self, query: str, name: str) -> str:
        return await numbering(self.connection, name, query, await self.columns(query))

    @asynccontextmanager
    async def read_raw(
        self, query: str, columns: TypedColumns, form: Raw
    ) -> AsyncIterator[AsyncIterable[bytes]]:
        """The server joins each row into a line."""
        null, tab = spelling.literal(_NULL), spelling.literal(_TAB)
        texts = (_in_a_line(each, f"c{n}") for n, (_, each) in enumerate(columns))
        fields = (f"IFNULL(CAST({text} AS BINARY), {null})" for text in texts)
        # Past max_allowed_packet a function gives NULL, which must not pass for a NULL value.
        longest = [f"c{n}" for n, (_, each) in enumerate(columns) if _may_be_long(each)]
        size = " + ".join(f"IFNULL(LENGTH({name}), 0)" for name in longest)
        line = f"CONCAT_WS({tab}, {', '.join(fields)})"
        line = f"IF({size} < @@max_allowed_packet DIV 8, {line}, NULL)" if size else line
        query = await selecting(self.connection, line, query, columns)

        async def chunks() -> AsyncIterator[bytes]:
            while rows := await next_rows():
                try:
                    lines = _LINE_END.join([row[0] for row in rows]) + _LINE_END
                except TypeError:
                    raise WarehouseError("a row is too long for one line.", "22001") from None
                for plain, escaped in _ESCAPES.items():
                    lines = lines.replace(plain, escaped)
                yield lines.translate(_SEPARATORS)

        async with self._patient(), self.connection.unbuffered(query) as next_rows:
            yield chunks()

    async def write(
        self, table: TableName, kinds: Mapping[str, Kind], batches: AsyncIterable[Cells]
    ) -> None:
        spellers = {
            name: _exact_instant if kind is Kind.INSTANT else speller(kind)
            for name, kind in kinds.items()
        }
        async for batch in batches:
            await self._insert(table, spellers, batch)

    async def insert(self, table: TableName, kinds: Mapping[str, Kind], columns: Cells) -> None:
        await self._insert(table, {name: speller(kinds[name]) for name in columns}, columns)

    async def _insert(self, table: TableName, spellers: _Spellers, columns: Cells) -> None:
        for statement in await to_thread.run_sync(lambda: list(_inserts(table, spellers, columns))):
            await self.connection.execute(statement)

    def _patient(self) -> AbstractAsyncContextManager[None]:
        """The server would otherwise drop a reader that is slow to take the next batch."""
        return self.connection.setting(net_write_timeout="86400")


def strictly(defaults: Iterable[Kind], *, has_instants: bool) -> dict[str, str]:
    """Give the settings for writing a table, whose columns of some kinds take their defaults.

    An instant is exact only in UTC, where no hour comes twice. But the session's zone also decides
    what NOW() gives to a DATETIME, so a table with such a default keeps it.
    """
    in_utc = has_instants and {Kind.DATE, Kind.TIMESTAMP}.isdisjoint(defaults)
    return {"sql_mode": STRICT} | ({"time_zone": UTC_ZONE} if in_utc else {})


def _exactly(column: ColumnType) -> str | None:
    """A FLOAT is shown with six digits, and a TIMESTAMP in a zone whose hours may repeat."""
    if column.kind is Kind.INSTANT:
        return "IF({0} IS NULL, NULL, IFNULL(UNIX_TIMESTAMP({0}), 0))"
    if column.native.startswith("bit"):
        return "CAST({0} + 0 AS UNSIGNED)"
    return "{0} + 0e0" if column.kind is Kind.FLOAT and column.bits == 32 else None


def _reader(column: ColumnType) -> Callable[[Any], Any] | None:
    if column.kind is Kind.FLOAT and column.bits == 32:
        return shortest_single
    return _READERS.get(column.kind)


def _from_epoch(seconds: Any) -> datetime | str:
    micros = int(seconds * 1_000_000)
    return _EPOCH + timedelta(microseconds=micros) if micros else "0000-00-00 00:00:00"


_READERS: dict[Kind, Callable[[Any], Any]] = {
    Kind.BOOLEAN: bool,
    Kind.INSTANT: _from_epoch,
    Kind.INTERVAL: lambda value: str(value) if isinstance(value, time | str) else as_clock(value),
}


def _may_be_long(column: ColumnType) -> bool:
    return column.kind in (Kind.TEXT, Kind.JSON, Kind.BINARY, Kind.OTHER)


def _in_a_line(column: ColumnType, value: str) -> str:
    """Give SQL for a value as text in UTF-8, or for NULL."""
    if column.kind is Kind.BINARY:
        return f"CONCAT(X'5C78', HEX({value}))"
    if _may_be_long(column):
        return f"CONVERT({value} USING utf8mb4)"
    exact = (_exactly(column) or "{0}").format(value)
    if column.kind is Kind.INSTANT:
        moment = f"TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {exact} * 1000000 MICROSECOND"
        return f"IF({exact} = 0, '0000-00-00', CONCAT({moment}, '+00'))"
    return exact


def _inserts(table: TableName, spellers: _Spellers, columns: Cells) -> Iterator[str]:
    names = ", ".join(map(spelling.name, columns))
    head = f"INSERT INTO {spelling.table(table)} ({names}) VALUES ("
    spelled = (map(spellers[name], each) for name, each in columns.items())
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


def _exact_instant(in_utc: str | None) -> str:
    """In an hour that the session's zone repeats, give text that the column refuses."""
    if in_utc is None:
        return "NULL"
    local, given = _instant(in_utc), spelling.literal(in_utc.removesuffix("+00:00"))
    is_lost = f"CONVERT_TZ({local},@@time_zone,'+00:00')<>{given}"
    return f"IF({is_lost},CONCAT('an hour that the time zone repeats, ',{given}),{local})"
