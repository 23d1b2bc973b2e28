"""What each of a worker's activities does besides its work."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from engine.model.errors import HeadraceError

#: The first heartbeats come sooner, so that a statement cancelled early stops early.
FIRST_BEAT_SECONDS = 1.0

log = structlog.get_logger()


@contextmanager
def heartbeating() -> Iterator[None]:
    """Send heartbeats, which also fetch cancellations, and hide internal errors from Temporal.

    Temporal Cloud bills each, so the gap doubles up to a third of the timeout.
    A process that was frozen for the whole timeout has lost the activity, and gives it up.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    limit = activity.info().heartbeat_timeout
    timeout = limit.total_seconds() if limit else 60
    period = min(FIRST_BEAT_SECONDS, timeout / 3)

    timer: asyncio.TimerHandle

    def beat(last: float) -> None:
        nonlocal timer, period
        if task and loop.time() - last > timeout:
            task.cancel()
        activity.heartbeat()
        period = min(2 * period, timeout / 3)
        timer = loop.call_later(period, beat, loop.time())

    timer = loop.call_later(period, beat, loop.time())
    try:
        yield
    except (HeadraceError, ApplicationError):
        raise
    except Exception as error:  # its text and its traceback stay out of the history
        log.exception("internal error", activity=activity.info().activity_id)
        said = f"internal error: {type(error).__name__}. The worker's log has more"
        raise ApplicationError(said, non_retryable=True) from None
    finally:
        timer.cancel()
