"""What a warehouse remembers about a stream, so that its view and triggers can be rebuilt."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from engine.model.names import Name, TableName, quote
from engine.model.streams import StreamMode

#: Every change table starts with these: the order of statements, the instant, -1 for a row's old
#: image or 1 for its new one, and the cause.
HEAD = "_n, _at, _sign, _cause"
#: Causes. A seed is a row that was there before the stream; its `_n` is 0.
SEED, PLAIN, UPDATE = range(3)
#: Above every `_n`.
NO_BOUND = 2**63 - 1
#: A stream's `upto` from when its triggers are in place until it has the rows that it starts with.
UNFINISHED = -1
#: Holds for one image of each change: an update leaves two.
ONCE = f"(_cause <> {UPDATE} OR _sign > 0)"
#: 1 for an image that adds to the table's version.
COUNTED = f"CASE WHEN _cause <> {SEED} AND {ONCE} THEN 1 ELSE 0 END"
#: Rises when triggers or views are written differently. An older stream is rebuilt on first use.
FORMAT = 2


def stream_id(name: Name) -> str:
    return hashlib.sha256(name.key.encode()).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Field:
    """A column of the source table. Its images are kept by slot, so a rename moves nothing."""

    slot: int
    name: str
    #: Identifies the type, and changes whenever the type does.
    declared: str
    #: The type that images are kept in, as SQL.
    type: str = field(compare=False)
    #: SQL for its value in rows that are older than the column.
    filler: str = field(default="NULL", compare=False)
    #: The change table's column for it, where that is no longer named after the slot.
    stored_in: str = field(default="", compare=False)

    @property
    def column(self) -> str:
        return self.stored_in or f"c{self.slot}"


def image_columns(fields: Iterable[Field], row: str = "") -> str:
    """List the fields' columns in the change table, each after `row`, such as "image."."""
    return ", ".join(row + each.column for each in fields)


def source_columns(fields: Iterable[Field], row: str = "") -> str:
    """List the fields' columns in the source table."""
    return ", ".join(row + quote(each.name) for each in fields)


@dataclass(frozen=True, slots=True)
class Shape:
    """All that capture depends on in a table. While it stays equal, nothing needs rebuilding."""

    table: TableName
    #: Tells this table from an earlier one of the same name, where the database can.
    identity: str
    fields: tuple[Field, ...]
    key: tuple[int, ...]
    #: Whatever else shapes the triggers, in a form that only the database's own module reads.
    details: tuple[str, ...] = ()

    @property
    def key_fields(self) -> list[Field]:
        return [each for slot in self.key for each in self.fields if each.slot == slot]


@dataclass(frozen=True, slots=True)
class Layout:
    """A stream as its view and triggers were last built. It is stored as JSON in the registry."""

    name: str
    view: TableName
    mode: StreamMode
    shape: Shape
    #: Slots kept as text for now, because waiting images do not fit the column's new type.
    as_text: tuple[int, ...] = ()
    #: Changes may have gone unrecorded, so the stream is stale until a user accepts that.
    interrupted: bool = False
    #: Why it was interrupted, to follow "is stale: ". None means that its triggers were missing.
    gap: str | None = None
    #: The names of the columns in the stream's KEY.
    key: tuple[str, ...] = ()
    #: The identity of the state whose stream this is. Version 0.1.0 recorded none.
    service: str = ""
    #: The table's name before it was renamed. Should another table take it, the stream moves.
    first_name: TableName | None = None
    #: The `FORMAT` in which its triggers and view were last written.
    format: int = 1
    #: How often each name has passed to a column that did not have it, or to another type's.
    taken: tuple[tuple[str, int], ...] = ()

    @property
    def key_fields(self) -> list[Field]:
        """The columns that identify a row: the KEY while it is whole, else the primary key."""
        fields = {each.name: each for each in self.shape.fields}
        if self.key and all(name in fields for name in self.key):
            return [fields[name] for name in self.key]
        return self.shape.key_fields

    def following(self, renamed: Mapping[str, str], retyped: Collection[str] = ()) -> "Layout":
        """Take in a change of columns. `renamed` has the new name of each old one that is left."""
        taken = Counter(dict(self.taken))
        names = (each.name for each in self.shape.fields)
        taken.update(name for name in names if renamed.get(name) != name or name in retyped)
        key = tuple(renamed.get(name, name) for name in self.key)
        return replace(self, key=key, taken=tuple(taken.items()))

    def with_gap(self, reason: str | None) -> "Layout":
        """Mark the stream stale if a reason is given. An earlier reason is kept."""
        is_new = reason and not self.interrupted
        return replace(self, interrupted=True, gap=reason) if is_new else self

    @property
    def inserts_only(self) -> bool:
        return self.mode is StreamMode.APPEND_ONLY

    def type_of(self, each: Field) -> str:
        return "text" if each.slot in self.as_text else each.type
