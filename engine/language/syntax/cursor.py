"""Read one statement's tokens: keywords, names, strings and lists."""

import string
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from engine.language.syntax.lexer import Kind, Source, Token, tokenize
from engine.model.errors import HeadraceError, Location, did_you_mean
from engine.model.names import Name, TableName

MAX_NAME_LENGTH = 255

_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # as PostgreSQL folds
_T = TypeVar("_T")


class Cursor:
    """A place in a statement's tokens. A three-part name must start with `project`, if given."""

    def __init__(self, source: Source, tokens: Sequence[Token], project: str | None = None) -> None:
        self.source = source
        self.tokens = tokens
        self.project = project
        self.index = 0
        self._end = Token(Kind.END, "", tokens[-1].end if tokens else 0, "")

    @classmethod
    def over(cls, source: Source, project: str | None = None) -> Self:
        return cls(source, list(tokenize(source)), project)

    @property
    def done(self) -> bool:
        return self.index >= len(self.tokens)

    @property
    def last(self) -> Token:
        """The token that was taken last."""
        return self.tokens[self.index - 1]

    def peek(self, ahead: int = 0) -> Token:
        index = self.index + ahead
        return self.tokens[index] if index < len(self.tokens) else self._end

    def take(self) -> Token:
        token = self.peek()
        self.index += not self.done
        return token

    def at(self, *words: str) -> bool:
        """Say whether these keywords or symbols come next, in this order."""
        return all(self.peek(ahead).word == word for ahead, word in enumerate(words))

    def accept(self, *words: str) -> bool:
        found = self.at(*words)
        if found:
            self.index += len(words)
        return found

    def expect(self, *words: str) -> None:
        for word in words:
            self.choose(word)

    def choose(self, *words: str) -> str:
        """Take whichever of these keywords comes next."""
        if self.peek().word in words:
            return self.take().word
        listed = f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else words[0]
        raise self.expected(listed, did_you_mean(self.peek().word, words))

    def finish(self) -> None:
        if not self.done:
            raise self.expected("the end of the statement", " Is a semicolon missing before it?")

    def where(self, token: Token | None = None) -> Location:
        """Locate a token. This counts lines, so call it for errors only."""
        return self.source.locate((token or self.peek()).start)

    def error(self, message: str, token: Token | None = None) -> HeadraceError:
        return HeadraceError(message, self.where(token))

    def expected(self, what: str, hint: str = "") -> HeadraceError:
        token = self.peek()
        if token.kind is Kind.END:
            return self.error(f"expected {what}, but the statement ends here.")
        if token.text in "‘’“”，；（）＝":
            hint = " Type the plain ASCII mark in its place."
        return self.error(f'expected {what}, found "{token.text[:60]}".{hint}')

    def text(self, first: int = 0, stop: int | None = None) -> str:
        """Return the source text that a range of tokens spans."""
        stop = len(self.tokens) if stop is None else stop
        if first >= stop:
            return ""
        return self.source.text[self.tokens[first].start : self.tokens[stop - 1].end]

    def typed(self, first: int) -> tuple[int, int]:
        """Return the span of the tokens taken since `first`, with the comments on either side."""
        following = next(tokenize(self.source, self.last.end), None)
        return self.tokens[first - 1].end, following.start if following else len(self.source.text)

    def identifier(self, what: str = "a name") -> str:
        token = self.peek()
        if token.kind not in (Kind.WORD, Kind.QUOTED):
            raise self.expected(what)
        if not 0 < len(token.value) <= MAX_NAME_LENGTH:
            raise self.error(f"a name has from 1 to {MAX_NAME_LENGTH} characters.")
        return self.take().value

    def name(self, what: str = "a name") -> Name:
        """Read `name`, `schema.name` or `project.schema.name`."""
        parts = self._parts(what)
        if self.peek().text == "-" and self.peek().start == parts[-1].end:
            raise self.error('write a name in double quotes if it holds "-".', parts[-1])
        return Name(*(part.value for part in reversed(parts)))

    def name_or_string(self, what: str) -> Name:
        is_string = self.peek().kind is Kind.STRING
        return parse_name(self.string(), self.project) if is_string else self.name(what)

    def table(self, what: str = "a table") -> TableName:
        parts = reversed(self._parts(what))
        names = (p.value if p.kind is Kind.QUOTED else p.text.translate(_FOLD) for p in parts)
        return TableName(*names)

    def string(self, what: str = "a string in quotes") -> str:
        if self.peek().kind not in (Kind.STRING, Kind.QUOTED):
            raise self.expected(what)
        return self.take().value

    def integer(self, what: str = "a whole number") -> int:
        token = self.peek()
        if token.kind is not Kind.NUMBER or not token.text.isdigit() or len(token.text) > 18:
            raise self.expected(what)
        return int(self.take().text)

    def separated(self, read: Callable[[], _T]) -> list[_T]:
        """Read one or more items with commas between them."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def target(self) -> tuple[Name, bool]:
        """Read `[IF EXISTS] name` after a noun. Return the name, and whether it may be missing."""
        noun, if_exists = self.last.word.lower(), self.accept("IF", "EXISTS")
        return self.name(f"the {noun}'s name"), if_exists

    def accept_noun(
        self, noun: str, after_name: Collection[str] = ("LIMIT", "OFFSET", ".")
    ) -> bool:
        """Take the optional noun before a name, unless what follows shows that it is the name."""
        after = self.peek(1)
        return after.kind is not Kind.END and after.word not in after_name and self.accept(noun)

    def comment(self) -> str | None:
        return self.string() if self.accept("COMMENT", "=") or self.accept("COMMENT") else None

    def like(self) -> str | None:
        """Read the optional `LIKE 'pattern'` of a SHOW statement."""
        return self.string("a pattern in quotes") if self.accept("LIKE") else None

    def _parts(self, what: str) -> list[Token]:
        parts: list[Token] = []
        while not parts or self.accept("."):
            parts.append(self.peek())
            self.identifier(what)
        if len(parts) > 3:
            raise self.error("a name has at most three parts: project.schema.name.", parts[0])
        named = parts[0].value
        if len(parts) == 3 and self.project and named.casefold() != self.project.casefold():
            raise self.error(
                f'this service\'s project is "{self.project}", not "{named}". '
                "Leave that part out, or set project under [service] in the config.",
                parts[0],
            )
        return parts[-2:]


def parse_name(text: str, project: str | None = None) -> Name:
    """Read a name held in a string or a TOML key. Text that is no SQL name is taken whole."""
    try:
        cursor = Cursor.over(Source(text), project)
    except HeadraceError:
        return Name(text)
    words, dots = cursor.tokens[::2], cursor.tokens[1::2]
    if (
        len(words) > len(dots)
        and cursor.text() == text.strip()
        and all(dot.word == "." for dot in dots)
        and all(word.kind in (Kind.WORD, Kind.QUOTED) for word in words)
    ):
        try:
            return cursor.name()
        except HeadraceError as error:
            raise HeadraceError(error.message) from None  # the caller knows the real place
    return Name(text)


def parse_table(text: str, project: str | None = None) -> TableName:
    """Read a table's name held in a string. Text that is no SQL name is taken whole."""
    with suppress(HeadraceError):
        cursor = Cursor.over(Source(text), project)
        table = cursor.table()
        if cursor.done:
            return table
    return TableName(text)
