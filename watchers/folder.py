"""Report the files that differ from the cursor, once they have settled."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import anyio

from watchers.base import Cursor, Look, WatchError
from watchers.changes import ADDED, DELETED, MODIFIED, Files
from watchers.scan import Listing, Selection, modified_at, spell
from watchers.turns import Turns
from watchers.writers import OPEN

#: Scans that start together would each start a thread. A small folder takes far less than this.
SCAN_TURN_SECONDS = 0.01


def _monotonic() -> int:
    return time.monotonic_ns() // 1_000


@dataclass(eq=False)
class FolderWatcher:
    """Watches a `Selection` of files. The cursor holds each reported file's signature.

    A file has settled when two scans, `settle` apart, saw it the same. Its mtime is no proof:
    copies keep an old one, and a file server has its own clock.
    """

    selection: Selection
    settle: int
    reported: Collection[str] = (ADDED, MODIFIED)
    clock: Callable[[], int] = _monotonic
    #: Called before each scan, which it may forbid by raising WatchError.
    guard: Callable[[], None] | None = None
    turns: Turns = field(default_factory=lambda: Turns(SCAN_TURN_SECONDS))

    def __post_init__(self) -> None:
        #: For each path that differs from the cursor: its signature (None if gone), and since when.
        self._unsettled: dict[str, tuple[str | None, int]] = {}
        #: The file system that the folder was on at the last scan.
        self._device: int | None = None
        # A limiter of its own, so that a hung mount takes no thread from anything else.
        self._thread = anyio.CapacityLimiter(1)

    async def look(self, cursor: Cursor) -> Look:
        async with self.turns.take():
            return await anyio.to_thread.run_sync(
                self._look, cursor, abandon_on_cancel=True, limiter=self._thread
            )

    def _look(self, cursor: Cursor) -> Look:
        if self.guard:
            self.guard()
        began = self.clock()
        listing = self.selection.scan()
        ended = self.clock()
        self._require_mounted(listing, cursor)
        before, self._unsettled = self._unsettled, {}
        moves: dict[str, str | None] = {}
        waits = [0] if listing.vanished else []
        for path, now in sorted(_differences(listing, cursor).items()):
            # A load leaves the end of an open file, so to close the file counts as a change.
            if now and cursor.get(path) == now + OPEN and self.selection.is_being_written(path):
                continue
            was, since = before.get(path, ("", ended))
            self._unsettled[path] = (now, since := since if was == now else ended)
            if path in listing.unmarked:
                continue
            if not self.settle or began - since >= self.settle:
                moves[path] = now + OPEN if now and self.selection.is_being_written(path) else now
            else:
                waits.append(max(0, since + self.settle - ended))
        changes = {
            path: what
            for path, now in moves.items()
            if (what := DELETED if now is None else MODIFIED if path in cursor else ADDED)
            in self.reported
            and (now or self.selection.covers(path))  # a new pattern deletes nothing
        }
        # Files that were dropped together settle together, and start one run.
        soon = min(waits, default=0) + self.settle // 4
        return Look(
            Files(changes) if changes else None,
            moves,
            pending=len((self._unsettled.keys() - moves.keys()) & listing.files.keys()),
            again_in=max((wait for wait in waits if wait <= soon), default=None),
            folders=listing.notifying(),
            notice=_notice(listing),
        )

    def _require_mounted(self, listing: Listing, cursor: Cursor) -> None:
        """An unmounted share leaves an empty folder, and its files would be new on its return."""
        for folder, status in islice(listing.folders.items(), 1):
            if cursor and not listing.files and self._is_another(folder, status, cursor):
                raise WatchError(
                    f"{spell(str(folder))} is empty, and is not the folder that held the files. "
                    "Mount it again or put a file there, and watching goes on."
                )
            self._device = status.st_dev

    def _is_another(self, folder: Path, status: os.stat_result, cursor: Cursor) -> bool:
        if self._device is not None:
            return status.st_dev != self._device
        # Device numbers do not outlast a reboot. But to delete a file changes its folder, so one
        # that has not changed since before the newest file was written has never held it.
        newest = max(map(modified_at, cursor.values()))
        with suppress(OSError):
            return status.st_ctime_ns < newest <= time.time_ns() and not any(folder.iterdir())
        return False


def _differences(listing: Listing, cursor: Cursor) -> dict[str, str | None]:
    differences: dict[str, str | None] = dict(listing.files.items() - cursor.items())
    unknown = (*listing.unreadable, *(path for path in listing.vanished if path.endswith("/")))
    for path in cursor.keys() - listing.files.keys() - listing.vanished:
        if not path.startswith(unknown):
            differences[path] = None
    return differences


def _notice(listing: Listing) -> str | None:
    if not listing.unreadable:
        return None
    path, why = min(listing.unreadable.items())
    more = len(listing.unreadable) - 1
    return f"cannot read {path}{f' and {more:,} more' if more else ''}: {why}."
