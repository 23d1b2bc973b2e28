"""Ask a warehouse what the triggers, rules and functions that a task's body sets off write."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

import anyio

from engine.catalog.flow import Flow
from engine.catalog.repeats import Hidden, deleted_from, written_by
from engine.language.syntax.lexer import Source, Token, tokenize
from engine.language.writes import ANY_TABLE, Effect, Write, functions_in, names_in, writes_in_code
from engine.model.errors import HeadraceError
from engine.runs.environment import Environment
from engine.store.base import batches
from engine.warehouse.connection import Connection

_SECONDS = 10
_MOST_AT_ONCE = 200


class _Code(NamedTuple):
    kind: str
    #: As a message names it.
    place: str
    #: The statements that fire a trigger or a rule.
    events: frozenset[str]
    is_after_each_row: bool
    #: None if it cannot be read.
    tokens: Sequence[Token] | None
    #: The schema that its names are in, if not the session's.
    schema: str


class _Cause(NamedTuple):
    """A write, a read, or a call of the function in `write.table`, that may set off more code."""

    write: Write
    is_call: bool = False
    #: It happens only for a row that is new to its table, so the same input does not repeat it.
    is_once: bool = False


async def find(env: Environment, flow: Flow, tasks: Iterable[str]) -> tuple[Hidden, bool]:
    """Also say whether every warehouse answered. Where one did not, the worst is assumed."""
    by_warehouse: dict[str | None, dict[str, list[_Cause]]] = {}
    for key in tasks:
        if causes := _causes(written_by(flow, key)):
            by_warehouse.setdefault(flow.task(key).warehouse, {})[key] = causes
    found: dict[str, Sequence[Write]] = {}
    for name, causes_of in by_warehouse.items():
        with anyio.move_on_after(_SECONDS), suppress(HeadraceError):
            async with env.warehouse(name).connect() as connection:
                tracer = _Tracer(connection, deleted_from(flow))
                await tracer.look_up([cause for each in causes_of.values() for cause in each])
                for key, causes in causes_of.items():
                    found[key] = await tracer.follow(causes)
    unanswered = {key for each in by_warehouse.values() for key in each} - found.keys()
    worst = [Write(Effect.APPENDS, ANY_TABLE, via="any trigger that it fires")]
    return found | dict.fromkeys(unanswered, worst), not unanswered


def _causes(writes: Iterable[Write], *, is_once: bool = False) -> list[_Cause]:
    causes = []
    for write in writes:
        causes += [_Cause(write, is_once=is_once)] if write.events else []
        causes += [_Cause(Write(Effect.APPENDS, name), True, is_once) for name in write.functions]
        # With no events these fire nothing, but a view among them may call a function.
        causes += [_Cause(Write(Effect.APPENDS, name), is_once=is_once) for name in write.reads]
    return causes


class _Tracer:
    """Follows writes and calls through the triggers, views and functions of one warehouse."""

    def __init__(self, connection: Connection, thinned: Collection[str]) -> None:
        self._connection = connection
        #: The tables from which the flow deletes.
        self._thinned = thinned
        self._codes: dict[tuple[bool, str], list[_Code]] = {}

    async def follow(self, causes: Sequence[_Cause]) -> list[Write]:
        """Take one round trip for each depth."""
        found: list[Write] = []
        seen: set[_Cause] = set()
        while causes := [cause for cause in dict.fromkeys(causes) if cause not in seen]:
            seen.update(causes)
            await self.look_up(causes)
            fired = [(c, code) for c in causes for code in self._codes[c.is_call, c.write.table]]
            causes = [more for cause, code in fired for more in self._enter(cause, code, found)]
        return found

    async def look_up(self, causes: Iterable[_Cause]) -> None:
        wanted = sorted({(c.is_call, c.write.table) for c in causes} - self._codes.keys())
        for some in batches(wanted, _MOST_AT_ONCE):
            codes: dict[tuple[bool, str], list[_Code]] = {each: [] for each in some}
            for kind, schema, name, is_found, own, when, text in await self._fetch(some):
                is_home = self._connection.introspection.code_has_own_schema and not is_found
                home = schema.casefold() if is_home else ""
                code = _read(kind, own, when, text, home)
                spellings = {f"{schema}.{name}".removeprefix("public."), name if is_found else ""}
                for spelled in spellings:
                    codes.get((kind == "function", spelled.casefold()), []).append(code)
            self._codes |= codes

    async def _fetch(self, wanted: Sequence[tuple[bool, str]]) -> list[tuple[str, ...]]:
        connection = self._connection

        def listed(names: Iterable[str]) -> str:
            return ", ".join(map(connection.literal, sorted({"", *names})))

        tables, functions = (
            listed(name.rpartition(".")[2] for is_call, name in wanted if is_call is kind)
            for kind in (False, True)
        )
        named = {name.rpartition(".")[0] for _, name in wanted} - {""}
        schemas = listed(named) if named else ""
        return await connection.introspection.code_behind(tables, functions, schemas)

    def _enter(self, cause: _Cause, code: _Code, found: list[Write]) -> Iterator[_Cause]:
        """Add what some code writes to `found`, and give what that may set off in turn."""
        by = cause.write
        if code.kind in ("trigger", "rule") and not by.events & code.events:
            return
        is_once = cause.is_once or (
            code.is_after_each_row
            and by.effect is Effect.MERGES
            and by.events & code.events == {"INSERT"}
            and "DELETE" not in by.events
            and by.table not in self._thinned
        )
        for name in functions_in(code.tokens or ()):
            yield _Cause(Write(Effect.APPENDS, _within(code.schema, name)), True, is_once)
        if code.kind == "view" and (code.tokens or not by.events):  # it stands for its tables
            names = names_in(code.tokens or ())
            yield from (cause._replace(write=by._replace(table=name)) for name in names)
            return
        for read in writes_in_code(code.tokens):
            write = read._replace(table=_within(code.schema, read.table), via=code.place)
            if write.effect is Effect.LOGS and by.effect is not Effect.LOGS:
                write = write._replace(effect=Effect.APPENDS)  # its VALUES come for each row
            yield from _causes([write], is_once=is_once)
            if is_once and write.table in self._thinned:
                # The same input would not fill that table again, so it is no more repeatable.
                found += [write, Write(Effect.APPENDS, ANY_TABLE, via=code.place)]
            elif not (is_once or write.effect is Effect.DELETES or _counts_revisions(write, by)):
                found.append(write)


def _counts_revisions(write: Write, by: Write) -> bool:
    """SQLite's triggers cannot assign to NEW, so they update the row that has just been written."""
    return write.effect is Effect.ADDS_UP and write.table == by.table


def _within(schema: str, name: str) -> str:
    return f"{schema}.{name}" if schema and name and "." not in name else name


def _read(kind: str, name: str, when: str, text: str | None, schema: str) -> _Code:
    words = [token.word for token in _tokens(when) or ()]
    head = frozenset(takewhile(lambda word: word != "ON", words))
    tokens = None if text is None else _tokens(text)
    if tokens and tokens[0].word == "CREATE":  # the definition of a trigger or a rule
        start = next((at for at, t in enumerate(tokens) if t.word in ("BEGIN", "DO")), 0)
        tokens = tokens[start + 1 :]
    is_after_each_row = "AFTER" in head and "STATEMENT" not in words
    return _Code(kind, f'{kind} "{name}"', head, is_after_each_row, tokens, schema)


def _tokens(text: str) -> list[Token] | None:
    with suppress(HeadraceError):
        return list(tokenize(Source(text)))
    return None
