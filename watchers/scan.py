"""List what is in a watched folder just now. These calls block."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from watchers.base import WatchError
from watchers.writers import has_writer

MAX_FILES = 500_000
#: The kernel is asked about this many of an event's folders, the most lately changed first.
MAX_NOTIFYING = 1_000

_NEVER_ENTERED = ("lost+found", "_temporary", "__MACOSX")
_PREFIXES = (".", "~$", "~lock.")
_SUFFIXES = (
    *("~", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download"),
    *(".swp", ".swx", ".lock", ".lck", ".inprogress", "._copying_"),
)
_NAMES = ("thumbs.db", "desktop.ini")
_LOOKS_ESCAPED = re.compile(r"\\(?=x[0-9a-f]{2})")


def signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def modified_at(signature: str) -> int:
    return int(signature.split()[1])


@dataclass(slots=True)
class Listing:
    #: Each file's signature, by its spelled path from the watched folder.
    files: dict[str, str] = field(default_factory=dict)
    #: Those among them whose marker is missing.
    unmarked: set[str] = field(default_factory=set)
    folders: dict[Path, os.stat_result] = field(default_factory=dict)
    #: Paths that could not be read, and why.
    unreadable: dict[str, str] = field(default_factory=dict)
    #: Paths that went during the scan. Their folder may only have been away for a moment.
    vanished: set[str] = field(default_factory=set)

    def notifying(self) -> dict[Path, int]:
        """The watched folder, which was listed first, is always among them."""
        folders = list(self.folders.items())
        below = sorted(folders[1:], key=lambda each: each[1].st_mtime_ns, reverse=True)
        return {path: status.st_ino for path, status in (folders[:1] + below)[:MAX_NOTIFYING]}


@dataclass(frozen=True)
class Selection:
    """The files that an event is about: one `name` in `folder`, or all that match `patterns`."""

    folder: Path
    name: str | None = None
    patterns: tuple[str, ...] = ("*",)
    recursive: bool = False
    marker: str | None = None
    #: By their real paths, files and folders that are never opened, and reported only by `name`.
    hidden: frozenset[Path] = frozenset()

    @cached_property
    def _matches(self) -> Callable[[str], bool]:
        return matcher(self.patterns)

    def covers(self, path: str) -> bool:
        """Tell whether a scan would list a file at this relative path."""
        if self.name is not None:
            return path == self.name
        *folders, name = path.split("/")
        return (
            (not folders or (self.recursive and all(map(_is_entered, folders))))
            and not is_temporary(name)
            and not (self.marker and is_marker(name, self.marker))
            and self._matches(path)
        )

    def scan(self) -> Listing:
        listing = Listing()
        root = Path(os.path.realpath(self.folder))
        try:
            if self.name is None:
                self._walk(root, listing)
            else:
                self._look_up(root, self.name, listing)
            root.stat()  # had it gone meanwhile, its files would seem to be deleted
        except FileNotFoundError:
            raise WatchError(
                f"the folder {spell(str(self.folder))} does not exist. "
                "Create or mount it, and watching goes on."
            ) from None
        except NotADirectoryError:
            raise WatchError(
                f"{spell(str(self.folder))} is not a folder. To watch one file, use a file event."
            ) from None
        except OSError as error:
            raise WatchError(f"cannot read {spell(str(self.folder))}: {error.strerror}.") from None
        return listing

    def is_being_written(self, path: str) -> bool:
        if Path(os.path.realpath(self.folder / path)) in self.hidden:
            return False
        # A pipe may have taken the file's place since the scan, and must not keep this waiting.
        with suppress(OSError), os.fdopen(os.open(self.folder / path, os.O_NONBLOCK), "rb") as file:
            return bool(has_writer(file))
        return False

    def is_marked(self, file: Path, status: os.stat_result) -> bool:
        """Tell whether a marker vouches for a file. One left from an earlier version does not."""
        if self.marker is None:
            return True
        # A copy may keep an old or a future mtime, but never its ctime.
        written = min(status.st_mtime_ns, status.st_ctime_ns)
        for marker in markers_of(file, self.marker):
            with suppress(OSError):
                if marker.stat().st_ctime_ns >= written:
                    return True
        return False

    def _look_up(self, root: Path, name: str, listing: Listing) -> None:
        listing.folders[root] = before = root.stat()
        try:
            status = (root / name).stat()
        except FileNotFoundError:
            if root.stat().st_ctime_ns != before.st_ctime_ns:
                listing.vanished.add(spell(name))
            return
        if stat.S_ISDIR(status.st_mode):
            raise WatchError(f"{spell(str(root / name))} is a folder. Use a folder event.")
        self._add(root, name, status, listing)

    def _walk(self, root: Path, listing: Listing) -> None:
        hidden = set(map(str, self.hidden))
        prefixes = [""]
        while prefixes:
            prefix = prefixes.pop()
            with _noting(prefix, listing), os.scandir(root / prefix) as entries:
                listing.folders[root / prefix] = (root / prefix).stat()
                for entry in entries:
                    path = prefix + entry.name
                    if entry.path in hidden:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        if self.recursive and _is_entered(entry.name):
                            prefixes.append(path + "/")
                    elif self.covers(path):
                        try:
                            self._add(root, path, entry.stat(), listing)
                        except OSError as error:
                            if not (isinstance(error, FileNotFoundError) and entry.is_symlink()):
                                _note(path, error, listing)

    def _add(self, root: Path, path: str, status: os.stat_result, listing: Listing) -> None:
        if not stat.S_ISREG(status.st_mode):
            return
        if len(listing.files) >= MAX_FILES:
            raise WatchError(
                f"{spell(str(root))} holds more than the limit of {MAX_FILES:,} matching files. "
                "Move old ones away, or load with PURGE = TRUE."
            )
        spelled = spell(path)
        listing.files[spelled] = signature(status)
        if self.marker and not self.is_marked(root / path, status):
            listing.unmarked.add(spelled)


def _is_entered(name: str) -> bool:
    return name not in _NEVER_ENTERED and not is_temporary(name)


@contextmanager
def _noting(prefix: str, listing: Listing) -> Iterator[None]:
    """Let a scan go on past a subfolder that cannot be read."""
    try:
        yield
    except OSError as error:
        if not prefix:
            raise
        _note(prefix, error, listing)


def _note(path: str, error: OSError, listing: Listing) -> None:
    if isinstance(error, FileNotFoundError):
        listing.vanished.add(spell(path))
    else:
        listing.unreadable[spell(path)] = str(error.strerror)


def is_temporary(name: str) -> bool:
    """Tell whether a file's name marks it as hidden, unfinished or a lock."""
    name = name.rpartition("/")[2].lower()
    return (
        name.startswith(_PREFIXES)
        or name.endswith(_SUFFIXES)
        or name in _NAMES
        or (name.startswith("#") and name.endswith("#"))
    )


def spell(path: str) -> str:
    r"""Return a path as text that can be stored: a byte that is not UTF-8 becomes `\xb5`."""
    if path.isascii() and "\\" not in path:
        return path
    return os.fsencode(_LOOKS_ESCAPED.sub(r"\\x5c", path)).decode(errors="backslashreplace")


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Match relative paths in any letter case. A pattern with no slash is for the name alone."""

    def either(globs: Iterable[str]) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", re.IGNORECASE)

    # "**/" also stands for no folder at all.
    globs = {form for glob in patterns for form in (glob, glob.replace("**/", ""))}
    names = either(glob for glob in globs if "/" not in glob)
    paths = either(glob for glob in globs if "/" in glob)
    return lambda path: bool(names.match(path.rpartition("/")[2]) or paths.match(path))


def is_marker(name: str, marker: str) -> bool:
    return name.endswith(marker) if marker.startswith(".") else name == marker


def markers_of(file: Path, marker: str) -> list[Path]:
    """Return the files of which any one says that `file` is complete."""
    if not marker.startswith("."):
        return [file.with_name(marker)]
    return [file.with_name(file.name + marker), file.with_name(file.stem + marker)]
