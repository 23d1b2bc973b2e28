"""RESEND NOTIFICATION and RESEND NOTIFICATIONS FOR SINK."""

from collections.abc import Sequence
from dataclasses import replace

from engine.catalog.access import usage
from engine.commands.handler import Handler, anyone
from engine.commands.runs.history import monitored_flows, unknown
from engine.commands.sessions.session import Session
from engine.commands.system.notifications import uses_sink
from engine.language.statements.notifications import ResendForSink, ResendNotification
from engine.model.errors import HeadraceError, StateConflict
from engine.model.notifications import SINK_TEST, Delivery, Notification
from engine.model.results import Result
from engine.model.words import counted
from engine.notify.resending import queue_again, recipients_now
from engine.notify.sender import SinkSender
from engine.store.queries import outbox, reports

MAX_RESENT = 1_000

_COLUMNS = ("id", "sink", "recipient", "type", "name", "status")


async def _resend_one(statement: ResendNotification, session: Session) -> Result:
    row = await reports.notification(session.env.store, monitored_flows(session), statement.id)
    if row is None:
        raise unknown(f"notification {statement.id}", session, "SHOW NOTIFICATIONS")

    session.access.require(usage("sink", row.sink))
    if row.status is not Delivery.FAILED:
        raise HeadraceError(
            f"notification {row.id} is {row.status}, and only one that FAILED can be sent again."
        )
    if row.alert.type == SINK_TEST:
        raise HeadraceError(f"notification {row.id} is a test. Use TEST SINK for another.")
    sender = _sender(row.sink, session)
    if not (recipients := await recipients_now(session.env, sender.sink, row)):
        raise HeadraceError(
            f"notification {row.id} has nobody to go to: its recipient has no address, or is no "
            f"longer named. {row.hint or ''}".strip()
        )
    return await _queue([(row, recipients)], sender, session)


async def _resend_all(statement: ResendForSink, session: Session) -> Result:
    sender, unaddressed, notices = _sender(statement.name, session), 0, []
    chosen: list[tuple[Notification, list[str]]] = []
    taken: set[tuple[int, str, str]] = set()
    async for row in reports.failed_alerts(session.env.store, monitored_flows(session), sender.key):
        if len(chosen) == MAX_RESENT:
            notices.append(f"At most {MAX_RESENT:,} are queued at once. Run it again for more.")
            break
        # Two wrong addresses of one alert may have been replaced by a single right one.
        alert = (row.create_time, outbox.encode(row.alert))
        current = await recipients_now(session.env, sender.sink, row)
        if recipients := [each for each in current if (*alert, each) not in taken]:
            taken.update((*alert, each) for each in recipients)
            chosen.append((row, recipients))
        else:
            unaddressed += 1
    if unaddressed:
        notices.append(f"Left for want of an address: {counted(unaddressed, 'notification')}.")
    return replace(await _queue(chosen, sender, session), notices=notices)


async def _queue(
    chosen: Sequence[tuple[Notification, list[str]]], sender: SinkSender, session: Session
) -> Result:
    now, name = session.env.clock.now(), sender.definition.name
    writes, rows = [], []
    for row, recipients in chosen:
        writes += queue_again(replace(row, resend_time=now), recipients, now)
        whom = ", ".join(recipients) or None
        rows.append([row.id, name, whom, row.alert.type, row.alert.name, Delivery.PENDING.value])
    try:
        await session.env.store.write(*writes, *session.take_audit())
    except StateConflict:
        raise HeadraceError(
            f'sink "{name}" has just begun to send some of them itself, so nothing was changed. '
            "SHOW FAILED NOTIFICATIONS lists any that are left."
        ) from None
    sender.wake.set()
    return Result(_COLUMNS, rows, f'{counted(len(rows), "notification")} queued for sink "{name}".')


def _sender(name: str, session: Session) -> SinkSender:
    return session.parts.notifier.senders[session.env.config.sink(name).name.casefold()]


HANDLERS = [
    # It takes USAGE on the notification's sink, which is known only once that has been read.
    Handler(ResendNotification, _resend_one, anyone, audited=True),
    Handler(ResendForSink, _resend_all, uses_sink, audited=True),
]
