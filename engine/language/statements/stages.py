"""Statements about stages and file formats."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.language.options import copy
from engine.language.statements.copy import read_stage_path
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.options import Check, read_changes, read_options, text
from engine.language.syntax.statement import (
    Alter,
    OnExisting,
    Rules,
    Show,
    Statement,
    Targeted,
    read_create,
)
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import FileFormatDef, StageDef

_MAX_URL = 1_000


class CreateStage(Statement):
    stage: StageDef
    on_existing: OnExisting


class CreateFileFormat(Statement):
    file_format: FileFormatDef
    on_existing: OnExisting


class AlterStage(Alter):
    """With no changes, this is REFRESH, which brings the streams on the stage up to date."""


class AlterFileFormat(Alter): ...


class DropStage(Targeted): ...


class DropFileFormat(Targeted): ...


class DescribeStage(Targeted): ...


class DescribeFileFormat(Targeted): ...


class ShowStages(Show): ...


class ShowFileFormats(Show): ...


class ListStage(Statement):
    name: Name
    prefix: str
    pattern: str | None


def _url(value: Any) -> str:
    scheme, found, _ = text(value).partition("://")
    if found and scheme.lower() == "s3":
        raise HeadraceError(
            "a statement's stage is a folder on this machine. Declare one on S3 in the config, "
            'which keeps its keys: [stages.name] url = "s3://bucket/prefix".'
        )
    if found and scheme != "file":
        raise HeadraceError(
            "a stage is a folder on this machine or, in the config, an s3:// URL, "
            f"so {scheme}:// cannot be used."
        )
    if not value or "\0" in value or len(value) > _MAX_URL or re.match("(file://)?~[^/]", value):
        raise HeadraceError("expected a folder's path.")
    return str(value)


def _copy_options(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise HeadraceError("expected options, such as (ON_ERROR = SKIP_FILE).")
    return copy.check_all(value, copy.COPY_OPTIONS)


STAGE_OPTIONS: dict[str, Check] = {
    "url": _url,
    "file_format": copy.file_format,
    "copy_options": _copy_options,
    "comment": text,
    "directory": lambda value: value,  # every stage can be listed
}
FILE_FORMAT_OPTIONS: dict[str, Check] = {**copy.FORMAT_OPTIONS, "comment": text}


def changed_stage(stage: StageDef, changes: Mapping[str, Any]) -> StageDef:
    unset: dict[str, Any] = {"file_format": {}, "copy_options": {}, "comment": None}
    fields = {key: value or unset[key] for key, value in changes.items() if key in unset}
    return replace(stage, url=changes.get("url") or stage.url, **fields)


def changed_format(file_format: FileFormatDef, changes: Mapping[str, Any]) -> FileFormatDef:
    options = {**file_format.options, "comment": file_format.comment, **changes}
    comment = options.pop("comment")
    options = {key: value for key, value in options.items() if value is not None}
    copy.check_marks(options)
    return FileFormatDef(file_format.name, options, comment)


def _create_stage(cursor: Cursor) -> CreateStage:
    on_existing = read_create(cursor)
    name = cursor.name("a name for the stage")
    options = read_options(cursor, STAGE_OPTIONS)
    return CreateStage(changed_stage(StageDef(name, f"stages/{name.key}"), options), on_existing)


def _create_format(cursor: Cursor) -> CreateFileFormat:
    on_existing = read_create(cursor)
    name = cursor.name("a name for the file format")
    options = read_options(cursor, FILE_FORMAT_OPTIONS)
    return CreateFileFormat(changed_format(FileFormatDef(name), options), on_existing)


def _alter(cursor: Cursor) -> Alter:
    is_stage, target = cursor.last.word == "STAGE", cursor.target()
    if is_stage and cursor.accept("REFRESH"):
        return AlterStage(*target, {})
    cursor.choose("SET", "UNSET")
    changes = read_changes(cursor, STAGE_OPTIONS if is_stage else FILE_FORMAT_OPTIONS, ["url"])
    return (AlterStage if is_stage else AlterFileFormat)(*target, changes)


def _list(cursor: Cursor) -> ListStage:
    stage, prefix = read_stage_path(cursor)
    options = read_options(cursor, {"pattern": copy.pattern})
    return ListStage(stage, prefix, options.get("pattern"))


RULES: Rules = {
    "CREATE STAGE": _create_stage,
    "CREATE FILE FORMAT": _create_format,
    "ALTER STAGE": _alter,
    "ALTER FILE FORMAT": _alter,
    "DROP STAGE": DropStage.read,
    "DROP FILE FORMAT": DropFileFormat.read,
    "DESC|DESCRIBE STAGE": DescribeStage.read,
    "DESC|DESCRIBE FILE FORMAT": DescribeFileFormat.read,
    "SHOW STAGES": ShowStages.read,
    "SHOW FILE FORMATS": ShowFileFormats.read,
    "LIST|LS": _list,
}
