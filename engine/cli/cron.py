"""`headrace cron`: the instants at which the scheduler would fire an expression."""

from argparse import Namespace

from engine.cli.client.terminal import say
from engine.model.errors import HeadraceError
from engine.model.time import Clock, to_datetime, to_instant
from triggers.cron import Cron, find_zone
from triggers.errors import TriggerError


def run(args: Namespace) -> int:
    try:
        cron = Cron(args.expression, find_zone(args.tz))
    except TriggerError as error:
        raise HeadraceError(str(error)) from None
    instant = Clock().now()
    if args.after:
        instant = to_instant(args.after.replace(tzinfo=args.after.tzinfo or cron.zone))
    for printed in range(args.count):
        tick = cron.next_after(instant)
        if tick is None and not printed:
            raise HeadraceError(f'cron expression "{args.expression}" never fires again.')
        if tick is None:
            say("It does not fire after that.")
            break
        print(to_datetime(tick, cron.zone).isoformat())
        instant = tick
    return 0
