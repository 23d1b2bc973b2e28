"""Cut SQL text into tokens, the same way for every warehouse."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from engine.model.errors import HeadraceError, Location


class Kind(Enum):
    WORD = "word"
    QUOTED = "quoted"  # "..." or `...`
    STRING = "string"  # '...', E'...' or $tag$...$tag$
    NUMBER = "number"
    STAGE = "stage"  # @name or @name/path
    SYMBOL = "symbol"
    ROWS = "rows"  # (1, 'a'), (2, 'b'), far into a long VALUES list
    END = "end"


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    #: The text in upper case for a word or a symbol, otherwise empty, so that a string is
    #: never taken for a keyword.
    word: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def value(self) -> str:
        """The text without its quotes. Backslashes are left as they were written."""
        if self.kind not in (Kind.QUOTED, Kind.STRING):
            return self.text
        if self.text[0] == "$":
            tag = self.text.index("$", 1) + 1
            return self.text[tag:-tag]
        mark = self.text[-1]
        return self.text[self.text.index(mark) + 1 : -1].replace(mark * 2, mark)


@dataclass(frozen=True, slots=True)
class Source:
    """Text, and the name and first line by which errors point into it."""

    text: str
    name: str = "<sql>"
    first_line: int = 1

    def locate(self, offset: int) -> Location:
        line = self.first_line + self.text.count("\n", 0, offset)
        return Location(self.name, line, offset - self.text.rfind("\n", 0, offset))


class Unfinished(HeadraceError):
    """The text stops inside a string, a comment or a block. A shell asks for another line."""


_TOKEN = re.compile(
    r"""[\s\ufeff]*+(?:
      (?P<skip>(?:--|//)[^\n]*|\Z)
    | (?P<hint>/\*M?![0-9]{5}.*?\*/)
    | (?P<comment>/\*)
    | (?P<string>[eE]'(?:[^'\\]++|\\.|'')*+'
        # As in O\'Brien. In standard SQL a word would have to follow the string with no space.
        |'(?:[^'\\]++|''|(?<=\w)\\'(?=[^\W\d])|\\)*+')
    | (?P<word>[^\W\d][\w$\u0300-\u1dff]*+)
    | (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)
    | (?P<quoted>"(?:[^"]++|"")*+"|`(?:[^`]++|``)*+`)
    | (?P<dollar>\$(?:[^\W\d]\w*+)?\$)
    | (?P<stage>@(?:[\w$.]++|"[^"]*+")++(?:/[^\s;,()'"]*+)?)
    | (?P<unclosed>['"`])
    | (?P<symbol>::|=>|<=>|<>|!=|<=|>=|==|\|\||\$[0-9]++|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
# A token takes some 150 bytes, so one for each value would make a dump's INSERT take gigabytes.
_LITERAL = r"""\s*+(?:'(?:[^'\\]++|''|\\(?!'))*+'|[+-]?[0-9]++(?:\.[0-9]++)?|NULL|TRUE|FALSE)\s*+"""
_ROWS = re.compile(
    rf"\s*+((?:\({_LITERAL}(?:,{_LITERAL}){{0,2000}}+\)\s*+,\s*+){{1,1000}}+)",
    re.ASCII | re.IGNORECASE,
)
_LONG_LIST = 10_000
# Snowflake's spelling of a quote. Anywhere else it is the start of a longer standard string.
_QUOTE_OPTIONS = ("FIELD_OPTIONALLY_ENCLOSED_BY", "ESCAPE")
_ESCAPED_QUOTE = re.compile(r"\s*+(=)\s*+('\\'')(?=[\s,);]|\Z)")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_KINDS = {kind.value: kind for kind in Kind}


def tokenize(source: Source, start: int = 0, end: int | None = None) -> Iterator[Token]:
    """Yield the tokens between two offsets, without comments."""
    text = source.text
    end = len(text) if end is None else end
    position, last, saw_hash = start, ";", False
    rows_from = end
    while position < end and (match := _TOKEN.match(text, position, end)):
        group = match.lastgroup or ""
        start, position = match.span(group)
        piece = match[group]
        if group not in ("skip", "comment"):
            # No warehouse lets a statement start with #, so there it is MySQL's comment.
            if piece == "#" and last.upper() in (";", "BEGIN", "AS"):
                position = found if (found := text.find("\n", start, end)) >= 0 else end
                continue
            saw_hash = saw_hash or (piece == "#" and text[position : position + 1] not in ">-")
            last = piece if group in ("word", "symbol") else ""
        if group in ("word", "symbol"):
            word = sys.intern(piece.upper())
            yield Token(_KINDS[group], piece, start, word)
            if word in ("VALUES", ";"):
                rows_from = position + _LONG_LIST if word == "VALUES" else end
            elif word == "," and position > rows_from:
                while rows := _ROWS.match(text, position, end):
                    yield Token(Kind.ROWS, rows[1], rows.start(1), "")
                    position = rows.end()
            elif word in _QUOTE_OPTIONS and (quote := _ESCAPED_QUOTE.match(text, position, end)):
                yield Token(Kind.SYMBOL, "=", quote.start(1), "=")
                yield Token(Kind.STRING, quote[2], quote.start(2), "")
                position = quote.end()
        elif group == "hint":  # MySQL runs what is in it, so it must not be dropped
            yield Token(Kind.SYMBOL, piece, start, "/*!")
        elif group == "comment":
            position = _comment_end(source, start, end)
        elif group == "dollar":
            close = text.find(piece, position, end)
            if close < 0:
                raise Unfinished(f"this {piece} is never closed.", source.locate(start))
            position = close + len(piece)
            yield Token(Kind.STRING, text[start:position], start, "")
        elif group == "unclosed":
            advice = f"Inside quotes, write the mark twice: {piece * 2}"
            if saw_hash:
                advice += ". Start a comment with -- and not with #."
            raise Unfinished(f"this {piece} is never closed. {advice}", source.locate(start))
        elif group != "skip":
            yield Token(_KINDS[group], piece, start, "")


def _comment_end(source: Source, start: int, end: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(source.text, start, end):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise Unfinished("this comment is never closed with */.", source.locate(start))
