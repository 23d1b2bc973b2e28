"""A change to the catalog: the edit that collects it, and the plan that has been checked."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.catalog.forest import Forest, Move
from engine.catalog.objects import Objects, Visible
from engine.config.config import Config
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import ADMIN, D, Entry, ObjectKind, Principal
from engine.model.users import ROLE
from engine.store.base import Write

#: A step that must wait until a change is in force. It returns any further notices.
FollowUp = Callable[[], Awaitable[Sequence[str] | None]]


@dataclass(eq=False)
class Edit:
    """The changes that one statement or reload makes. Reads through it see them already."""

    before: Objects
    forest: Forest
    config: Config
    #: None is the config file, which alone may redefine what it declares.
    actor: Principal | None
    visible: Visible
    now: int

    def __post_init__(self) -> None:
        self.generation = self.before.generation
        #: By kind and key. None is a drop.
        self.changes: dict[tuple[ObjectKind[Any], str], Entry[Any] | None] = {}
        #: Other writes that must commit with these changes.
        self.extra_writes: list[Write] = []
        self.notices: list[str] = []
        self.afterwards: list[FollowUp] = []

    def get(self, kind: ObjectKind[D], name: Name) -> Entry[D] | None:
        return self.by_key(kind, name.key)

    def by_key(self, kind: ObjectKind[D], key: str) -> Entry[D] | None:
        return self.changes.get((kind, key), self.before.of(kind).get(key))

    def all(self, kind: ObjectKind[D]) -> list[Entry[D]]:
        entries = {**self.before.of(kind), **self.changed(kind)}
        return [entry for entry in entries.values() if entry]

    def changed(self, kind: ObjectKind[D]) -> dict[str, Entry[D] | None]:
        return {key: entry for (each, key), entry in self.changes.items() if each is kind}

    def require(self, kind: ObjectKind[D], name: Name) -> Entry[D]:
        if entry := self.get(kind, name):
            return entry
        raise self.before.not_found(kind, name, self.visible)

    def put(self, kind: ObjectKind[D], entry: Entry[D]) -> None:
        """Store an entry as it is, whoever owns it. The other methods are built on this."""
        self.changes[kind, entry.name.key] = entry

    def create(
        self, kind: ObjectKind[D], definition: D, mode: OnExisting, *, active: bool = True
    ) -> str:
        """Do what CREATE does, and return the sentence that says what that was."""
        subject = f'{kind.name.capitalize()} "{definition.name}"'
        if not self.get(kind, definition.name):
            owner = self.actor or ADMIN
            self.put(kind, Entry(definition, owner, self.now, self.now, not self.actor, active))
            return f"{subject} created."
        if mode is OnExisting.KEEP:
            return f"{subject} already exists, and is left as it is."
        if mode is OnExisting.FAIL:
            raise HeadraceError(
                f'{kind.name} "{definition.name}" already exists. '
                "Write CREATE OR REPLACE, or IF NOT EXISTS.",
                near=[definition.name.name],
            )
        self.redefine(kind, definition)
        return f"{subject} {'replaced' if mode is OnExisting.REPLACE else 'altered'}."

    def redefine(self, kind: ObjectKind[D], definition: D) -> None:
        """Change a definition, keeping its owner, status and marks."""
        entry = self._changeable(kind, definition.name)
        if definition == entry.definition:
            return
        self.put(kind, replace(entry, definition=definition, modified_at=self.now))
        old, new = (getattr(each, "options", {}) for each in (entry.definition, definition))
        if old.get("schedule") != new.get("schedule"):
            self.mark(kind, definition.name, since=self.now)

    def switch(
        self, kind: ObjectKind[D], name: Name, active: bool, reason: str | None = None
    ) -> None:
        """Suspend or resume."""
        entry = self.require(kind, name)
        if entry.active != active:
            self.put(kind, replace(entry, active=active))
            if active:
                cleared = {"suspended_reason": None, "goes_without": None}
                self.mark(kind, name, since=self.now, resumed_at=self.now, **cleared)
            else:
                self.mark(kind, name, suspended_at=self.now, suspended_reason=reason)

    def mark(self, kind: ObjectKind[D], name: Name, **marks: Any) -> None:
        """Set marks. None removes one."""
        entry = self.require(kind, name)
        kept = {key: value for key, value in {**entry.marks, **marks}.items() if value is not None}
        self.put(kind, replace(entry, marks=kept))

    def drop(self, kind: ObjectKind[D], name: Name) -> None:
        """Drop an object, and the grants on it, so that a new one of that name gets none."""
        self._changeable(kind, name)
        self.changes[kind, name.key] = None
        for role in self.all(ROLE):
            grants = role.definition.grants
            kept = [grant for grant in grants if grant.subject != (kind.name, name.key)]
            if len(kept) < len(grants):
                self.redefine(ROLE, replace(role.definition, grants=tuple(kept)))

    def _changeable(self, kind: ObjectKind[D], name: Name) -> Entry[D]:
        entry = self.require(kind, name)
        if entry.from_config and self.actor:
            raise HeadraceError(
                f'{kind.name} "{entry.name}" is declared in the config file '
                f"{self.config.path.name}, which owns it. Change it there, and reload.",
                near=[name.name],
            )
        return entry


@dataclass(frozen=True, slots=True)
class Plan:
    """A checked edit. It can be committed only if the catalog has not changed since."""

    edit: Edit
    move: Move
    #: The flow that each task runs with EXECUTE FLOW, after the change.
    calls: dict[str, str]

    async def follow_up(self) -> None:
        """Take the steps that had to wait for the commit. What they say joins the notices."""
        for step in self.edit.afterwards:
            self.edit.notices += await step() or ()
