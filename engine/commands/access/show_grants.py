"""SHOW GRANTS."""

from collections.abc import Iterable, Iterator

from engine.catalog.access import OWNED, on_task, usage
from engine.catalog.owners import is_owner
from engine.commands.access.grants import spelled
from engine.commands.access.users import self_or_admin
from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.statements.grants import ShowGrants
from engine.model.names import Name
from engine.model.objects import Principal
from engine.model.results import Result
from engine.model.tasks import TASK
from engine.model.users import ADMIN_ROLE, ROLE, USER, Grant, Privilege

_COLUMNS = ("privilege", "granted_on", "name", "granted_to", "grantee_name")

_Row = tuple[str, str | None, str | None, str, str]


def _needs(statement: ShowGrants, session: Session) -> Iterable[Grant]:
    if statement.on:
        kind, name = statement.on
        if kind == TASK.name:
            return [on_task(Privilege.MONITOR, name)]
        return [] if kind in OWNED else [usage(kind, name)]  # one that is hidden is not found
    if statement.role and (statement.members or statement.role.key not in session.access.roles):
        return admin(statement, session)
    return self_or_admin(statement.user, session) if statement.user else []


async def _show(statement: ShowGrants, session: Session) -> Result:
    if statement.on:
        rows = _on(*statement.on, session)
    elif statement.role is None:
        rows = _of_user(statement.user or Name(session.user.name), session)
    elif statement.members:
        role = session.require(ROLE, statement.role).name
        users = (user for user in session.visible(USER) if role.key in user.definition.roles)
        rows = (_membership(role, user.name) for user in users)
    else:
        rows = _of_role(statement.role, session)
    return Result(_COLUMNS, list(rows))


def _on(kind: str, name: Name, session: Session) -> Iterator[_Row]:
    """A task's owner sees every role's grants on it. Others see those of their own roles."""
    name = spelled(kind, name, session)
    roles = session.visible(ROLE)
    if kind in OWNED:
        entry = session.require(OWNED[kind], name)
        yield _row(Grant(Privilege.OWNERSHIP, kind, name), entry.owner)
        if session.access.owns(entry):
            roles = [role for _, role in sorted(session.catalog.of(ROLE).items())]
    for role in roles:
        for grant in role.definition.grants:
            if grant.subject == (kind, name.key):
                yield _row(grant, Principal(role.name.name, is_role=True))


def _of_user(name: Name, session: Session) -> Iterator[_Row]:
    user = session.require(USER, name).definition
    roles = [session.catalog.of(ROLE)[key].name for key in user.roles]
    yield from (_membership(role, user.name) for role in roles)
    yield from _owned(Principal(user.name.name), session)
    for role in roles:
        yield from _of_role(role, session)


def _of_role(name: Name, session: Session) -> Iterator[_Row]:
    role = session.require(ROLE, name).definition
    principal = Principal(role.name.name, is_role=True)
    if name.key == ADMIN_ROLE:
        yield _row(Grant(Privilege.ADMIN), principal)
    yield from (_row(grant, principal) for grant in role.grants)
    yield from _owned(principal, session)


def _owned(owner: Principal, session: Session) -> Iterator[_Row]:
    for kind in OWNED.values():
        for _, entry in sorted(session.catalog.of(kind).items()):
            if is_owner(owner, entry):
                yield _row(Grant(Privilege.OWNERSHIP, kind.name, entry.name), owner)


def _membership(role: Name, user: Name) -> _Row:
    return "USAGE", "ROLE", role.name, "USER", user.name


def _row(grant: Grant, holder: Principal) -> _Row:
    return (
        grant.privilege.value,
        grant.kind and grant.kind.upper(),
        str(grant.name) if grant.name else None,
        "ROLE" if holder.is_role else "USER",
        holder.name,
    )


HANDLERS = [Handler(ShowGrants, _show, _needs)]
