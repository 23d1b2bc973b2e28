"""The files of a stage: listing, opening and deleting them, without ever leaving its folder."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import BucketDef, StageDef
from engine.runtime.extras import install_command
from engine.stages.storage import (
    NO_SUCH_FILE,
    UNFINISHED,
    StagedFile,
    Storage,
    inside,
    is_unfinished,
    matches,
    printable,
)

if TYPE_CHECKING:
    from engine.stages.s3.bucket import Bucket

#: Some file systems keep times to two seconds, so a newer file can change and look the same.
_TIME_GRAIN_NS = 2_000_000_000
_LINK = "it is a link, and a stage follows none. Put the file itself in the folder."


class Folder:
    """A `Storage` on this machine.

    `base` is the config's folder. `is_private` tells the paths that no stage may read.
    """

    def __init__(
        self, root: Path, base: Path, is_private: Callable[[Path], bool] = lambda _: False
    ) -> None:
        self.root = root.resolve()
        self.origin = {"folder": str(self.root)}
        self._is_private = is_private
        self._base = base = base.resolve()
        self._known_as = (
            self.root.relative_to(base) if self.root.is_relative_to(base) else self.root
        )

    def identity(self, file: StagedFile) -> str:
        """It stays the same after the whole project has moved."""
        return printable(str(self._known_as / file.path))

    def folder_of(self, identity: str) -> Storage | None:
        if identity.startswith("s3://"):
            return None
        return Folder((self._base / identity).parent, self._base, self._is_private)

    def url(self, file: StagedFile) -> str:
        return (self.root / file.path).as_uri()

    def as_watched(self, file: StagedFile) -> Path:
        return self.root / file.path

    def list(self, prefix: str = "", pattern: str | None = None) -> Sequence[StagedFile]:
        prefix = inside(prefix)
        start = prefix.rpartition("/")[0]
        self._require_root()
        if (self.root / start).resolve() != self.root / start:
            raise HeadraceError(f'"{start}" leads through a link, and a stage follows none.')
        found = [file for file in self._walk(start, prefix) if matches(pattern, file.path, start)]
        self._require_root()  # had it gone meanwhile, its files would seem to be deleted
        return sorted(found, key=lambda file: file.path)

    def named(self, prefix: str, names: Sequence[str]) -> Sequence[StagedFile]:
        prefix = inside(prefix)
        joint = "/" if (self.root / prefix).is_dir() else ""
        files = {file.path: file for file in (self.look(prefix + joint + name) for name in names)}
        return sorted(files.values(), key=lambda file: file.path)

    def look(self, path: str) -> StagedFile:
        path = inside(path)
        if (self.root / path).resolve() != self.root / path:
            return StagedFile(path, refusal=_LINK)
        if is_unfinished(path):
            return StagedFile(path, refusal=UNFINISHED)
        if self._is_private(self.root / path):
            return StagedFile(path, refusal="it belongs to Headrace itself.")
        try:
            return self._describe(path, (self.root / path).lstat())
        except OSError as error:
            return StagedFile(path, refusal=_reason(error))

    def is_unchanged(self, file: StagedFile) -> bool:
        """Say whether nobody has written to a file. A chmod, unlike a write, starts no event."""
        return self.look(file.path).version.split("/")[0] == file.version.split("/")[0]

    def expect(self, files: Iterable[StagedFile]) -> None:
        """The kernel does its own reading ahead."""

    def open(self, file: StagedFile) -> BufferedReader:
        with self._parent(file.path) as (parent, name):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            return os.fdopen(os.open(name, flags, dir_fd=parent), "rb")

    def remove(self, file: StagedFile) -> None:
        with self._parent(file.path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def close(self) -> None:
        """A folder holds nothing open."""

    def _require_root(self) -> None:
        if not self.root.is_dir():
            raise HeadraceError(f"the stage's folder, {self.root}, does not exist.")

    @contextmanager
    def _parent(self, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """Descend a folder at a time, so that a link put there since the listing is refused."""
        *folders, name = path.split("/")
        parent = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=parent)
                        sync_folder(parent)
                child = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                os.close(parent)
                parent = child
            yield parent, name
        finally:
            os.close(parent)

    def _walk(self, start: str, prefix: str) -> Iterator[StagedFile]:
        folders = [] if is_unfinished(start) else [start]
        while folders:
            folder = folders.pop()
            try:
                with os.scandir(self.root / folder) as listing:
                    entries = list(listing)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                yield StagedFile(f"{folder or '.'}/", refusal=_reason(error), is_unknown=True)
                continue
            for entry in entries:
                path = f"{folder}/{entry.name}" if folder else entry.name
                if not path.startswith(prefix) or is_unfinished(entry.name):
                    continue
                if self._is_private(Path(entry.path)):
                    continue
                try:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(path)
                    else:
                        yield self._describe(path, entry.stat(follow_symlinks=False))
                except FileNotFoundError:
                    continue
                except OSError as error:
                    yield StagedFile(path, refusal=_reason(error), is_unknown=True)

    def _describe(self, path: str, status: os.stat_result) -> StagedFile:
        if not stat.S_ISREG(status.st_mode):
            is_link = stat.S_ISLNK(status.st_mode)
            return StagedFile(path, refusal=_LINK if is_link else "it is not an ordinary file.")
        return StagedFile(
            path,
            status.st_size,
            status.st_mtime_ns // 1_000,
            f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}/{status.st_ctime_ns}",
            is_stable=time.time_ns() - status.st_ctime_ns > _TIME_GRAIN_NS,
        )


def sync_folder(descriptor: int) -> None:
    """Make a folder's names outlast a power cut, on a file system that can be asked to."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise


def no_bucket(name: Name) -> BucketDef:
    raise HeadraceError(f'stage "{name}" is on S3, and no config here says how to reach it.')


def open_stage(
    stage: StageDef,
    base: Path,
    is_private: Callable[[Path], bool] = lambda _: False,
    bucket: Callable[[Name], BucketDef] = no_bucket,
) -> Storage:
    if stage.is_bucket:
        return open_bucket(bucket(stage.name))
    return Folder(stage.folder(base), base, is_private)


def open_bucket(definition: BucketDef) -> "Bucket":
    with needing_s3(definition):
        from engine.stages.s3.bucket import Bucket
    return Bucket(definition)


@contextmanager
def needing_s3(definition: BucketDef) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise HeadraceError(
            f'stage "{definition.stage}" is on S3, which needs an extra: {install_command("s3")}'
        ) from None


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return NO_SUCH_FILE
    return f"it cannot be read: {error.strerror}."
