"""What the statements about several kinds of object do alike."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from engine.catalog.edit import Edit, FollowUp
from engine.commands.handler import missing
from engine.commands.sessions.session import Session
from engine.language.syntax.statement import OnExisting, Switch, Targeted
from engine.model.names import Name
from engine.model.objects import Entry, ObjectKind
from engine.model.results import Result
from engine.model.users import Grant, Privilege


def to_change(
    kind: ObjectKind[Any], name: Name, session: Session, mode: OnExisting = OnExisting.ALTER
) -> Iterator[Grant]:
    """An object that exists is altered, replaced or dropped by its owner alone."""
    if mode in (OnExisting.REPLACE, OnExisting.ALTER) and session.catalog.get(kind, name):
        yield Grant(Privilege.OWNERSHIP, kind.name, name)


def dropping(
    kind: ObjectKind[Any], drop: Callable[[Edit, Name], None] | None = None
) -> Callable[[Targeted, Session], Awaitable[Result]]:
    """Make the handler of a DROP. Give `drop` for a kind with which other things go."""

    async def run(statement: Targeted, session: Session) -> Result:
        name = statement.name
        async with session.edit() as edit:
            if statement.if_exists and not edit.get(kind, name):
                return missing(kind.name, name)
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
        if statement.if_exists and not edit.get(kind, statement.name):
            return missing(kind.name, statement.name)
        edit.switch(kind, statement.name, statement.active, "USER_SUSPENDED")
        entry = edit.require(kind, statement.name)
        edit.afterwards += afterwards
    message = f'{kind.name.capitalize()} "{entry.name}" is {entry.status}.'
    return Result(message=message, notices=edit.notices)


def provenance(entry: Entry[Any], session: Session) -> dict[str, Any]:
    """The columns of a SHOW that say who made an object, when and how."""
    return {
        "owner": entry.owner.name,
        "create_time": session.time(entry.created_at),
        "last_modified_time": session.time(entry.modified_at),
        "source": "config" if entry.from_config else "statement",
    }
