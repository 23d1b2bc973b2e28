"""Run the service or a worker, turn signals into reloads and drains, and keep systemd informed."""

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
import structlog
from anyio.abc import TaskGroup

from engine.cli.process import systemd
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from engine.service import Service, open_service
from engine.temporal.wiring import require_sdk

log = structlog.get_logger()


class Signals:
    """What the operator has asked for. SIGINT counts as SIGTERM."""

    def __init__(self) -> None:
        self.reload = asyncio.Event()
        self.stop = asyncio.Event()
        #: Cancelled by a second request to stop, or by the first while there is nothing to drain.
        self.abandon = anyio.CancelScope()
        self.drains = False

    def ask_to_stop(self) -> None:
        if self.stop.is_set() or not self.drains:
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
            group.start_soon(reload_on_request, service, signals)
            await _await_stop(signals, group, f"Serving at {service.url}", url=service.url)
            systemd.stopping(service.config.service.drain_timeout)
            await service.drain()
            group.cancel_scope.cancel()
    log.info("stopped", forced=signals.abandon.cancel_called)


async def work(path: Path) -> None:
    config = load_config(path)
    require_sdk()

    from engine.temporal.worker import open_worker

    with handling_signals() as signals:
        async with open_worker(config) as worker, anyio.create_task_group() as group:
            group.start_soon(_refuse_reloads, signals)
            status = f"Polling {', '.join(worker.queues)}"
            await _await_stop(signals, group, status, worker=worker.name, queues=worker.queues)
            systemd.stopping(config.service.drain_timeout)
            await worker.drain()
            group.cancel_scope.cancel()
    log.info("stopped", forced=signals.abandon.cancel_called)
    if signals.abandon.cancel_called and signals.drains:
        # Closing the loop would wait for running statements. Temporal retries their attempts,
        # and receipts keep those from committing twice.
        os._exit(0)


async def _await_stop(signals: Signals, group: TaskGroup, status: str, **facts: object) -> None:
    signals.drains = True
    systemd.ready(status)
    log.info("ready", **facts, pid=os.getpid())
    group.start_soon(systemd.feed_watchdog)
    await signals.stop.wait()
    log.info("draining", hint="a second signal stops at once")


async def _refuse_reloads(signals: Signals) -> None:
    while await signals.reload.wait():
        signals.reload.clear()
        log.warning("a worker reads its config only as it starts. Restart it.")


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
