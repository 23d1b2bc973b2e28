"""What every statement's parser shares."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import product
from typing import Any, Self, dataclass_transform

from engine.language.syntax.cursor import Cursor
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
        return cls(*cursor.target())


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
        return cls(cursor.like())


@dataclass(frozen=True, slots=True)
class NameFilter:
    """`[LIKE p] [IN ACCOUNT | DATABASE [d] | [SCHEMA] s] [STARTS WITH p]`, in a SHOW."""

    like: str | None
    schema: str | None
    prefix: str

    @classmethod
    def read(cls, cursor: Cursor, following: Collection[str]) -> Self:
        like, schema = cursor.like(), None
        if cursor.accept("IN") and not cursor.accept("ACCOUNT"):
            whole_project = cursor.accept("DATABASE")
            cursor.accept("SCHEMA")
            if not cursor.done and cursor.peek().word not in ("STARTS", *following):
                named = cursor.name("a schema").name
                schema = None if whole_project else named
        return cls(like, schema, cursor.string() if cursor.accept("STARTS", "WITH") else "")


class OnExisting(Enum):
    """What CREATE does when the name is taken."""

    FAIL = "fail"
    KEEP = "keep"  # IF NOT EXISTS
    REPLACE = "replace"
    ALTER = "alter"


#: By the words that statements begin with, in which `A|B` is either, the function that reads them.
#: It gets the cursor just after those words, and after any OR REPLACE or OR ALTER among them.
#: It returns None for a statement that turns out to be the warehouse's own.
Rules = Mapping[str, Callable[[Cursor], Statement | None]]


class Grammar:
    """Finds the rule for a statement by its first words. The longest match is tried first."""

    def __init__(self, *groups: Rules) -> None:
        self.rules: dict[tuple[str, ...], list[Callable[[Cursor], Statement | None]]] = {}
        for rules in groups:
            for pattern, parse in rules.items():
                for words in product(*(choices.split("|") for choices in pattern.split())):
                    self.rules.setdefault(words, []).append(parse)
        self._longest = max(map(len, self.rules))

    def match(self, cursor: Cursor) -> Statement | None:
        words, skipped = leading_words(cursor), 2 if cursor.at("CREATE", "OR") else 0
        for length in range(self._longest, 0, -1):
            for parse in self.rules.get(words[:length], ()):
                cursor.index = skipped + length
                if (statement := parse(cursor)) is not None:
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
