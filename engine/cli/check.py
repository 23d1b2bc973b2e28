"""`headrace check`: validate the config and try everything that it names."""

import sys
from argparse import Namespace
from collections import Counter

import uvloop

from engine.cli.client.terminal import GREEN, RED, YELLOW, paint, say, visible
from engine.cli.logs import configure_logging
from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.words import counted

_STYLES = {"ok": GREEN, "warning": YELLOW, "error": RED}


def run(args: Namespace) -> int:
    configure_logging(sys.stderr, "error", "text")
    config = load_config(args.config)
    levels: Counter[str] = Counter()

    def show(level: str, subject: str, message: str) -> None:
        levels[level] += 1
        label = paint(f"{level:<7}", _STYLES[level], sys.stdout)
        print(label, visible(f"{subject}: {message}"), flush=True)

    async def try_each() -> None:
        async for finding in check(config):
            show(finding.level, finding.subject, finding.message)

    show("ok", str(args.config), "valid")
    uvloop.run(try_each())
    say(f"{counted(levels['error'], 'error')}, {counted(levels['warning'], 'warning')}.")
    return 1 if levels["error"] else 0
