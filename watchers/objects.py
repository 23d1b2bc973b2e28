"""Watch a prefix in an object store, as `scan` does a folder. These calls block."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from watchers.base import WatchError
from watchers.scan import MAX_FILES, Listing, Selection, is_marker, markers_of, spell


class Stored(NamedTuple):
    url: str
    size: int
    etag: str
    modified: int

    @property
    def content(self) -> str:
        """A listing and a look-up agree on this, while they may round the time differently."""
        return f"{self.size} {self.etag}"


#: Tells whether a file or an object may be loaded yet.
Admits = Callable[[Path | Stored], bool]
#: Yields the objects at these URLs that exist or, given None, all in the watched folder.
Lister = Callable[[Sequence[str] | None], Iterable[Stored]]


def may_be_folder(path: str, size: int) -> bool:
    """Consoles store a folder as an empty object, whose final slash the client takes off."""
    return not size and "." not in path.rpartition("/")[2]


def folders_of(paths: Iterable[str]) -> set[str]:
    """An empty object at one of these is a folder too, whatever its name."""
    nearest = {path.rpartition("/")[0] for path in paths}
    return nearest | {str(above) for each in nearest for above in PurePosixPath(each).parents}


@dataclass(frozen=True, kw_only=True)
class ObjectSelection(Selection):
    """`url` takes the place of `folder`, and ends in a slash."""

    folder: Path = field(default=Path(), init=False)
    url: str
    lister: Lister | None = None

    def scan(self) -> Listing:
        assert self.lister
        names = self.name and [self.url + each for each in (self.name, *self._markers(self.name))]
        found: dict[str, Stored] = {}
        markers: dict[str, int] = {}
        for each in self.lister(names or None):
            path = each.url.removeprefix(self.url)
            if self.covers(path) and (self.name or not may_be_folder(path, each.size)):
                found[path] = each
            elif self.marker and is_marker(path.rpartition("/")[2], self.marker):
                markers[path] = each.modified
            if max(len(found), len(markers)) > MAX_FILES:
                raise WatchError(
                    f"{self.url} holds more than the limit of {MAX_FILES:,} matching objects. "
                    "Move old ones away, or load with PURGE = TRUE."
                )
        folders = folders_of(found)
        found = {path: each for path, each in found.items() if each.size or path not in folders}
        return Listing(
            {spell(path): f"{each.content} {each.modified}" for path, each in found.items()},
            {spell(path) for path, each in found.items() if self._waits(path, each, markers)},
        )

    def is_being_written(self, path: str) -> bool:
        return False

    def _markers(self, path: str) -> list[str]:
        return list(map(str, markers_of(Path(path), self.marker))) if self.marker else []

    def _waits(self, path: str, stored: Stored, markers: Mapping[str, int]) -> bool:
        """A marker left from an earlier version does not vouch for an object."""
        wanted = self._markers(path)
        return bool(wanted) and all(markers.get(each, -1) < stored.modified for each in wanted)
