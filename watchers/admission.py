"""Which files in a watched folder are complete, and so safe to read."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from watchers.base import Cursor
from watchers.objects import Stored
from watchers.scan import Selection, is_marker, signature, spell
from watchers.writers import OPEN


@dataclass(frozen=True, slots=True)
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
