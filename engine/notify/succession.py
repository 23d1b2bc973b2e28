"""Pass the alerts that wait for a removed sink on to the sinks that are named in its place."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from engine.model.ids import id_floor
from engine.model.notifications import Audience, Notification
from engine.model.runs import Status
from engine.model.time import SECOND
from engine.model.users import USER
from engine.notify import policy
from engine.notify.recipients import rows_for
from engine.notify.threads import Telling
from engine.runs.environment import Environment
from engine.store.base import Write, marks
from engine.store.queries import outbox
from engine.store.queries.runs import find_run
from sinks.base import Sink

_ROUTINE = {"succeeded": Status.SUCCEEDED, "cancelled": Status.CANCELLED}
_HAS_HEARD = """
    SELECT 1 FROM outbox WHERE id >= ? AND sink = ?
    AND (alert = ? OR (topic = ? AND create_time > ?)) LIMIT 1
"""
_PASSED = "UPDATE outbox SET due_time = NULL, hint = ? WHERE id = ? AND due_time IS NOT NULL"


async def pass_on(env: Environment, find_sink: Callable[[str], Sink[Any] | None]) -> set[str]:
    """Return the removed sinks for which alerts still wait, since nobody has taken their place."""
    store, now, known = env.store, env.clock.now(), list(env.config.sinks) or [""]
    orphans = f"WHERE {outbox.WAITING} AND sink NOT IN ({marks(known)})"
    left = set()
    for row in sorted(await outbox.find(store, orphans, *known), key=lambda row: row.id):
        audiences = await _audiences(env, row)
        writes: list[Write] = []
        heirs = []
        if any(each.sink == row.sink for each in audiences):
            audiences = ()
        for audience in audiences:
            sink = find_sink(audience.sink)
            if sink is None or row.queued_at < now - sink.settings.give_up_after * SECOND:
                continue
            heirs.append(audience.sink)
            if not await _has_heard(env, audience.sink, row):
                telling = Telling(row.alert, audience, row.topic)
                rows = rows_for(telling, sink, env.catalog.of(USER), now)
                writes += (
                    outbox.insert(replace(each, create_time=row.create_time)) for each in rows
                )
        if heirs:
            hint = f"It was passed on to {', '.join(heirs)}."
            await store.write(Write(_PASSED, (hint, row.id), expect_row=True), *writes)
        else:
            left.add(row.sink)
    return left


async def _audiences(env: Environment, row: Notification) -> tuple[Audience, ...]:
    """Return who would be told of its alert now."""
    alert = row.alert
    if run := await find_run(env.store, alert.data.get("run_id") or ""):
        return policy.for_run(env, run, _ROUTINE.get(alert.type.partition(".")[2], Status.FAILED))
    policies = [each.notify for each in env.catalog.schedules_of(alert.flow_key or "")]
    return policy.for_trouble(policies, env.config.service.notify)


async def _has_heard(env: Environment, sink: str, row: Notification) -> bool:
    """Tell whether a sink has a row for the same alert, or for later news of its topic."""
    args = (id_floor(row.create_time), sink, outbox.encode(row.alert), row.topic, row.create_time)
    return bool(await env.store.read(_HAS_HEARD, *args))
