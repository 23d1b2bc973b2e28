"""CREATE, ALTER, DROP, SHOW and DESC USER."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from engine.catalog.owners import drop_user
from engine.catalog.passwords import hash_password
from engine.commands.handler import Handler, admin, anyone, is_like, missing
from engine.commands.objects import dropping
from engine.commands.sessions.session import Session
from engine.language.statements.users import (
    AlterUser,
    CreateUser,
    DescribeUser,
    DropUser,
    ShowUsers,
)
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.runs import SYSTEM
from engine.model.users import CONTACT_DETAILS, ROLE, USER, Grant, Privilege, UserDef

_COLUMNS = ("name", "roles", *CONTACT_DETAILS, "has_password", "comment", "create_time")
# Runs and the audit log name these as having acted.
_RESERVED = frozenset({SYSTEM.casefold(), "config"})


def self_or_admin(user: Name, session: Session) -> Iterable[Grant]:
    return [] if session.access.is_user(user.key) else [Grant(Privilege.ADMIN)]


def refuse_reserved(name: Name) -> None:
    if name.key in _RESERVED:
        message = f'"{name}" is how histories name the service itself. Choose another name.'
        raise HeadraceError(message, near=[name.name])


def _to_alter(statement: AlterUser, session: Session) -> Iterable[Grant]:
    if statement.options.keys() == {"password"}:
        return self_or_admin(statement.name, session)
    return admin(statement, session)


async def _create(statement: CreateUser, session: Session) -> Result:
    name = statement.name
    refuse_reserved(name)
    fields = await _fields(statement.options)
    async with session.edit() as edit:
        user = UserDef(name, **fields)
        if old := edit.get(USER, name):
            user = replace(user, name=old.name, roles=old.definition.roles)
            if statement.mode is OnExisting.FAIL:
                message = f'user "{old.name}" already exists. ALTER USER changes one.'
                raise HeadraceError(message, near=[name.name])
        message = edit.create(USER, user, statement.mode)
    return Result(message=message)


async def _alter(statement: AlterUser, session: Session) -> Result:
    fields = await _fields(statement.options)
    async with session.edit() as edit:
        if statement.if_exists and not edit.get(USER, statement.name):
            return missing("user", statement.name)
        old = edit.require(USER, statement.name).definition
        edit.redefine(USER, replace(old, **fields))
    return Result(message=f'User "{old.name}" altered.')


async def _fields(options: Mapping[str, str | None]) -> dict[str, Any]:
    fields = dict(options)
    if "password" in fields:
        password = fields.pop("password")
        fields["password_hash"] = password and await hash_password(password)
    return fields


async def _show(statement: ShowUsers, session: Session) -> Result:
    users = [user for user in session.visible(USER) if is_like(user.name.name, statement.like)]
    return Result.of(_COLUMNS, [_record(user, session) for user in users])


async def _describe(statement: DescribeUser, session: Session) -> Result:
    return Result.of(_COLUMNS, [_record(session.require(USER, statement.name), session)])


def _record(entry: Entry[UserDef], session: Session) -> dict[str, Any]:
    user, roles = entry.definition, session.catalog.of(ROLE)
    return {detail: getattr(user, detail) for detail in CONTACT_DETAILS} | {
        "name": user.name.name,
        "roles": [roles[key].name.name for key in user.roles],
        "has_password": user.password_hash is not None,
        "comment": user.comment,
        "create_time": session.time(entry.created_at or None),
    }


HANDLERS = [
    Handler(CreateUser, _create, admin, audited=True),
    Handler(AlterUser, _alter, _to_alter, audited=True),
    Handler(DropUser, dropping(USER, drop_user), admin, audited=True),
    Handler(ShowUsers, _show, anyone),
    Handler(DescribeUser, _describe, lambda asked, session: self_or_admin(asked.name, session)),
]
