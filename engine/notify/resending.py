"""Address a failed notification afresh, since what was wrong may have been its address."""

from dataclasses import replace
from typing import Any

from engine.model.notifications import Delivery, Notification
from engine.model.users import USER
from engine.notify.recipients import NO_ADDRESS, rows_for
from engine.notify.threads import Telling
from engine.runs.environment import Environment
from engine.store.base import Write
from engine.store.queries import outbox
from sinks.base import Sink


async def recipients_now(env: Environment, sink: Sink[Any], row: Notification) -> list[str]:
    """Return its recipient or, if the sink and the users no longer give that one, those who
    have been named since and have no row for this alert."""
    is_user = row.code == NO_ADDRESS and row.recipient in row.audience.users
    audience = replace(row.audience, users=(row.recipient,), to=()) if is_user else row.audience
    telling, users = Telling(row.alert, audience, row.topic), env.catalog.of(USER)
    planned = rows_for(telling, sink, users, env.clock.now(), only_named=is_user)
    current = [each.recipient for each in planned if each.status is Delivery.PENDING]
    if not current or (row.recipient in current and not is_user):
        return [row.recipient] if current else []
    have_rows = await outbox.other_recipients(env.store, row)
    return [recipient for recipient in current if recipient not in have_rows]


def queue_again(row: Notification, recipients: list[str], now: int) -> list[Write]:
    """The row goes to the first. Others get copies, whose ids keep its place in the order."""
    first, *others = (
        replace(row, recipient=recipient, status=Delivery.PENDING, due_time=now)
        for recipient in recipients
    )
    copies = (
        replace(copy, id=f"{row.id}{number:02x}{now:x}") for number, copy in enumerate(others)
    )
    return [outbox.requeue(first), *map(outbox.insert, copies)]
