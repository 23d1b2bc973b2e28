"""`headrace sql`: run scripts, or open the shell."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial

from engine.cli.client.api import Client, find_service
from engine.cli.client.output import Printer
from engine.cli.client.scripts import decode_script, offer_resume, read_script, run_script
from engine.cli.client.terminal import YELLOW, say


def run(args: Namespace) -> int:
    locate = partial(find_service, args.config, args.url)
    printer = Printer(args.format, raw=args.raw)
    if args.execute:
        scripts = [decode_script(os.fsencode(text), "<sql>") for text in args.execute]
    elif args.file or not sys.stdin.isatty():
        scripts = [read_script(name) for name in args.file or ["-"]]
    else:
        from engine.cli.shell.repl import Shell

        with closing(Client(locate, keep_session=True)) as client:
            Shell(client, printer).run()
        return 0
    with closing(Client(locate, keep_session=len(scripts) > 1)) as client:
        for script in scripts:
            if not script.text.strip():
                say(f"{script.source} is empty.", YELLOW)
            run_script(client, offer_resume(client, script) if args.execute else script, printer)
    return 0
