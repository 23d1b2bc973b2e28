"""`headrace worker`: run the attempts that Temporal hands over, until told to stop."""

import os
import signal
import sys
from argparse import Namespace
from pathlib import Path


def run(args: Namespace) -> int:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    import uvloop

    from engine.cli.process.logs import configure_logging

    configure_logging(sys.stderr, args.log_level, args.log_format)
    uvloop.run(_work(args.config))
    return 0


async def _work(path: Path) -> None:
    import anyio
    import structlog

    from engine.cli.process import systemd
    from engine.cli.process.signals import handling_signals
    from engine.config.load import load_config
    from engine.temporal.wiring import require_sdk

    config = load_config(path)
    require_sdk()

    from engine.temporal.worker import open_worker

    log = structlog.get_logger()

    async def refuse_reloads() -> None:
        while await signals.reload.wait():
            signals.reload.clear()
            log.warning("a worker reads its config only as it starts. Restart it.")

    with handling_signals() as signals:
        async with open_worker(config) as worker, anyio.create_task_group() as group:
            signals.retry_until_stored = True
            systemd.ready(f"Polling {', '.join(worker.queues)}")
            log.info("ready", worker=worker.name, queues=worker.queues, pid=os.getpid())
            group.start_soon(systemd.feed_watchdog)
            group.start_soon(refuse_reloads)
            await signals.stop.wait()
            systemd.stopping(config.service.drain_timeout)
            log.info("draining", hint="a second signal stops at once")
            await worker.drain()
            group.cancel_scope.cancel()
    log.info("stopped", forced=signals.abandon.cancel_called)
    if signals.abandon.cancel_called and signals.retry_until_stored:
        # Closing the loop would wait for the statements. Temporal and receipts see to those.
        os._exit(0)
