"""Statements about users and roles."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from engine.catalog.access import Access
from engine.catalog.owners import drop_role, drop_user
from engine.catalog.passwords import hash_password
from engine.commands.handler import Handler, admin, anyone, describe, dropping, is_like, show
from engine.commands.sessions.session import Session
from engine.language.statements.users import (
    AlterUser,
    CreateRole,
    CreateUser,
    DescribeUser,
    DropRole,
    DropUser,
    ShowRoles,
    ShowUsers,
)
from engine.language.syntax.statement import OnExisting
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.runs import SYSTEM
from engine.model.users import CONTACT_DETAILS, ROLE, USER, Grant, Privilege, RoleDef, UserDef

_COLUMNS = ("name", "roles", *CONTACT_DETAILS, "has_password", "comment", "create_time")
# Runs and the audit log name these as having acted.
_RESERVED = frozenset({SYSTEM.casefold(), "config"})
#: ALL, and the administrators' roles with which scripts from Snowflake begin.
_ALL_ROLES = frozenset({"all", "accountadmin", "securityadmin", "sysadmin", "useradmin"})


def self_or_admin(user: Name | None, session: Session) -> Iterable[Grant]:
    return [] if user is None or session.access.is_user(user.key) else [Grant(Privilege.ADMIN)]


def _refuse_reserved(name: Name) -> None:
    if name.key in _RESERVED:
        message = f'"{name}" is how histories name the service itself. Choose another name.'
        raise HeadraceError(message, near=[name.name])


def _to_alter(statement: AlterUser, session: Session) -> Iterable[Grant]:
    if statement.options.keys() == {"password"}:
        return self_or_admin(statement.name, session)
    return admin(statement, session)


def _to_describe(statement: DescribeUser, session: Session) -> Iterable[Grant]:
    return self_or_admin(statement.name, session)


async def _create_user(statement: CreateUser, session: Session) -> Result:
    name = statement.name
    _refuse_reserved(name)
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


async def _alter_user(statement: AlterUser, session: Session) -> Result:
    fields = await _fields(statement.options)
    async with session.edit() as edit:
        old = session.target(USER, statement).definition
        edit.redefine(USER, replace(old, **fields))
    return Result(message=f'User "{old.name}" altered.')


async def _fields(options: Mapping[str, str | None]) -> dict[str, Any]:
    fields = dict(options)
    if "password" in fields:
        password = fields.pop("password")
        fields["password_hash"] = password and await hash_password(password)
    return fields


async def _users(entries: Sequence[Entry[UserDef]], session: Session) -> Result:
    return Result.of(_COLUMNS, [_record(entry, session) for entry in entries])


def _record(entry: Entry[UserDef], session: Session) -> dict[str, Any]:
    user, roles = entry.definition, session.catalog.of(ROLE)
    return {detail: getattr(user, detail) for detail in CONTACT_DETAILS} | {
        "name": user.name.name,
        "roles": [roles[key].name.name for key in user.roles],
        "has_password": user.password_hash is not None,
        "comment": user.comment,
        "create_time": session.time(entry.created_at or None),
    }


async def _create_role(statement: CreateRole, session: Session) -> Result:
    _refuse_reserved(statement.name)
    async with session.edit() as edit:
        role = RoleDef(statement.name, comment=statement.comment)
        if old := edit.get(ROLE, statement.name):
            role = RoleDef(old.name, old.definition.grants, statement.comment)
        message = edit.create(ROLE, role, statement.mode)
    return Result(message=message)


async def _show_roles(statement: ShowRoles, session: Session) -> Result:
    members: dict[str, list[str]] = {}
    for user in session.visible(USER):
        for key in user.definition.roles:
            members.setdefault(key, []).append(user.name.name)
    rows = [
        [
            role.name.name,
            members.get(role.name.key, []),
            role.definition.comment,
            session.time(role.created_at or None),
        ]
        for role in session.visible(ROLE)
        if is_like(role.name.name, statement.like)
    ]
    return Result(["name", "users", "comment", "create_time"], rows)


def use_role(name: Name, session: Session) -> Result:
    """Narrow a session to one role, which then owns what the session creates."""
    access = Access(session.catalog, session.user)
    if access.may_use(name):
        session.role = session.catalog.of(ROLE)[name.key].name
        return Result(message=f'Using role "{session.role}" alone.')
    if name.key not in _ALL_ROLES or session.catalog.get(ROLE, name):
        raise access.refusal(f'role "{name}", or it does not exist.', name.name)
    session.role = None
    return Result(message="Using all of your roles.")


HANDLERS = [
    Handler(CreateUser, _create_user, admin, audited=True),
    Handler(AlterUser, _alter_user, _to_alter, audited=True),
    Handler(DropUser, dropping(USER, drop_user), admin, audited=True),
    Handler(ShowUsers, partial(show, USER, _users), anyone),
    Handler(DescribeUser, partial(describe, USER, _users), _to_describe),
    Handler(CreateRole, _create_role, admin, audited=True),
    Handler(DropRole, dropping(ROLE, drop_role), admin, audited=True),
    Handler(ShowRoles, _show_roles, anyone),
]
