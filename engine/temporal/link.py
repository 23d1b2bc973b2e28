"""The connection to the Temporal server, and its errors in our words."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import structlog
from temporalio.client import Client
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RetryConfig, RPCError, RPCStatusCode, TLSConfig

from engine.config.temporal import TemporalSettings
from engine.model.errors import ConnectionLost, HeadraceError

CONNECT_SECONDS = 5
RETRY_SECONDS = 0.5

_REFUSALS = {
    RPCStatusCode.UNAUTHENTICATED: " Check api_key under [temporal].",
    RPCStatusCode.PERMISSION_DENIED: " Check api_key and namespace under [temporal].",
    RPCStatusCode.UNIMPLEMENTED: (
        " Headrace needs standalone activities: Temporal 1.31 or later, with "
        "activity.enableStandalone set in its dynamic config."
    ),
    RPCStatusCode.INVALID_ARGUMENT: "",
}
# The SDK's core prints a chain of Rust errors, of which the last says what went wrong.
_INNERMOST = re.compile(r'.*(?:message: "([^"]+)"|error: ([A-Z].*?)[ })]*$)')
_T = TypeVar("_T")

log = structlog.get_logger()


class Unreachable(ConnectionLost):
    """Temporal is away, and may come back."""


class Forgotten(ConnectionLost):
    """Temporal knows no such activity."""


class Link:
    """A client that connects on demand, so a service starts while Temporal is down."""

    def __init__(self, settings: TemporalSettings) -> None:
        self.settings = settings
        self.heartbeat = timedelta(microseconds=settings.heartbeat_timeout)
        self._tls = _tls(settings)
        self._client: Client | None = None
        self._connecting: asyncio.Future[Client] | None = None
        self._is_down = False

    async def client(self) -> Client:
        if self._client is None:
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.ensure_future(self._connect())
                self._connecting.add_done_callback(ignore_error)
            return await asyncio.shield(self._connecting)
        return self._client

    async def once(self, request: Callable[[Client], Awaitable[_T]]) -> _T:
        client = await self.client()
        try:
            answer = await request(client)
        except RPCError as error:
            raise self.translate(error) from None
        except asyncio.CancelledError as error:
            # The SDK says this, too, when a server that is stopping cuts a long poll short.
            if isinstance(error.__cause__, RPCError):
                raise self.translate(error.__cause__) from None
            raise
        if self._is_down:
            self._is_down = False
            log.info("Temporal is back", address=self.settings.address)
        return answer

    async def patiently(self, request: Callable[[Client], Awaitable[_T]]) -> _T:
        """Ask for as long as the server is away."""
        while True:
            try:
                return await self.once(request)
            except Unreachable as error:
                if not self._is_down:
                    self._is_down = True
                    log.warning("waiting for Temporal", error=error.message)
            await asyncio.sleep(RETRY_SECONDS)

    async def until_up(self) -> None:
        """Wait out an outage that is already known of."""
        if self._is_down or self._client is None:
            await self.patiently(verify)

    def translate(self, error: RPCError) -> ConnectionLost:
        where, said = f"Temporal at {self.settings.address}", self._plain(error.message)
        if _is_forgotten(error):
            return Forgotten(f"{where} has lost the request.")
        if error.status is RPCStatusCode.NOT_FOUND:
            return ConnectionLost(f'{where} has no namespace "{self.settings.namespace}".')
        if error.status in _REFUSALS:
            return ConnectionLost(f"{where} refused: {said}.{_REFUSALS[error.status]}")
        return Unreachable(f"{where} cannot be reached: {said}.")

    async def _connect(self) -> Client:
        settings = self.settings
        try:
            self._client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=settings.api_key,
                tls=self._tls,
                runtime=_runtime(),
                connect_timeout=timedelta(seconds=CONNECT_SECONDS),
                retry_config=RetryConfig(max_elapsed_time_millis=1_000, max_retries=3),
                grpc_compression=GrpcCompression.NONE,  # what is large is compressed already
            )
        except (RuntimeError, ValueError) as error:
            innermost = _INNERMOST.search(str(error))
            said = self._plain(innermost[1] or innermost[2] if innermost else str(error))
            raise Unreachable(
                f"Temporal at {settings.address} cannot be reached: {said}."
            ) from None
        return self._client

    def _plain(self, text: str) -> str:
        key = self.settings.api_key
        return " ".join((text.replace(key, "***") if key else text).split())[:500].rstrip(".")


def ignore_error(done: asyncio.Future[Any]) -> None:
    """For a future whose waiter may have left, so that asyncio does not log its error."""
    if not done.cancelled():
        done.exception()


async def verify(client: Client) -> None:
    """Ask about an activity, which takes the key, the namespace and a server that is new enough."""
    try:
        await client.get_activity_handle("headrace:none").describe()
    except RPCError as error:
        if not _is_forgotten(error):
            raise


def _is_forgotten(error: RPCError) -> bool:
    return error.status is RPCStatusCode.NOT_FOUND and "amespace" not in error.message


def _tls(settings: TemporalSettings) -> TLSConfig | bool:
    return settings.tls and TLSConfig(
        server_root_ca_cert=_pem(settings.tls_ca),
        domain=settings.tls_server_name,
        client_cert=_pem(settings.tls_cert),
        client_private_key=_pem(settings.tls_key),
    )


def _pem(path: Path | None) -> bytes | None:
    try:
        data = path.read_bytes() if path else None
    except OSError as error:
        raise HeadraceError(f"[temporal]: cannot read {path}: {error.strerror}.") from None
    if data is not None and b"-----BEGIN" not in data:
        raise HeadraceError(f"[temporal]: {path} is not a PEM file.")
    return data


@cache
def _runtime() -> Runtime:
    """The SDK's core would otherwise write to the terminal in a format of its own."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
    config = LoggingConfig(filter="ERROR", forwarding=forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=config))
