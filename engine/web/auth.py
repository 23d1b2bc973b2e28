"""Authenticate a user by a token or by a password."""

import hmac

from starlette.requests import HTTPConnection

from engine.catalog.passwords import is_password
from engine.model.names import Name
from engine.model.objects import ADMIN, Principal
from engine.model.users import TOKEN, USER, digest, id_of
from engine.runs.environment import Environment


class Authenticator:
    """Checks against the catalog as it is now, so what is revoked stops working at once."""

    def __init__(self, env: Environment, admin_token: str) -> None:
        self._env = env
        self.admin_digest = digest(admin_token)

    def holder_of(self, token: str) -> Principal | None:
        given = digest(token)
        if hmac.compare_digest(given, self.admin_digest):
            return ADMIN
        entry = self._env.catalog.of(TOKEN).get(id_of(token) or "")
        if entry is None or not hmac.compare_digest(given, entry.definition.digest):
            return None
        if entry.definition.has_expired(self._env.clock.now()):
            return None
        return Principal(self._env.catalog.of(USER)[entry.definition.user].name.name)

    async def check_password(self, name: str, password: str) -> Principal | None:
        """A wrong name, a wrong password and a user who has none all look the same."""
        user = self._env.catalog.get(USER, Name(name.strip()))
        principal = Principal(user.name.name) if user else None
        before = principal and password_stamp(principal, self._env)
        matches = await is_password(password, user.definition.password_hash if user else None)
        # The password may have been changed while it was being checked.
        is_same = principal and password_stamp(principal, self._env) == before
        return principal if matches and is_same else None


def password_stamp(principal: Principal, env: Environment) -> str | None:
    """Return a digest that changes when the user's password does, or None for no such user."""
    user = env.catalog.get(USER, Name(principal.name))
    return digest(f"{user.created_at} {user.definition.password_hash}") if user else None


def bearer_token(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None
