"""What an export asks of the place where its files go."""

from collections.abc import Iterator
from typing import Protocol

from engine.stages.storage import StagedFile

#: A name that starts with a dot is passed over by loads, listings, streams and events.
HIDDEN = ".headrace-"
#: The suffixes of a hidden file: while it is written, and once it is whole and on disk.
PARTIAL, READY = ".part", ".ready"


class NewFile(Protocol):
    """A file that is being written under a hidden name."""

    #: From the stage's folder. It is there once `finish` has returned.
    path: str

    def write(self, data: bytes) -> None: ...

    def finish(self) -> None:
        """Make it outlast a crash."""

    def abandon(self) -> None:
        """Delete it, unless `finish` has returned. This raises nothing."""


class Destination(Protocol):
    """A folder or a bucket's prefix. Every method blocks, and may raise OSError."""

    def find(self, path: str) -> StagedFile | None:
        """Describe a file, hidden or not. Refuse a path that an export may not write."""

    def create(self, path: str, name: str) -> NewFile:
        """Begin the file that is to become `path`, under a hidden `name` and a suffix."""

    def rename(self, hidden: StagedFile, path: str, *, overwrite: bool) -> None:
        """Make it appear at once. Without `overwrite` this may raise FileExistsError."""

    def is_copy(self, hidden: StagedFile, file: StagedFile) -> bool:
        """Say whether `file` was made by a `rename` that was cut short."""

    def delete(self, path: str) -> None:
        """Delete a file, if it is there."""

    def hidden_files(self) -> Iterator[StagedFile]: ...
