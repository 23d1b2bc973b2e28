"""Move one file's rows into the table. Reading and converting stay off the event loop."""

import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from anyio import to_thread

from engine.language.options.copy_select import Metadata
from engine.loading.batches import Cells, Contents, CsvLines, as_csv
from engine.loading.changes.samples import Sample
from engine.loading.loader import Check, Loader
from engine.loading.outcome import FileOutcome
from engine.loading.problems import Problem, Refused
from engine.loading.sifting import Sifter
from engine.loading.values.converter import Converter
from engine.loading.values.readers import typed
from engine.model.errors import HeadraceError, WarehouseError

_T = TypeVar("_T")


async def in_thread(work: Callable[..., _T], *args: Any) -> _T:
    """Cancelling does not wait for the work, which ends once its Source is closed."""
    return await to_thread.run_sync(work, *args, abandon_on_cancel=True)


@dataclass
class Transfer:
    """Writes one file's rows, and finds those that the warehouse refuses.

    The caller undoes what was written if the outcome says that the file failed.
    """

    loader: Loader
    contents: Contents
    metadata: Mapping[Metadata, Any]
    outcome: FileOutcome
    progress: Callable[[], None]
    #: The rows up to this line were loaded before.
    after_line: int
    #: The columns that the file filled.
    written: set[str] = field(default_factory=set)
    #: Gives some of the rows that were written. Most loads never ask.
    some_rows: Callable[[], Cells] | None = None
    #: Of all the file's rows, those up to `after_line` too.
    sample: Sample = field(default_factory=Sample)
    #: Adds columns to the rows that are about to be written.
    label: Callable[[Cells], Cells] | None = None
    _deferred: Check | None = None

    async def load(self, deferred: Check | None) -> None:
        """Send the file in one piece. If the warehouse refuses a row, start again to find it."""
        deferred = deferred or self.loader.row_check()
        streams = self.loader.copies_csv and not (self.loader.plan.computed or self.label)
        if streams or deferred:
            try:
                async with self.loader.undoable():
                    await (self._stream() if streams else self.run_batches(write=True))
                    if deferred and not self.outcome.is_hopeless:
                        await deferred()
                return
            except WarehouseError as error:
                if not self.loader.blames_a_row(error):
                    raise
            self.outcome.restart()
            self.some_rows = None
        self._deferred = deferred
        await self.run_batches(write=True)

    async def run_batches(self, *, write: bool) -> None:
        """Without `write`, only count the rows that cannot be read."""
        async for _ in self._rows(write=write):
            pass

    async def preview(self, count: int) -> list[list[Any]]:
        """Return the first rows as they would be written."""
        rows: list[list[Any]] = []
        async for cells in self._rows(write=False, limit=count):
            blank = [None] * len(cells.lines)
            columns = [
                [typed(value, target.kind) for value in cells.columns.get(name, blank)]
                for name, target in self.loader.plan.columns.items()
            ]
            rows += map(list, zip(*columns, strict=True))
        return rows

    def _converter(self) -> Converter:
        converter = Converter(self.loader.plan, self.contents, self.metadata, self.after_line)
        self.sample = converter.sample
        return converter

    async def _rows(self, *, write: bool, limit: int | None = None) -> AsyncIterator[Cells]:
        """Yield the good rows a batch at a time, each under a savepoint of its own."""
        converter = self._converter()
        batches = converter.batches(clean=False)
        attempt = partial(self._attempt, converter, write=write)
        sifter = Sifter(self.loader, self.outcome, self.progress, attempt, self._refusal, write)
        while not self.outcome.is_hopeless and (batch := await in_thread(next, batches, None)):
            assert isinstance(batch, Cells)
            if limit is not None:
                if self.outcome.good_rows >= limit:
                    return
                batch = batch.first(limit - self.outcome.good_rows)
            self._count(batch)
            async for done in sifter.sift(batch):
                yield done
        await sifter.finish()

    async def _attempt(
        self, converter: Converter, parts: Sequence[Cells], *, write: bool
    ) -> list[Cells] | WarehouseError:
        """Write rows all together or not at all, and return them or the warehouse's refusal."""
        try:
            async with self.loader.undoable():
                done = [await self._compute(converter, part) for part in parts]
                for cells in (each for each in done if write and each.lines):
                    await self.loader.insert(self.label(cells) if self.label else cells)
                    self.written.update(cells.columns)
                if self._deferred:
                    await self._deferred()
        except WarehouseError as error:
            if not self.loader.blames_a_row(error):
                raise
            return error
        if write and done[0].lines:
            self.some_rows = partial(done[0].part, 0, 1)
        if self.loader.plan.computed:
            self.outcome.leave_out([problem for cells in done for problem in cells.problems])
        return done

    async def _refusal(self, error: WarehouseError, row: Cells) -> Problem:
        return self.loader.refusal(error, row)

    async def _compute(self, converter: Converter, cells: Cells) -> Cells:
        if not self.loader.plan.computed:
            return cells
        operands = [cells.columns[key] for key in self.loader.plan.operands] or [cells.lines]
        argument = await in_thread(lambda: json.dumps(list(zip(*operands, strict=True))))
        rows = await self.loader.compute(argument)
        if len(rows) != len(cells.lines):
            raise HeadraceError("a transform gives one row for each row. Load first, then group.")
        return await in_thread(converter.with_results, cells, rows)

    async def _stream(self) -> None:
        delimiter = self.contents.delimiter
        pieces = self._pieces()
        piece = await in_thread(next, pieces, None)
        refusal: Refused | None = None

        async def data(columns: tuple[str, ...]) -> AsyncIterator[bytes]:
            nonlocal piece, refusal
            while piece and piece.columns == columns:
                yield piece.data
                if piece.data:
                    self.some_rows = partial(piece.cells, delimiter)
                self.progress()
                try:
                    piece = await in_thread(next, pieces, None)
                except Refused as error:
                    piece, refusal = None, error

        copied = 0
        while piece:
            columns = piece.columns
            self.written.update(columns)
            copied += await self.loader.copy_csv(columns, data(columns), delimiter)
        if refusal:
            raise refusal
        if not self.outcome.is_hopeless:
            self.outcome.good_rows = copied

    def _pieces(self) -> Iterator[CsvLines]:
        for batch in self._converter().batches(clean=True):
            if isinstance(batch, CsvLines):
                self.outcome.good_rows += batch.data.count(b"\n")  # near enough until COPY counts
                yield batch
                continue
            self._count(batch)
            if self.outcome.is_hopeless:
                return
            if batch.lines:
                yield as_csv(batch.columns, self.contents.delimiter)

    def _count(self, batch: Cells) -> None:
        self.outcome.good_rows += len(batch.lines)
        self.outcome.add([self._explained(problem) for problem in batch.problems])

    def _explained(self, problem: Problem) -> Problem:
        if problem.line != self.contents.suspect_line:
            return problem
        hint = (
            "If this line is a title, or a header that names no column, "
            f"set SKIP_HEADER = {problem.line} to load by position below it."
        )
        return replace(problem, reason=f"{problem.reason.partition('. ')[0].rstrip('.')}. {hint}")
