"""Read a script, run it while showing its progress, and offer to resume a run that failed."""

import io
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from rich.cells import set_cell_size

from engine.cli.client.api import Client, Reply, Script
from engine.cli.client.output import Printer
from engine.cli.client.terminal import DIM, YELLOW, complain, is_terminal, paint, say, visible
from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import MAX_SCRIPT_BYTES, split
from engine.model.errors import HeadraceError
from engine.model.words import counted

_QUIET_SECONDS = 0.5
#: Off a terminal each report is a line in somebody's log, so they come further apart.
_LOGGED_SECONDS = 2
#: Ticks that were skipped meanwhile are listed as runs too, and may hide the one that failed.
_RUNS_SEARCHED = 100


def read_script(name: str) -> Script:
    """Read a file, or standard input if `name` is a dash."""
    if name == "-":
        return decode_script(sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1), "<stdin>")
    try:
        with Path(name).open("rb") as file:
            return decode_script(file.read(MAX_SCRIPT_BYTES + 1), name)
    except OSError as error:
        raise HeadraceError(f"{name}: {error.strerror}.") from None


def decode_script(content: bytes, source: str) -> Script:
    if len(content) > MAX_SCRIPT_BYTES:
        raise HeadraceError(
            f"{source}: a script may be at most {MAX_SCRIPT_BYTES >> 20} MiB. "
            "Split it, or load its data with COPY INTO."
        )
    try:
        return Script(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read(), source)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        where = Source(before, source).locate(len(before))
        raise HeadraceError("this is not UTF-8 text. Save the script as UTF-8.", where) from None


def run_script(client: Client, script: Script, printer: Printer) -> None:
    progress = Progress()

    def show(reply: Reply) -> None:
        with progress.between_statements():
            printer.show(reply)

    receiver = _RowPrinter(printer, progress) if printer.form == "csv" else None
    try:
        with _reporting_partial_output(printer), progress.showing():
            client.run(script, show, progress.update, receiver)
    except KeyboardInterrupt:
        say("Cancelled.", YELLOW)
        if "AWAIT" in script.text.upper():
            say("A run that has started goes on. To stop it: ALTER RUN 'id' CANCEL")
        raise


@contextmanager
def _reporting_partial_output(printer: Printer) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if printer.abandon() and not isinstance(error, BrokenPipeError):
            complain("The output is incomplete: it breaks off before the end of the result.")
        raise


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

    @contextmanager
    def writing_rows(self, count: int) -> Iterator[None]:
        """Rows that go to the screen take the line's place. Others are counted in it."""
        if sys.stdout.isatty():
            with self.between_statements():
                yield
        else:
            yield
            if self._live:
                self._text = counted(count, "row")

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


@dataclass(frozen=True, slots=True)
class _RowPrinter:
    printer: Printer
    progress: Progress

    def begin(self, columns: list[str]) -> None:
        with self.progress.writing_rows(0):
            self.printer.begin(columns)

    def add(self, rows: list[list[Any]]) -> None:
        with self.progress.writing_rows(self.printer.rows_written + len(rows)):
            self.printer.add(rows)


def offer_resume(client: Client, script: Script) -> Script:
    """Return the script to run. Only a lone `EXECUTE TASK t [AWAIT]` is ever changed."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return script
    try:
        found = _executed_task(script.text)
        if found is None:
            return script
        task, end = found
        runs = client.rows(f"SHOW RUNS FOR {task} LIMIT {_RUNS_SEARCHED}")
    except HeadraceError:
        return script  # running it will say what is wrong
    last = next((run for run in runs if run["status"] != "SKIPPED"), None)
    if last is None or last["status"] not in ("FAILED", "CANCELLED"):
        return script
    say(f"The last run of {last['flow']} ({last['run_id']}) ended {last['status']}.", YELLOW)
    if not _agrees("Resume it where it stopped (RETRY LAST)? No starts afresh. [y/N] "):
        return script
    return script._replace(text=f"{script.text[:end]} RETRY LAST{script.text[end:]}")


def _executed_task(text: str) -> tuple[str, int] | None:
    """Return the task's name as it was typed, and the offset where it ends."""
    statements = list(islice(split(Source(text)), 2))
    if len(statements) != 1 or [token.word for token in statements[0][:2]] != ["EXECUTE", "TASK"]:
        return None
    name = statements[0][2:]
    if len(name) > 1 and name[-1].word == "AWAIT" and name[-2].word != ".":
        name.pop()
    if len(name) % 2 == 0 or any(dot.word != "." for dot in name[1::2]):
        return None
    return text[name[0].start : name[-1].end], name[-1].end


def _agrees(question: str) -> bool:
    while True:
        print(question, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:  # Ctrl-D runs nothing, as Ctrl-C does
            raise KeyboardInterrupt
        if (answer := line.strip().lower()) in ("y", "yes", "n", "no", ""):
            return answer.startswith("y")
