"""One log for Headrace and its libraries: readable on a terminal, JSON lines otherwise."""

import logging
from contextlib import suppress
from typing import TextIO

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from engine.cli.client.terminal import has_colour, visible


def configure_logging(stream: TextIO, level: str = "info", style: str | None = None) -> None:
    """`style` is "text" or "json". Without one, the stream decides."""
    threshold = logging.getLevelNamesMapping()[level.upper()]
    # Tracebacks become plain text here: structlog's other forms show local variables, and those
    # may hold secrets.
    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
    ]
    if style == "text" or (style is None and stream.isatty()):
        steps += [
            structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False),
            _make_visible,
            structlog.dev.ConsoleRenderer(
                colors=has_colour(stream),
                sort_keys=False,
                exception_formatter=structlog.dev.plain_traceback,
            ),
        ]
    else:
        steps += [
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer(default=str),
        ]
    writer = _Writer(stream)
    structlog.configure(
        processors=steps,
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=lambda *names: writer,
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *steps],
        )
    )
    # Below WARNING, httpx logs each URL with its token and aiosqlite each statement's values.
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.captureWarnings(True)


def _make_visible(logger: WrappedLogger, method: str, event: EventDict) -> EventDict:
    return {
        key: value if isinstance(value, int | float | list | dict | None) else visible(str(value))
        for key, value in event.items()
    }


class _Writer:
    """Drops a line that cannot be written, so that a full disk or a closed pipe fails no task."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def msg(self, line: str) -> None:
        with suppress(OSError, ValueError):
            self._stream.write(line + "\n")
            self._stream.flush()

    debug = info = warning = error = critical = exception = msg
