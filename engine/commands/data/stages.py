"""Statements about stages and file formats."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from anyio import to_thread

from engine.commands.handler import (
    Handler,
    admin,
    anyone,
    describe,
    provenance,
    show,
    to_change,
    uses,
    uses_warehouse,
)
from engine.commands.sessions.session import Session
from engine.config.config import Config
from engine.config.stages import bucket_of
from engine.language.body import parse_body
from engine.language.options.copy import INERT
from engine.language.statements import stages
from engine.language.statements.copy import CopyInto
from engine.language.statements.copy_out import CopyOut
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.results import MAX_ROWS, Finding, Result
from engine.model.stages import FILE_FORMAT, STAGE, FileFormatDef, StageDef
from engine.model.streams import STREAM
from engine.model.tasks import TASK
from engine.model.users import Grant
from engine.stages.folder import open_bucket, open_stage
from engine.stages.storage import StagedFile
from engine.warehouse.pool import Warehouses

_SHARED_COLUMNS = ("comment", "owner", "create_time", "last_modified_time", "source")
_STAGE_COLUMNS = ("name", "url", "folder", "file_format", "copy_options", *_SHARED_COLUMNS)
_FORMAT_COLUMNS = ("name", "type", "options", *_SHARED_COLUMNS)


def _format_of(stage: StageDef) -> Name | None:
    name = stage.file_format.get("format_name")
    return parse_name(name) if name else None


def _inert(*options: Mapping[str, Any]) -> list[str]:
    return [f"{name.upper()} has no effect here." for o in options for name in o if name in INERT]


async def _prepare(stage: StageDef, session: Session) -> None:
    """Check what a stage names, and make its folder."""
    if name := _format_of(stage):
        session.require(FILE_FORMAT, name)

    def make() -> None:
        config = session.env.config
        config.check_folder(stage.folder(config.folder)).mkdir(parents=True, exist_ok=True)

    try:
        await to_thread.run_sync(make)
    except OSError as error:
        reason = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
        raise HeadraceError(f'"{stage.url}" cannot be a folder: {reason}.', near=["URL"]) from None


async def _create_stage(statement: stages.CreateStage, session: Session) -> Result:
    stage, mode = statement.stage, statement.on_existing
    old = session.catalog.get(STAGE, stage.name)
    if not old or (mode in (OnExisting.REPLACE, OnExisting.ALTER) and not old.from_config):
        await _prepare(stage, session)
    async with session.edit() as edit:
        message = edit.create(STAGE, stage, mode)
    return Result(message=message, notices=_inert(stage.file_format, stage.copy_options))


async def _alter_stage(statement: stages.AlterStage, session: Session) -> Result:
    old = session.target(STAGE, statement)
    if not statement.changes:
        await session.parts.stream_upkeep.refresh_stage(old.name)
        return Result(message=f'Stage "{old.name}" refreshed.')
    if not old.from_config:
        await _prepare(stages.changed_stage(old.definition, statement.changes), session)
    async with session.edit() as edit:
        stage = stages.changed_stage(edit.require(STAGE, old.name).definition, statement.changes)
        edit.redefine(STAGE, stage)
    notices = _inert(stage.file_format, stage.copy_options)
    return Result(message=f'Stage "{old.name}" altered.', notices=notices)


async def _drop_stage(statement: stages.DropStage, session: Session) -> Result:
    async with session.edit() as edit:
        edit.drop(STAGE, session.target(STAGE, statement).name)
        for entry in edit.all(STREAM):
            if (stage := entry.definition.stage) and stage.key == statement.name.key:
                raise HeadraceError(f'stream "{entry.name}" follows this stage. Drop it first.')
    return Result(message=f'Stage "{statement.name}" dropped. Its files stay.')


async def _create_format(statement: stages.CreateFileFormat, session: Session) -> Result:
    async with session.edit() as edit:
        message = edit.create(FILE_FORMAT, statement.file_format, statement.on_existing)
    return Result(message=message, notices=_inert(statement.file_format.options))


async def _alter_format(statement: stages.AlterFileFormat, session: Session) -> Result:
    async with session.edit() as edit:
        old = session.target(FILE_FORMAT, statement).definition
        edit.redefine(FILE_FORMAT, stages.changed_format(old, statement.changes))
    return Result(message=f'File format "{old.name}" altered.', notices=_inert(statement.changes))


async def _drop_format(statement: stages.DropFileFormat, session: Session) -> Result:
    async with session.edit() as edit:
        edit.drop(FILE_FORMAT, session.target(FILE_FORMAT, statement).name)
    notices = [
        f'Stage "{entry.name}" names it, and cannot be loaded from until that is mended.'
        for entry in session.visible(STAGE)
        if (name := _format_of(entry.definition)) and name.key == statement.name.key
    ]
    return Result(message=f'File format "{statement.name}" dropped.', notices=notices)


def _row(entry: Entry[Any], session: Session, *own: Any) -> list[Any]:
    return [str(entry.name), *own, entry.definition.comment, *provenance(entry, session).values()]


async def _stages(entries: Iterable[Entry[StageDef]], session: Session) -> Result:
    rows = []
    for entry in entries:
        stage = entry.definition
        folder = None if stage.is_bucket else str(stage.folder(session.env.config.folder))
        rows.append(_row(entry, session, stage.url, folder, stage.file_format, stage.copy_options))
    return Result(_STAGE_COLUMNS, rows)


async def _formats(entries: Iterable[Entry[FileFormatDef]], session: Session) -> Result:
    rows = [
        _row(entry, session, entry.definition.options.get("type", "AUTO"), entry.definition.options)
        for entry in entries
    ]
    return Result(_FORMAT_COLUMNS, rows)


async def _list(statement: stages.ListStage, session: Session) -> Result:
    entry, config = session.require(STAGE, statement.name), session.env.config

    def listing() -> Sequence[StagedFile]:
        if not entry.from_config:
            config.check_folder(entry.definition.folder(config.folder))
        bucket = partial(bucket_of, config)
        storage = open_stage(entry.definition, config.folder, config.is_private, bucket)
        return storage.list(statement.prefix, statement.pattern)

    files = await to_thread.run_sync(listing, abandon_on_cancel=True)
    if len(files) > MAX_ROWS and not session.preview_rows:
        raise HeadraceError(f"there are over {MAX_ROWS:,} files. Add a prefix or a PATTERN.")
    rows = [[f.name, f.size, session.time(f.modified or None), f.refusal] for f in files]
    return Result(("name", "size", "last_modified", "problem"), rows)


def _to_describe(statement: stages.DescribeStage, session: Session) -> Iterator[Grant]:
    yield session.access.to_see_stage(statement.name)


def _to_create_format(statement: stages.CreateFileFormat, session: Session) -> Iterator[Grant]:
    yield from uses_warehouse(statement, session)
    name = statement.file_format.name
    yield from to_change(FILE_FORMAT, name, session, statement.on_existing)
    if not (session.access.is_admin or session.catalog.get(FILE_FORMAT, name)):
        _refuse_if_referenced(name, session)


def _refuse_if_referenced(name: Name, session: Session) -> None:
    """Whoever creates a missing format that another user's COPY INTO names would control it."""
    options = [entry.definition.file_format for entry in session.catalog.of(STAGE).values()]
    for task in session.catalog.of(TASK).values():
        if "FORMAT" in task.definition.body.upper() and not session.access.owns(task):
            steps = parse_body(task.definition.body, autocommit=True).steps
            copies = (s.statement for s in steps if isinstance(s.statement, CopyInto | CopyOut))
            options += [each.options.get("file_format", {}) for each in copies]
    if any(
        parse_name(each["format_name"]).key == name.key for each in options if "format_name" in each
    ):
        lacking = f'the admin role, since a stage or another\'s task names file format "{name}".'
        raise session.access.refusal(lacking, name.name)


def _to_change_format(
    statement: stages.AlterFileFormat | stages.DropFileFormat, session: Session
) -> Iterator[Grant]:
    yield from uses_warehouse(statement, session)
    yield from to_change(FILE_FORMAT, statement.name, session)


HANDLERS = [
    Handler(stages.CreateStage, _create_stage, admin, audited=True),
    Handler(stages.AlterStage, _alter_stage, admin, audited=True),
    Handler(stages.DropStage, _drop_stage, admin, audited=True),
    Handler(stages.ShowStages, partial(show, STAGE, _stages), anyone),
    Handler(stages.DescribeStage, partial(describe, STAGE, _stages), _to_describe),
    Handler(stages.ListStage, _list, uses(STAGE.name)),
    Handler(stages.CreateFileFormat, _create_format, _to_create_format, audited=True),
    Handler(stages.AlterFileFormat, _alter_format, _to_change_format, audited=True),
    Handler(stages.DropFileFormat, _drop_format, _to_change_format, audited=True),
    Handler(stages.ShowFileFormats, partial(show, FILE_FORMAT, _formats), uses_warehouse),
    Handler(stages.DescribeFileFormat, partial(describe, FILE_FORMAT, _formats), uses_warehouse),
]


def _try_bucket(config: Config, stage: StageDef) -> Finding:
    subject = f"stage {stage.name}"
    try:
        bucket = bucket_of(config, stage.name)
        has_any = open_bucket(bucket).client.has_any(bucket.url)
    except HeadraceError as error:
        return Finding(subject, "error", error.message)
    return Finding(subject, "ok", f"listed {bucket.url}{'' if has_any else ', which is empty'}")


async def check_stages(config: Config, warehouses: Warehouses) -> AsyncIterator[Finding]:
    for declared in config.objects.values():
        if not isinstance(stage := declared.definition, StageDef):
            continue
        subject, folder = f"stage {stage.name}", stage.folder(config.folder)
        if stage.is_bucket:
            yield await to_thread.run_sync(_try_bucket, config, stage, abandon_on_cancel=True)
        elif not folder.exists():
            yield Finding(subject, "warning", f"{folder} does not exist yet")
        elif not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
            yield Finding(subject, "error", f"{folder} is not a folder that can be read")
        else:
            yield Finding(subject, "ok", str(folder))
        if (name := _format_of(stage)) and (FILE_FORMAT.name, name.key) not in config.objects:
            yield Finding(subject, "warning", f'the config declares no file format "{name}"')
