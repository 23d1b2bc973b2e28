"""Move what has happened, and what has come due, through storm control into the outbox."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from engine.model.ids import new_id
from engine.model.notifications import RUN_WARNED
from engine.model.users import USER
from engine.notify import backfills, deadlines, storm
from engine.notify.recipients import rows_for
from engine.notify.reports import Redact, Report, run_topic
from engine.notify.threads import Thread, Threads
from engine.notify.warned import Warned
from engine.runs.environment import Environment
from engine.store.base import Write, marks
from engine.store.queries import outbox
from sinks.base import Sink

_BATCH = 200
_REPORTS = f"SELECT * FROM alert_reports ORDER BY id LIMIT {_BATCH}"
_DUE = f"SELECT * FROM {{}} WHERE due_time <= ? ORDER BY due_time LIMIT {_BATCH}"
_NEXT = f"""
    SELECT (SELECT min(due_time) FROM deadlines) AS deadline,
    (SELECT min(due_time) FROM alert_threads WHERE due_time IS NOT NULL) AS thread,
    (SELECT min(id) FROM alert_reports) AS report, ({backfills.ENDED} LIMIT 1) AS backfill
"""
_FAILING = (
    "SELECT schedule, backfilling, min(id) AS id FROM failures GROUP BY schedule, backfilling"
)
_KEEP = """
    INSERT INTO alert_threads VALUES (?, ?, ?, ?) ON CONFLICT (topic, sink) DO UPDATE
    SET thread = excluded.thread, due_time = excluded.due_time
"""


def file(report: Report) -> Write:
    row = (new_id(report.alert.time), outbox.encode(report))
    return Write("INSERT INTO alert_reports VALUES (?, ?)", row)


async def next_due(env: Environment) -> int | None:
    """Return when `dispatch` next has work."""
    [row] = await env.store.read(_NEXT)
    if row["report"] or row["backfill"]:
        return 0
    return min((row[key] for key in ("deadline", "thread") if row[key] is not None), default=None)


async def dispatch(
    env: Environment, now: int, find_sink: Callable[[str], Sink[Any] | None], redact: Redact
) -> set[str]:
    """Deal with one batch in one commit, and return the sinks that have something to send.

    Nothing is kept in memory, and each report is deleted under a guard, so a crash or a
    second dispatcher can neither lose nor repeat one.
    """
    store, gap = env.store, env.config.service.remind_after
    # Read first, so that the reports of a backfill's runs come before its summary.
    ended = [row["id"] for row in await store.read(backfills.ENDED)]
    filed = {row["id"]: outbox.decode(Report, row["report"]) for row in await store.read(_REPORTS)}
    writes = [
        Write("DELETE FROM alert_reports WHERE id = ?", [key], expect_row=True) for key in filed
    ]
    reports = await _without_false_recoveries(env, filed)
    for backfill in ended if len(filed) < _BATCH else ():
        if report := await backfills.summary(env, backfill, now, redact):
            reports.append(report)
        writes.append(Write("DELETE FROM open_backfills WHERE id = ?", [backfill], expect_row=True))
    for row in await store.read(_DUE.format("deadlines"), now):
        if report := await deadlines.judge(env, row["run_id"], row["due_time"], redact):
            reports.append(report)
        writes.append(
            Write("DELETE FROM deadlines WHERE run_id = ?", [row["run_id"]], expect_row=True)
        )
    topics = {row["topic"] for row in await store.read(_DUE.format("alert_threads"), now)}
    topics.update(report.topic for report in reports if report.topic)

    threads = Threads(await _threads(env, topics), now, gap)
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
            due = storm.due(thread.episode, gap)
            writes.append(Write(_KEEP, (*key, outbox.encode(thread), due)))
        else:
            writes.append(Write("DELETE FROM alert_threads WHERE topic = ? AND sink = ?", key))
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
    rows = await env.store.read(_FAILING) if good else ()
    failing = {run_topic(row["schedule"], row["backfilling"]): row["id"] for row in rows}
    return [
        replace(report, topic=None)
        if key in good and not report.forget and failing.get(report.topic or "", key) < key
        else report
        for key, report in filed.items()
    ]


async def _threads(env: Environment, topics: Collection[str]) -> Sequence[Thread]:
    if not topics:
        return ()
    sql = f"SELECT thread FROM alert_threads WHERE topic IN ({marks(topics)})"
    return [outbox.decode(Thread, row["thread"]) for row in await env.store.read(sql, *topics)]
