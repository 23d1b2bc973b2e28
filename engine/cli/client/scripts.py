"""Read a script, and run it while showing its results and its progress."""

import io
import sys
from pathlib import Path

from engine.cli.client.api import Client, Reply, Script
from engine.cli.client.output import Printer
from engine.cli.client.progress import Progress
from engine.cli.client.terminal import YELLOW, say
from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import MAX_SCRIPT_BYTES
from engine.model.errors import HeadraceError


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

    try:
        with progress.showing():
            client.run(script, show, progress.update)
    except KeyboardInterrupt:
        say("Cancelled.", YELLOW)
        if "AWAIT" in script.text.upper():
            say("A run that has started goes on. To stop it: ALTER RUN 'id' CANCEL")
        raise
