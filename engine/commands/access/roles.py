"""CREATE, DROP and SHOW ROLE."""

from engine.catalog.access import Access
from engine.catalog.owners import drop_role
from engine.commands.access.users import refuse_reserved
from engine.commands.handler import Handler, admin, anyone, is_like
from engine.commands.objects import dropping
from engine.commands.sessions.session import Session
from engine.language.statements.users import CreateRole, DropRole, ShowRoles
from engine.model.names import Name
from engine.model.results import Result
from engine.model.users import ROLE, USER, RoleDef

#: ALL, and the administrators' roles with which scripts from Snowflake begin.
_ALL_ROLES = frozenset({"all", "accountadmin", "securityadmin", "sysadmin", "useradmin"})


async def _create(statement: CreateRole, session: Session) -> Result:
    refuse_reserved(statement.name)
    async with session.edit() as edit:
        role = RoleDef(statement.name, comment=statement.comment)
        if old := edit.get(ROLE, statement.name):
            role = RoleDef(old.name, old.definition.grants, statement.comment)
        message = edit.create(ROLE, role, statement.mode)
    return Result(message=message)


async def _show(statement: ShowRoles, session: Session) -> Result:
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
    Handler(CreateRole, _create, admin, audited=True),
    Handler(DropRole, dropping(ROLE, drop_role), admin, audited=True),
    Handler(ShowRoles, _show, anyone),
]
