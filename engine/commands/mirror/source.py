"""Look at the source's tables, and choose how each can be mirrored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from engine.commands.handler import is_like
from engine.language.syntax.cursor import MAX_NAME_LENGTH
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.names import TableName, quote
from engine.model.streams import StreamDef
from engine.streams.listing import Listing, Relation
from engine.warehouse.connection import Connection, Table
from engine.warehouse.types import Kind, kind_of

# Matched without underscores: updated_at, LastModified, gmt_modified, update_time.
_LAST_CHANGED = re.compile(
    r"(last|date|gmt)?(updated?|modified|modify|changed)(at|on|date|time|timestamp|ts)?(utc)?"
)


class Method(Enum):
    STREAM = auto()
    INCREMENTAL = auto()
    MERGE = auto()
    REPLACE = auto()


@dataclass(frozen=True, slots=True)
class SourceTable:
    name: TableName
    method: Method
    key: tuple[str, ...]
    #: The key is a unique index, so statements must name it.
    names_key: bool
    #: The column that says when a row was last changed.
    changed_at: str | None
    #: Why it gets no stream, although streams were asked for.
    why_no_stream: str | None
    #: The columns that `SELECT *` leaves out.
    invisible: tuple[str, ...]


@dataclass
class Survey:
    tables: list[SourceTable] = field(default_factory=list)
    #: For each of the others, its name and the reason.
    left_out: list[tuple[str, str]] = field(default_factory=list)
    #: The schema that was read, as the source spells it, and the names of all that is in it.
    schema: str = ""
    names: set[str] = field(default_factory=set)
    #: The names, in lower case, that a stream's view cannot take.
    taken: set[str] = field(default_factory=set)


async def survey(
    connection: Connection,
    warehouse: str,
    schema: str | None,
    patterns: Sequence[str],
    streams: Sequence[StreamDef],
    *,
    read_only: bool,
) -> Survey:
    """`streams` are those that exist, whose views are no tables of the users'."""
    listing = connection.executor.listing(connection)
    at_home = await listing.relations(None)
    relations = await listing.relations(schema) if schema else at_home
    views = {each.view.name for each in streams if each.view}
    relations = [r for r in relations if not (r.kind == "view" and r.name in views)]
    if not relations:
        place = f'schema "{schema}" of warehouse' if schema else "warehouse"
        raise HeadraceError(f'{place} "{warehouse}" has no tables that its login can see.')
    chosen = {each.name: each for each in _matching(relations, patterns)}
    found = Survey(schema=relations[0].schema, taken={each.name.casefold() for each in at_home})
    is_at_home = any(each.schema == found.schema for each in at_home)
    parents = {each.name: each.parent for each in relations}
    found.names = set(parents)
    for name, relation in chosen.items():
        whole = relation.parent
        while whole and whole not in chosen:
            whole = parents.get(whole)
        if whole and chosen[whole].is_readable:
            continue  # its rows come with that table's
        table = TableName(name, None if is_at_home else found.schema)
        examined = _unfit(relation) or await _examine(listing, table, read_only)
        if isinstance(examined, str):
            found.left_out.append((name, examined))
        else:
            found.tables.append(examined)
    return found


def _matching(relations: Sequence[Relation], patterns: Sequence[str]) -> list[Relation]:
    """Of names that differ only in letter case, the one in lower case comes first."""
    names = [each.name for each in relations]
    for pattern in patterns:
        if not any(is_like(name, pattern) for name in names):
            raise HeadraceError(
                f'no table is like "{pattern}". In a pattern, % is any text and _ is any one '
                f"character.{did_you_mean(pattern, names)}"
            )
    chosen = (r for r in relations if any(is_like(r.name, each) for each in patterns or ["%"]))
    return sorted(chosen, key=lambda each: (each.name.casefold(), each.name.swapcase()))


def _unfit(relation: Relation) -> str | None:
    if relation.kind != "table":
        return f"it is a {relation.kind}."
    if not relation.is_readable:
        return "the warehouse's login may not read it."
    return _unspellable(relation.schema, relation.name)


def _unspellable(*names: str) -> str | None:
    """`headrace sql` reads a carriage return as the end of a line, even inside quotes."""
    for name in names:
        if "\r" in name or not 0 < len(name) <= MAX_NAME_LENGTH:
            return (
                f"a script cannot name {quote(name)}. A name has from 1 to {MAX_NAME_LENGTH} "
                "characters, and no carriage return."
            )
    return None


async def _examine(listing: Listing, name: TableName, read_only: bool) -> SourceTable | str:
    """Give the table, or the reason why it is left out."""
    connection = listing.connection
    if (table := await connection.describe(name)) is None:
        return "it has no columns that the warehouse's login can see."
    key = table.primary_key or await _unique_columns(connection, table)
    invisible = tuple(each.name for each in table.columns if each.invisible)
    if reason := _unspellable(*(key or invisible)):
        return reason
    changed_at, why_no_stream = _last_changed(table), None
    if not read_only:
        why_no_stream = await listing.why_no_stream(name) if key else "it has no key."
    if not key:
        method = Method.REPLACE
    elif read_only:
        method = Method.INCREMENTAL if changed_at else Method.MERGE
    else:  # whoever asks for streams expects deletes to arrive
        method = Method.MERGE if why_no_stream else Method.STREAM
    return SourceTable(
        name, method, key, not table.primary_key, changed_at, why_no_stream, invisible
    )


async def _unique_columns(connection: Connection, table: Table) -> tuple[str, ...]:
    """Find the narrowest unique index whose columns are never NULL."""
    required = [each.name for each in table.columns if not each.nullable]
    keys = [
        tuple(name for name in required if name in index.columns)
        for index in (await connection.tables.unique_indexes(table) if required else ())
        if index.is_plain and index.columns.issubset(required)
    ]
    return min(keys, key=lambda key: (len(key), key), default=())


def _last_changed(table: Table) -> str | None:
    """With two such columns it is not clear which of them every change sets."""
    found = [
        each.name
        for each in table.columns
        if _LAST_CHANGED.fullmatch(re.sub("[_ ]", "", each.name.lower()))
        and kind_of(each.type) in (Kind.TIMESTAMP, Kind.INSTANT)
    ]
    return found[0] if len(found) == 1 else None
