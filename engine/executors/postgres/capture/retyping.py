"""Tell a stream that an ALTER COLUMN .. TYPE kept every value, so that it does not go stale.

A rewrite fires no trigger, and the catalog does not show whether it had a USING. Only whoever runs
the statement knows. So the finding is noted for `audit`, in the statement's transaction.
"""

import math
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from engine.executors.postgres.capture.audit import Drift
from engine.language.rewrites.maxcompute_tables import split_at_commas
from engine.language.syntax.lexer import Kind, Token
from engine.streams.capture import Capture
from engine.streams.layout import FORMAT, Field
from engine.streams.registry import Entry
from engine.warehouse.connection import Connection

_EXACT_NUMBER = re.compile(r"smallint|integer|bigint|numeric\(\d+,(-?\d+)\)")
#: `text` and `varchar`, as `Field.declared`. A cast to a string with a length may cut it short.
_UNBOUNDED_TEXT = ("25:-1", "1043:-1")


@asynccontextmanager
async def noting_kept_values(
    tokens: Sequence[Token], connection: Connection, entries: Sequence[Entry]
) -> AsyncIterator[None]:
    """Wrap a user's statement. `entries` are the streams whose tables it may change."""
    retyping = read_retyping(tokens)
    entries = [e for e in entries if await _is_on(e, retyping.table)] if retyping else []
    # A snapshot may show the catalog as it was before someone else's rewrite.
    if not retyping or not entries or await entries[0].capture.sees_snapshot():
        yield
        return
    capture, layout = entries[0].capture, entries[0].layout
    # An error must still abort the user's transaction. The savepoint is there to give the
    # statement's entries in the catalog an `xmin` of their own.
    async with nullcontext() if connection.in_transaction else connection.transaction():
        await capture.run("SAVEPOINT headrace_retyping")
        await capture.lock(retyping.table, exclusive=True)
        before = await capture.inspect(layout.shape.table)
        yield
        if before and (after := await capture.inspect(layout.shape.table)):
            drift = Drift(replace(layout, shape=before), after)
            kept = [
                (drift.transition(each),)
                for each in drift.touched
                if each.name not in retyping.computed
                and await _keeps_values(capture, drift.origins[each.slot], each)
            ]
            for entry in entries:
                notes = entry.capture.own("notes")
                await connection.execute_many(f"INSERT INTO {notes} (kept) VALUES ($1)", kept)
        await capture.run("RELEASE headrace_retyping")


async def _is_on(entry: Entry, table: str) -> bool:
    """Say whether a stream is on a table that the role owns, and the role may write its notes."""
    return entry.layout.format == FORMAT and bool(
        await entry.capture.fetch(
            "SELECT 1 FROM pg_class WHERE oid = to_regclass($1) AND oid::text = $2"
            " AND pg_has_role(relowner, 'USAGE')"
            " AND has_table_privilege(to_regclass($3), 'INSERT')",
            *(table, entry.layout.shape.identity, entry.capture.own("notes")),
        )
    )


async def _keeps_values(capture: Capture, old: Field, new: Field) -> bool:
    """Say whether a cast either keeps a value or fails."""
    if old.declared == new.declared or (old.type, new.type) == ("real", "double precision"):
        return True
    had, has = _decimals(old), _decimals(new)
    if had is not None:
        return new.declared in _UNBOUNDED_TEXT if has is None else has >= had
    is_word = old.type in ("text", "character varying", "uuid") or await _is_enum(capture, old)
    return is_word and (new.declared in _UNBOUNDED_TEXT or await _is_enum(capture, new))


def _decimals(each: Field) -> float | None:
    """Give the number of decimal places that an exact numeric type holds."""
    if each.type == "numeric":
        return math.inf
    found = _EXACT_NUMBER.fullmatch(each.type)
    return int(found[1] or 0) if found else None


async def _is_enum(capture: Capture, each: Field) -> bool:
    sql = "SELECT 1 FROM pg_type WHERE oid = to_regtype($1) AND typtype = 'e'"
    return bool(await capture.fetch(sql, each.type))


class Retyping(NamedTuple):
    #: As it was written.
    table: str
    #: The columns that get their values from an expression, and not just from a cast.
    computed: frozenset[str]


def read_retyping(tokens: Sequence[Token]) -> Retyping | None:
    """Give None for any statement but an ALTER TABLE with an ALTER COLUMN .. TYPE."""
    if [each.word for each in tokens[:2]] != ["ALTER", "TABLE"]:
        return None
    rest, end = _after(_after(tokens[2:], "IF", "EXISTS"), "ONLY"), 1
    while end < len(rest) and rest[end].word == ".":
        end += 2
    retypes, computed = False, set[str]()
    for action in split_at_commas(rest[end:]):
        if action[0].word != "ALTER" or not (named := _after(action[1:], "COLUMN")):
            continue
        column, change = _name(named[0]), _after(named[1:], "SET", "DATA")
        words = [each.word for each in change]
        retypes |= words[:1] == ["TYPE"]
        if "EXPRESSION" in words or ("USING" in words and not _only_casts(column, change)):
            computed.add(column)
    table = "".join(each.text for each in rest[:end])
    return Retyping(table, frozenset(computed)) if retypes else None


def _only_casts(column: str, change: Sequence[Token]) -> bool:
    """Accept `USING column::type` and `USING column::text::type`, as migration tools write."""
    using = [each.word for each in change].index("USING")
    kind, formula = ("".join(map(_name, part)) for part in (change[1:using], change[using + 1 :]))
    casts = (column, f"{column}::{kind}", f"{column}::text::{kind}")
    return any(formula.removesuffix(";") in (cast, f"({cast})") for cast in casts)


def _name(token: Token) -> str:
    return token.value if token.kind is Kind.QUOTED else token.text.lower()


def _after(tokens: Sequence[Token], *words: str) -> Sequence[Token]:
    """Skip these words, if the tokens start with them."""
    found = tuple(each.word for each in tokens[: len(words)]) == words
    return tokens[len(words) :] if found else tokens
