"""What every watcher shares. Instants and durations are microseconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from watchers.changes import Change

SECOND = 1_000_000

#: What a watcher has reported so far. Its owner stores it; only the watcher reads the text.
Cursor = Mapping[str, str]


class WatchError(Exception):
    """A watcher cannot see what it watches. The message names the cause and the fix."""


class Unwatchable(WatchError):
    """The table or the column is not there, or holds no times."""


@dataclass(frozen=True, slots=True)
class Look:
    """What one poll found. `change` and `moves` must be stored together or not at all."""

    change: Change | None = None
    #: The cursor's keys that get a new value, or None to go.
    moves: Mapping[str, str | None] = field(default_factory=dict)
    #: How many files have changed but are not ready.
    pending: int = 0
    #: How soon one of them may be.
    again_in: int | None = None
    #: Where a notification from the kernel is a reason to look again, and each one's inode.
    folders: Mapping[Path, int] = field(default_factory=dict)
    #: Something that was passed over, which the user should know.
    notice: str | None = None


class Watcher(Protocol):
    async def look(self, cursor: Cursor) -> Look:
        """Compare what is there with `cursor`. Until that moves, a change is reported again."""


def advance(cursor: dict[str, str], moves: Mapping[str, str | None]) -> None:
    for key, value in moves.items():
        if value is None:
            cursor.pop(key, None)
        else:
            cursor[key] = value
