"""Refuse a write that takes a stream's rows through a view, a routine or a DO block.

Nothing would consume the stream, so the next run would write the same rows again. To consume it
on a guess could lose rows, since a routine may not reach the branch that reads it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.model.streams import StreamDef
from engine.streams.references import table_names, writes
from engine.warehouse.connection import Connection

_VERBS = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"})
#: These stand before a bracket without being a routine. Leaving them out spares most look-ups.
#: A look-up may also change what FOUND_ROWS() gives.
_NO_ROUTINES = frozenset(
    """AND AS CAST COALESCE COUNT EXISTS FOUND_ROWS FROM IN MAX MIN NOT ON OR OVER SUM USING
    VALUES""".split()  # noqa: SIM905
)


class Code(NamedTuple):
    #: What it is, as a message names it. Empty for the user's own statement.
    place: str
    tokens: Sequence[Token]
    #: It writes, or what uses it does.
    writing: bool = False
    #: The schema that its names are in, if not the session's.
    schema: str | None = None

    def reads(self) -> list[Sequence[Token]]:
        """List the names of the tables that it reads."""
        parts = groupby(self.tokens, lambda token: token.word == ";")
        return [name for ends, part in parts if not ends for name in table_names(list(part))]

    def tables(self) -> list[TableName]:
        return [self.named(parts) for parts in self.reads() if parts[0].word != "DUAL"]

    def named(self, parts: Sequence[Token]) -> TableName:
        return TableName(parts[-1].value, parts[-2].value if parts[1:] else self.schema)


async def refuse_indirect_reads(
    tokens: Sequence[Token],
    connection: Connection,
    streams: Iterable[StreamDef],
    at_risk: Sequence[StreamDef],
) -> list[Code]:
    """Give the statement and the code that it reaches.

    `at_risk` has those of the `streams` that the transaction will not consume.
    """
    codes = [Code("", tokens, writes(tokens))]
    # An EXPLAIN may run nothing.
    if not at_risk or (tokens[0].word == "EXPLAIN" and not codes[0].writing):
        return codes
    if tokens[0].word == "DO":
        blocks = (token.value for token in tokens if token.kind is Kind.STRING)
        codes += [read_code("the DO block", text) for text in blocks]
    codes = await reached(codes, connection, streams)
    if refusal := find_read(codes, at_risk):
        raise refusal
    return codes


async def reached(
    codes: Sequence[Code], connection: Connection, streams: Iterable[StreamDef]
) -> list[Code]:
    """Add the views and routines that they use, at any depth. The streams' own are left out."""
    views = {each.view.name.casefold() for each in streams if each.view}
    found = list(codes)
    seen: set[tuple[str, bool]] = set()
    for code in found:  # it grows meanwhile
        read = code.reads() if code.writing else []
        tables = [parts for parts in read if parts[-1].value.casefold() not in views]
        wanted = {"view": tables, "routine": list(calls(code.tokens))}
        for place, text in await _definitions(connection, wanted):
            if (text, code.writing) not in seen:
                seen.add((text, code.writing))
                found.append(read_code(place, text, writing=code.writing))
    return found


def find_read(codes: Iterable[Code], streams: Sequence[StreamDef]) -> HeadraceError | None:
    """Give the refusal for the first that writes and reads a stream, the user's statement aside."""
    for code in codes:
        tables = code.reads() if code.place and code.writing else []
        for stream in streams:
            view = stream.view
            if view and any(_means(parts, view.schema, view.name, True) for parts in tables):
                return unconsumed(stream, code.place)
    return None


def unconsumed(stream: StreamDef, place: str) -> HeadraceError:
    return HeadraceError(
        f'stream "{stream.name}" is read inside {place}, where it would not be consumed, so'
        f" its rows would be written again next time. Give the task CONSUMES ="
        f" ({stream.name}), or first read the stream by name in the same transaction."
    )


def read_code(place: str, text: str, *, writing: bool = False) -> Code:
    try:
        tokens = list(tokenize(Source(text)))
    except HeadraceError:  # it is in another language
        tokens = []
    verbs = (
        verb.word in _VERBS and before.word != "FOR" and after.word != "("
        for (before, verb), after in zip(pairwise([*tokens[:1], *tokens]), tokens[1:], strict=False)
    )
    return Code(place, tokens, writing or any(verbs))


def calls(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    for place, token in enumerate(tokens):
        if token.kind not in (Kind.WORD, Kind.QUOTED) or token.word in _NO_ROUTINES:
            continue
        first = place - 2 if place > 1 and tokens[place - 1].word == "." else place
        before = tokens[first - 1].word if first else ""
        opens = [each.word for each in tokens[place + 1 : place + 2]] == ["("]
        if before == "CALL" or (opens and before != "INTO"):
            yield tokens[first : place + 1 : 2]


def _means(parts: Sequence[Token], schema: str | None, name: str, visible: bool) -> bool:
    if parts[-1].value.casefold() != name.casefold():
        return False
    if len(parts) == 1:
        return visible
    return schema is None or parts[-2].value.casefold() == schema.casefold()


async def _definitions(
    connection: Connection, wanted: Mapping[str, Sequence[Sequence[Token]]]
) -> list[tuple[str, str]]:
    if not (wanted["view"] or (wanted["routine"] and connection.streams.has_schemas_and_routines)):
        return []

    def listed(kind: str) -> str:
        names = {parts[-1].value for parts in wanted[kind]}
        return ", ".join(map(connection.literal, sorted({"", *names, *map(str.lower, names)})))

    query = connection.streams.definitions.format(views=listed("view"), routines=listed("routine"))
    return [
        (f'{kind} "{name}"', text)
        for kind, schema, name, text, visible in await connection.fetch(query)
        if text and any(_means(parts, schema, name, visible) for parts in wanted[kind])
    ]
