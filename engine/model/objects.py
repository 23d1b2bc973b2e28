"""What the catalog knows about an object of any kind."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from engine.model.names import Name


class Named(Protocol):
    @property
    def name(self) -> Name: ...


D = TypeVar("D", bound=Named)


@dataclass(frozen=True, eq=False)
class ObjectKind(Generic[D]):
    """`name` is stored in the state, and is how messages call the kind: "file format"."""

    name: str
    #: A frozen dataclass. It is stored as JSON, so a field added later needs a default.
    type: Any


@dataclass(frozen=True, slots=True)
class Principal:
    """A user or a role: whoever owns an object, or runs a statement."""

    name: str
    is_role: bool = False


ADMIN = Principal("admin")


@dataclass(frozen=True, slots=True)
class Entry(Generic[D]):
    definition: D
    owner: Principal
    created_at: int
    modified_at: int
    from_config: bool = False
    active: bool = True
    #: State that is not part of the definition, such as a breakpoint. A reload keeps these.
    marks: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> Name:
        return self.definition.name

    @property
    def status(self) -> str:
        return "ACTIVE" if self.active else "SUSPENDED"
