"""Open a connection, and find out whether a pooler shares the session behind it."""

import asyncio
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import asyncpg

from engine.model.errors import ConnectionLost
from engine.store.postgres.url import MALFORMED, Target, read_url

if TYPE_CHECKING:
    Driver = asyncpg.Connection[asyncpg.Record]
else:
    Driver = asyncpg.Connection

SERVER_ERRORS = OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError
_DRIVER_ERRORS = (*SERVER_ERRORS, RuntimeError)
_PID = "SELECT pg_catalog.pg_backend_pid()"
_PROBE_SECONDS = 10


async def connect(url: str, settings: Mapping[str, str] = {}, **options: Any) -> Driver:
    """`settings` are the session's from its start, and `options` are asyncpg's."""
    target = None
    try:
        target = await asyncio.to_thread(read_url, url)
        driver: Driver = await asyncpg.connect(
            target.dsn,
            ssl=target.tls,
            timeout=cast(float, target.timeout and target.timeout * target.hosts),
            server_settings={"application_name": target.application_name, **settings},
            loop=cast(Any, _Dialer(target) if target.addresses or target.hosts > 1 else None),
            **options,
        )
    except (*_DRIVER_ERRORS, ValueError) as error:
        raise ConnectionLost(_cause(error, target)) from None
    try:
        target.keepalives.apply(transport_of(driver).get_extra_info("socket"))
    except (OSError, OverflowError, TypeError) as error:
        driver.terminate()
        raise ConnectionLost(f"the keepalives in its URL cannot be set: {error}") from None
    return driver


def transport_of(driver: Driver) -> asyncio.Transport:
    return cast(asyncio.Transport, cast(Any, driver)._transport)


async def own_session(driver: Driver, url: str) -> int | None:
    """Return the server's process id, or None if a pooler shares it out between transactions.

    A pooler gives its clients a process id of its own making, but so does a proxy that shares
    nothing. Only a pooler gives two clients one process, or one client two.
    """
    try:
        pid: int = await driver.fetchval(_PID)
        if pid == driver.get_server_pid():
            return pid
        other = await connect(url, statement_cache_size=0)
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                seen = [await each.fetchval(_PID) for each in (driver, other, other, driver)]
        except TimeoutError:  # the pool has no session to spare
            return None
        finally:
            other.terminate()
    except _DRIVER_ERRORS as error:
        raise ConnectionLost(str(error)) from None
    return pid if pid == seen[0] == seen[3] != seen[1] == seen[2] else None


class _Dialer:
    """Stands in for the event loop, through which asyncpg opens its sockets.

    A host is dialled at its `hostaddr`, and one that is silent gives way to the next in time.
    """

    def __init__(self, target: Target) -> None:
        self._loop = asyncio.get_running_loop()
        self._target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(self, factory: Any, host: str, port: int, **tls: Any) -> Any:
        if tls:
            tls["server_hostname"] = host
        address = self._target.addresses.get(host, host)
        async with asyncio.timeout(self._target.timeout):
            return await self._loop.create_connection(factory, address, port, **tls)


def _cause(error: Exception, target: Target | None) -> str:
    said = str(error)
    if isinstance(error, TimeoutError) and not said and target:
        return f"no answer in {target.timeout} s"
    unverified = isinstance(error, ssl.SSLCertVerificationError) or "rejected SSL" in said
    if unverified and target and target.binds_channel:
        return (
            "in place of channel_binding=require, Headrace verifies the server's certificate, "
            f"which failed: {said}. Name its authority with sslrootcert, or take the parameter out."
        )
    # The driver's text for a host or a port that it cannot read may quote part of the password.
    return said if isinstance(error, _DRIVER_ERRORS) and "IPv6" not in said else MALFORMED
