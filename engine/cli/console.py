"""`headrace console`: print a link that logs a browser in."""

from argparse import Namespace
from functools import partial

from engine.cli.client.api import Client, find_service
from engine.cli.client.terminal import say, visible


def run(args: Namespace) -> int:
    link = Client(partial(find_service, args.config, args.url)).login_link()
    say("Open this link. It logs one browser in, and works for an hour:")
    print(visible(link))
    return 0
