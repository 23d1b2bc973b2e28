"""Browsers that are logged in, and links that log one in. The state holds only their hashes."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from engine.commands.sessions.open_sessions import OpenSessions
from engine.model.errors import StateConflict
from engine.model.objects import ADMIN, Principal
from engine.model.time import DAY, HOUR
from engine.model.users import TOKEN, digest
from engine.runs.environment import Environment
from engine.store.base import Row
from engine.store.queries.logins import add_login, end_login, find_login, login_digests
from engine.web.auth import Authenticator, password_stamp
from engine.web.console.auth.throttle import Throttle

LOGIN_LIFETIME = 7 * DAY
LINK_LIFETIME = HOUR

_MOST_UNREAD = 1_000


class Login(NamedTuple):
    user: Principal
    #: False once it has ended or run out, its user's password has changed, or its token has gone.
    is_valid: Callable[[], bool]


async def login_link(env: Environment, user: Principal = ADMIN, token: str | None = None) -> str:
    """Return an address that logs one browser in. It ends with the password, or its token."""
    secret = await _issue(env, "link", user, token and digest(token), LINK_LIFETIME)
    return f"{env.config.service.public_url or env.url}/login?link={secret}"


def csrf_token(secret: str) -> str:
    """It is derived from the cookie, so only a page served to the cookie's holder has it."""
    return digest(f"csrf {secret}")


class Logins:
    """Issues, finds and ends the console's logins, which all nodes share through the state."""

    def __init__(self, sessions: OpenSessions, admin_token: str) -> None:
        env = sessions.env
        #: Cookies ignore ports, so each service on a host needs a name of its own.
        self.cookie = f"headrace_login_{env.store.id}"
        self.throttle = Throttle()
        self.authenticator = Authenticator(env, admin_token)
        self._env = env

        self._unread: dict[str, Sequence[str]] = {}
        self._sessions = sessions
        #: Set when a login is ended. Each is kept while a request or a session uses its login.
        self._ended_flags: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        env.node.follow("logins", self._ended)

    async def start(self, user: Principal, token_digest: str | None = None) -> str:
        """Return the secret for a browser's cookie."""
        return await _issue(self._env, "cookie", user, token_digest, LOGIN_LIFETIME)

    async def redeem(self, link: str) -> str | None:
        """Trade a link's secret for a cookie's. Of two browsers that race, one gets it."""
        row = await find_login(self._env.store, "link", digest(link))
        if row is None or not await self.end(link) or not self._is_valid(row):
            return None
        return await self.start(Principal(row["user_name"]), row["token_digest"])

    async def find(self, secret: str) -> Login | None:
        """Return the login that a cookie stands for."""
        # The flag is made before the read, so that a logout during the read is not missed.
        ended = self._ended_flags.setdefault(digest(secret), asyncio.Event())
        row = await find_login(self._env.store, "cookie", digest(secret))
        if row is None:
            return None
        login = Login(
            Principal(row["user_name"]), lambda: not ended.is_set() and self._is_valid(row)
        )
        return login if login.is_valid() else None

    async def end(self, secret: str) -> bool:
        try:
            await self._env.store.write(end_login(digest(secret)))
        except StateConflict:
            return False
        await self._ended({digest(secret)})
        return True

    def flash(self, csrf: str, messages: Sequence[str]) -> None:
        """Keep messages for the next page that a login opens."""
        if csrf and messages:
            self._unread[csrf] = messages
            if len(self._unread) > _MOST_UNREAD:
                del self._unread[next(iter(self._unread))]

    def take_messages(self, csrf: str) -> Sequence[str]:
        return self._unread.pop(csrf, ())

    async def _ended(self, digests: set[str] | None) -> None:
        """Mark these logins as ended. With None, ask the state which ones are gone."""
        if digests is None:
            watched = set(self._ended_flags)
            digests = watched and watched - await login_digests(self._env.store)
        for ended in filter(None, map(self._ended_flags.get, digests)):
            ended.set()
            self._sessions.wake()

    def _is_valid(self, row: Row) -> bool:
        return bool(
            row["expires_at"] > self._env.clock.now()
            and row["stamp"] == password_stamp(Principal(row["user_name"]), self._env)
            and self._token_is_valid(row["token_digest"])
        )

    def _token_is_valid(self, token_digest: str | None) -> bool:
        if token_digest in (None, self.authenticator.admin_digest):
            return True
        tokens = (entry.definition for entry in self._env.catalog.of(TOKEN).values())
        now = self._env.clock.now()
        return any(each.digest == token_digest and not each.has_expired(now) for each in tokens)


async def _issue(
    env: Environment, kind: str, user: Principal, token: str | None, lifetime: int
) -> str:
    secret, stamp, now = secrets.token_urlsafe(24), password_stamp(user, env) or "", env.clock.now()
    await env.store.write(*add_login(digest(secret), kind, user.name, stamp, token, now, lifetime))
    return secret
