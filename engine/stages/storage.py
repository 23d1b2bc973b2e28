"""What loading asks of the place where a stage's files are, and the rules that all places share."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Protocol

from engine.language.syntax.patterns import compile_pattern
from engine.model.errors import HeadraceError
from watchers.objects import Stored
from watchers.scan import is_temporary

NO_SUCH_FILE = "there is no such file in the stage."
UNFINISHED = "its name marks it as a hidden, temporary or lock file."

_PATTERN_SECONDS = 1
_BY_PRODUCTS = ("_temporary", "_SUCCESS", "__MACOSX")


@dataclass(frozen=True, slots=True)
class StagedFile:
    """A file or an object, as a listing describes it."""

    path: str  # from the stage's folder, with slashes
    size: int = 0
    modified: int = 0
    #: Differs after any change to the file.
    version: str = ""
    #: Whether an equal version proves that the content is the same.
    is_stable: bool = False
    #: Why it cannot be read, if it cannot.
    refusal: str | None = None
    #: The listing met an error here, so nothing is known of the file, or of a folder's files.
    is_unknown: bool = False
    #: An object store's own name for the content.
    etag: str = ""
    #: When it was described, by this machine's clock.
    seen_at: float = field(default_factory=time.time, compare=False)

    @property
    def name(self) -> str:
        return printable(self.path)


class Storage(Protocol):
    """A folder or a bucket's prefix. Any method that looks at a file blocks."""

    #: What `purge` needs to find the place again. It is stored, so it holds no secret.
    origin: dict[str, str]

    def identity(self, file: StagedFile) -> str:
        """Give a name for a file that is the same through every stage."""

    def folder_of(self, identity: str) -> "Storage | None":
        """Open the folder that a file so named was in, or give None if it cannot be reached."""

    def url(self, file: StagedFile) -> str: ...

    def as_watched(self, file: StagedFile) -> Path | Stored:
        """Name a file as an event's watcher knows it."""

    def list(self, prefix: str = "", pattern: str | None = None) -> Sequence[StagedFile]:
        """List by path, without temporary and lock files."""

    def named(self, prefix: str, names: Sequence[str]) -> Sequence[StagedFile]:
        """Describe the files that have these names after a prefix, whether they exist or not."""

    def look(self, path: str) -> StagedFile:
        """Describe one file as it is now."""

    def expect(self, files: Iterable[StagedFile]) -> None:
        """Be told which files are likely to be opened, and in what order."""

    def open(self, file: StagedFile) -> BufferedReader: ...

    def is_unchanged(self, file: StagedFile) -> bool:
        """Say whether all that was read of a file was as it had been described."""

    def remove(self, file: StagedFile) -> None:
        """Delete a file. A bucket leaves one that has been replaced since it was described."""

    def close(self) -> None: ...


def printable(path: str) -> str:
    """Spell a path as text, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def inside(path: str) -> str:
    parts = path.split("/")
    if ".." in parts or "\0" in path:
        raise HeadraceError(f'"{path}" would leave the stage\'s folder. Write it without "..".')
    return "/".join([part for part in parts[:-1] if part not in ("", ".")] + parts[-1:])


def is_unfinished(path: str) -> bool:
    return any(is_temporary(name) or name in _BY_PRODUCTS for name in path.split("/"))


def matches(pattern: str | None, path: str, start: str) -> bool:
    """The whole path must match, counted from the stage or from the folder that a prefix names."""
    if pattern is None:
        return True
    spellings = (path, f"/{path}", path.removeprefix(f"{start}/"))
    try:
        compiled = compile_pattern(pattern)
        return any(compiled.fullmatch(each, timeout=_PATTERN_SECONDS) for each in spellings)
    except TimeoutError:
        raise HeadraceError(
            f'PATTERN took over {_PATTERN_SECONDS} s on "{printable(path)}". Simplify it.'
        ) from None
