"""COPY INTO: choose the files, and load each one whole or not at all."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from engine.language.options.copy import LoadOptions, check_marks
from engine.language.statements.copy import CopyInto
from engine.language.syntax.cursor import parse_name
from engine.loading.batches import Cells
from engine.loading.context import LoadContext, Loaded
from engine.loading.file_load import Destination, FileLoad, Postponed
from engine.loading.loader import Check, Loader
from engine.loading.order import in_merge_order
from engine.loading.outcome import FileOutcome, errors_result, load_result, merged
from engine.loading.plan import make_plan
from engine.loading.problems import Problem
from engine.loading.purge import is_current, purge_item
from engine.loading.record.record import ROWS_AN_INSERT
from engine.loading.record.table_identity import record_of
from engine.loading.record.table_summary import Summary, after_load, summarize
from engine.loading.source import Source
from engine.loading.targets import is_empty
from engine.loading.transfer import in_thread
from engine.model.errors import ConnectionLost, NotFound, WarehouseError
from engine.model.names import quote
from engine.model.results import MAX_ROWS, Result, RunWarning
from engine.model.stages import StageDef
from engine.model.words import counted
from engine.stages.folder import open_stage
from engine.stages.storage import StagedFile, Storage
from engine.warehouse.connection import CONFLICTS, Connection
from engine.warehouse.types import NUMBERS, Kind

_MAX_LISTED_ERRORS = 10_000
_MAX_TOLD_MOVES = 20
_PROGRESS_SECONDS = 0.25


class _Undo(Exception):
    """Rolls the enclosing savepoint back."""


async def copy_into(statement: CopyInto, connection: Connection, context: LoadContext) -> Loaded:
    """Run in the caller's transaction, if one is open. A failure leaves that as it was."""
    stage = context.stage(statement.stage)
    options = load_options(statement, stage, context)
    table = await connection.describe(statement.table)
    if table is None:
        raise NotFound(f'table "{statement.table}" does not exist. Create it before loading it.')
    table = await connection.with_standard_types(table)
    plan = make_plan(statement, table, options, connection.executor, context.zone)
    plan.reader = context.reader
    loader = connection.executor.loader(connection, plan)
    only_validates = bool(options.validation_mode)
    is_last = context.is_last or not connection.in_transaction
    has_instants = any(
        target.kind is Kind.INSTANT
        for target in [*plan.columns.values(), *(each.target for each in plan.inputs.values())]
    )
    zone = str(context.zone) if has_instants else None
    notices: list[str] = []
    storage = await in_thread(open_stage, stage, context.base, context.is_private, context.bucket)
    with closing(storage), suppress(_Undo):
        block = loader.undoable() if only_validates else connection.transaction()
        async with block, loader.session(zone):
            if plan.computed:
                await loader.compute("[]")  # reports a faulty transform even with no file
            # Lock the record before listing: a listing made earlier could be older than it.
            is_forced = options.force and (loader.has_savepoints or not only_validates)
            record = await record_of(connection, table, notices, trusts_rows=is_forced)
            record.write = loader.write_record
            files = await in_thread(chosen_files, storage, statement.prefix, options)
            if context.paths is not None:
                files = [file for file in files if file.path in context.paths]
            # With ABORT_STATEMENT, deferred constraints can wait for the commit. A violation has
            # the same effect there, and a later statement may still resolve it.
            aborts = options.on_error == "ABORT_STATEMENT"
            checks = files and (is_last or not aborts or only_validates)
            deferred = await loader.deferred_check() if checks else None
            to = partial(Destination, loader, storage, context, record)
            load = await _load_checked(loader, to, files, deferred)
            if only_validates:
                raise _Undo
            await load.update_summary()
    return Loaded(load.result(notices), load.to_purge)


async def _load_checked(
    loader: Loader,
    to: Callable[[Check | None], Destination],
    files: Sequence[StagedFile],
    deferred: Check | None,
) -> "_Load":
    """Check deferred constraints at the end. If one fails, start again and check as rows go in."""
    if deferred:
        with suppress(_Undo):
            async with loader.undoable():
                await (load := _Load(to(None))).run(files)
                if await _holds(loader, deferred):
                    return load
                raise _Undo
        if not await _holds(loader, deferred):
            deferred = None  # an earlier statement violated it, and a later one may resolve that
    await (load := _Load(to(deferred))).run(files)
    return load


async def _holds(loader: Loader, deferred: Check) -> bool:
    try:
        async with loader.undoable():
            await deferred()
    except WarehouseError as error:
        if not loader.blames_a_row(error):
            raise
        return False
    return True


def chosen_files(storage: Storage, prefix: str, options: LoadOptions) -> Sequence[StagedFile]:
    if options.files:
        files = storage.named(prefix, options.files)
    else:
        files = storage.list(prefix, options.pattern)
    return in_merge_order(files) if options.merge_on else files


def load_options(statement: CopyInto, stage: StageDef, context: LoadContext) -> LoadOptions:
    """A statement's FILE_FORMAT takes the place of the stage's. Other options add to its own."""
    given = statement.options.get("file_format", stage.file_format)
    name = given.get("format_name")
    named = context.file_format(parse_name(name)).options if name else {}
    options = {**named, **given, **stage.copy_options, **statement.options}
    check_marks(options)
    (checked := LoadOptions.of(options)).check()
    return checked


class _Load:
    """One pass over a statement's files, and the outcomes that make its result."""

    def __init__(self, to: Destination) -> None:
        self.to_purge: list[dict[str, str]] = []
        self._to = to
        self._storage = to.storage
        self._connection, self._table = to.loader.connection, to.loader.plan.table
        self._options = to.loader.plan.wanted.options
        self._validation = self._options.validation_mode
        to.preview_size = int("".join(filter(str.isdigit, self._validation)) or 0)
        self._outcomes: list[FileOutcome] = []
        self._before: Summary | None = None
        self._some_rows: Callable[[], Cells] | None = None
        self._errors_to_list = _MAX_LISTED_ERRORS
        self._loaded_before = 0
        self._moves = 0
        self._notices = [f"{name.upper()} has no effect here." for name in self._options.inert]
        self._warnings: list[RunWarning] = []
        self._progress_label = ""
        self._next_report = time.monotonic() + _PROGRESS_SECONDS

    async def run(self, files: Sequence[StagedFile]) -> None:
        to = self._to
        queue = [(file, self._storage.identity(file)) for file in files]
        known = await to.record.versions([path for _, path in queue])
        rereads = self._options.force or self._validation == "RETURN_ALL_ERRORS"
        now = to.context.now if self._options.purge else 0
        done = {
            file.path
            for file, path in queue
            if file.version and is_current(file.version, known.get(path, ()), now) and not rereads
        }
        self._storage.expect(file for file in files if file.path not in done)
        if len(done) < len(files) and to.record.table_id:  # a view has no id
            self._before = await summarize(self._connection, self._table, to.record.summary)
        size = 0
        for number, (file, path) in enumerate(queue, 1):
            if file.path in done:
                self._skip_loaded(file)
                continue
            if size > (self._options.size_limit or size) or len(self._outcomes) >= MAX_ROWS:
                self._notices.append(
                    "The limit on one load was reached. Run it again for the rest."
                )
                break
            await to.record.flush(at_least=1 if number > len(files) else ROWS_AN_INSERT)
            self._progress_label = f"{file.name} ({min(number, len(files)):,} of {len(files):,})"
            to.may_replace = number >= len(files)
            try:
                outcome = await self._take(file, path, is_known=path in known)
            except Postponed:
                queue.append((file, path))
                continue
            if outcome is None:
                self._skip_loaded(file)
                continue
            self._outcomes.append(outcome)
            self._errors_to_list -= len(outcome.problems)
            size += file.size if outcome.rows_loaded else 0
            if outcome.problems and outcome.on_error == "ABORT_STATEMENT":
                raise outcome.as_error()
            if to.preview_size and len(to.preview) >= to.preview_size:
                break
        await to.record.flush()
        if self._loaded_before and not size and await is_empty(self._connection, self._table):
            self._notices.append(
                f'Table "{to.loader.table}" is empty. To load its files again, TRUNCATE it '
                "through Headrace, which clears its record."
            )
        if not self._validation:
            self._warnings += await _advance_sequences(to.loader, to.written)

    async def update_summary(self) -> None:
        loaded = sum(outcome.rows_loaded for outcome in self._outcomes)
        replaced = sum(outcome.deleted_rows for outcome in self._outcomes if outcome.is_loaded)
        inserted, updated = merged(self._outcomes) if self._options.merge_on else (loaded, 0)
        is_first = loaded and not self._to.record.summary.columns
        if self._before and (inserted or updated or replaced or is_first):
            connection, table = self._connection, self._table
            # An older backup has most of the rows of a file that was only corrected.
            is_correction = replaced or (inserted < loaded and self._before.first)
            new_rows = None if is_correction else self._some_rows
            added = inserted - replaced
            summary = await after_load(connection, table, self._before, added, new_rows)
            table_id = await connection.records.id_after_load(table, self._to.record.table_id)
            await self._to.record.identify(table_id, summary)

    def result(self, notices: Sequence[str]) -> Result:
        to = self._to
        if to.preview_size:
            message = f"Read {counted(len(to.preview), 'row')}. Nothing was loaded."
            return Result(list(to.loader.plan.columns), to.preview, message, 0)
        if self._validation:
            return errors_result(self._outcomes)
        notices = [*notices, *self._notices]
        result = load_result(self._outcomes, self._loaded_before, notices, self._options)
        return replace(result, warnings=[*result.warnings, *self._warnings])

    def _skip_loaded(self, file: StagedFile) -> None:
        if self._options.files:
            self._outcomes.append(self._outcome(file))
            self._outcomes[-1].skip("It was loaded before. FORCE = TRUE loads it again.")
        else:
            self._loaded_before += 1

    def _outcome(self, file: StagedFile) -> FileOutcome:
        if self._validation.endswith("ERRORS"):
            return FileOutcome(file.name, "CONTINUE", keeps=max(self._errors_to_list, 1))
        on_error = "ABORT_STATEMENT" if self._validation else self._options.on_error
        return FileOutcome(file.name, on_error)

    async def _take(self, file: StagedFile, path: str, *, is_known: bool) -> FileOutcome | None:
        """Return None for a file that was loaded before."""
        outcome = self._outcome(file)
        outcome.subject = f"load {self._table.name} from {path}"
        if file.refusal and self._options.files:
            outcome.refuse(Problem(file.refusal))
        elif file.refusal:
            outcome.skip(file.refusal[0].upper() + file.refusal[1:])
            outcome.warning = f"{file.refusal} The file was not loaded."
        elif not await in_thread(self._to.context.admits, self._storage.as_watched(file)):
            outcome.skip("It has not settled yet.")
        elif not file.size:
            outcome.skip("It is empty.")
        else:
            with suppress(_Undo), closing(Source(self._storage, file, self._options)) as source:
                load = FileLoad(self._to, source, outcome, lambda: self._report(source, outcome))
                async with self._to.loader.undoable():
                    is_new = await load.run(is_known=is_known)
                    if not outcome.is_loaded:
                        raise _Undo
                self._some_rows = load.some_rows or self._some_rows
                if load.purge_digest:
                    self.to_purge.append(purge_item(self._storage, file, load.purge_digest))
                if not is_new:
                    if (origin := load.moved_from) and self._moves < _MAX_TOLD_MOVES:
                        self._moves += 1
                        self._notices.append(f"{file.name}: It was loaded before, as {origin}.")
                    return None
        return outcome

    def _report(self, source: Source, outcome: FileOutcome) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _PROGRESS_SECONDS
            share = min(source.position / source.file.size, 1)
            self._to.context.progress(
                f"{self._progress_label}: {share:.0%}, {counted(outcome.good_rows, 'row')}"
            )


async def _advance_sequences(loader: Loader, written: Collection[str]) -> list[RunWarning]:
    """Move sequences past the values that files gave the `written` columns, or warn."""
    connection, plan = loader.connection, loader.plan
    targets = (plan.columns[name] for name in written)
    numbered = {each.name for each in targets if each.has_default and each.kind in NUMBERS}
    table, warnings = plan.table.name, []
    for column, sequence, step in await loader.sequences() if numbered else []:
        if column not in numbered:
            continue
        try:
            async with connection.transaction():
                furthest = f"SELECT {'max' if step > 0 else 'min'}({quote(column)})"
                [(value,)] = await connection.fetch(f"{furthest} FROM {table.sql}")
                if value is not None:
                    await loader.advance(sequence, step, int(value))
        except WarehouseError as error:
            if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
                raise
            said = error.message.partition("\n")[0].rstrip(".")
            message = (
                f"Sequence {sequence} may be behind the values loaded into {quote(column)}, so an "
                f"insert that leaves that column out may repeat one. It was not moved: {said}."
            )
            warnings.append(RunWarning(f"sequence {sequence} of {table}", message))
    return warnings
