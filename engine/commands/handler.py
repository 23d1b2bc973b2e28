"""What ties a statement to the function that carries it out. A module lists its own in HANDLERS."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from engine.commands.sessions.session import Session
from engine.language.syntax.patterns import like_as_regex
from engine.model.results import Result
from engine.model.users import Grant, Privilege

_S = TypeVar("_S")


@dataclass(frozen=True, slots=True)
class Handler(Generic[_S]):
    statement: type[_S]
    run: Callable[[_S, Session], Awaitable[Result]]
    #: The grants that it takes. They are checked before `run` is called.
    needs: Callable[[_S, Session], Iterable[Grant]]
    #: It changes or starts something, so it goes into the audit log.
    audited: bool = False


def anyone(statement: Any, session: Session) -> Iterable[Grant]:
    """For a statement that shows each user only what they may see."""
    return ()


def admin(statement: Any, session: Session) -> Iterable[Grant]:
    return [Grant(Privilege.ADMIN)]


def is_like(name: str, pattern: str | None) -> bool:
    """Match as SHOW .. LIKE does, ignoring letter case. No pattern matches everything."""
    return pattern is None or bool(_compiled(pattern).fullmatch(name))


def missing(kind: str, name: object) -> Result:
    """The answer to IF EXISTS on something that does not."""
    return Result(message=f'{kind.capitalize()} "{name}" does not exist, so nothing was done.')


@lru_cache(maxsize=16)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(like_as_regex(pattern), re.IGNORECASE | re.DOTALL)
