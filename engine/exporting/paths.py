"""The paths that an export may write, and the messages for those that it cannot."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from engine.model.errors import HeadraceError
from engine.model.words import shown
from engine.stages.storage import inside, is_unfinished

#: The folders for a partition whose value is NULL, as in Snowflake, and for the empty text.
_NULL, _EMPTY = "__NULL__", "__EMPTY__"
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.ENOTDIR: "a part of its path is a file or a link, and not a folder",
}


def checked(path: str) -> str:
    """Refuse a file's path that leaves the stage, or that no load or listing would see."""
    path = inside(path)
    if _CONTROL.search(path):
        raise HeadraceError(f"{shown(path)!r} cannot be a path: it has a control character.")
    if is_unfinished(path):
        raise HeadraceError(
            f'"{shown(path)}" has the name of a hidden or temporary file, which loads, LIST and '
            "events pass over. Choose another."
        )
    return path


def partition_folder(value: str | None) -> str:
    """A slash in the value makes a further level of folders."""
    if value is None:
        return f"{_NULL}/"
    parts = [part or _EMPTY for part in value.removesuffix("/").split("/")]
    if {".", ".."}.intersection(parts):
        raise HeadraceError(
            f'PARTITION BY gave "{shown(value)}", which would leave its folder. '
            "Replace the dots in the expression."
        )
    return "/".join(parts) + "/"


def exists_already(path: str) -> HeadraceError:
    return HeadraceError(
        f'"{path}" exists already. Set OVERWRITE = TRUE to replace it, or '
        "INCLUDE_QUERY_ID = TRUE to give each export's files names of their own."
    )


@contextmanager
def writing(path: str) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise exists_already(path) from None
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0) or error.strerror
        raise HeadraceError(f'"{shown(path)}" cannot be written: {cause}.') from None
