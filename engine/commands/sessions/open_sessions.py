"""The sessions that clients may come back to. Idle ones expire, and roll back."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import chain

from anyio.abc import TaskStatus

from engine.catalog.catalog import Change
from engine.commands.parts import Parts
from engine.commands.sessions.session import Session
from engine.model.errors import HeadraceError
from engine.model.objects import Principal
from engine.model.time import SECOND
from engine.model.users import ROLE, TOKEN, USER
from engine.runs.parts import Part

#: Past this, the session that has been idle longest is ended, if possible one with no connection.
MAX_SESSIONS = 10_000


class SessionExpired(HeadraceError):
    def __init__(self) -> None:
        super().__init__(
            "the session has expired, lost its connection or had its access revoked. Its "
            "settings and locks are gone, and any open transaction was rolled back. "
            "Start a new session."
        )


class OpenSessions(Part):
    """Holds the sessions by key between requests, and ends those that expire or are revoked."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.runner.env)
        self.parts = parts
        #: Each with the time of its last use, and in that order.
        self._sessions: dict[str, tuple[Session, int]] = {}
        self._with_connection: dict[str, None] = {}
        #: Sessions that have ended and are still rolling back. Each event is set when that is done.
        self._closing: dict[str, asyncio.Event] = {}
        self._wake = asyncio.Event()

    async def run(self, task_status: TaskStatus[None]) -> None:
        self.env.catalog.subscribe(self._changed)
        task_status.started()
        try:
            while True:
                self._wake.clear()
                for key in list(self._with_connection):
                    if key in self._with_connection and self._is_idle(key):
                        await self._check_idle(key)
                checks = [
                    self._next_check(key) for key in self._with_connection if self._is_idle(key)
                ]
                await self.env.clock.sleep_until(min(checks, default=None), self._wake)
        finally:
            for key in list(self._sessions):
                await self.end(key)

    def __getitem__(self, key: str) -> Session:
        return self._sessions[key][0]

    def __contains__(self, key: str) -> bool:
        return key in self._sessions

    def __len__(self) -> int:
        return len(self._sessions)

    def wake(self) -> None:
        """Say that a login has ended, so that its sessions roll back now."""
        self._wake.set()

    def open(self, user: Principal) -> str:
        key = secrets.token_urlsafe(18)
        self._sessions[key] = (
            Session(self.parts, user, keeps_connections=True),
            self.env.clock.now(),
        )
        return key

    def is_open(self, key: str) -> bool:
        return key in self._sessions and not self._expired(key)

    def check(self, key: str, user: Principal) -> None:
        if not self.is_open(key) or self[key].user != user:
            raise SessionExpired

    @asynccontextmanager
    async def use(self, key: str, user: Principal) -> AsyncIterator[Session]:
        """Lend a session, once any request that is still using it has ended."""
        self.check(key, user)
        session = self[key]
        try:
            async with session.lock:
                if key not in self._sessions:  # it was ended while this request waited
                    raise SessionExpired
                yield session
        finally:
            if self._sessions.pop(key, None):
                self._sessions[key] = session, self.env.clock.now()
                self._with_connection.pop(key, None)
                if session.holds_connection:
                    self._with_connection[key] = None
                    self._wake.set()
                await self.make_room()
            else:
                await session.close()

    async def end(self, key: str) -> None:
        """An idle session has rolled back when this returns, whoever began to end it."""
        self._with_connection.pop(key, None)
        session, _ = self._sessions.pop(key, (None, 0))
        if session and not session.lock.locked():
            self._closing[key] = asyncio.Event()
            try:
                await session.close()
            finally:
                self._closing.pop(key).set()
        elif closed := self._closing.get(key):
            await closed.wait()

    def _changed(self, change: Change) -> None:
        if any(kind in (USER.name, ROLE.name, TOKEN.name) for kind, _ in change.objects):
            self._wake.set()

    async def make_room(self) -> None:
        if len(self._sessions) > MAX_SESSIONS:
            without_connection = (key for key in self._sessions if key not in self._with_connection)
            keys = chain(without_connection, self._with_connection)
            await self.end(next(filter(self._is_idle, keys), ""))

    async def _check_idle(self, key: str) -> None:
        session = self[key]
        if session.transaction:
            session.transaction.note_lost_connection()
        if self._expired(key):
            await self.end(key)
        elif not session.holds_connection:
            del self._with_connection[key]

    def _next_check(self, key: str) -> int:
        """Poll an open transaction, as nothing reports a lost connection or an expired login."""
        if self[key].open_transaction:
            return min(self._expiry(key), self.env.clock.now() + SECOND)
        return self._expiry(key)

    def _is_idle(self, key: str) -> bool:
        return not self[key].lock.locked()

    def _expired(self, key: str) -> bool:
        if not self._is_idle(key):
            return False
        session = self[key]
        is_over = self._expiry(key) <= self.env.clock.now()
        return is_over or session.is_revoked or session.has_lost_state

    def _expiry(self, key: str) -> int:
        session, used = self._sessions[key]
        service = self.env.config.service
        limit = service.transaction_timeout if session.in_transaction else service.session_timeout
        return used + min(limit, service.session_timeout)
