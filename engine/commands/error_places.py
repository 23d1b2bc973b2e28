"""Find the place in a statement that an error is about."""

import re
from collections.abc import Sequence

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind, Token
from engine.model.errors import HeadraceError, Location, WarehouseError

# How Headrace and the warehouses say that a name is unknown. Only PostgreSQL gives a position,
# and not for every statement.
_UNKNOWN_NAME = re.compile(
    r"""(?:has\ no\ column|column)\ "([^"]+)"
    | "([^"]+)"\ (?:does\ not\ exist|is\ not\ a\ table)
    | (?:no\ such\ \w+:|has\ no\ column\ named)\ "?([^\s"]+)
    | Unknown\ \w+\ '([^']+)'
    | '([^']+)'\ doesn't\ exist
    | Can't\ DROP\ (?:\w+\ )?[`']([^`']+)
    | ([\w.$]+)\ does\ not\ exist""",
    re.VERBOSE,
)


def place_of(error: HeadraceError, cursor: Cursor) -> Location:
    """If the error names nothing in the statement, its place is the statement's beginning."""
    tokens = cursor.tokens
    if isinstance(error, WarehouseError) and error.offset is not None:
        return cursor.source.locate(min(tokens[0].start + error.offset, tokens[-1].end))
    token = _find(tokens, error.near) if error.near else _unknown_name(tokens, error.message)
    return cursor.source.locate(token.start)


def _find(tokens: Sequence[Token], words: Sequence[str]) -> Token:
    """Find each word after the one before, passing over any that is not there."""
    index = 0
    for word in map(str.casefold, words):
        later = range(index, len(tokens))
        index = next((at for at in later if _name(tokens[at]) == word), index)
    return tokens[index]


def _unknown_name(tokens: Sequence[Token], message: str) -> Token:
    """Take its last use, since the object that a statement creates may have the same name."""
    if found := _UNKNOWN_NAME.search(message):
        name = found[found.lastindex or 0].casefold()
        for wanted in (name, name.rpartition(".")[2]):
            for token in reversed(tokens):
                if token.kind is not Kind.STAGE and _name(token) == wanted:
                    return token
    return tokens[0]


def _name(token: Token) -> str:
    if token.kind is Kind.STAGE:  # @schema.name/path
        return token.text[1:].partition("/")[0].rpartition(".")[2].strip('"').casefold()
    return token.value.casefold()
