"""Tell systemd how the service is doing, as sd_notify(3) describes. Elsewhere it does nothing."""

import os
import socket
import time

import anyio
import structlog

log = structlog.get_logger()

#: What closing connections and the state may take once a drain has ended, in microseconds.
_CLOSING = 30_000_000


def ready(status: str) -> None:
    _notify(READY=1, STATUS=" ".join(status.split())[:500])


def reloading() -> None:
    _notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000, STATUS="Reloading the config")


def stopping(drain_timeout: int) -> None:
    _notify(STOPPING=1, EXTEND_TIMEOUT_USEC=drain_timeout + _CLOSING, STATUS="Draining")


async def feed_watchdog() -> None:
    """Ping from the event loop, so that a loop that is stuck gets the service restarted."""
    period = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
    while ours and period.isdecimal() and int(period):
        _notify(WATCHDOG=1)
        await anyio.sleep(int(period) / 2_000_000)


def _notify(**fields: int | str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # the abstract namespace
        address = "\0" + address[1:]
    message = "\n".join(f"{key}={value}" for key, value in fields.items())
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto(message.encode(errors="replace"), address)
    except OSError as error:
        log.warning("systemd could not be notified", error=str(error))
