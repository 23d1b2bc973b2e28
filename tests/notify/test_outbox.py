"""Retries, order, rate limits, restarts and reloads."""

import asyncio
import threading

import pytest

from engine.store.queries import outbox
from tests.notify.alerting import BOTH_STATES
from tests.sinks import chat_services as chat
from tests.sinks.mail_server import MailServer
from tests.support.service import eventually

DOWN = (503, "down for maintenance")
EVERY_RUN = "NOTIFY = (ops) NOTIFY_ON = COMPLETION"


async def failed_once(start, *args):
    service = await start(*args)
    await service.failing()
    await service.run("daily")
    return service


@BOTH_STATES
async def test_backoff_goes_on_across_a_restart(start, hook, clock):
    hook.outage = DOWN
    service = await failed_once(start)
    for attempts, pause in enumerate([1, 2, 4], start=1):
        await service.reaches("status attempts code", [("PENDING", attempts, "HTTP 503")])
        [(last, following)] = await service.outbox("last_attempt_time", "next_attempt_time")
        assert 0.8 * pause <= (following - last).total_seconds() <= pause
        await service.restart()
        hook.outage = DOWN if attempts < 3 else None
        clock.advance(f"{pause}s")
    await service.reaches("status attempts", [("DELIVERED", 4)])
    assert len(hook.requests) == 4
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1


async def test_an_error_inside_http_200_is_recorded_as_failed(start, stand_in, clock):
    robot = stand_in(chat.DingTalkRobot)
    service = await failed_once(start, robot.toml("ops", secret="SECwrong"))
    await service.reaches("status code message", [("FAILED", "310000", "sign not match")])
    clock.advance("4m")
    [sink] = await service.sql("SHOW SINKS")
    assert (sink["status"], sink["failed"]) == ("FAILING", 1)
    assert (sink["last_error"], len(robot.requests)) == ("310000: sign not match", 1)


@pytest.mark.filterwarnings("ignore:Session.login_data")  # aiosmtpd's own use
async def test_only_the_recipient_who_was_put_off_is_tried_again(start, stack, tmp_path, clock):
    mail = stack.enter_context(MailServer(tmp_path))
    mail.refuse = {"grey@x.test": "450 greylisted", "gone@x.test": "550 no such user"}
    service = await failed_once(start, mail.toml("ops", to=[*mail.refuse, "ana@x.test"]))
    await service.reaches("status", ["PENDING", "FAILED", "DELIVERED"])
    mail.refuse.clear()
    clock.advance("1s")
    await service.settle()
    assert [recipients for recipients, _ in mail.mails] == [["ana@x.test"], ["grey@x.test"]]


async def test_a_hung_sink_delays_no_run_and_no_other_sink(start, hook, stand_in):
    slow = stand_in()
    slow.open.clear()
    service = await start(slow.toml("slow", timeout="1h") + hook.toml("ops"))
    await service.sql("CREATE TASK t NOTIFY = (slow, ops) NOTIFY_ON = COMPLETION AS SELECT 1")
    for _ in range(3):
        await service.run("t")
    await eventually(lambda: len(hook.received) == 3 and slow.requests)
    await service.delivered(3)
    assert await service.column("SHOW PENDING NOTIFICATIONS", "sink") == ["slow"] * 3
    slow.open.set()


async def test_stopping_lets_an_attempt_under_way_finish(start, hook):
    stopping, answer = threading.Event(), hook.answer
    hook.answer = lambda request: stopping.wait() and answer(request)
    service = await failed_once(start)
    await eventually(lambda: hook.requests)
    asyncio.get_running_loop().call_later(0.1, stopping.set)
    await service.restart()
    await service.settle()
    assert len(hook.requests) == 1


async def test_the_rate_limit_is_kept_even_across_a_restart(start, stand_in, clock):
    robot = stand_in(chat.WeComRobot)
    service = await start(robot.toml("ops"))
    await service.sql(f"CREATE TASK t {EVERY_RUN} AS SELECT 1;" + "EXECUTE TASK t AWAIT;" * 23)
    await service.reaches("status", ["DELIVERED"] * 20 + ["PENDING"] * 3)
    await service.restart()
    await service.failing()
    await service.run("daily")
    assert len(await service.sql("SHOW PENDING NOTIFICATIONS")) == 4
    clock.advance("1m")
    await service.settle()
    assert len(robot.requests) == len(robot.received) == 24
    assert "daily failed" in robot.received[20].text  # ahead of the routine news


async def test_one_recipient_at_their_limit_holds_up_no_other(start, stand_in, clock):
    app = stand_in(chat.WeComApp)
    service = await start(app.toml("ops"))
    await service.sql(f"CREATE TASK t {EVERY_RUN} AS SELECT 1;" + "EXECUTE TASK t AWAIT;" * 31)
    await service.failing(options="NOTIFY = (ops) NOTIFY_TO = 'bo'")
    await eventually(lambda: len(app.received) == 30)
    await service.run("daily")
    await eventually(lambda: app.received[-1].to == "bo")
    await service.delivered(31)
    assert await service.column("SHOW PENDING NOTIFICATIONS", "recipient") == ["ana", "ana"]
    clock.advance("1m")
    await service.settle()


async def test_a_service_that_asks_for_a_pause_gets_it_for_every_alert(start, hook, clock):
    hook.script.append((429, "slow down", {"Retry-After": 120}))
    service = await failed_once(start)
    await service.reaches("attempts", [1])
    await service.failing("weekly")
    clock.advance("119s")
    await service.run("weekly")
    assert await service.outbox("attempts") == [1, 0]
    clock.advance("1s")
    await service.settle()
    assert len(hook.requests) == 3


@BOTH_STATES
async def test_a_recovery_does_not_overtake_its_alert(start, hook, clock):
    hook.script.append((404, "deploying"))
    service = await failed_once(start)
    await service.mend()
    await service.run("daily")
    await service.sql(f"CREATE TASK other {EVERY_RUN} AS SELECT 1; EXECUTE TASK other AWAIT")
    await service.reaches("status", ["PENDING", "PENDING", "DELIVERED"])
    clock.advance("1s")
    await service.settle()
    assert hook.types == ["run.succeeded", "run.failed", "run.recovered"]


@BOTH_STATES
async def test_a_long_outage_ends_in_a_visible_failure(start, hook, clock):
    hook.outage = DOWN
    service = await failed_once(start, hook.toml("ops", give_up_after="1h"))
    await service.reaches("attempts", [1])
    await service.sql(f"CREATE TASK t {EVERY_RUN} AS SELECT 1; EXECUTE TASK t AWAIT")
    await service.reaches("attempts", [1, 0])
    clock.advance("61m")
    await service.reaches("status", ["FAILED", "PENDING"])
    clock.advance("1m")
    await service.reaches("status code", [("FAILED", "HTTP 503"), ("FAILED", "expired")])
    assert (await service.outbox("hint"))[0].startswith("Gave up after 1h.")


async def test_an_alert_gets_its_attempt_however_long_headrace_was_down(start, hook, clock):
    hook.script.append(DOWN)
    service = await failed_once(start)
    await service.reaches("attempts", [1])
    await service.stop()
    clock.advance("30d")
    await service.start()
    await service.reaches("status", ["DELIVERED"])


async def test_mended_settings_take_the_pending_alerts_at_once(start, hook, stand_in):
    hook.outage = DOWN
    service, moved = await failed_once(start), stand_in()
    await service.reaches("attempts", [1])
    await service.use_sinks(moved.toml("ops"))
    await service.settle()
    assert moved.types == ["run.failed"]


@pytest.mark.parametrize("way", ["reload", "restart"])
async def test_the_alerts_of_a_removed_sink_fail_visibly(start, hook, way):
    hook.outage = DOWN
    service = await failed_once(start)
    await service.reaches("attempts", [1])
    await service.sql("DROP TASK daily")
    service.configure()
    await (service.service.reload() if way == "reload" else service.restart())
    await service.reaches("status message", [("FAILED", "the sink is no longer in the config")])


@pytest.mark.parametrize("way", ["reload", "restart"])
async def test_a_renamed_sink_gets_what_waited_and_the_recovery(start, hook, stand_in, way):
    hook.outage, other = DOWN, stand_in()
    service = await start(hook.toml("ops") + other.toml("other"))
    await service.failing(options="NOTIFY = (ops, other)")
    await service.run("daily")
    await service.reaches("attempts", [1, 1])
    service.configure(more=hook.toml("team") + other.toml("other"))
    await (service.service.reload() if way == "reload" else service.restart())
    hook.outage = None
    await service.sql("ALTER TASK daily SET NOTIFY = (team, other)")
    await service.delivered(2)
    await service.mend()
    await service.run("daily")
    await service.delivered(4)
    assert hook.types == other.types == ["run.failed", "run.recovered"]


@BOTH_STATES
async def test_pruning_keeps_what_is_pending(start, hook, stand_in, clock):
    down = stand_in()
    down.outage = DOWN
    sinks = hook.toml("ops") + down.toml("down", give_up_after="30d")
    service = await start(sinks, 'history_retention = "1d"')
    await service.failing(options="NOTIFY = (ops, down)")
    await service.run("daily")
    await service.reaches("status", ["DELIVERED", "PENDING"])
    clock.advance("2d")
    await service.reaches("sink status", [("down", "PENDING")])


async def test_finding_the_next_row_reads_only_indexes_of_pending_rows(start):
    store = (await start()).env.store
    rows = await store.read(f"EXPLAIN QUERY PLAN SELECT * FROM outbox {outbox.NEXT}", "ops", 0)
    plan = " ".join(row["detail"] for row in rows)
    assert "outbox_due" in plan
    assert "outbox_order" in plan
    assert "TEMP B-TREE" not in plan
