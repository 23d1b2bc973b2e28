"""Rows of the catalog: its objects, what is noted about it in `meta`, and flows' versions."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from engine.model.objects import D, Entry, ObjectKind, Principal
from engine.store.base import Backend, Row, Write
from engine.store.store import Store

_PUT = """
    INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (kind, key) DO UPDATE SET
        definition = excluded.definition, owner = excluded.owner,
        owner_is_role = excluded.owner_is_role, created_at = excluded.created_at,
        modified_at = excluded.modified_at, from_config = excluded.from_config,
        active = excluded.active, marks = excluded.marks
"""

_SET_META = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
_KEEP_VERSION = """
    INSERT INTO flow_versions VALUES (?, ?, ?)
    ON CONFLICT (version) DO UPDATE SET used_at = excluded.used_at
"""


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    """Return what turns a dataclass into JSON and back."""
    return TypeAdapter(kind)


def to_json(kind: ObjectKind[D], entry: Entry[D]) -> str:
    return adapter(kind.type).dump_json(entry.definition).decode()


def put(kind: ObjectKind[D], entry: Entry[D]) -> Write:
    owner = (entry.owner.name, int(entry.owner.is_role))
    times = (entry.created_at, entry.modified_at)
    flags = (int(entry.from_config), int(entry.active), json.dumps(entry.marks))
    return Write(_PUT, (kind.name, entry.name.key, to_json(kind, entry), *owner, *times, *flags))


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


async def read_all(store: Store) -> Sequence[Row]:
    return await store.read("SELECT * FROM objects")


async def meta(store: Store, key: str) -> str | None:
    return await store.value("SELECT value FROM meta WHERE key = ?", key)


def set_meta(key: str, value: str, *, if_changed: bool = False) -> Write:
    """Other nodes are notified of each write, which `if_changed` avoids for an equal value."""
    sql = f"{_SET_META} WHERE meta.value <> excluded.value" if if_changed else _SET_META
    return Write(sql, (key, value))


def revise(old: str, new: str) -> Write:
    """Store the catalog's new revision. This is refused unless it still has the old one."""
    return Write(f"{_SET_META} WHERE meta.value = ?", ("catalog", new, old), expect_row=True)


def keep_version(version: str, definition: str, now: int) -> Write:
    return Write(_KEEP_VERSION, (version, definition, now))


async def read_version(store: Store, version: str) -> str | None:
    return await store.value("SELECT definition FROM flow_versions WHERE version = ?", version)


async def prune_versions(store: Store, cutoff: int) -> None:
    in_use = "SELECT version FROM runs WHERE end_time IS NULL AND version IS NOT NULL"
    unused = f"used_at < ? AND version NOT IN ({in_use})"
    await store.delete_in_batches("flow_versions", "version", unused, cutoff)


async def in_backend(state: Backend) -> list[Row]:
    """Read them from a state that no service of ours has opened."""
    return list(await state.read("SELECT * FROM objects", []))
