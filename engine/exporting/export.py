"""Run an export's query, and write its rows into hidden files."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, TypeVar

from engine.config.config import Config
from engine.exporting.files import Files
from engine.exporting.formats.base import Shape
from engine.exporting.formats.choose import format_for
from engine.exporting.formats.csv import Csv
from engine.exporting.formats.server_csv import ServerCsv, records_of, suits_server
from engine.exporting.publishing import Export, open_destination, origin_of
from engine.language.options.export import ExportOptions
from engine.model.results import Result
from engine.model.stages import StageDef
from engine.model.words import counted
from engine.warehouse.connection import Connection, cleaning_up
from engine.warehouse.rows import Row, size_of
from engine.warehouse.types import TypedColumns

_COLUMNS = ("file", "rows_unloaded", "bytes")
_PROGRESS_SECONDS = 0.25
#: How much of a result's beginning is held, for a format to take its widths or its types from.
_SAMPLE_ROWS, _SAMPLE_BYTES = 10_000, 4 << 20
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class ExportContext:
    stage: StageDef
    options: ExportOptions
    config: Config
    zone: tzinfo
    #: The query is one that `partitioned` has made.
    is_partitioned: bool
    #: For INCLUDE_QUERY_ID. A later export's sorts after it, so readers take files in order.
    query_id: str
    #: The key of the receipt that will carry the files, if one will.
    owner: str = ""
    progress: Callable[[str], None] = lambda text: None


async def partitioned(connection: Connection, query: str, alias: str, expression: str) -> str:
    """Add each row's place and its partition, and sort by them: one file is then open at a time."""
    syntax, numbered = connection.syntax, await connection.bulk.numbered(query, "_headrace_row")
    value = f"CAST(({expression}\n) AS {syntax.text_type}) AS _headrace_partition"
    return (
        f"SELECT * FROM (SELECT {alias}.*, {value} FROM ({numbered}) AS {alias}) AS partitioned"
        f" ORDER BY {syntax.sortable_text('_headrace_partition', '')}, _headrace_row"
    )


class Exporter:
    """Whoever calls `run` must then publish or discard the export that it gives.

    Its files are written in one thread, so cleaning up comes after any write that is under way.
    """

    def __init__(self, connection: Connection, context: ExportContext) -> None:
        self._connection = connection
        self._context = context
        self._stop = threading.Event()
        self._files: Files | None = None
        self._told_at = time.monotonic()

    async def run(self, query: str) -> tuple[Export, Result]:
        """A failure leaves no file."""
        self._thread = ThreadPoolExecutor(1, "export")
        try:
            origin, files = await self._in_thread(self._open)
            if not await self._from_server(query, files):
                await self._from_rows(query, files)
            await self._in_thread(files.finish)
        except BaseException:
            self._stop.set()
            with cleaning_up():
                await asyncio.shield(self._in_thread(self._abandon))
            raise
        finally:
            self._thread.shutdown(wait=False)
        written = [file for file, _ in files.written]
        export = Export(origin=origin, overwrite=self._context.options.overwrite, files=written)
        return export, _result(files)

    def _open(self) -> tuple[dict[str, str], Files]:
        context = self._context
        origin = origin_of(context.stage, context.config)
        destination = open_destination(origin, context.config, self._stop)
        self._files = Files(
            destination, context.options, context.query_id, context.owner, context.is_partitioned
        )
        self._files.check()
        return origin, self._files

    def _abandon(self) -> None:
        if self._files:
            self._files.abandon()

    async def _from_server(self, query: str, files: Files) -> bool:
        """Have the database write the CSV itself, or return False if it cannot."""
        connection, context = self._connection, self._context
        options, read_csv = context.options.format, connection.executor.read_csv
        if not (read_csv and suits_server(options)) or context.is_partitioned:
            return False
        columns = await connection.bulk.columns(query)
        if not columns:
            return False
        files.start(csv := Csv(options, Shape(columns, context.zone)))
        server_csv = ServerCsv(csv)

        def add(chunk: bytes) -> None:
            chunk, rows = server_csv.finish(chunk)
            if not files.add_whole([chunk], rows):
                files.add_records(records_of(chunk))

        async with read_csv(
            connection, query, columns, options.field_delimiter, context.zone
        ) as csv_chunks:
            async for chunk in csv_chunks:
                await self._in_thread(add, chunk)
                self._tell(files)
        return True

    async def _from_rows(self, query: str, files: Files) -> None:
        context, is_dynamic = self._context, self._connection.executor.types.is_dynamic

        def start(columns: TypedColumns, first: list[Sequence[Row]]) -> None:
            own = slice(1, -1) if context.is_partitioned else slice(None)
            values = [row[own] for batch in first for row in batch]
            shape = Shape(columns[own], context.zone, values, is_dynamic)
            files.start(format_for(context.options.format, shape))
            values.clear()  # the format would keep them alive
            while first:
                files.add(first.pop(0))

        async with self._connection.bulk.read(query) as stream:
            batches = aiter(stream)
            await self._in_thread(start, stream.columns, await _first_batches(batches))
            async for batch in batches:
                await self._in_thread(files.add, batch)
                del batch  # or two would be held while the next is read
                self._tell(files)

    def _in_thread(self, work: Callable[..., _T], *args: Any) -> "asyncio.Future[_T]":
        return asyncio.wrap_future(self._thread.submit(work, *args))

    def _tell(self, files: Files) -> None:
        if time.monotonic() - self._told_at >= _PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self._context.progress(f"{counted(files.rows, 'row')} exported")


async def _first_batches(batches: AsyncIterator[Sequence[Row]]) -> list[Sequence[Row]]:
    first, rows, size = [], 0, 0
    while rows < _SAMPLE_ROWS and size < _SAMPLE_BYTES and (batch := await anext(batches, None)):
        first.append(batch)
        rows += len(batch)
        size += sum(map(size_of, batch))
    return first


def _result(files: Files) -> Result:
    rows = [[file["path"], count, file["size"]] for file, count in files.written]
    where = f'"{rows[0][0]}"' if len(rows) == 1 else counted(len(rows), "file")
    message = f"Exported {counted(files.rows, 'row')} to {where}."
    if not rows:
        message = "There were no rows, so no file was written."
    if escaped := files.format.escaped:
        message += (
            f" {counted(escaped, 'text')} that a spreadsheet would run got a leading apostrophe."
        )
    return Result(_COLUMNS, rows, message, files.rows, files.format.notices)
