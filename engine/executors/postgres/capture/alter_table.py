"""Read which columns a PostgreSQL ALTER TABLE retypes, and which of them it computes anew."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.language.rewrites.maxcompute_tables import split_at_commas
from engine.language.syntax.lexer import Kind, Token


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
