"""`headrace worker`: run the attempts that Temporal hands over, until told to stop."""

import signal
import sys
from argparse import Namespace


def run(args: Namespace) -> int:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    import uvloop

    from engine.cli.lifecycle import work
    from engine.cli.logs import configure_logging

    configure_logging(sys.stderr, args.log_level, args.log_format)
    uvloop.run(work(args.config))
    return 0
