"""What every statement's parser shares."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum

from engine.language.syntax.cursor import Cursor
from engine.model.names import Name


class Statement:
    """The base of every parsed statement; each kind is a frozen dataclass."""


@dataclass(frozen=True, slots=True)
class Targeted(Statement):
    """One that names an object, which with IF EXISTS may be missing."""

    name: Name
    if_exists: bool = False


@dataclass(frozen=True, slots=True)
class Switch(Targeted):
    """SUSPEND or RESUME."""

    active: bool = True


@dataclass(frozen=True, slots=True)
class Describe(Statement):
    name: Name


@dataclass(frozen=True, slots=True)
class Show(Statement):
    like: str | None


class OnExisting(Enum):
    """What CREATE does when the name is taken."""

    FAIL = "fail"
    KEEP = "keep"  # IF NOT EXISTS
    REPLACE = "replace"
    ALTER = "alter"


@dataclass(frozen=True, slots=True)
class Rule:
    """Statements that begin with `words` are read by `parse`.

    `parse` gets the cursor at the statement's first token. The OR REPLACE or OR ALTER after
    CREATE does not count as words. It returns None for a statement that turns out to be the
    warehouse's own.
    """

    words: str
    parse: Callable[[Cursor], Statement | None]


class Grammar:
    """Finds the rule for a statement by its first words. The longest match is tried first."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules: dict[tuple[str, ...], list[Rule]] = {}
        for rule in rules:
            self.rules.setdefault(tuple(rule.words.split()), []).append(rule)
        self._longest = max(map(len, self.rules))

    def match(self, cursor: Cursor) -> Statement | None:
        words = leading_words(cursor)
        for length in range(self._longest, 0, -1):
            for rule in self.rules.get(words[:length], ()):
                statement = rule.parse(cursor)
                if statement is not None:
                    cursor.finish()
                    return statement
                cursor.index = 0
        return None


def leading_words(cursor: Cursor) -> tuple[str, ...]:
    words = [cursor.peek(ahead).word for ahead in range(8)]
    if words[:2] == ["CREATE", "OR"]:
        del words[1:3]
    return tuple(words)


def read_create(cursor: Cursor, *kind: str) -> OnExisting:
    """Read `CREATE [OR REPLACE | OR ALTER] kind [IF NOT EXISTS]`."""
    cursor.expect("CREATE")
    mode = OnExisting[cursor.choose("REPLACE", "ALTER")] if cursor.accept("OR") else OnExisting.FAIL
    cursor.expect(*kind)
    if not cursor.at("IF", "NOT"):
        return mode
    if mode is not OnExisting.FAIL:
        raise cursor.error(f"OR {mode.name} and IF NOT EXISTS contradict each other. Keep one.")
    cursor.expect("IF", "NOT", "EXISTS")
    return OnExisting.KEEP


def read_target(cursor: Cursor, *words: str) -> tuple[Name, bool]:
    """Read `words [IF EXISTS] name`, and return the name and whether it may be missing."""
    cursor.expect(*words)
    if_exists = cursor.accept("IF", "EXISTS")
    return cursor.name(f"the {words[-1].lower()}'s name"), if_exists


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
