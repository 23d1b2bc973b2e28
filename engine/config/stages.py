"""The [stages] and [file_formats] tables, and the stage that an event's path names."""

from dataclasses import replace

from engine.config.buckets import bucket_options, period, read_bucket, read_url
from engine.config.config import Config
from engine.config.table import Table
from engine.language.statements.stages import (
    FILE_FORMAT_OPTIONS,
    STAGE_OPTIONS,
    changed_format,
    changed_stage,
)
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.names import Name
from engine.model.stages import STAGE, BucketDef, FileFormatDef, StageDef


def bucket_of(config: Config, name: Name) -> BucketDef:
    """Say how to reach a stage on S3. A key's file is read anew, so it may have been renewed."""
    declared = config.objects.get((STAGE.name, name.key))
    if declared is None or not declared.definition.is_bucket:
        raise HeadraceError(
            f'stage "{name}" is on S3, but {config.path} does not say so. '
            f"Give it [stages.{name}], with the url and the keys."
        )
    return read_bucket(declared.definition.name, declared.table)


def read_stage(name: Name, table: Table, project: str) -> StageDef:
    url, remote = str(table.data.get("url", "")), [*bucket_options(table), "list_every"]
    if url.startswith("s3://"):
        return _bucket_stage(name, table)
    if url.strip().lower().startswith(("s3:", "s3a:", "${env:", "${file:")):
        raise table.error(
            'expected a folder\'s path, or "s3://" and then the bucket, '
            'as in "s3://${env:BUCKET}/prefix".',
            "url",
        )
    for key in (key for key in table.data if key in remote and key != "url" and url):
        raise table.error('this key is for a stage whose url is "s3://bucket/prefix".', key)
    options = table.options(STAGE_OPTIONS, "url")
    return changed_stage(StageDef(name, options["url"]), options)


def _bucket_stage(name: Name, table: Table) -> StageDef:
    """The definition is stored and shown, so its `${env:..}` and `${file:..}` are not filled in."""
    unread = dict.fromkeys(bucket_options(table), str)
    options = table.options({**STAGE_OPTIONS, **unread, "list_every": period})
    read_bucket(name, table)
    stage = changed_stage(StageDef(name, options["url"]), options)
    return replace(stage, list_every=options.get("list_every", stage.list_every))


def read_file_format(name: Name, table: Table, project: str) -> FileFormatDef:
    return changed_format(FileFormatDef(name), table.options(FILE_FORMAT_OPTIONS))


def names_a_stage(path: str) -> bool:
    """Such a path is `@stage/prefix`, or an s3:// URL within a declared stage."""
    return path.startswith("@") or "://" in path


def stage_at(config: Config, path: str) -> tuple[StageDef, str]:
    """Return the stage, and the rest of the path with no slash at either end."""
    stage, rest = _named(config, path[1:]) if path.startswith("@") else _holding(config, path)
    parts = [part for part in rest.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise HeadraceError(f'"{path}" would leave the stage. Write it without "..".', near=[path])
    if "*" in rest:
        raise HeadraceError(f'"{path}" holds a "*". Choose files with PATTERN.', near=[path])
    return stage, "/".join(parts)


def _named(config: Config, path: str) -> tuple[StageDef, str]:
    word, _, rest = path.partition("/")
    name = parse_name(word, config.service.project)
    if declared := config.objects.get((STAGE.name, name.key)):
        return declared.definition, rest
    hint = did_you_mean(word, (str(stage.name) for stage in config.declared(STAGE)))
    raise HeadraceError(
        f'the config declares no stage "{word}".'
        + (hint or " For a stage that a statement made, give its folder's path."),
        near=[f"@{path}"],
    )


def _holding(config: Config, url: str) -> tuple[StageDef, str]:
    """Of several stages that hold the URL, the one with the longest prefix is taken."""
    found = [
        (each.definition, f"{url}/".removeprefix(root))
        for each in config.objects.values()
        if each.kind is STAGE
        and each.definition.is_bucket
        and f"{url}/".startswith(root := read_url(each.table))
    ]
    if not found:  # the URL is not repeated: someone may have put keys in it
        raise HeadraceError(
            "this URL is within no stage of the config. Declare one, with "
            'url = "s3://bucket/prefix" and its keys, and the event can watch it.'
        )
    return min(found, key=lambda each: len(each[1]))
