"""Move a source's rows into a table: as raw bytes where that is exact, or else value by value."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import Any

from anyio import to_thread

from engine.copying.fitting import Crossing, Fitter, Misfit, is_same_type, passes_as_text
from engine.copying.sources import DELETED, Source, SourceError
from engine.copying.target import Target
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName
from engine.model.words import counted, shown
from engine.warehouse.bulk import Cells, Raw
from engine.warehouse.connection import Connection
from engine.warehouse.rows import Row
from engine.warehouse.types import Kind, TypedColumns

_PROGRESS_SECONDS = 0.25
#: The SQLSTATEs of a value that does not fit, and of a NULL where none may be.
_BAD_VALUE = ("22", "23502")


class Transfer:
    """Writes the columns of a target, into its table or into a staging table like it."""

    def __init__(
        self,
        source: Source,
        connection: Connection,
        target: Target,
        key: Sequence[str],
        crossing: Crossing,
        progress: Callable[[str], None],
    ) -> None:
        self._source = source
        self._connection = connection
        self._target = target
        self._key = key
        self._crossing = crossing
        self._progress = progress
        self._places = list(target.places.values())
        self._kinds = {name: each.kind for name, each in target.written.items()}
        self._kinds |= {DELETED: Kind.INTEGER} if source.has_deletes else {}
        self._told_at = time.monotonic()

    async def into(self, table: TableName) -> int:
        """Append all the rows, and count them."""
        columns = await self._source.as_read(self._places)
        if form := self._raw_form(columns):
            try:
                async with self._connection.transaction():
                    return await self._as_bytes(table, columns, form)
            except (WarehouseError, SourceError) as error:
                # The slow way says which value it was, or finds that it is one to leave out.
                if not (error.code or "").startswith(_BAD_VALUE):
                    raise
        return await self._by_value(table, columns)

    def _raw_form(self, columns: TypedColumns) -> Raw | None:
        crossing, source = self._crossing, self._source.connection
        if source is None or crossing.strip_nul or crossing.null_invalid_dates:
            return None
        forms = set(source.bulk.reads_raw).intersection(self._connection.bulk.writes_raw)
        pairs = list(
            zip((each for _, each in columns), self._target.written.values(), strict=False)
        )
        if Raw.BINARY in forms and all(a.native and is_same_type(a, b, crossing) for a, b in pairs):
            return Raw.BINARY
        passes = (
            passes_as_text(a, b) or (a.kind is Kind.ARRAY and is_same_type(a, b, crossing))
            for a, b in pairs
        )
        return Raw.LINES if Raw.LINES in forms and all(passes) else None

    def _as_spelled(self, columns: TypedColumns) -> TypedColumns:
        """A value that goes into its own type is read as it is, and not respelled."""
        changed = list(columns)
        for place, target in enumerate(self._target.written.values()):
            name, source = columns[place]
            is_respelled = source.kind is Kind.ARRAY or self._crossing.types.is_dynamic
            if is_respelled and is_same_type(source, target, self._crossing):
                changed[place] = name, replace(source, kind=Kind.OTHER)
        return changed

    async def _as_bytes(self, table: TableName, columns: TypedColumns, form: Raw) -> int:
        async def counting(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in chunks:
                size += len(chunk)
                self._tell(f"{size / 1e6:,.0f} MB of rows")
                yield chunk

        async with self._source.raw(self._places, self._as_spelled(columns), form) as chunks:
            bulk = self._connection.bulk
            return await bulk.write_raw(table, list(self._kinds), counting(chunks), form)

    async def _by_value(self, table: TableName, columns: TypedColumns) -> int:
        pairs = zip(columns, self._target.written.values(), strict=False)
        fitters = [Fitter(source, target, self._crossing).fit for (_, source), target in pairs]
        count = 0

        async def cells(batches: AsyncIterable[Sequence[Row]]) -> AsyncIterator[Cells]:
            nonlocal count
            async for batch in batches:
                if batch:
                    yield await to_thread.run_sync(self._cells, batch, fitters, count)
                    count += len(batch)
                    self._tell(counted(count, "row"))

        target = self._target
        async with (
            self._connection.tables.writing(
                target.table if table == target.table.name else None, target.written
            ),
            self._source.rows(self._places, self._as_spelled(columns)) as batches,
        ):
            await self._connection.bulk.write(table, self._kinds, cells(batches))
        return count

    def _cells(
        self, batch: Sequence[Row], fitters: Sequence[Callable[[Any], Any]], before: int
    ) -> Cells:
        values = dict(zip(self._kinds, zip(*batch, strict=True), strict=True))
        deleted = values.get(DELETED, (0,) * len(batch))
        required = {*self._key, *(c.name for c in self._target.table.columns if not c.nullable)}
        cells: dict[str, Sequence[Any]] = dict(values)
        for name, fit in zip(self._target.places, fitters, strict=False):
            is_key, column = name in self._key, []
            try:
                for value, is_deleted in zip(values[name], deleted, strict=True):
                    # Of a deleted row only the key counts.
                    is_needed = is_key or not is_deleted
                    cell = fit(value) if is_needed and value is not None else None
                    if cell is None and is_needed and name in required:
                        raise Misfit
                    column.append(cell)
            except Misfit as misfit:
                place = len(column)
                raise self._refusal(name, batch[place], before + place + 1, str(misfit)) from None
            cells[name] = column
        return cells

    def _refusal(self, name: str, row: Row, number: int, reason: str) -> HeadraceError:
        values, table = dict(zip(self._kinds, row, strict=True)), self._target.table
        keys = (self._key, self._source.key, table.primary_key)
        key = next((each for each in keys if each and values.keys() >= {*each}), ())
        which = f"row {number:,}" + (
            f" ({shown_key(key, [values[k] for k in key])})" if key else ""
        )
        declared = next(each.type for each in table.columns if each.name == name)
        if reason:
            return HeadraceError(
                f'column "{name}" ({declared or "no type"}) of table "{table.name}" cannot take '
                f"{which} of {self._source.title}: {shown_value(values[name])} {reason}."
            )
        role = "is in the key" if name in self._key else "is NOT NULL"
        return HeadraceError(
            f'column "{name}" of table "{table.name}" {role}, and in {which} of '
            f"{self._source.title} it is NULL."
        )

    def _tell(self, amount: str) -> None:
        if time.monotonic() - self._told_at >= _PROGRESS_SECONDS:
            self._told_at = time.monotonic()
            self._progress(f"Copied {amount} from {self._source.title}")


def shown_value(value: Any) -> str:
    if isinstance(value, bytes):
        return shown(f"0x{value[:200].hex()}")
    return (
        "NULL" if value is None else f"'{shown(value)}'" if isinstance(value, str) else shown(value)
    )


def shown_key(key: Sequence[str], values: Sequence[Any]) -> str:
    return ", ".join(f"{name} = {shown_value(v)}" for name, v in zip(key, values, strict=True))
