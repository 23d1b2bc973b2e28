"""What every statement's parser shares."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import product
from typing import Any, Self, dataclass_transform

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind
from engine.model.names import Name


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Statement:
    """The base of every parsed statement. It makes each subclass a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Describe(Statement):
    name: Name

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        return cls(cursor.name(f"the {cursor.last.word.lower()}'s name"))


class Targeted(Statement):
    """A statement about one object, which with IF EXISTS may be missing."""

    name: Name
    if_exists: bool

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        return cls(*read_target(cursor))


class Switch(Targeted):
    """SUSPEND or RESUME."""

    active: bool


class Alter(Targeted):
    #: None stands for an option that is UNSET.
    changes: Mapping[str, Any]


class Show(Statement):
    like: str | None

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        return cls(read_like(cursor))


class OnExisting(Enum):
    """What CREATE does when the name is taken."""

    FAIL = "fail"
    KEEP = "keep"  # IF NOT EXISTS
    REPLACE = "replace"
    ALTER = "alter"


@dataclass(frozen=True, slots=True)
class Rule:
    """Statements that begin with `words`, in which `A|B` is either, are read by `parse`.

    `parse` gets the cursor just after those words, and after any OR REPLACE or OR ALTER among them.
    It returns None for a statement that turns out to be the warehouse's own.
    """

    words: str
    parse: Callable[[Cursor], Statement | None]


class Grammar:
    """Finds the rule for a statement by its first words. The longest match is tried first."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules: dict[tuple[str, ...], list[Rule]] = {}
        for rule in rules:
            for words in product(*(choices.split("|") for choices in rule.words.split())):
                self.rules.setdefault(words, []).append(rule)
        self._longest = max(map(len, self.rules))

    def match(self, cursor: Cursor) -> Statement | None:
        words, skipped = leading_words(cursor), 2 if cursor.at("CREATE", "OR") else 0
        for length in range(self._longest, 0, -1):
            for rule in self.rules.get(words[:length], ()):
                cursor.index = skipped + length
                if (statement := rule.parse(cursor)) is not None:
                    cursor.finish()
                    return statement
                cursor.index = 0
        return None


def leading_words(cursor: Cursor) -> tuple[str, ...]:
    words = [cursor.peek(ahead).word for ahead in range(8)]
    if words[:2] == ["CREATE", "OR"]:
        del words[1:3]
    return tuple(words)


def read_create(cursor: Cursor) -> OnExisting:
    """Check the OR REPLACE or OR ALTER that the grammar skipped, and read `[IF NOT EXISTS]`."""
    mode = OnExisting.FAIL
    if cursor.tokens[1].word == "OR":
        after, cursor.index = cursor.index, 2
        mode, cursor.index = OnExisting[cursor.choose("REPLACE", "ALTER")], after
    if not cursor.at("IF", "NOT"):
        return mode
    if mode is not OnExisting.FAIL:
        raise cursor.error(f"OR {mode.name} and IF NOT EXISTS contradict each other. Keep one.")
    cursor.expect("IF", "NOT", "EXISTS")
    return OnExisting.KEEP


def read_target(cursor: Cursor) -> tuple[Name, bool]:
    """Read `[IF EXISTS] name` after a noun, and return the name and whether it may be missing."""
    noun, if_exists = cursor.last.word.lower(), cursor.accept("IF", "EXISTS")
    return cursor.name(f"the {noun}'s name"), if_exists


def accept_noun(
    cursor: Cursor, noun: str, after_name: Collection[str] = ("LIMIT", "OFFSET", ".")
) -> bool:
    """Take the optional noun before a name, unless what follows shows that it is the name."""
    after = cursor.peek(1)
    return after.kind is not Kind.END and after.word not in after_name and cursor.accept(noun)


def read_comment(cursor: Cursor) -> str | None:
    return cursor.string() if cursor.accept("COMMENT", "=") or cursor.accept("COMMENT") else None


def read_schema(cursor: Cursor, following: Collection[str]) -> str | None:
    """Read the optional `IN ACCOUNT | DATABASE [d] | [SCHEMA] s` of a SHOW statement."""
    if not cursor.accept("IN") or cursor.accept("ACCOUNT"):
        return None
    whole_project = cursor.accept("DATABASE")
    cursor.accept("SCHEMA")
    if cursor.done or cursor.peek().word in following:
        return None
    named = cursor.name("a schema").name
    return None if whole_project else named


def read_like(cursor: Cursor) -> str | None:
    """Read the optional `LIKE 'pattern'` of a SHOW statement."""
    return cursor.string("a pattern in quotes") if cursor.accept("LIKE") else None


@dataclass(frozen=True, slots=True)
class Page:
    limit: int | None = None
    offset: int = 0


def read_page(cursor: Cursor) -> Page:
    """Read `[LIMIT n] [OFFSET n]`."""
    limit = None
    if cursor.accept("LIMIT"):
        token = cursor.peek()
        limit = cursor.integer()
        if limit == 0:
            raise cursor.error("LIMIT must be above 0.", token)
    return Page(limit, cursor.integer() if cursor.accept("OFFSET") else 0)
