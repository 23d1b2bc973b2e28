"""Which files in a watched folder or bucket are complete, and so safe to read."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from watchers.base import Cursor, WatchError
from watchers.objects import ObjectSelection, Stored
from watchers.scan import Listing, Selection, is_marker, signature, spell
from watchers.writers import OPEN


@dataclass(frozen=True)
class Admission:
    """Says whether a load may read a file in a watched folder.

    A file that the event covers must be unchanged since it was reported; a change gets a new
    report. The folder's other files are never reported, so their age decides.
    """

    selection: Selection
    settle: int
    cursor: Cursor
    #: Age will do for any file, since the watcher may not be listening.
    by_age: bool = False
    #: Paths that a person may have just rewritten, and now asks for.
    mended: Collection[str] = ()

    def __call__(self, file: Path | Stored) -> bool:
        """This blocks."""
        if isinstance(file, Stored):
            return True
        selection = self.selection
        root = Path(os.path.realpath(selection.folder))
        file = Path(os.path.realpath(file.parent), file.name)
        if not file.is_relative_to(root):
            return True
        path = file.relative_to(root).as_posix()
        try:
            status = file.stat()
        except OSError:
            return False
        is_old = time.time_ns() - status.st_ctime_ns >= self.settle * 1_000
        if not selection.covers(path):
            return is_old and not (selection.marker and is_marker(file.name, selection.marker))
        return (
            self.cursor.get(spell(path), "").removesuffix(OPEN) == signature(status)
            or spell(path) in self.mended
            or (self.by_age and is_old and selection.is_marked(file, status))
        )


@dataclass(frozen=True)
class ObjectAdmission(Admission):
    """Applies the same rules to the objects under a watched prefix."""

    selection: ObjectSelection

    def __call__(self, file: Path | Stored) -> bool:
        selection = self.selection
        if isinstance(file, Path) or not file.url.startswith(selection.url):
            return True
        path = file.url.removeprefix(selection.url)
        is_old = not self.settle or time.time_ns() // 1_000 - file.modified >= self.settle
        if not selection.covers(path):
            name = path.rpartition("/")[2]
            return is_old and not (selection.marker and is_marker(name, selection.marker))
        return (
            _content(self.cursor.get(spell(path))) == file.content
            or spell(path) in self.mended
            or (self.by_age and is_old and self._is_marked(spell(path), file))
        )

    def _is_marked(self, path: str, file: Stored) -> bool:
        if not self.selection.marker:
            return True
        listing = self._listing
        return path not in listing.unmarked and _content(listing.files.get(path)) == file.content

    @cached_property
    def _listing(self) -> Listing:
        """Where the bucket cannot be listed, marked objects wait for their report."""
        try:
            return self.selection.scan() if self.selection.lister else Listing()
        except WatchError:
            return Listing()


def _content(signature: str | None) -> str | None:
    return signature and signature.rpartition(" ")[0]
