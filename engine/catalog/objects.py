"""The catalog's entries, as they are and as an edit would leave them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from engine.model.errors import NotFound, did_you_mean
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind
from engine.store.base import Row
from engine.store.queries import objects

#: Says, given a kind's name and an entry, whether an error may mention it.
Visible = Callable[[str, Entry[Any]], bool]


def all_visible(kind: str, entry: Entry[Any]) -> bool:
    return True


class Objects:
    """Every stored object, in memory. A kind is decoded when it is first asked for."""

    def __init__(self, rows: Sequence[Row]) -> None:
        #: Counts the changes, so that what was worked out before one can be told to be out of date.
        self.generation = 0
        self._rows = _by_kind(rows)
        self._entries: dict[str, dict[str, Entry[Any]]] = {}
        self._kinds: dict[str, ObjectKind[Any]] = {}

    def of(self, kind: ObjectKind[D]) -> Mapping[str, Entry[D]]:
        """Return a live view of a kind's entries, by key."""
        if kind.name not in self._entries:
            rows = self._rows.get(kind.name, {})
            self._kinds[kind.name] = kind
            self._entries[kind.name] = {k: objects.to_entry(kind, row) for k, row in rows.items()}
        return self._entries[kind.name]

    def get(self, kind: ObjectKind[D], name: Name) -> Entry[D] | None:
        return self.of(kind).get(name.key)

    def require(self, kind: ObjectKind[D], name: Name, visible: Visible | None = None) -> Entry[D]:
        """Find an entry. The error offers a near name, among those that are `visible`."""
        if entry := self.get(kind, name):
            return entry
        raise self.not_found(kind, name, visible)

    def find(self, kind: ObjectKind[D], name: Name, visible: Visible) -> Entry[D]:
        """As `require`, but an entry that is not `visible` is reported as one that is missing."""
        if (entry := self.get(kind, name)) and visible(kind.name, entry):
            return entry
        raise self.not_found(kind, name, visible)

    def not_found(self, kind: ObjectKind[D], name: Name, visible: Visible | None) -> NotFound:
        known = (str(e.name) for e in self.of(kind).values() if visible and visible(kind.name, e))
        message = f'{kind.name} "{name}" does not exist.{did_you_mean(str(name), known)}'
        return NotFound(message, near=[name.name])

    def set(self, kind: ObjectKind[D], key: str, entry: Entry[D] | None) -> None:
        self.of(kind)
        self._rows.get(kind.name, {}).pop(key, None)
        if entry is None:
            self._entries[kind.name].pop(key, None)
        else:
            self._entries[kind.name][key] = entry

    def differences(
        self, rows: Sequence[Row]
    ) -> dict[tuple[ObjectKind[Any], str], Entry[Any] | None]:
        """Compare with the rows that the state holds now, decoding only those that differ."""
        before, self._rows = self._rows, _by_kind(rows)
        changes: dict[tuple[ObjectKind[Any], str], Entry[Any] | None] = {}
        for name, kind in self._kinds.items():
            now, old, entries = self._rows.get(name, {}), before.get(name, {}), self._entries[name]
            changes |= {(kind, key): None for key in entries.keys() - now.keys()}
            for key, row in now.items():
                entry = None if row == old.get(key) else objects.to_entry(kind, row)
                if entry and entry != entries.get(key):
                    changes[kind, key] = entry
        return changes


def _by_kind(rows: Sequence[Row]) -> dict[str, dict[str, Row]]:
    found: dict[str, dict[str, Row]] = {}
    for row in rows:
        found.setdefault(row["kind"], {})[row["key"]] = row
    return found
