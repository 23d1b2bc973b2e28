"""`headrace mirror`: print the statements that mirror a warehouse's tables in another."""

import sys
from argparse import Namespace
from functools import partial

from engine.cli.client.api import Client, find_service
from engine.cli.client.terminal import YELLOW, say, visible


def run(args: Namespace) -> int:
    wanted = {
        "from": args.source,
        "to": args.target,
        "schema": args.schema,
        "tables": args.tables or [],
        "read_only": args.read_only,
    }
    client = Client(partial(find_service, args.config, args.url))
    script = client.post("/api/v1/mirror-scripts", wanted)
    print(visible(script["sql"]) if sys.stdout.isatty() else script["sql"], end="", flush=True)
    for warning in script["warnings"]:
        say(f"Warning: {warning}", YELLOW)
    return 0
