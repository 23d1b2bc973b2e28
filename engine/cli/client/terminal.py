"""Show other people's text on a terminal without letting it control the terminal."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import TextIO

#: Control characters other than tab and newline, marks that reorder a line, and lone surrogates.
UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"


def visible(text: str) -> str:
    r"""Spell out each character that a terminal would obey: ESC becomes \x1b."""
    if text.isprintable():
        return text
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def is_terminal(stream: TextIO) -> bool:
    """Say whether `stream` is a screen that can colour and redraw a line."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def paint(text: str, style: str | None, stream: TextIO) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style and has_colour(stream) else text


def say(text: str, style: str | None = None) -> None:
    """Write a message. Messages go to stderr, so that stdout holds results alone."""
    print(paint(visible(text), style, sys.stderr), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    say(text, RED)


def command_line(command: str, config: Path) -> str:
    """Spell another `headrace` command so that it can be pasted, even if it is not on PATH."""
    program = sys.argv[0]
    if shutil.which("headrace") == program or Path(program).name != "headrace":
        program = "headrace"
    elif Path(program).parent.parent.is_relative_to(Path.cwd()):
        program = os.path.relpath(program)
    flags = [] if config == Path("config.toml") else ["-c", str(config)]
    return shlex.join([program, command, *flags])
