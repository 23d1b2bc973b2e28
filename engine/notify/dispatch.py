"""Move what has happened, and what has come due, through storm control into the outbox."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from engine.model.notifications import RUN_WARNED
from engine.model.users import USER
from engine.notify import backfills, deadlines, storm
from engine.notify.recipients import rows_for
from engine.notify.reports import Redact, Report, run_topic
from engine.notify.threads import Thread, Threads
from engine.notify.warned import Warned
from engine.runs.environment import Environment
from engine.store.queries import alerts, failures, outbox
from sinks.base import Sink


async def dispatch(
    env: Environment, now: int, find_sink: Callable[[str], Sink[Any] | None], redact: Redact
) -> set[str]:
    """Deal with one batch in one commit, and return the sinks that have something to send.

    Nothing is kept in memory, and each report is deleted under a guard, so a crash or a
    second dispatcher can neither lose nor repeat one.
    """
    store, gap = env.store, env.config.service.remind_after
    # Read first, so that the reports of a backfill's runs come before its summary.
    ended = await alerts.ended_backfills(store)
    texts = await alerts.oldest_reports(store)
    filed = {key: outbox.decode(Report, text) for key, text in texts.items()}
    writes = list(map(alerts.take_report, filed))
    reports = await _without_false_recoveries(env, filed)
    for backfill in ended if len(filed) < alerts.BATCH else ():
        if report := await backfills.summary(env, backfill, now, redact):
            reports.append(report)
        writes.append(alerts.take_backfill(backfill))
    for run_id, deadline in (await alerts.due_deadlines(store, now)).items():
        if report := await deadlines.judge(env, run_id, deadline, redact):
            reports.append(report)
        writes.append(alerts.take_deadline(run_id))

    topics = await alerts.due_topics(store, now) | {each.topic for each in reports if each.topic}
    stored = [outbox.decode(Thread, text) for text in await alerts.threads(store, topics)]
    threads = Threads(stored, now, gap)
    warned = Warned(store, now, redact)
    for report in reports:
        if report.alert.type == RUN_WARNED:
            await warned.take(report)
        else:
            threads.take(report)
    threads.catch_up()
    tellings = [*threads.tellings, *warned.tellings]
    writes += warned.writes

    for key, thread in threads.changed.items():
        if thread:
            writes.append(alerts.keep_thread(*key, thread, storm.due(thread.episode, gap)))
        else:
            writes.append(alerts.drop_thread(*key))
    for telling in tellings:
        rows = rows_for(telling, find_sink(telling.audience.sink), env.catalog.of(USER), now)
        writes += map(outbox.insert, rows)
    # Storm control counts a refused alert as told, so a repeat of its trouble must try it again.
    repeats = {(a.sink, r.topic) for r in reports if r.topic and r.cause for a in r.audiences}
    repeats -= {(telling.audience.sink, telling.topic) for telling in tellings}
    writes += [outbox.hurry_topic(sink, topic, now) for sink, topic in repeats]
    await store.write(*writes)
    return {sink for sink, _ in repeats} | {telling.audience.sink for telling in tellings}


async def _without_false_recoveries(env: Environment, filed: Mapping[str, Report]) -> list[Report]:
    """A success that leaves an earlier failure unrepaired is routine news, and ends no episode."""
    good = {key for key, report in filed.items() if report.topic and report.cause is None}
    earliest = await failures.earliest(env.store) if good else {}
    failing = {run_topic(*whose): failure for whose, failure in earliest.items()}
    return [
        replace(report, topic=None)
        if key in good and not report.forget and failing.get(report.topic or "", key) < key
        else report
        for key, report in filed.items()
    ]
