"""The `headrace` command. Each subcommand is a module whose `run(args)` returns the exit status.

Only the chosen one is imported, so that `headrace sql` does not pay for the service's libraries.
"""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from engine.cli.arguments import build_parser
from engine.cli.client.terminal import complain
from engine.model.errors import HeadraceError, leaves

_INTERRUPTED = 130  # what a shell reports for a command that Ctrl-C ended


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # some supervisors close it
    args = build_parser().parse_args(argv)
    status = 1
    try:
        outcome: int = import_module(f"engine.cli.{args.command}").run(args)
        sys.stdout.flush()
        status = outcome
    except* KeyboardInterrupt:
        status = _INTERRUPTED
    except* BrokenPipeError:  # the reader has all that it wants, as `head` does
        _drop_output()
    except* HeadraceError as group:
        for error in leaves(group):
            complain(str(error))
    except* OSError as group:
        for error in leaves(group):
            complain(_describe(error))
        _drop_output()
    return status


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"headrace: {error}"


def _drop_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes stdout at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
