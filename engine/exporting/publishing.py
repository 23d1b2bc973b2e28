"""Give hidden files their names once their transaction has committed, or delete them.

An export is described by a plain mapping, since a receipt carries it as JSON.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import TypedDict

from engine.config.config import Config
from engine.config.stages import bucket_of
from engine.exporting.leftovers import is_ready, sweep
from engine.exporting.paths import checked, exists_already, writing
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError
from engine.model.stages import StageDef
from engine.stages.destination import Destination
from engine.stages.folder import needing_s3
from engine.stages.folder_destination import FolderDestination
from engine.stages.storage import StagedFile

_NUMBERED = re.compile(r"(.*_0_0_)(\d+)([^/]*)")


class HiddenFile(TypedDict):
    path: str
    hidden: str
    size: int
    #: The `mark_of` what was at `path` when this was written.
    replaces: str
    #: It is the last of a numbered series, so any with higher numbers are an earlier export's.
    ends_series: bool


class Export(TypedDict):
    origin: dict[str, str]
    overwrite: bool
    files: list[HiddenFile]


def origin_of(stage: StageDef, config: Config) -> dict[str, str]:
    """Give what finds a stage's place again. It is stored, so it holds no secret."""
    if stage.is_bucket:
        return {"stage": str(stage.name), "url": bucket_of(config, stage.name).url}
    return {"folder": str(stage.folder(config.folder).resolve())}


def open_destination(
    origin: dict[str, str], config: Config, stop: threading.Event | None = None
) -> Destination:
    """With `stop`, requests to a bucket are repeated through an outage until that is set."""
    if "folder" in origin:
        return FolderDestination(Path(origin["folder"]), config.folder, config.is_private)
    bucket = bucket_of(config, parse_name(origin["stage"]))
    if bucket.url != origin["url"]:
        raise HeadraceError(f'stage "{bucket.stage}" is no longer at {origin["url"]}.')
    with needing_s3(bucket):
        from engine.stages.s3.destination import BucketDestination
    return BucketDestination(bucket, stop)


def mark_of(file: StagedFile | None) -> str:
    """Give a text that changes when a file is written, and not when its permissions are."""
    return f"{file.version.partition('/')[0]} {file.modified}" if file else ""


def verify(exports: Sequence[Export], config: Config) -> None:
    """Raise now, while the transaction can still roll back, if a file could not get its name."""
    for export in exports:
        destination = open_destination(export["origin"], config, threading.Event())
        for file in export["files"]:
            with writing(file["path"]):
                if not destination.find(file["hidden"]):
                    raise _lost(file)
                if destination.find(file["path"]) and not export["overwrite"]:
                    raise exists_already(file["path"])


def discard(exports: Sequence[Export], config: Config) -> None:
    """What cannot be deleted now is left to a later `sweep`."""
    for export in exports:
        with suppress(HeadraceError, OSError):
            destination = open_destination(export["origin"], config)
            for file in export["files"]:
                destination.delete(file["hidden"])


def publish(
    exports: Sequence[Export], config: Config, *, is_late: bool = False, owner: str = ""
) -> list[str]:
    """Return any warnings. This may be repeated, and raises if a file is left without its name.

    `is_late` says that the commit was found in a receipt, so that this may have been done before,
    and other exports may have come since. `owner` is given if earlier tries may have left files.
    """
    warnings: list[str] = []
    failures = []
    for export in exports:
        try:
            destination = open_destination(export["origin"], config, threading.Event())
            warnings += _publish(destination, export, is_late)
        except HeadraceError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    for origin in {str(export["origin"]): export["origin"] for export in exports}.values():
        with suppress(HeadraceError, OSError):
            sweep(open_destination(origin, config), str(origin), owner)
    return warnings


def _publish(destination: Destination, export: Export, is_late: bool) -> Iterator[str]:
    files = export["files"]
    if not all(is_ready(file["hidden"]) and checked(file["path"]) for file in files):
        raise HeadraceError("the receipt names a file that no export has written.")
    if is_late and export["overwrite"]:
        for file in files:
            if _waiting(file, _is_superseded, destination):
                for each in files:  # all of them, or two exports' rows would be mixed
                    _waiting(each, lambda place, each: place.delete(each["hidden"]), destination)
                yield f'"{file["path"]}" was left as it is, since a later export has replaced it.'
                return
    for file in files:
        if _waiting(file, lambda to, file: _rename(to, file, export["overwrite"]), destination):
            continue
        if not is_late:
            raise _lost(file)
        yield (
            f'"{file["path"]}" was exported before the interruption, and is not in the stage now. '
            "Check that its recipient has taken it."
        )


def _waiting(
    file: HiddenFile, work: Callable[[Destination, HiddenFile], bool | None], to: Destination
) -> bool | None:
    """Do some work on a file, and say in any error where its rows are."""
    try:
        with writing(file["path"]):
            return work(to, file)
    except _Lost:
        raise
    except HeadraceError as error:
        cause = error.message.partition(" Set OVERWRITE")[0]
        raise HeadraceError(f'{cause} Its rows wait in "{file["hidden"]}".') from None


def _is_superseded(destination: Destination, file: HiddenFile) -> bool:
    hidden, target = destination.find(file["hidden"]), destination.find(file["path"])
    if target is None or mark_of(target) == file["replaces"]:
        return False
    if hidden is None:
        return target.size != file["size"]
    return target.modified >= hidden.modified and not destination.is_copy(hidden, target)


def _rename(destination: Destination, file: HiddenFile, overwrite: bool) -> bool:
    """Return False if there is neither the hidden file nor one under its name."""
    path = file["path"]
    if hidden := destination.find(file["hidden"]):
        if overwrite and file["ends_series"]:
            for stale in reversed(list(takewhile(destination.find, _following(path)))):
                destination.delete(stale)
        try:
            destination.rename(hidden, path, overwrite=overwrite)
            return True
        except (OSError, HeadraceError) as error:
            if destination.find(file["hidden"]):  # or else another node has just renamed it
                target = destination.find(path) if isinstance(error, FileExistsError) else None
                if not (target and destination.is_copy(hidden, target)):
                    raise
                destination.delete(hidden.path)
    target = destination.find(path)
    # An object that was replaced by an equal one within a second has the mark that it had.
    is_equal = target and target.etag and target.size == file["size"]
    if target and mark_of(target) == file["replaces"] and not is_equal:
        raise _lost(file)
    return target is not None


def _following(path: str) -> Iterator[str]:
    if found := _NUMBERED.fullmatch(path):
        yield from (f"{found[1]}{number}{found[3]}" for number in count(int(found[2]) + 1))


class _Lost(HeadraceError):
    """A hidden file has gone without being renamed."""


def _lost(file: HiddenFile) -> _Lost:
    return _Lost(
        f'"{file["path"]}" cannot appear: its hidden file, "{file["hidden"]}", has been deleted '
        "or is on another machine."
    )
