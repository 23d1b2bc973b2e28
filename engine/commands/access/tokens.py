"""CREATE, SHOW and REVOKE TOKEN."""

from collections.abc import Iterable

from engine.commands.access.users import self_or_admin
from engine.commands.handler import Handler, admin
from engine.commands.sessions.session import Session
from engine.language.statements.tokens import CreateToken, RevokeToken, RevokeTokens, ShowTokens
from engine.language.syntax.statement import OnExisting
from engine.model.names import Name
from engine.model.results import Result
from engine.model.users import TOKEN, USER, Grant, TokenDef, digest, new_token
from engine.store.queries import audit

_COLUMNS = ("token_id", "user", "status", "comment", "create_time", "expire_time", "created_by")


def _for_the_user(statement: ShowTokens | RevokeTokens, session: Session) -> Iterable[Grant]:
    return self_or_admin(statement.user, session)


def _for_the_holder(statement: RevokeToken, session: Session) -> Iterable[Grant]:
    token = session.catalog.get(TOKEN, statement.name)
    return [] if token and session.access.sees(TOKEN.name, token) else admin(statement, session)


async def _create(statement: CreateToken, session: Session) -> Result:
    token_id, token = new_token()
    async with session.edit() as edit:
        user = edit.require(USER, statement.user).name
        expiry = edit.now + statement.lifetime if statement.lifetime else None
        definition = TokenDef(Name(token_id), user.key, digest(token), expiry, statement.comment)
        edit.create(TOKEN, definition, OnExisting.FAIL)
    return Result(
        ["token", "token_id", "user", "expire_time"],
        [[token, token_id, user.name, session.time(expiry)]],
        "Keep the token now. It cannot be shown again.",
    )


async def _show(statement: ShowTokens, session: Session) -> Result:
    holder = statement.user and session.require(USER, statement.user).name.key
    users, now = session.catalog.of(USER), session.env.clock.now()
    records = [
        {
            "token_id": entry.name.name,
            "user": users[entry.definition.user].name.name,
            "status": "EXPIRED" if entry.definition.has_expired(now) else "ACTIVE",
            "comment": entry.definition.comment,
            "create_time": session.time(entry.created_at),
            "expire_time": session.time(entry.definition.expires_at),
            "created_by": entry.owner.name,
        }
        for entry in sorted(session.visible(TOKEN), key=lambda entry: entry.created_at)
        if holder in (None, entry.definition.user)
    ]
    return Result.of(_COLUMNS, records)


async def _revoke(statement: RevokeToken, session: Session) -> Result:
    name = statement.name
    async with session.edit() as edit:
        holder = session.catalog.of(USER)[session.target(TOKEN, statement).definition.user].name
        edit.drop(TOKEN, name)
        shown = f"REVOKE TOKEN '{name}' -- of user {holder}"  # what was typed may be the token
        session.audit = [audit.record(edit.now, session.user.name, "REVOKE TOKEN", shown)]
    return Result(message=f'Token "{name}" of user "{holder}" revoked.')


async def _revoke_all(statement: RevokeTokens, session: Session) -> Result:
    async with session.edit() as edit:
        user = edit.require(USER, statement.user).name
        tokens = [token for token in edit.all(TOKEN) if token.definition.user == user.key]
        for token in tokens:
            edit.drop(TOKEN, token.name)
    return Result(message=f'{len(tokens)} token(s) of user "{user}" revoked.')


HANDLERS = [
    Handler(CreateToken, _create, admin, audited=True),
    Handler(ShowTokens, _show, _for_the_user),
    Handler(RevokeToken, _revoke, _for_the_holder),
    Handler(RevokeTokens, _revoke_all, _for_the_user, audited=True),
]
