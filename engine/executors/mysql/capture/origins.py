"""Work out which earlier column each of a table's columns continues.

MySQL keeps no number for a column. An ALTER TABLE that runs through Headrace says what it renames.
For one in another client, only the names, their order and the values can tell.
"""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from engine.executors.mysql.capture.columns import DEFAULT, identical
from engine.executors.mysql.capture.locks import giving_way, run_on_exit
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.executors.mysql.connection import TABLE_OPTIONS
from engine.language.syntax.lexer import Kind, Token
from engine.model.names import quote
from engine.streams.layout import Field, Layout

_NOT_COLUMNS = frozenset(
    {"INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "DEFAULT"}
)


@dataclass(slots=True)
class Origins:
    #: The earlier field of each present one, or None for a new column.
    of: dict[Field, Field | None]
    #: Taken for renamed, which the waiting images must bear out.
    guessed: set[Field] = field(default_factory=set)
    #: Their values in the waiting images cannot be trusted.
    unclear: set[Field] = field(default_factory=set)

    @property
    def renamed(self) -> dict[str, str]:
        return {origin.name: each.name for each, origin in self.of.items() if origin}

    @property
    def unchanged(self) -> set[Field]:
        return {each for each, origin in self.of.items() if each == origin} - self.unclear


def column_changes(tokens: Sequence[Token]) -> dict[str, str | None]:
    """Read the new name, or None, of each column that an ALTER TABLE renames or drops."""
    changes: dict[str, str | None] = {}
    for at, token in enumerate(tokens):
        if token.word not in ("CHANGE", "DROP", "RENAME") or tokens[at - 1].word == ".":
            continue
        rest = [each for each in tokens[at + 1 : at + 7] if each.word not in ("IF", "EXISTS")]
        says_column = bool(rest) and rest[0].word == "COLUMN"
        names = [
            each.value.lower() if each.kind in (Kind.WORD, Kind.QUOTED) else ""
            for each in rest[says_column:]
            if each.word != "TO"
        ]
        if token.word == "DROP" and names and rest[0].word not in _NOT_COLUMNS:
            changes[names[0]] = None
        elif len(names) > 1 and (token.word == "CHANGE" or says_column):
            changes[names[0]] = names[1]
    return changes


async def trace(
    capture: MysqlCapture, before: Sequence[Field], layout: Layout, altering: str | None
) -> Origins:
    """`altering` is the JSON of `column_changes`, if the statement is known."""
    after = layout.shape.fields
    told = json.loads(altering or "{}")
    earlier = {told.get(each.name.lower(), each.name.lower()): each for each in before}
    origins = Origins({each: earlier.get(each.name.lower()) for each in after})
    gone = [each for each in before if each not in origins.of.values()]
    if altering is not None:
        if all(told.get(each.name.lower(), "") is None for each in gone):
            return origins
        return await trace(capture, before, layout, None)  # it was another statement's
    fresh = [each for each in after if gone and origins.of[each] is None]
    # A new column holds its default in every row. One with other values was renamed.
    filled = []
    if fresh:
        async with defaults(capture, layout, fresh) as given:
            filled = [each for each in fresh if await has_own_values(capture, layout, each, given)]
    if [each.type for each in filled] == [each.type for each in gone]:
        origins.of |= dict(zip(filled, gone, strict=True))
        origins.guessed = set(filled)
    else:
        origins.unclear = set(fresh)
    # Columns that changed places may as well have swapped their names.
    kept = [(each, origin) for each, origin in origins.of.items() if origin]
    in_order = sorted((origin for _, origin in kept), key=before.index)
    origins.unclear |= {
        each for (each, one), other in zip(kept, in_order, strict=True) if one != other
    }
    return origins


@asynccontextmanager
async def defaults(
    capture: MysqlCapture, layout: Layout, fields: Sequence[Field]
) -> AsyncIterator[str]:
    """Give a table whose one row has the values that these columns give old rows when added."""
    table = capture.own("defaults")
    values = "".join(
        f", {quote(each.name) if each.filler == DEFAULT else 'NULL'} AS {each.column}"
        for each in fields
    )
    await capture.run(
        f"CREATE TEMPORARY TABLE {table} (_id BIGINT PRIMARY KEY) {TABLE_OPTIONS}"
        f" SELECT 0 AS _id{values} FROM {layout.shape.table.sql} LIMIT 0"
    )
    async with run_on_exit(capture.connection, f"DROP TEMPORARY TABLE {table}"):
        await capture.run(f"INSERT IGNORE INTO {table} (_id) VALUES (0)")
        yield table


async def has_own_values(capture: MysqlCapture, layout: Layout, each: Field, given: str) -> bool:
    """Say whether any row has another value than that in a table of `defaults`."""
    table, same = layout.shape.table, identical(f"r.{quote(each.name)}", f"new.{each.column}")
    query = f"SELECT 1 FROM {given} AS new STRAIGHT_JOIN {table.sql} AS r WHERE NOT {same} LIMIT 1"
    return bool(await giving_way(capture.session, table, lambda: capture.fetch(query)))
