"""Rows of the catalog."""

import json
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from engine.model.objects import D, Entry, ObjectKind, Principal
from engine.store.base import Row, Write

_PUT = """
    INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (kind, key) DO UPDATE SET
        definition = excluded.definition, owner = excluded.owner,
        owner_is_role = excluded.owner_is_role, created_at = excluded.created_at,
        modified_at = excluded.modified_at, from_config = excluded.from_config,
        active = excluded.active, marks = excluded.marks
"""


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    """Return what turns a dataclass into JSON and back."""
    return TypeAdapter(kind)


def put(kind: ObjectKind[D], entry: Entry[D]) -> Write:
    definition = adapter(kind.type).dump_json(entry.definition).decode()
    owner = (entry.owner.name, int(entry.owner.is_role))
    times = (entry.created_at, entry.modified_at)
    flags = (int(entry.from_config), int(entry.active), json.dumps(entry.marks))
    return Write(_PUT, (kind.name, entry.name.key, definition, *owner, *times, *flags))


def delete(kind: ObjectKind[Any], key: str) -> Write:
    return Write("DELETE FROM objects WHERE kind = ? AND key = ?", (kind.name, key))


def to_entry(kind: ObjectKind[D], row: Row) -> Entry[D]:
    return Entry(
        adapter(kind.type).validate_json(row["definition"]),
        Principal(row["owner"], bool(row["owner_is_role"])),
        row["created_at"],
        row["modified_at"],
        bool(row["from_config"]),
        bool(row["active"]),
        json.loads(row["marks"]),
    )
