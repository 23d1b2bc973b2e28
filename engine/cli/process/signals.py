"""Turn signals into reloads and drains, and keep systemd informed."""

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
import structlog

from engine.cli.process import systemd
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from engine.service import Service, open_service

log = structlog.get_logger()


class Signals:
    """What the operator has asked for. SIGINT counts as SIGTERM."""

    def __init__(self) -> None:
        self.reload = asyncio.Event()
        self.stop = asyncio.Event()
        #: Cancelled by a second request to stop, or by the first while `retry_until_stored` is off.
        self.abandon = anyio.CancelScope()
        self.retry_until_stored = False

    def ask_to_stop(self) -> None:
        if self.stop.is_set() or not self.retry_until_stored:
            self.abandon.cancel()
        self.stop.set()


@contextmanager
def handling_signals() -> Iterator[Signals]:
    """The handlers stay until the loop closes, so that a late signal cannot cut the exit short."""
    signals = Signals()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, signals.reload.set)
    loop.add_signal_handler(signal.SIGTERM, signals.ask_to_stop)
    loop.add_signal_handler(signal.SIGINT, signals.ask_to_stop)
    with signals.abandon:
        yield signals


async def serve(path: Path) -> None:
    with handling_signals() as signals:
        async with open_service(load_config(path)) as service, anyio.create_task_group() as group:
            signals.retry_until_stored = True
            systemd.ready(f"Serving at {service.url}")
            log.info("ready", url=service.url, pid=os.getpid())
            group.start_soon(systemd.feed_watchdog)
            group.start_soon(reload_on_request, service, signals)
            await signals.stop.wait()
            systemd.stopping(service.config.service.drain_timeout)
            log.info("draining", hint="a second signal stops at once")
            await service.drain()
            group.cancel_scope.cancel()
    log.info("stopped", forced=signals.abandon.cancel_called)


async def reload_on_request(service: Service, signals: Signals) -> None:
    while await signals.reload.wait() and not signals.stop.is_set():
        signals.reload.clear()
        systemd.reloading()
        status = f"Serving at {service.url}"
        try:
            await service.reload()
        except HeadraceError as error:
            log.error("reload refused; the old config keeps running", error=str(error))
            status += f" with the old config. The reload was refused: {error}"
        else:
            log.info("reloaded")
        if not signals.stop.is_set():
            systemd.ready(status)
