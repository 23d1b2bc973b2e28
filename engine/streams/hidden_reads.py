"""Refuse a write that reads a stream without naming it, and so would not consume it.

The next run would write the same rows again. To consume the stream on a guess could lose rows,
since a routine may not reach the branch that reads it. A read in a view, a routine or a DO block is
found here, from their text. Each database has a subclass that notices one in a trigger or in
dynamic SQL.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.model.streams import StreamDef
from engine.streams.references import WRITING_VERBS, in_database, table_names, writes
from engine.warehouse.connection import Connection

#: Wraps the sending of a statement. It takes the statement's text, and yields the text to send.
Guard = Callable[[str], AbstractAsyncContextManager[str]]
#: These precede a bracket and are not routines. Leaving them out avoids most look-ups.
#: A look-up may also change what FOUND_ROWS() gives.
_NO_ROUTINES = frozenset(
    """AND AS CAST COALESCE COUNT EXISTS FOUND_ROWS FROM IN MAX MIN NOT ON OR OVER SUM USING
    VALUES""".split()  # noqa: SIM905
)


class Code(NamedTuple):
    """A statement, or the body of a view, a routine or a trigger that it reaches."""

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


class HiddenReads:
    """Guards the statements of one connection."""

    def __init__(self, connection: Connection, warehouse: str) -> None:
        self._connection = connection
        self._warehouse = warehouse.casefold()
        #: The other warehouses' streams when we last looked, and those of them in this database.
        self._others: list[StreamDef] = []
        self._beside: list[StreamDef] = []

    async def guard(
        self, tokens: Sequence[Token], known: Sequence[StreamDef], consumed: Collection[str]
    ) -> Guard:
        """Refuse a statement whose text leads to a read, and otherwise give what to send it in.

        `known` has all the service's streams, and `consumed` the keys of those that the
        transaction will consume.
        """
        if not (known and self._connection.streams.runs_code(tokens)):
            return nullcontext
        here = await self._here(known)
        unread = [each for each in here if each.name.key not in consumed]
        codes = [Code("", tokens, writes(tokens))]
        if unread and (codes[0].writing or tokens[0].word != "EXPLAIN"):  # which may run nothing
            if tokens[0].word == "DO":
                blocks = (token.value for token in tokens if token.kind is Kind.STRING)
                codes += [read_code("the DO block", text) for text in blocks]
            codes = await reached(codes, self._connection, here)
            if refusal := find_read(codes, unread):
                raise refusal
        return partial(self._refusing, codes, unread)

    async def before_commit(self, consumed: Collection[str]) -> None:
        """Refuse reads that would happen at the commit, while that can still be undone."""

    async def _here(self, known: Sequence[StreamDef]) -> list[StreamDef]:
        """List the streams in this database. URLs cannot tell, since a pooler may rename it."""
        others = [each for each in known if each.warehouse.casefold() != self._warehouse]
        if others != self._others:
            self._beside = await in_database(others, self._connection) if others else []
            self._others = others
        return [s for s in known if s.warehouse.casefold() == self._warehouse] + self._beside

    def _refusing(
        self, codes: Sequence[Code], streams: Sequence[StreamDef], text: str
    ) -> AbstractAsyncContextManager[str]:
        """Wrap a statement, given with the code that it reaches. Nothing consumes `streams`."""
        return nullcontext(text)


class RefusedTooLate(HeadraceError):
    """What the statement wrote could not be undone, so a retry would write it again."""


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
        verb.word in WRITING_VERBS and before.word != "FOR" and after.word != "("
        for (before, verb), after in zip(pairwise([*tokens[:1], *tokens]), tokens[1:], strict=False)
    )
    return Code(place, tokens, writing or any(verbs))


def calls(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Give the name of each routine that may be called, as its tokens."""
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
