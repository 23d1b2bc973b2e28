"""Merge one file's rows into a table, and find those of them that cannot be merged.

The rows are first staged whole, so that a key which is there twice shows, and so that a unique
value may move between rows that are far apart.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from engine.copying.merge import Counts, Merge, no_rows_of
from engine.copying.transfer import shown_key
from engine.loading.batches import Cells
from engine.loading.loader import Check, Loader
from engine.loading.problems import Problem
from engine.loading.sifting import Sifter
from engine.loading.targets import Target
from engine.loading.transfer import Transfer
from engine.model.errors import WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.tables import joined
from engine.warehouse.types import ColumnType, Kind

#: A staged row's number, since rows of JSON may share a line; its line; and its group's number.
#: A group has the rows that lack the same columns, among those that have a default.
_LABELS = _ROW, _LINE, _GROUP = "_headrace_row", "_headrace_line", "_headrace_group"
#: It gives a column a type of 64 bits on every database.
_LARGE_NUMBER = 2**32
_WAITING_DUPLICATES = 12


class Merger:
    """Merges the files of one statement."""

    def __init__(self) -> None:
        self._merge: Merge | None = None

    @asynccontextmanager
    async def merging(
        self, transfer: Transfer, deferred: Check | None
    ) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Without savepoints the table is written only at the end, if the file is still to load."""
        loader, plan = transfer.loader, transfer.loader.plan
        self._merge = self._merge or await _merge_for(loader)
        merge = replace(self._merge, source=transfer.outcome.file)
        labels = (f"{_LARGE_NUMBER} AS {label}" for label in _LABELS)
        empty = no_rows_of(loader.table, plan.columns, labels)
        async with loader.temporary("rows", empty, merge.key_types) as staged:
            file = _FileMerge(transfer, deferred, merge, staged)
            yield file.run
            is_final = transfer.outcome.is_loaded and not plan.wanted.options.validation_mode
            if is_final and not loader.has_savepoints:
                await file.write_rehearsed()


async def _merge_for(loader: Loader) -> Merge:
    connection, plan = loader.connection, loader.plan
    table = await connection.describe(loader.table)  # the plan's has its types under other names
    assert table
    types = await connection.tables.types(table)
    return Merge(
        connection=connection,
        table=table,
        columns={name: types[name] for name in plan.columns},
        key=plan.key,
        indexes=await connection.tables.unique_indexes(table),
        source="",
        is_unique=True,
    )


class _FileMerge:
    """Stages a file, and merges its good rows. Without savepoints, it first only rehearses that."""

    def __init__(
        self, transfer: Transfer, deferred: Check | None, merge: Merge, staged: TableName
    ) -> None:
        self._transfer = transfer
        self._loader = transfer.loader
        self._connection = transfer.loader.connection
        self._outcome = transfer.outcome
        self._check = deferred or self._loader.row_check()
        self._merge = merge
        self._staged = staged
        self._count = 0
        columns = self._loader.plan.columns
        self._defaults = {n for n, each in columns.items() if each.has_default}
        self._required = [
            n for n, each in columns.items() if each.required and not each.has_default
        ]
        self._groups: dict[frozenset[str], int] = {}
        #: The numbers of the rows that were refused, and have not passed since.
        self._refused: set[int] = set()

    async def run(self) -> None:
        await self._stage()
        if self._outcome.good_rows and not self._outcome.is_hopeless:
            await self._leave_out_repeats()
        if self._outcome.good_rows and not self._outcome.is_hopeless:
            if isinstance(await self._attempt(self._staged, None), WarehouseError):
                await self._sift()
            if not self._loader.has_savepoints:
                await self._loader.end_rehearsal()

    async def write_rehearsed(self) -> None:
        if refused := ", ".join(map(str, self._refused)):
            await self._connection.execute(
                f"DELETE FROM {self._staged.sql} WHERE {_ROW} IN ({refused})"
            )
        if self._outcome.good_rows:
            self._tally(await self._write(self._staged, None, rehearses=False))

    async def _stage(self) -> None:
        plan, transfer = self._loader.plan, self._transfer
        table = replace(plan.table, name=self._staged)
        columns = plan.columns | {label: Target(label, Kind.INTEGER) for label in _LABELS}
        transfer.loader = type(self._loader)(
            self._connection, replace(plan, table=table, columns=columns)
        )
        transfer.label = self._labelled
        await transfer.load(None)

    def _labelled(self, cells: Cells) -> Cells:
        first, self._count = self._count, self._count + len(cells.lines)
        lacking = frozenset(self._defaults - cells.columns.keys())
        group = self._groups.setdefault(lacking, len(self._groups))
        numbers = (range(first, self._count), cells.lines, [group] * len(cells.lines))
        spell = str if self._connection.executor.types.parses_text else int
        labels = {name: [*map(spell, each)] for name, each in zip(_LABELS, numbers, strict=True)}
        # MySQL's staging table takes NULL in a required column, but gives it no default.
        blanks = dict.fromkeys(self._required, [None] * len(cells.lines))
        return Cells(cells.lines, {**blanks, **cells.columns, **labels})

    async def _leave_out_repeats(self) -> None:
        """The first row with a key is good, as it is in a plain load of a table with that key."""
        connection, staged, key = self._connection, self._staged, self._merge.key
        listed = ", ".join(f"t.{quote(name)}" for name in key)
        repeated = (
            f"SELECT {listed}, min({_ROW}) AS {_ROW}, min({_LINE}) AS {_LINE}"
            f" FROM {staged.sql} AS t GROUP BY {listed} HAVING count(*) > 1"
        )
        if not await connection.fetch(f"{repeated} LIMIT 1"):
            return
        temporary, is_later = self._loader.temporary, f"AND t.{_ROW} > s.{_ROW}"
        async with temporary("firsts", repeated, self._merge.key_types, is_indexed=True) as firsts:
            earliest = await connection.fetch(
                f"SELECT t.{_LINE}, s.{_LINE}, {listed} FROM {staged.sql} AS t"
                f" JOIN {firsts.sql} AS s ON {joined(key)} {is_later}"
                f" ORDER BY t.{_ROW} LIMIT {self._outcome.keeps}"
            )
            delete = connection.tables.delete(staged, firsts.sql, key, is_later)
            count = await connection.execute(delete) or 0
        problems = [
            Problem(
                f"the key {shown_key(key, values)} is also that of line {first:,}, and MERGE_ON "
                "takes each key once from a file.",
                line,
            )
            for line, first, *values in earliest
        ]
        self._outcome.leave_out(problems, unlisted=count - len(problems))

    async def _sift(self) -> None:
        """The sifter is given the rows' numbers in place of their lines, and no values."""
        everything, by_number = (
            f"SELECT * FROM {self._staged.sql}",
            {_ROW: ColumnType(Kind.INTEGER)},
        )
        temporary = self._loader.temporary
        async with temporary("numbered", everything, by_number, is_indexed=True) as rows:
            sifter = Sifter(
                self._loader,
                self._outcome,
                self._transfer.progress,
                partial(self._attempt, rows),
                partial(self._refusal, rows),
                waiting_duplicates=_WAITING_DUPLICATES,
            )
            async for _ in sifter.sift(Cells(range(self._count), {})):
                pass
            await sifter.finish()

    async def _attempt(
        self, rows: TableName, parts: Sequence[Cells] | None
    ) -> list[Cells] | WarehouseError:
        """Merge some rows, or else all, together or not at all."""
        rehearses = not self._loader.has_savepoints
        ranges = (f"{_ROW} BETWEEN {part.lines[0]} AND {part.lines[-1]}" for part in parts or ())
        chosen = " OR ".join(ranges) or None
        try:
            async with self._loader.undoable():
                counts = await self._write(rows, chosen, rehearses=rehearses)
                if self._check:
                    await self._check()
        except WarehouseError as error:
            if not self._loader.blames_a_row(error):
                raise
            return error
        self._tally(counts)
        self._refused.difference_update(part.lines[0] for part in parts or ())
        return list(parts or ())

    async def _write(self, rows: TableName, chosen: str | None, *, rehearses: bool) -> list[Counts]:
        counts = []
        for group, merge in self._merges():
            async with self._part(rows, chosen, group) as part:
                if rehearses:
                    await self._loader.rehearse_merge(part, list(merge.columns))
                    continue
                [(size,)] = await self._connection.fetch(f"SELECT count(*) FROM {part.sql}")
                counts += [await merge.apply(part, size)] if size else []
        return counts

    def _merges(self) -> Iterator[tuple[int, Merge]]:
        """A column that rows lack keeps its values, and takes its default in a new row."""
        for lacking, group in self._groups.items():
            given = self._transfer.written - lacking
            columns = {name: each for name, each in self._merge.columns.items() if name in given}
            yield group, replace(self._merge, columns=columns)

    @asynccontextmanager
    async def _part(
        self, rows: TableName, chosen: str | None, group: int
    ) -> AsyncIterator[TableName]:
        if chosen is None and len(self._groups) == 1:
            yield rows
            return
        query = f"SELECT * FROM {rows.sql} WHERE ({chosen or '1 = 1'}) AND {_GROUP} = {group}"
        async with self._loader.temporary("part", query, self._merge.key_types) as part:
            yield part

    async def _refusal(self, rows: TableName, error: WarehouseError, row: Cells) -> Problem:
        self._refused.add(row.lines[0])
        names = list(self._merge.columns)
        query = f"SELECT {_LINE}, {', '.join(map(quote, names))} FROM {rows.sql}"
        [(line, *values)] = await self._connection.fetch(f"{query} WHERE {_ROW} = {row.lines[0]}")
        columns = {name: [value] for name, value in zip(names, values, strict=True)}
        return self._loader.refusal(error, Cells([line], columns))

    def _tally(self, counts: Sequence[Counts]) -> None:
        self._outcome.inserted_rows += sum(each.inserted for each in counts)
        self._outcome.updated_rows += sum(each.updated for each in counts)
