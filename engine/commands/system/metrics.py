"""Take the readings behind /metrics, of what one user may see."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from engine.catalog.access import usage
from engine.commands.sessions.session import Session
from engine.model.errors import HeadraceError, StateUnavailable
from engine.model.events import EVENT, Health
from engine.model.runs import Status
from engine.model.streams import STREAM
from engine.model.tasks import TASK
from engine.model.time import DAY, SECOND
from engine.scheduling.credits import credits_used
from engine.scheduling.metrics import BOUNDS, FlowCounts, Timings
from engine.store.queries import failures, reports
from engine.store.queries.run_history import last_successes

#: A scrape waits this long for the state and the warehouses, then leaves their readings out.
PATIENCE_SECONDS = 4


class Reading(NamedTuple):
    family: str
    labels: dict[str, str]
    value: float
    suffix: str = ""


async def readings(session: Session) -> list[Reading]:
    found = [*_warehouses(session)]
    for place, entry in enumerate(session.visible(TASK)):
        if entry.definition.is_root:
            found += _flow(session, entry.name.key, {"flow": str(entry.name)})
            found.append(Reading("flow_active", {"flow": str(entry.name)}, entry.active))
        if place % 100 == 99:
            await asyncio.sleep(0)
    counts = session.parts.counts
    if session.access.is_admin:
        found += _histogram("run_duration_seconds", counts.duration)
        found += _histogram("run_lateness_seconds", counts.lateness)
    stored, streams = await asyncio.gather(_stored(session), _streams(session))
    return found + stored + streams


def _flow(session: Session, key: str, flow: dict[str, str]) -> Iterator[Reading]:
    counts = session.parts.counts.flows.get(key) or FlowCounts()
    for each in Status:
        if each.is_final:  # a series that starts at 1 would hide its first increase
            labels = flow | {"status": each.lower()}
            yield Reading("runs", labels, counts.runs[each], "_total")
            if each is Status.FAILED or counts.tasks[each]:
                yield Reading("task_runs", labels, counts.tasks[each], "_total")
    yield Reading("task_retries", flow, counts.retries, "_total")
    yield Reading("warnings", flow, counts.warnings, "_total")
    yield Reading("skipped_ticks", flow, counts.skipped_ticks, "_total")
    for name, timings in (("duration", counts.duration), ("lateness", counts.lateness)):
        yield Reading(f"flow_{name}_seconds", flow, sum(timings.counts), "_count")
        yield Reading(f"flow_{name}_seconds", flow, timings.seconds, "_sum")
    flow_queue = session.runner.flow_queue(key)
    started = Counter(driver.run.status is Status.PAUSED for driver in flow_queue.started.values())
    yield Reading("runs_queued", flow, len(flow_queue.waiting) + len(flow_queue.backfill))
    yield Reading("runs_executing", flow, started[False])
    yield Reading("runs_paused", flow, started[True])


def _histogram(family: str, timings: Timings) -> Iterator[Reading]:
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    for bound, count in zip(bounds, accumulate(timings.counts), strict=True):
        yield Reading(family, {"le": bound}, count, "_bucket")
    yield Reading(family, {}, sum(timings.counts), "_count")
    yield Reading(family, {}, timings.seconds, "_sum")


def _warehouses(session: Session) -> Iterator[Reading]:
    for name in session.usable_warehouses():
        warehouse, labels = session.env.warehouse(name), {"warehouse": name}
        yield Reading("warehouse_tasks_running", labels, warehouse.running)
        yield Reading("warehouse_tasks_queued", labels, warehouse.queued)
        yield Reading("warehouse_max_concurrency", labels, warehouse.limit)


async def _stored(session: Session) -> list[Reading]:
    found: list[Reading] = []
    answered = False
    with suppress(StateUnavailable, TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            found += await _outcomes(session)
            found += await _watchers(session)
            found += await _outbox(session)
            used = await credits_used(session.env.store)
            for name in session.usable_warehouses():
                total = used.get(name.casefold(), 0)
                found.append(Reading("credits", {"warehouse": name}, total, "_total"))
            answered = True
    return [*found, Reading("state_up", {}, answered and not session.env.store.trouble)]


async def _outcomes(session: Session) -> list[Reading]:
    last, found = await last_successes(session.env.store), []
    counts = {row["flow_key"]: row["failures"] for row in await failures.by_flow(session.env.store)}
    for root in (entry.name for entry in session.visible(TASK) if entry.definition.is_root):
        flow = {"flow": str(root)}
        found.append(Reading("runs_unrepaired", flow, counts.get(root.key, 0)))
        if root.key in last:
            found.append(Reading("last_success_timestamp_seconds", flow, last[root.key] / SECOND))
    return found


async def _watchers(session: Session) -> list[Reading]:
    found = []
    for entry in session.visible(EVENT):
        if listener := session.parts.events.listeners.get(entry.name.key):
            health, _ = await listener.status()
            event = {"event": str(entry.name)}
            is_up = health not in (Health.BROKEN, Health.NODE_AWAY)
            found.append(Reading("watcher_up", event, is_up))
            for each in Health:
                found.append(
                    Reading("watcher_state", event | {"state": each.lower()}, each is health)
                )
            if looked := listener.looked_at:
                found.append(Reading("watcher_last_look_timestamp_seconds", event, looked / SECOND))
    return found


async def _outbox(session: Session) -> list[Reading]:
    env, found = session.env, []
    waiting, now = await reports.pending_by_sink(env.store), env.clock.now()
    failed = await reports.undelivered_by_sink(env.store, now - DAY)
    for sink in env.config.sinks.values():
        if session.access.may(usage("sink", sink.name)):
            size, oldest = waiting.get(sink.name.casefold(), (0, now))
            labels = {"sink": sink.name}
            found.append(Reading("outbox_pending", labels, size))
            found.append(Reading("outbox_age_seconds", labels, _age(oldest, now)))
            found.append(Reading("outbox_failed", labels, failed.get(sink.name.casefold(), 0)))
    return found


async def _streams(session: Session) -> list[Reading]:
    now, streams = session.env.clock.now(), [each.definition for each in session.visible(STREAM)]
    known = await session.parts.stream_readings.read(streams, PATIENCE_SECONDS, PATIENCE_SECONDS)
    found = []
    for stream in streams:
        labels, state = {"stream": str(stream.name)}, known[stream.name.key]
        if isinstance(state, HeadraceError):
            found.append(Reading("stream_up", labels, False))
        else:
            age = _age(state.backlog.oldest or now, now)
            found.append(Reading("stream_up", labels, not state.stale_reason))
            found.append(Reading("stream_backlog_rows", labels, state.backlog.size))
            found.append(Reading("stream_backlog_age_seconds", labels, age))
    return found


def _age(instant: int, now: int) -> float:
    return max(now - instant, 0) / SECOND
