"""Show on stderr that a long statement is still at work."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.cells import set_cell_size

from engine.cli.client.terminal import DIM, is_terminal, paint, say, visible

_QUIET_SECONDS = 0.5
#: Off a terminal each report is a line in somebody's log, so they come further apart.
_LOGGED_SECONDS = 2


class Progress:
    """On a terminal, one line with the time so far and the service's latest report."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live = is_terminal(sys.stderr)
        self._since = time.monotonic()
        self._text = ""
        self._drawn = False

    def update(self, text: str) -> None:
        if self._live:
            self._text = " ".join(visible(text).split())
        elif text != self._text and time.monotonic() - self._since >= _LOGGED_SECONDS:
            self._text, self._since = text, time.monotonic()
            say(text)

    @contextmanager
    def showing(self) -> Iterator[None]:
        done = threading.Event()
        painter = threading.Thread(target=self._draw_until, args=[done], daemon=True)
        painter.start()
        try:
            yield
        finally:
            done.set()
            painter.join()
            self._erase()

    @contextmanager
    def between_statements(self) -> Iterator[None]:
        """Leave the screen to the block, then time the next statement."""
        with self._lock:
            self._erase()
            yield
            self._text, self._since = "", time.monotonic()

    def _draw_until(self, done: threading.Event) -> None:
        while self._live and not done.wait(0.1):
            with self._lock:
                seconds = time.monotonic() - self._since
                if seconds >= _QUIET_SECONDS:
                    width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 3
                    line = f"{seconds:.1f} s  {self._text or 'Running. Ctrl-C cancels.'}"
                    self._redraw(paint(set_cell_size(line, width).rstrip(), DIM, sys.stderr))

    def _erase(self) -> None:
        if self._drawn:
            self._redraw("")

    def _redraw(self, line: str) -> None:
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        self._drawn = bool(line)
