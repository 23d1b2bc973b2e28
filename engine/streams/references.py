"""Find the streams that a statement reads, and ask the database what their names stand for.

Taking a column or an alias for a stream would consume changes that nobody read, so only names
that stand where a table may stand count.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind, Source, Token
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.layout import stream_id
from engine.warehouse.connection import Connection

WRITING_VERBS = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"})
_BEFORE_A_VERB = frozenset({"(", ")", "ANALYZE", "ANALYSE", "VERBOSE"})
_HAS_A_FROM = frozenset({"SELECT", "UPDATE", "DELETE", "MERGE"})
_ENDS_A_FROM = frozenset(
    """WHERE GROUP HAVING WINDOW ORDER LIMIT OFFSET FETCH FOR UNION INTERSECT EXCEPT RETURNING SET
    SELECT VALUES CONFLICT INTO WITH""".split()  # noqa: SIM905
)
#: These may concern a stream without naming it.
RESHAPING = frozenset({"ALTER", "CREATE", "DROP", "RENAME"})


class Reference(NamedTuple):
    stream: StreamDef
    #: The first and the last token of the name.
    first: Token
    last: Token


@dataclass(slots=True)
class _Level:
    """What is known inside one pair of brackets."""

    is_query: bool = False
    in_from: bool = False
    in_with: bool = False
    recursive: bool = False
    defining: str = ""
    #: Names that a WITH has given, which hide streams.
    local: set[str] = field(default_factory=set)


def streams_read(tokens: Sequence[Token], streams: Mapping[str, StreamDef]) -> list[StreamDef]:
    """List the streams that a statement consumes. A plain SELECT consumes none."""
    if not streams or not writes(tokens):
        return []
    return list({ref.stream.name.key: ref.stream for ref in references(tokens, streams)}.values())


def references(tokens: Sequence[Token], streams: Mapping[str, StreamDef]) -> Iterator[Reference]:
    for parts in table_names(tokens):
        name, schema = parts[-1].value, parts[-2].value if len(parts) > 1 else None
        stream = streams.get(Name(name, schema).key) if schema else None
        if stream is None:
            stream = streams.get(Name(name).key)
            place = stream.view.schema if stream and stream.view else None
            if schema and schema.lower() != (place or "main").lower():
                continue
        if stream:
            yield Reference(stream, parts[0], parts[-1])


def writes(tokens: Sequence[Token]) -> bool:
    """Say whether a statement writes a table, and so consumes the streams that it reads."""
    words = [token.word for token in tokens]
    for place in range(1, len(tokens)):
        if tokens[place].kind is Kind.STAGE and words[place - 1] == "INTO":
            words[place - 1] = ""  # MySQL's INTO @variable writes no table
    first = words[0] if words else ""
    if first == "CREATE":
        has_query = "AS" in words or "SELECT" in words  # MySQL needs no AS
        return "TABLE" in words[:4] and has_query and words[-2:] != ["NO", "DATA"]
    if first == "EXPLAIN" and not any(
        word in ("ANALYZE", "ANALYSE") and setting not in ("FALSE", "OFF")
        for word, setting in pairwise(words[:16])
    ):
        return False
    if first in ("WITH", "SELECT", "EXPLAIN"):
        return any(
            word == "INTO" or (word in WRITING_VERBS and before in _BEFORE_A_VERB and after != "(")
            for before, word, after in zip(words, words[1:], words[2:], strict=False)
        )
    return first in WRITING_VERBS or first == "COPY"


def table_names(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Give each name that stands where a table is read, as its tokens."""
    words = [*(token.word for token in tokens), "", "", ""]
    levels = [_Level()]
    expecting = False
    for place, token in enumerate(tokens):
        word, level, before = token.word, levels[-1], words[place - 1]
        is_name = token.kind in (Kind.WORD, Kind.QUOTED)
        was_expecting, expecting = expecting, False
        if before == ".":
            continue
        if word in ("(", "["):
            joined = was_expecting and before != "IN"
            levels.append(_Level(in_from=joined))
            expecting = joined
        elif word in (")", "]"):
            if len(levels) > 1:
                levels.pop()
            # Unless it is RECURSIVE, a name means the stream until its own definition has ended.
            if levels[-1].in_with and words[place + 1] != "AS":
                levels[-1].local.add(levels[-1].defining)
        elif word == "RECURSIVE":
            level.recursive = True
        elif word == "FROM":
            expecting = level.is_query and before != "DISTINCT"
            level.in_from |= expecting
        elif word == "USING":
            # After a JOIN, its brackets hold columns.
            expecting = words[place + 1] != "(" or words[place + 2] in ("SELECT", "WITH", "TABLE")
            expecting &= level.is_query
            level.in_from |= expecting
        elif word in ("JOIN", "STRAIGHT_JOIN", "IN") or (word == "TABLE" and place > 2):
            expecting = word != "IN" or level.is_query
        elif word == ",":
            expecting = level.in_from
        elif word in ("ONLY", "LATERAL"):
            expecting = was_expecting
        elif word in _HAS_A_FROM or (word in _ENDS_A_FROM and words[place + 1] != "ORDINALITY"):
            level.is_query |= word in _HAS_A_FROM
            level.in_from, level.in_with = False, word == "WITH" and words[place + 1] != "TIME"
            if word == "UPDATE" and place == 0:  # MySQL's UPDATE s, t SET
                level.in_from = expecting = True
        elif is_name and was_expecting:
            last = place
            while words[last + 1] == "." and last + 2 < len(tokens):
                last += 2
            hidden = last == place and any(token.value.casefold() in up.local for up in levels)
            if not hidden and words[last + 1] != "(":
                yield tokens[place : last + 1 : 2]
        elif is_name and level.in_with and before in ("WITH", "RECURSIVE", ","):
            level.defining = token.value.casefold()
            if level.recursive:
                level.local.add(level.defining)


async def streams_for(
    tokens: Sequence[Token], connection: Connection, warehouse: str, known: Sequence[StreamDef]
) -> dict[str, StreamDef]:
    """Give this database's streams, by the keys of the names that mean them in the statement.

    A stream is known by the database that it is in, whatever the warehouse is called, and a name
    means what the session's schemas make it mean.
    """
    home = warehouse.casefold()
    streams = {each.name.key: each for each in known if each.warehouse.casefold() == home}
    words = {token.value.casefold().rpartition(".")[2] for token in tokens}
    named = [each for each in known if each.name.name.casefold() in words]
    reshapes = tokens[0].word in RESHAPING or tokens[0].word == "TRUNCATE"
    if others := [each for each in (known if reshapes else named) if each.name.key not in streams]:
        here = {entry.capture.id for entry in await registry.everything(connection)}
        streams |= {each.name.key: each for each in others if stream_id(each.name) in here}
    if named and connection.streams.has_schemas_and_routines:
        await _follow_schemas(tokens, connection, streams)
    return streams


async def in_database(streams: Sequence[StreamDef], connection: Connection) -> list[StreamDef]:
    """Pick those that are in this database. A login that may not read the registry can ask too."""
    tables = {registry.capture_of(connection, s.name).own_name("changes").name: s for s in streams}
    listed = ", ".join(map(connection.literal, tables))
    found = await connection.fetch(f"{connection.streams.own_tables} IN ({listed})")
    return [tables[name] for (name,) in found]


def as_table(parts: Sequence[Token]) -> TableName:
    last = Cursor(Source(""), parts[-1:]).table().name
    return TableName(last, Cursor(Source(""), parts[-2:-1]).table().name if parts[1:] else None)


async def _follow_schemas(
    tokens: Sequence[Token], connection: Connection, streams: dict[str, StreamDef]
) -> None:
    by_view = {s.view: s for s in streams.values() if s.view}
    view_names = {view.name.casefold() for view in by_view}
    # A qualified name of a stream is respelled as its view, so it can mean nothing else.
    certain = {ref.last for ref in references(tokens, streams) if ref.first is not ref.last}
    doubtful = {
        as_table(parts)
        for parts in table_names(tokens)
        if parts[-1].value.casefold() in view_names and parts[-1] not in certain
    }
    for table in doubtful:
        if (found := await connection.describe(table)) is None:
            continue
        key = (Name(table.name, table.schema) if table.schema else Name(table.name)).key
        if found.name in by_view:
            streams[key] = by_view[found.name]
        else:
            streams.pop(key, None)
