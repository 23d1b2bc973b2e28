"""Ask the database which streams a statement's names stand for.

A stream is known by the database that it is in, whatever the warehouse is called, and a name means
what the session's schemas make it mean.
"""

from collections.abc import Sequence

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source, Token
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.layout import stream_id
from engine.streams.references import references, table_names
from engine.warehouse.connection import Connection

#: These may concern a stream without naming it.
RESHAPING = frozenset({"ALTER", "CREATE", "DROP", "RENAME"})


async def streams_for(
    tokens: Sequence[Token], connection: Connection, warehouse: str, known: Sequence[StreamDef]
) -> dict[str, StreamDef]:
    """Give this database's streams, by the keys of the names that mean them in the statement."""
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
