"""What must happen around a user's statement, for streams and for SQL from the two vendors."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext

from engine.language.rewrites import maxcompute_tables, vendor_rewrites
from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import ConnectionLost, HeadraceError, NotFound, did_you_mean
from engine.model.streams import StreamDef
from engine.streams import pairing, registry
from engine.streams.capture import table_is_gone
from engine.streams.references import RESHAPING, references
from engine.warehouse.connection import Connection

HAS_DATA = frozenset({"STREAM_HAS_DATA", "SYSTEM$STREAM_HAS_DATA"})
_VENDOR_WORDS = frozenset(
    {"CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "MERGE", "UPDATE", "METADATA$ISUPDATE"}
)
_NOTABLE = RESHAPING | HAS_DATA | _VENDOR_WORDS | {"FROM", "TABLE", "JOIN", "TRUNCATE"}
#: A user's statement has its own work to do, so it waits only briefly for a stream's locks.
_PATIENCE = 2


def needs_care(tokens: Sequence[Token]) -> bool:
    """Say cheaply whether `running` may have anything to do for a statement."""
    return any(token.word in _NOTABLE for token in tokens)


@asynccontextmanager
async def running(
    tokens: Sequence[Token], sql: str, connection: Connection, streams: Mapping[str, StreamDef]
) -> AsyncIterator[str]:
    """Yield the SQL to run in place of `sql`. `streams` are those of this warehouse."""
    words = {token.word for token in tokens}
    reshapes = tokens[0].word in RESHAPING
    read = list({each.stream for each in references(tokens, streams)}) if streams else []
    truncates = streams and tokens[0].word == "TRUNCATE" and connection.streams.watches_truncate
    if not (reshapes or truncates or read or words & (_VENDOR_WORDS | HAS_DATA)):
        yield sql
        return
    tokens = list(tokenize(Source(sql)))  # values may have been put into it since it was read
    table = maxcompute_tables.translate(tokens, sql, connection.syntax)
    edits = [
        *table.edits,
        *vendor_rewrites.mend(tokens, connection.syntax),
        *_respell_streams(tokens, streams, connection),
        *await _answer_has_data(tokens, streams, connection),
    ]
    if read and (not connection.in_transaction or connection.streams.has_one_writer):
        for stream in read:
            await _catch_up(await registry.entry_of(connection, stream.name))
    named = {token.value.lower() for token in tokens if token.kind is not Kind.STRING}
    for stream in read if pairing.IS_UPDATE in named else ():
        entry = await registry.entry_of(connection, stream.name)
        await pairing.require_known(entry.layout, named, connection)
    async with _following(tokens, connection, read, reshapes) if streams else nullcontext():
        yield vendor_rewrites.apply(sql, edits)
        for statement in table.then:
            await connection.run(statement)
    connection.notices += table.notices


def _respell_streams(
    tokens: Sequence[Token], streams: Mapping[str, StreamDef], connection: Connection
) -> Iterator[Edit]:
    """Spell streams as the warehouse knows them."""
    for reference in references(tokens, streams) if streams else ():
        stream, first, last = reference
        if stream.view and first is not last:
            yield Edit(first.start, last.end, connection.spell(stream.view))
        else:
            yield from connection.streams.respell(tokens, reference)


async def _answer_has_data(
    tokens: Sequence[Token], streams: Mapping[str, StreamDef], connection: Connection
) -> list[Edit]:
    """Answer stream_has_data first, or the statement would count as one that reads the stream."""
    edits = []
    for function, opener, text, closer in zip(*(tokens[n:] for n in range(4)), strict=False):
        is_call = function.word in HAS_DATA and (opener.word, closer.word) == ("(", ")")
        if not is_call or text.kind not in (Kind.STRING, Kind.QUOTED):
            continue
        asked = streams.get(parse_name(text.value).key)
        if asked is None or asked.view is None:
            hint = did_you_mean(text.value, [str(each.name) for each in streams.values()])
            raise NotFound(f'stream "{text.value}" does not exist in this warehouse.{hint}')
        source = connection.spell(asked.view)
        if connection.streams.runs_code(tokens):  # a view's definition must ask anew each time
            has_rows = await connection.streams.has_rows(asked.view)
            source = f"(SELECT 1) AS one WHERE {int(has_rows)} = 1"
        edits.append(Edit(function.start, closer.end, f"EXISTS (SELECT 1 FROM {source})"))
    return edits


@asynccontextmanager
async def _following(
    tokens: Sequence[Token], connection: Connection, read: list[StreamDef], reshapes: bool
) -> AsyncIterator[None]:
    """Keep streams in step with a statement that may change their tables."""
    entries = await registry.everything(connection) if reshapes else []
    named = {token.value.casefold() for token in tokens}
    if entries and tokens[1:2] and tokens[1].word not in ("TYPE", "DOMAIN", "INDEX", "SCHEMA"):
        entries = [entry for entry in entries if named & _table_names(entry)]
    for entry in entries:
        await _catch_up(entry)
    async with connection.streams.around(tokens, read, entries):
        yield
    for entry in entries:
        await _catch_up(await registry.get(entry.capture, entry.layout.name), report_loss=True)


def _table_names(entry: registry.Entry) -> set[str]:
    """A stream on a renamed table moves when another table takes its first name."""
    tables = (entry.layout.shape.table, entry.layout.first_name)
    return {table.name.casefold() for table in tables if table}


async def _catch_up(entry: registry.Entry, *, report_loss: bool = False) -> None:
    """Capture goes on whether this works or not, so a failure is only worth a notice."""
    connection = entry.capture.connection
    try:
        found = await entry.follow(_PATIENCE)
        if report_loss and found.shape is None:
            connection.notices.append(f"WARNING: {table_is_gone(entry.layout)}")
    except ConnectionLost:
        raise
    except HeadraceError as error:
        connection.notices.append(f'WARNING: stream "{entry.layout.name}": {error.message}')
