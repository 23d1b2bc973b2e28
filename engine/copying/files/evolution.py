"""Read the columns of the Parquet files that a load will take, and make its table fit them all."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC

from engine.copying import delivery, positions
from engine.copying.fitting import widened
from engine.copying.target import Offer, prepare
from engine.language.options.copy import LoadOptions
from engine.language.options.copy_select import Metadata
from engine.language.statements.copy import CopyInto
from engine.loading.batches import Wanted
from engine.loading.changes.arrival import Arrival
from engine.loading.context import LoadContext
from engine.loading.copy import chosen_files
from engine.loading.detect.names import NameMatcher
from engine.loading.formats.choose import declared_columns
from engine.loading.outcome import FileOutcome
from engine.loading.plan import METADATA_KINDS
from engine.loading.problems import Refused
from engine.loading.purge import is_current
from engine.loading.record.record import glance_at_versions, sha256
from engine.loading.source import Source
from engine.loading.targets import Target, is_empty
from engine.loading.transfer import in_thread
from engine.model.names import TableName
from engine.stages.folder import open_stage
from engine.stages.storage import StagedFile, Storage
from engine.warehouse.connection import Connection
from engine.warehouse.types import NUMBERS, ColumnType, Kind

_Schema = tuple[tuple[str, ColumnType | None], ...]


@dataclass
class Survey:
    """What a look at a stage's files has found."""

    #: Of all the files, those that were loaded before too.
    paths: set[str]
    #: The different schemas of those that are to be loaded, in the files' order.
    schemas: dict[_Schema, None] = field(default_factory=dict)
    #: The files that have none to give.
    refused: list[FileOutcome] = field(default_factory=list)


async def survey_stage(
    statement: CopyInto, options: LoadOptions, connection: Connection, context: LoadContext
) -> Survey:
    # Or two loads at once could both create the table, or both add a column.
    await delivery.hold(connection, sha256(f"columns of {statement.table.name.lower()}"))
    stage = context.stage(statement.stage)
    storage = await in_thread(open_stage, stage, context.base, context.is_private, context.bucket)
    with closing(storage):
        files = await in_thread(chosen_files, storage, statement.prefix, options)
        survey = Survey({file.path for file in files})
        if not options.force:
            files = await _not_loaded(files, storage, connection, statement.table)
        for file in files:
            try:
                with closing(Source(storage, file, options)) as source:
                    if schema := await in_thread(_schema_of, storage, source, context):
                        survey.schemas[schema] = None
            except Refused as refusal:
                survey.refused.append(FileOutcome(file.name, options.on_error))
                survey.refused[-1].refuse(refusal.problem)
    return survey


def _schema_of(storage: Storage, source: Source, context: LoadContext) -> _Schema | None:
    """Give None for a file that the load will skip. This blocks."""
    file = source.file
    if file.refusal and source.options.files:
        raise Refused(file.refusal)
    if file.refusal or not file.size or not context.admits(storage.as_watched(file)):
        return None
    try:
        return tuple(declared_columns(source).items())
    except Refused:
        if storage.is_unchanged(file) and not Arrival(storage, source).has_writer:
            raise
        return None


async def _not_loaded(
    files: Sequence[StagedFile], storage: Storage, connection: Connection, name: TableName
) -> Sequence[StagedFile]:
    if not files or (table := await connection.describe(name)) is None:
        return files
    paths = list(map(storage.identity, files))
    known = await glance_at_versions(connection, connection.records.key(table.name), paths)
    if known:
        async with connection.executor.loader.looking(connection) as session:
            if await is_empty(session, table):  # it may have been made anew, and take them again
                return files
    return [
        file
        for file, path in zip(files, paths, strict=True)
        if not (file.version and is_current(file.version, known.get(path, ()), 0))
    ]


async def evolve(
    name: TableName, options: LoadOptions, connection: Connection, survey: Survey
) -> Sequence[str]:
    """Create the table or alter it, and say what was done."""
    table = await connection.describe(name)
    present = [column.name for column in table.columns] if table else []
    if not (columns := _united(list(survey.schemas), present, options, connection)):
        # With a table, the load itself reports them.
        if survey.refused and table is None and options.on_error == "ABORT_STATEMENT":
            raise survey.refused[0].as_error()
        return []
    taken = {each.casefold() for each in columns}
    for column, item in (options.include_metadata or {}).items():
        if column.casefold() not in taken:
            columns[column] = ColumnType(METADATA_KINDS[Metadata(item)])
    target = await prepare(
        connection, name, Offer(list(columns.items()), options.merge_on), evolves=True
    )
    if target.is_new:
        await positions.forget(connection, target.table.name)
    return target.changes


def _united(
    schemas: Sequence[_Schema], present: list[str], options: LoadOptions, connection: Connection
) -> dict[str, ColumnType]:
    """Give every file's columns, under the names that the load will match them with."""
    united: dict[str, ColumnType] = {}
    for schema in schemas:
        known = list(dict.fromkeys([*present, *united]))
        targets = [Target(each, Kind.OTHER) for each in known]
        matcher = NameMatcher(Wanted(targets, known, options, connection.executor, UTC))
        try:
            places = matcher.places([name for name, _ in schema], None)
        except Refused:
            continue  # the load will refuse that file
        matched = {place: column for column, place in places.items()}
        for place, (name, kind) in enumerate(schema):
            if kind:
                column = matched.get(place, name)
                united[column] = _holding_both(united.get(column, kind), kind)
    return united


def _holding_both(first: ColumnType, second: ColumnType) -> ColumnType:
    """Where no type holds both, the first stays, and a value that it cannot hold is a bad row."""
    kinds = {first.kind, second.kind}
    if len(kinds) > 1 and Kind.TEXT in kinds and Kind.BINARY not in kinds:
        return ColumnType(Kind.TEXT)
    if len(kinds) > 1 and Kind.FLOAT in kinds and kinds <= {*NUMBERS}:
        return ColumnType(Kind.FLOAT)
    return widened(second, first) or first
