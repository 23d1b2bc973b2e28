"""Turn an audience into a row of the outbox for each recipient."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from engine.model.ids import new_id
from engine.model.names import Name
from engine.model.notifications import Audience, Delivery, Notification
from engine.model.objects import Entry
from engine.model.users import UserDef
from engine.notify.threads import Telling
from sinks.addresses import person_at
from sinks.base import Sink
from sinks.message import Person
from sinks.text import one_line

Users = Mapping[str, Entry[UserDef]]

NO_ADDRESS = "no address"
GONE = ("no sink", "the sink is no longer in the config")


def people(audience: Audience, users: Users) -> list[Person]:
    """Return everyone whom an audience names. A user who was dropped has no contact details."""
    return [*(_user(name, users) for name in audience.users), *map(person_at, audience.to)]


def rows_for(
    telling: Telling, sink: Sink[Any] | None, users: Users, now: int, *, only_named: bool = False
) -> list[Notification]:
    """Whoever cannot be reached gets a row that has failed, says why, and waits.

    `only_named` leaves out the sink's own recipients.
    """
    alert, audience, topic = telling

    def row(recipient: str) -> Notification:
        address = (audience.sink, one_line(recipient), topic)
        return Notification(new_id(now), *address, alert, audience, now, due_time=now)

    def failed(recipient: str, code: str, message: str, hint: str | None = None) -> Notification:
        lost = replace(row(recipient), status=Delivery.FAILED)
        return replace(lost, code=code, message=one_line(message), hint=hint)

    if sink is None:
        return [failed("", *GONE)]
    if sink.contact is None:
        return [row("")]
    named = [getattr(each, sink.contact) for each in people(audience, users)]
    given = named if only_named else [*sink.recipients, *named]
    rows = [row(to) for to in dict.fromkeys(_spelled(sink, each) for each in given if each)]
    option = sink.contact.upper()
    for name in audience.users:
        if Name(name).key not in users:
            rows.append(failed(name, NO_ADDRESS, f'user "{name}" does not exist'))
        elif not getattr(_user(name, users), sink.contact):
            hint = f"Give one with ALTER USER ... SET {option} = '...'."
            rows.append(failed(name, NO_ADDRESS, f'user "{name}" has no {option}', hint))
    hint = 'Give the sink a "to" in the config, or the schedule NOTIFY_USERS.'
    return rows or [failed("", NO_ADDRESS, "there is nobody to send to", hint)]


def _spelled(sink: Sink[Any], address: str) -> str:
    """Make two spellings of one address equal. A wrong one is left for the attempt to refuse."""
    with suppress(ValueError):
        return sink.address(address)
    return address


def _user(name: str, users: Users) -> Person:
    if not (entry := users.get(Name(name).key)):
        return Person(name)
    user = entry.definition
    return Person(name, user.email, user.phone, user.wecom_id, user.dingtalk_id)
