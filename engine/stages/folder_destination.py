"""Write files into a stage's folder, without ever leaving it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.model.errors import HeadraceError
from engine.stages.destination import HIDDEN, PARTIAL, READY, NewFile
from engine.stages.folder import Folder, sync_folder
from engine.stages.storage import StagedFile, inside

#: How a file system without hard links, such as FAT or some SMB shares, refuses one.
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class FolderDestination(Folder):
    """A hidden file lies beside its target, so it has that folder's mount, group and ACL."""

    def find(self, path: str) -> StagedFile | None:
        whole = self.root / inside(path)
        if Path(os.path.realpath(whole)) != whole:
            raise HeadraceError(f'"{path}" is or leads through a link, and a stage follows none.')
        if self._is_private(whole):
            raise HeadraceError(f'"{path}" belongs to Headrace itself. Choose another path.')
        try:
            status = whole.lstat()
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(status.st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "not an ordinary file"
            raise HeadraceError(f'"{path}" is {what}. Choose another path.')
        return self._describe(path, status)

    def create(self, path: str, name: str) -> NewFile:
        self.root.mkdir(parents=True, exist_ok=True)
        with self._parent(path, make=True) as (parent, target):
            return _NewFile(os.dup(parent), path.removesuffix(target), target, name)

    def rename(self, hidden: StagedFile, path: str, *, overwrite: bool) -> None:
        old = hidden.path.rpartition("/")[2]
        with self._parent(path) as (parent, name):
            if overwrite or not _move_if_free(parent, old, name):
                if not overwrite and self.find(path):
                    raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
                os.replace(old, name, src_dir_fd=parent, dst_dir_fd=parent)
            sync_folder(parent)

    def is_copy(self, hidden: StagedFile, file: StagedFile) -> bool:
        return (self.root / hidden.path).samefile(self.root / file.path)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.remove(StagedFile(path))

    def hidden_files(self) -> Iterator[StagedFile]:
        for folder, _, names in os.walk(self.root):
            for path in (Path(folder, name) for name in names if name.startswith(HIDDEN)):
                with suppress(FileNotFoundError):
                    yield self._describe(str(path.relative_to(self.root)), path.lstat())


def _move_if_free(parent: int, old: str, name: str) -> bool:
    """A link, unlike a rename, fails if the name is taken. Return False if there can be none."""
    try:
        os.link(old, name, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False)
    except OSError as error:
        if error.errno in _NO_LINKS:
            return False
        raise
    with suppress(FileNotFoundError):
        os.unlink(old, dir_fd=parent)
    return True


class _NewFile:
    def __init__(self, parent: int, folder: str, target: str, name: str) -> None:
        """It closes the descriptor `parent`."""
        self.path = folder + name + READY
        self._name = name
        self._parent: int | None = parent
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self._file = os.fdopen(os.open(name + PARTIAL, flags, 0o666, dir_fd=parent), "wb")
        except OSError:
            os.close(parent)
            raise
        # A file that replaces a private one must not be open to more readers than that was.
        with suppress(OSError):
            old = os.stat(target, dir_fd=parent, follow_symlinks=False)
            os.fchmod(self._file.fileno(), old.st_mode & 0o666)
            os.fchown(self._file.fileno(), -1, old.st_gid)

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def finish(self) -> None:
        parent, name = self._parent, self._name
        assert parent is not None
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        os.rename(name + PARTIAL, name + READY, src_dir_fd=parent, dst_dir_fd=parent)
        sync_folder(parent)
        self._parent = None
        os.close(parent)

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()
        parent, self._parent = self._parent, None
        if parent is not None:
            for suffix in (PARTIAL, READY):
                with suppress(OSError):
                    os.unlink(self._name + suffix, dir_fd=parent)
            os.close(parent)
