"""What ties a statement to the function that carries it out, and the pieces that many share."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

from engine.catalog.access import usage
from engine.catalog.edit import Edit, FollowUp
from engine.commands.sessions.session import Session
from engine.language.syntax.patterns import like_as_regex
from engine.language.syntax.statement import NameFilter, OnExisting, Switch, Targeted
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind
from engine.model.results import Result
from engine.model.users import Grant, Privilege

_S = TypeVar("_S")

#: Lays entries out as the rows of a SHOW or a DESC.
Listing = Callable[[Sequence[Entry[D]], Session], Awaitable[Result]]


@dataclass(frozen=True, slots=True)
class Handler(Generic[_S]):
    """How one type of statement is run. Each module lists its own in HANDLERS."""

    statement: type[_S]
    run: Callable[[_S, Session], Awaitable[Result]]
    #: The grants that it requires. They are checked before `run` is called.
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


def matching(kind: ObjectKind[D], names: NameFilter, session: Session) -> list[Entry[D]]:
    return [
        entry
        for entry in session.visible(kind)
        if is_like(entry.name.name, names.like)
        and entry.name.name.casefold().startswith(names.prefix.casefold())
        and entry.name.schema.casefold() == (names.schema or entry.name.schema).casefold()
    ]


@lru_cache(maxsize=16)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(like_as_regex(pattern), re.IGNORECASE | re.DOTALL)


def to_change(
    kind: ObjectKind[Any], name: Name, session: Session, mode: OnExisting = OnExisting.ALTER
) -> Iterator[Grant]:
    """An object that exists is altered, replaced or dropped by its owner alone."""
    if mode in (OnExisting.REPLACE, OnExisting.ALTER) and session.catalog.get(kind, name):
        yield Grant(Privilege.OWNERSHIP, kind.name, name)


def dropping(
    kind: ObjectKind[Any], drop: Callable[[Edit, Name], None] | None = None
) -> Callable[[Targeted, Session], Awaitable[Result]]:
    """Make the handler of a DROP. Give `drop` if other objects must be dropped or changed too."""

    async def run(statement: Targeted, session: Session) -> Result:
        name = statement.name
        async with session.edit() as edit:
            session.target(kind, statement)
            if drop:
                drop(edit, name)
            else:
                edit.drop(kind, name)
        return Result(message=f'{kind.name.capitalize()} "{name}" dropped.', notices=edit.notices)

    return run


async def switch(
    kind: ObjectKind[Any], statement: Switch, session: Session, *afterwards: FollowUp
) -> Result:
    async with session.edit() as edit:
        edit.switch(kind, session.target(kind, statement).name, statement.active, "USER_SUSPENDED")
        entry = edit.require(kind, statement.name)
        edit.afterwards += afterwards
    message = f'{kind.name.capitalize()} "{entry.name}" is {entry.status}.'
    return Result(message=message, notices=edit.notices)


async def show(kind: ObjectKind[D], listed: Listing[D], statement: Any, session: Session) -> Result:
    entries = [e for e in session.visible(kind) if is_like(e.name.name, statement.like)]
    return await listed(entries, session)


async def describe(
    kind: ObjectKind[D], listed: Listing[D], statement: Any, session: Session
) -> Result:
    return await listed([session.require(kind, statement.name)], session)


def provenance(entry: Entry[Any], session: Session) -> dict[str, Any]:
    """The columns of a SHOW that say who made an object, when and how."""
    return {
        "owner": entry.owner.name,
        "create_time": session.time(entry.created_at),
        "last_modified_time": session.time(entry.modified_at),
        "source": "config" if entry.from_config else "statement",
    }


def uses_warehouse(statement: object, session: Session) -> Iterable[Grant]:
    return [usage("warehouse", session.warehouse.name)]


def uses(kind: str) -> Callable[[Any, Session], Iterable[Grant]]:
    """Require USAGE on the object that a statement names, if it names one."""
    return lambda statement, _: [usage(kind, statement.name)] if statement.name else []
