"""`headrace serve`: run the service until it is told to stop."""

import gc
import signal
import sys
from argparse import Namespace


def run(args: Namespace) -> int:
    # By default SIGHUP ends a process, and one may arrive while the service is being imported.
    # The config is read after that, so the edit that the signal announced is not missed.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # With the default thresholds, the collector scans thousands of waiting runs over and over.
    gc.set_threshold(50_000, 10, 2)

    import uvloop

    from engine.cli.lifecycle import serve
    from engine.cli.logs import configure_logging

    gc.freeze()  # what was imported stays for good, so no collection need go through it
    configure_logging(sys.stderr, args.log_level, args.log_format)
    uvloop.run(serve(args.config))
    return 0
