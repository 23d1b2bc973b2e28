"""State in PostgreSQL, in a schema of its own."""

import asyncio
import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import asyncpg

from engine.model.errors import (
    ConnectionLost,
    HeadraceError,
    StateConflict,
    StateUnavailable,
    is_closed_socket,
)
from engine.model.time import MILLISECOND
from engine.store.base import SCHEMA, Row, Write
from engine.store.postgres.connecting import SERVER_ERRORS, Driver, connect, own_session

_READERS = 3
_SECONDS = 60
_POOLED = (
    "the state's URL leads to a connection pooler, behind which its locks, notifications and "
    "settings do not hold. Give the server's own address."
)


class PostgresBackend:
    dialect = "postgresql"
    now = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)"

    def __init__(self, url: str) -> None:
        #: Names this opening of the state, and so its connections.
        self.epoch = secrets.token_hex(8)
        self._url = url
        self._idle_ms = 10_000
        self._is_direct = False
        self._writer: Driver | None = None
        self._readers: list[Driver] = []
        self._reading = asyncio.Semaphore(_READERS)

    async def commit(self, writes: Sequence[Write]) -> None:
        with translated():
            if self._writer is None or self._writer.is_closed():
                self._writer = await self.connect()
            async with self._writer.transaction():
                for (sql, expect_row), alike in itertools.groupby(
                    writes, lambda w: (w.sql, w.expect_row)
                ):
                    rows = [self.storable(write.args) for write in alike]
                    if len(rows) > 1 and not expect_row:
                        await self._writer.executemany(_numbered(sql), rows)
                        continue
                    for args in rows:
                        status = await self._writer.execute(_numbered(sql), *args)
                        if expect_row and status.endswith(" 0"):
                            raise StateConflict(
                                "another node has changed the state meanwhile. Try again."
                            )

    async def read(self, sql: str, args: Sequence[Any]) -> Sequence[Row]:
        async with self._reading:
            with translated():
                self._readers = [idle for idle in self._readers if not idle.is_closed()]
                reader = self._readers.pop() if self._readers else await self.connect()
                try:
                    return list(map(dict, await reader.fetch(_numbered(sql), *self.storable(args))))
                finally:
                    self._readers.append(reader)

    async def close(self) -> None:
        for connection in filter(None, [self._writer, *self._readers]):
            connection.terminate()

    @staticmethod
    def name_of(epoch: str) -> str:
        return f"headrace state {epoch}"

    @staticmethod
    def storable(args: Sequence[Any]) -> list[Any]:
        """PostgreSQL's text cannot hold NUL, which an error message or a file's name might."""
        return [arg.replace("\0", "\ufffd") if isinstance(arg, str) else arg for arg in args]

    async def limit_idling(self, duration: int) -> None:
        """A process that freezes inside a commit must not hold its locks for longer than this."""
        self._idle_ms = max(duration // MILLISECOND, 1)
        await self.commit([Write(f"SET idle_in_transaction_session_timeout = {self._idle_ms}")])

    async def connect(self, *, no_timeouts: bool = False) -> Driver:
        settings = {
            "search_path": SCHEMA,
            "application_name": self.name_of(self.epoch),
            "idle_in_transaction_session_timeout": str(0 if no_timeouts else self._idle_ms),
            # Partial indexes and skewed statuses need a plan for the values at hand.
            "plan_cache_mode": "force_custom_plan",
        }
        try:
            if not self._is_direct:
                await self._refuse_pooler()
            driver = await connect(
                self._url, settings, command_timeout=None if no_timeouts else _SECONDS
            )
        except ConnectionLost as error:
            if "unsupported startup parameter" in error.message:
                raise StateUnavailable(_POOLED) from None
            raise StateUnavailable(
                f"the state database failed: {error.message.rstrip('.')}."
            ) from None
        if not self._is_direct:
            try:  # a pooler may be set to drop the settings that it does not know
                if await driver.fetchval("SHOW search_path") != SCHEMA:
                    raise StateUnavailable(_POOLED)
            except BaseException:
                driver.terminate()
                raise
        self._is_direct = True
        return driver

    async def _refuse_pooler(self) -> None:
        probe = await connect(self._url, statement_cache_size=0)
        try:
            if await own_session(probe, self._url) is None:
                raise StateUnavailable(_POOLED)
        finally:
            probe.terminate()


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"('[^']*'|--.*)|\?", lambda match: match[1] or f"${next(numbers)}", sql)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except asyncpg.IntegrityConstraintViolationError as error:
        raise StateConflict(str(error)) from None
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:  # no retry would help
        raise HeadraceError(f"the state cannot hold this: {error}") from None
    except SERVER_ERRORS as error:
        # On a lost connection the rollback fails too, and would hide why it was lost.
        cause = error.__context__ if isinstance(error, asyncpg.InterfaceError) else None
        said = str(cause if isinstance(cause, asyncpg.PostgresError) else error) or "no answer"
        raise StateUnavailable(f"the state database failed: {said}.") from None
    except RuntimeError as error:
        if not is_closed_socket(error):
            raise
        raise StateUnavailable("the state database failed: the connection was lost.") from None
