"""What must happen around a user's statement, for streams and for SQL from the two vendors."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from itertools import pairwise

from engine.executors.mysql import text as mysql_text
from engine.executors.mysql.capture import statements
from engine.executors.postgres.capture import retyping
from engine.language.rewrites import maxcompute_tables, vendor_rewrites
from engine.language.rewrites.vendor_rewrites import Edit
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import ConnectionLost, HeadraceError, NotFound, did_you_mean
from engine.model.names import TableName
from engine.model.streams import StreamDef
from engine.streams import pairing, registry
from engine.streams.follow import follow, table_is_gone
from engine.streams.indirect import runs_code
from engine.streams.references import references
from engine.streams.resolving import RESHAPING
from engine.warehouse.connection import Connection

HAS_DATA = frozenset({"STREAM_HAS_DATA", "SYSTEM$STREAM_HAS_DATA"})
_HABITS = frozenset(
    {"CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "MERGE", "UPDATE", "METADATA$ISUPDATE"}
)
_NOTABLE = RESHAPING | HAS_DATA | _HABITS | {"FROM", "TABLE", "JOIN", "TRUNCATE"}
#: A user's statement has its own work to do, so it waits only briefly for a stream's locks.
_PATIENCE = 2


def needs_care(tokens: Sequence[Token]) -> bool:
    return any(token.word in _NOTABLE for token in tokens)


@asynccontextmanager
async def running(
    tokens: Sequence[Token], sql: str, connection: Connection, streams: Mapping[str, StreamDef]
) -> AsyncIterator[str]:
    """Yield the SQL to run in place of `sql`. `streams` are those of this warehouse."""
    words = {token.word for token in tokens}
    reshapes = tokens[0].word in RESHAPING
    read = list(references(tokens, streams)) if streams else []
    on_mysql = connection.dialect == "mysql" and bool(streams)
    truncates = on_mysql and tokens[0].word == "TRUNCATE"
    if not (reshapes or truncates or read or words & (_HABITS | HAS_DATA)):
        yield sql
        return
    tokens = list(tokenize(Source(sql)))  # values may have been put into it since it was read
    table = maxcompute_tables.translate(tokens, sql, connection.dialect)
    edits = [
        *table.edits,
        *vendor_rewrites.mend(tokens, connection.dialect),
        *_names(tokens, streams, connection),
        *await _answers(tokens, streams, connection),
    ]
    if not connection.in_transaction or connection.dialect == "sqlite":
        for stream in {reference.stream for reference in read}:
            await _catch_up(
                await registry.get(registry.capture_of(connection, stream.name), stream.name)
            )
    named = {token.value.lower() for token in tokens if token.kind is not Kind.STRING}
    for stream in {each.stream for each in read} if pairing.IS_UPDATE in named else ():
        entry = await registry.get(registry.capture_of(connection, stream.name), stream.name)
        await pairing.require_known(entry.layout, named, connection)
    care: AbstractAsyncContextManager[None] = nullcontext()
    if on_mysql:
        care = statements.around(tokens, connection, list({each.stream for each in read}))
    async with _following(tokens, connection, wanted=reshapes and bool(streams)), care:
        yield vendor_rewrites.apply(sql, edits)
        for statement in table.then:
            await connection.run(statement)
    connection.notices += table.notices


def _names(
    tokens: Sequence[Token], streams: Mapping[str, StreamDef], connection: Connection
) -> Iterator[Edit]:
    """Spell streams as the warehouse knows them."""
    for stream, first, last in references(tokens, streams) if streams else ():
        if stream.view and first is not last:
            yield Edit(first.start, last.end, connection.spell(stream.view))
        elif stream.view and connection.dialect == "mysql":  # where the case of a name counts
            yield Edit(first.start, last.end, _in_its_case(last, stream.view.name))
            for token, dot in pairwise(tokens):
                if token.value.casefold() == last.value.casefold() and dot.word == ".":
                    yield Edit(token.start, token.end, _in_its_case(token, stream.view.name))


async def _answers(
    tokens: Sequence[Token], streams: Mapping[str, StreamDef], connection: Connection
) -> list[Edit]:
    """Answer stream_has_data first, or the statement would count as one that reads the stream."""
    edits = []
    for function, text, closer in _has_data_calls(tokens):
        asked = streams.get(parse_name(text.value).key)
        if asked is None or asked.view is None:
            hint = did_you_mean(text.value, [str(each.name) for each in streams.values()])
            raise NotFound(f'stream "{text.value}" does not exist in this warehouse.{hint}')
        source = connection.spell(asked.view)
        if runs_code(tokens, connection.dialect):  # a view's definition must ask anew each time
            has_rows = await _has_rows(asked.view, connection)
            source = f"(SELECT 1) AS one WHERE {int(has_rows)} = 1"
        edits.append(Edit(function.start, closer.end, f"EXISTS (SELECT 1 FROM {source})"))
    return edits


async def _has_rows(view: TableName, connection: Connection) -> bool:
    """On PostgreSQL the view's lock is given back, since `hidden_reads` may take it for a read."""
    keeps_lock = connection.dialect == "postgresql" and connection.in_transaction
    if keeps_lock:
        await connection.execute("SAVEPOINT headrace_ask")
    [(has_rows,)] = await connection.fetch(f"SELECT EXISTS (SELECT 1 FROM {view.sql})")
    if keeps_lock:
        await connection.execute("ROLLBACK TO headrace_ask; RELEASE headrace_ask")
    return bool(has_rows)


def _has_data_calls(tokens: Sequence[Token]) -> Iterator[tuple[Token, Token, Token]]:
    for function, opener, text, closer in zip(*(tokens[n:] for n in range(4)), strict=False):
        is_call = function.word in HAS_DATA and (opener.word, closer.word) == ("(", ")")
        if is_call and text.kind in (Kind.STRING, Kind.QUOTED):
            yield function, text, closer


def _in_its_case(token: Token, name: str) -> str:
    return name if token.kind is Kind.WORD and name.isidentifier() else mysql_text.name(name)


@asynccontextmanager
async def _following(
    tokens: Sequence[Token], connection: Connection, *, wanted: bool
) -> AsyncIterator[None]:
    """Keep streams in step with a statement that may change their tables."""
    entries = await registry.everything(connection) if wanted else []
    named = {token.value.casefold() for token in tokens}
    if entries and tokens[1:2] and tokens[1].word not in ("TYPE", "DOMAIN", "INDEX", "SCHEMA"):
        entries = [entry for entry in entries if named & _table_names(entry)]
    for entry in entries:
        await _catch_up(entry)
    async with retyping.witnessing(tokens, connection, entries):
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
        found = await follow(entry.capture, entry.layout, _PATIENCE)
        if report_loss and found.shape is None:
            connection.notices.append(f"WARNING: {table_is_gone(entry.layout)}")
    except ConnectionLost:
        raise
    except HeadraceError as error:
        connection.notices.append(f'WARNING: stream "{entry.layout.name}": {error.message}')
