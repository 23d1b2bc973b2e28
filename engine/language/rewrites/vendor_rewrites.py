"""Respell three constructs of Snowflake's and MaxCompute's SQL that warehouses refuse."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engine.language.syntax.lexer import Kind, Token
from engine.language.warehouse_syntax import Syntax
from engine.model.errors import WarehouseError

_CLOCKS = frozenset({"CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME"})
_EQUALITY = frozenset({"=", "==", "!=", "<>"})
_IS_UPDATE = "METADATA$ISUPDATE"


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def apply(sql: str, edits: Sequence[Edit]) -> str:
    """Text that shrinks is padded, so that the warehouse's error positions stay right."""
    pieces, kept = [], 0
    for start, end, text in sorted(edits):
        if start >= kept:
            pieces += [sql[kept:start], text.ljust(end - start)]
            kept = end
    return "".join(pieces) + sql[kept:]


def mend(tokens: Sequence[Token], syntax: Syntax) -> Iterator[Edit]:
    for place, token in enumerate(tokens):
        if token.word in _CLOCKS and _words(tokens, place + 1, 2) == ["(", ")"]:
            yield Edit(token.end, tokens[place + 2].end)
        elif token.word == _IS_UPDATE and not syntax.has_booleans:
            for text in _compared_texts(tokens, place):
                if text.kind is Kind.STRING and text.value.upper() in ("TRUE", "FALSE"):
                    yield Edit(text.start, text.end, f" {int(text.value.upper() == 'TRUE')}")
        elif token.word == "MERGE" and _words(tokens, place + 1, 1) == ["INTO"]:
            if syntax.without_merge:
                raise WarehouseError(syntax.without_merge, offset=token.start)
            yield from _qualified_targets(tokens, place + 2)
        elif token.word == "UPDATE" and place == 0 and not syntax.takes_qualified_targets:
            yield from _qualified_targets(tokens, 1)


def _words(tokens: Sequence[Token], first: int, count: int) -> list[str]:
    return [token.word for token in tokens[max(first, 0) : first + count]]


def _compared_texts(tokens: Sequence[Token], place: int) -> Iterator[Token]:
    """Yield what a column is compared with, on either side, in a list or in a CASE."""
    first = place - 2 if _words(tokens, place - 1, 1) == ["."] else place
    if first >= 2 and tokens[first - 1].word in _EQUALITY:
        yield tokens[first - 2]
    after = _words(tokens, place + 1, 3)
    if after and after[0] in _EQUALITY:
        yield from tokens[place + 2 : place + 3]
    elif after[:2] == ["IN", "("] or after == ["NOT", "IN", "("]:
        for token in tokens[place + 3 : place + 8]:
            if token.word == ")":
                break
            yield token
    elif after[:1] == ["WHEN"] and _words(tokens, first - 1, 1) == ["CASE"]:
        depth = 0
        for index in range(place + 1, len(tokens) - 1):
            depth += (tokens[index].word == "CASE") - (tokens[index].word == "END")
            if depth < 0:
                break
            if depth == 0 and tokens[index].word == "WHEN":
                yield tokens[index + 1]


def _qualified_targets(tokens: Sequence[Token], first: int) -> Iterator[Edit]:
    """Drop the `t.` from `SET t.column =`, where t is the statement's table or its alias."""
    names: set[str] = set()
    naming, assigning, depth = True, False, 0
    for place in range(first, len(tokens) - 3):
        token = tokens[place]
        naming &= token.word not in ("USING", "SET")
        if naming:
            names.add(token.value.casefold())
        depth += (token.word in ("(", "[", "CASE")) - (token.word in (")", "]", "END"))
        if depth < 0:
            break
        if depth == 0 and token.word in ("SET", "WHEN", "WHERE", "FROM", "RETURNING"):
            is_operator = token.word == "FROM" and tokens[place - 1].word == "DISTINCT"
            assigning = token.word == "SET" or (assigning and is_operator)
        starts_one = assigning and depth == 0 and tokens[place - 1].word in ("SET", ",")
        dotted = (tokens[place + 1].word, tokens[place + 3].word) == (".", "=")
        if starts_one and dotted and token.value.casefold() in names:
            yield Edit(token.start, tokens[place + 1].end)
