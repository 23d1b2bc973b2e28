"""Alerts for what is no single run's failure: storms, deadlines and incidents."""

import pytest

from engine.model.notifications import Incident, IncidentKind
from engine.store.base import Write
from tests.notify.alerting import BOTH_STATES
from tests.support.service import eventually

#: Its first attempt fails, and the run then waits a day to try again.
STUCK = "RETRIES = 1 RETRY_DELAY = '1d'"


async def heard(hook, count):
    await eventually(lambda: len(hook.received) >= count, f"{count} alerts")
    return hook.events[count - 1]["data"]


@pytest.mark.slow
async def test_ten_minutes_of_failing_each_second(start, hook, clock):
    service = await start()
    await service.failing(options="SCHEDULE = '1 second' CATCHUP = ALL NOTIFY = (ops)")

    async def failed(count):
        [row] = await service.env.store.read("SELECT count(end_time) AS ended FROM runs")
        return row["ended"] == count

    for count in range(60, 601, 60):
        clock.advance("1m")
        await eventually(lambda: failed(count))  # noqa: B023 (awaited at once)
        await service.settle()
    await service.mend()
    clock.advance("5s")
    await eventually(lambda: failed(605))
    await service.settle()
    assert hook.types == ["run.failed", "run.failed", "run.recovered"]
    _, reminder, recovery = (event["data"] for event in hook.events)
    assert reminder["reminder"]
    assert 300 <= reminder["failures"] <= 360
    assert recovery["failures"] == 600


@BOTH_STATES
async def test_a_storm_is_remembered_across_a_restart(start, hook, clock):
    service = await start(service='remind_after = "1m"')
    await service.failing()
    await service.run("daily")
    await service.settle()
    await service.restart()
    await service.run("daily")
    assert await service.outbox("type") == ["run.failed"]
    await service.restart()
    clock.advance("1m")
    assert (await heard(hook, 2))["title"] == "[Headrace] Flow daily failed (2 times)"


async def test_a_backfill_that_succeeds_is_no_recovery(start, hook):
    service = await start()
    await service.failing(options="NOTIFY = (ops) SCHEDULE = 'USING CRON 0 4 * * * UTC'")
    await service.run("daily")
    await service.mend()
    await service.sql("EXECUTE TASK daily BACKFILL FROM '2027-01-01' TO '2027-01-03' AWAIT")
    assert await service.outbox("type") == ["run.failed"]


async def test_a_new_task_does_not_inherit_a_dropped_ones_storm(start, hook):
    service = await start()
    for _ in range(2):
        await service.failing()
        await service.run("daily")
        await service.sql("DROP TASK daily")
    await service.settle()
    assert [event["data"]["failures"] for event in hook.events] == [1, 1]


@BOTH_STATES
async def test_a_run_still_going_at_its_deadline_is_told_once(start, hook, clock):
    service = await start()
    await service.failing(options=f"NOTIFY = (ops) DEADLINE = '2h' {STUCK}")
    run_id = await service.value("EXECUTE TASK daily")
    clock.advance("119m")
    await service.restart()
    assert await service.outbox("type") == []
    clock.advance("1m")
    data = await heard(hook, 1)
    assert (data["run_id"], data["waiting_for"]) == (run_id, ["daily"])
    assert (data["status"], data["deadline"]) == ("EXECUTING", "2027-03-01T14:00:00Z")
    clock.advance("5h")
    await service.restart()
    assert await service.outbox("type") == ["run.late"]


@pytest.mark.parametrize(
    ("then", "types"),
    [
        ("SELECT 1", ["run.failed", "run.late"]),
        ("EXECUTE TASK daily RETRY LAST AWAIT", ["run.failed", "run.recovered"]),
        ("EXECUTE TASK daily AWAIT", ["run.failed", "run.recovered"]),
    ],
)
async def test_a_failed_run_is_late_unless_it_is_made_good_in_time(start, clock, then, types):
    service = await start()
    await service.failing(options="NOTIFY = (ops) DEADLINE = '2h'")
    await service.run("daily")
    await service.mend()
    clock.advance("1h")
    await service.sql(then)
    clock.advance("9h")
    assert await service.outbox("type") == types


async def test_runs_that_need_no_deadline_are_not_late(start, clock):
    service = await start()
    options = "NOTIFY = (ops) DEADLINE = '1m'"
    await service.sql(
        f"""
        CREATE TASK idle {options} WHEN 1 = 0 AS SELECT 1;
        CREATE TASK past {options} SCHEDULE = 'USING CRON 0 4 * * * UTC' AS SELECT 1;
        EXECUTE TASK idle AWAIT;
        EXECUTE TASK past BACKFILL FROM '2027-01-01' TO '2027-01-03' AWAIT
        """
    )
    clock.advance("1h")
    assert await service.outbox("type") == []


@pytest.mark.parametrize(("catchup", "status"), [("NONE", "SKIPPED"), ("LATEST", None)])
async def test_a_tick_that_an_outage_made_late_is_told(start, hook, clock, catchup, status):
    service = await start(service='notify = ["ops"]')
    await service.sql(
        f"CREATE TASK daily SCHEDULE = 'USING CRON 0 13 * * * UTC' CATCHUP = {catchup}"
        " DEADLINE = '1h' AS SELECT 1"
    )
    await service.stop()
    clock.advance("3h")
    await service.start()
    data = await heard(hook, 1)
    assert (hook.types, data["scheduled_time"]) == (["run.late"], "2027-03-01T13:00:00Z")
    assert status in (None, data["status"])


async def test_each_suspension_is_told(start, hook, clock):
    service = await start()
    await service.failing(options="NOTIFY = (ops) SUSPEND_TASK_AFTER_NUM_FAILURES = 1")
    for _ in range(2):
        clock.advance("1s")
        await service.run("daily")
        await eventually(lambda: suspended(service))
        clock.advance("1s")
        await service.sql("ALTER TASK daily RESUME")
    await service.settle()
    assert hook.types == ["run.failed", *["task.suspended", "task.resumed"] * 2]
    assert "no such table: orders" in hook.events[1]["data"]["error"]


async def suspended(service):
    return await service.value("SHOW TASKS", "status") == "SUSPENDED"


@BOTH_STATES
async def test_an_incident_is_told_once_however_often_it_is_raised(start, hook, clock):
    service = await start(service='notify = ["ops"]')
    incident = Incident(IncidentKind.WATCHER_BROKEN, "inbox", "nul \0 and \udc80")
    for _ in range(2):
        await service.service.parts.notifier.raised(incident)
        await service.service.parts.notifier.raised(incident)
        await service.settle()
        clock.advance("1h")
        await service.restart()
    for _ in range(2):
        await service.service.parts.notifier.cleared(incident.kind, "INBOX")
    await service.settle()
    assert hook.types == ["watcher.broken", "watcher.recovered"]


async def test_a_dropped_column_alerts_the_events_schedules(start, hook, stand_in, clock):
    service_wide = stand_in()
    service = await start(hook.toml("ops") + service_wide.toml("all"), 'notify = ["all"]')
    await service.sql(
        """
        CREATE TABLE orders (id INTEGER, updated_at TEXT);
        CREATE EVENT new_orders ON TABLE orders (updated_at) EVERY = '100ms';
        CREATE TASK a EVENT = new_orders NOTIFY = (ops) AS SELECT 1;
        CREATE TASK b EVENT = new_orders NOTIFY = (ops) AS SELECT 1;
        ALTER TABLE orders DROP COLUMN updated_at
        """
    )
    hook.minds_age = False
    await eventually(lambda: clock.advance("5s") or hook.received)
    data = hook.events[0]["data"]
    assert (data["subject"], data["flows"]) == ("new_orders", ["a", "b"])
    assert "updated_at" in data["error"]
    await service.sql("ALTER TABLE orders ADD COLUMN updated_at TEXT")
    await eventually(lambda: clock.advance("5s") or hook.received[1:])
    assert (hook.types, service_wide.types) == (["watcher.broken", "watcher.recovered"], [])


async def test_a_backlog_past_its_limit_alerts(start, hook, clock, monkeypatch):
    monkeypatch.setattr("engine.scheduling.streams.upkeep.ROUND_SECONDS", 0.02)
    service = await start(service='notify = ["ops"]')
    await service.sql(
        """
        CREATE TABLE orders (id INTEGER PRIMARY KEY);
        CREATE STREAM changes ON TABLE orders STALE_AFTER_ROWS = 2;
        INSERT INTO orders VALUES (1), (2), (3)
        """
    )
    hook.minds_age = False
    await eventually(lambda: clock.advance("1m") or hook.received)
    assert (hook.types, hook.events[0]["data"]["subject"]) == (["stream.stale"], "changes")


async def test_a_failed_prune_alerts(start, hook, clock):
    service = await start(service='notify = ["ops"]\nhistory_retention = "1h"')
    await service.sql("CREATE TASK t AS SELECT 1; EXECUTE TASK t AWAIT")
    refusal = "BEFORE DELETE ON runs BEGIN SELECT RAISE(ABORT, 'history is protected'); END"
    await service.env.store.write(Write(f"CREATE TRIGGER protect {refusal}"))
    hook.minds_age = False
    await eventually(lambda: clock.advance("30m") or hook.received)
    await service.env.store.write(Write("DROP TRIGGER protect"))
    await eventually(lambda: clock.advance("30m") or hook.received[1:])
    assert hook.types == ["prune.failed", "prune.recovered"]
    assert hook.events[0]["data"]["subject"] == "history"
