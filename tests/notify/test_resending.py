"""An alert that was refused goes out once its sink is mended, or by RESEND."""

import pytest

from engine.model.errors import Forbidden, HeadraceError, NotFound
from engine.store.queries import alerts, outbox
from tests.history.test_metrics import scrape
from tests.notify.alerting import BOTH_STATES
from tests.sinks import chat_services as chat
from tests.sinks.mail_server import MailServer
from tests.support.service import eventually

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")  # aiosmtpd's own use

GONE = (410, "gone")


async def refused(start, *args, options="NOTIFY = (ops)"):
    service = await start(*args)
    await service.failing(options=options)
    await service.run("daily")
    await eventually(lambda: service.sql("SHOW FAILED NOTIFICATIONS"))
    return service


@pytest.fixture
def mail(stack, tmp_path):
    return stack.enter_context(MailServer(tmp_path))


@pytest.mark.parametrize("way", ["reload", "restart"])
async def test_a_mended_secret_sends_what_was_refused(start, stand_in, way):
    robot = stand_in(chat.DingTalkRobot)
    service = await refused(start, robot.toml("ops", secret="SECwrong"))
    assert (await scrape(service))["outbox_failed", "ops"] == 1
    service.configure(more=robot.toml("ops"))
    await (service.service.reload() if way == "reload" else service.restart())
    await service.reaches("status attempts", [("DELIVERED", 2)])
    assert "daily failed" in robot.received[0].text
    assert (await scrape(service))["outbox_failed", "ops"] == 0


@BOTH_STATES
@pytest.mark.parametrize("sign", ["time", "test", "repeat", "another"])
@pytest.mark.slow
async def test_a_mended_server_gets_what_it_refused(start, hook, clock, sign):
    hook.outage = GONE
    service = await refused(start)
    hook.outage = None
    if sign == "time":
        clock.advance("5m")
    elif sign == "test":
        await service.sql("TEST SINK ops")
    elif sign == "repeat":
        await service.run("daily")
    else:
        await service.failing("weekly")
        await service.run("weekly")
    await service.delivered(2 if sign in ("test", "another") else 1)
    assert [event["data"].get("flow") for event in hook.events].count("daily") == 1


async def test_a_refused_alert_goes_ahead_of_its_recovery(start, hook):
    hook.outage = GONE
    service = await refused(start)
    hook.outage = None
    await service.mend()
    await service.run("daily")
    await service.delivered(2)
    assert hook.types == ["run.failed", "run.recovered"]


@pytest.mark.parametrize("probes", [1, 2])
@pytest.mark.slow
async def test_an_alert_and_its_recovery_that_were_both_refused_arrive_in_order(
    start, hook, clock, probes
):
    hook.outage = GONE
    service = await refused(start)
    await service.mend()
    await service.run("daily")
    await service.reaches("attempts", [2, 1])
    for probe in range(probes):
        clock.advance("1h")
        await service.reaches("attempts", [3 + probe, 1])
    hook.outage = None
    clock.advance("1h")
    await service.delivered(2)
    assert hook.types == ["run.failed", "run.recovered"]


async def test_an_alert_that_is_refused_again_never_follows_its_recovery(start, hook, clock):
    hook.script += [GONE, GONE]
    service = await refused(start)
    await service.mend()
    await service.run("daily")
    await service.delivered(1)
    assert await service.outbox("status", "attempts", "next_attempt_time") == [
        ("FAILED", 2, None),
        ("DELIVERED", 1, None),
    ]


@BOTH_STATES
@pytest.mark.slow
async def test_a_sink_that_stays_broken_is_tried_ever_more_rarely_and_then_left(start, hook, clock):
    hook.outage = GONE
    service = await refused(start, hook.toml("ops", give_up_after="30m"))
    await service.failing("weekly")
    await service.run("weekly")
    await service.reaches("status attempts", [("FAILED", 1), ("FAILED", 1)])
    for gap, attempts in (("5m", [2, 1]), ("5m", [2, 2]), ("10m", [3, 2])):
        clock.advance(gap)
        await service.reaches("attempts", attempts)
    assert await service.outbox("next_attempt_time") == [None, None]
    hook.outage = None
    await service.sql("TEST SINK ops")
    clock.advance("1h")
    [result] = await service.results("RESEND NOTIFICATIONS FOR SINK OPS")
    assert result.message == '2 notifications queued for sink "ops".'
    await service.delivered(3)
    assert [event["data"].get("flow") for event in hook.events] == [None, "daily", "weekly"]


async def test_a_storm_does_not_hammer_a_sink_that_refuses(start, hook):
    hook.outage = GONE
    service = await refused(start)
    for attempts in (2, 3, 3, 3):
        await service.run("daily")
        await service.reaches("attempts", [attempts])
    await service.sql("SHOW SINKS")
    assert len(hook.requests) == 3


async def test_only_the_recipient_who_was_refused_gets_it_later(start, mail, clock):
    mail.refuse = {"bo@x.test": "554 rejected"}
    service = await refused(start, mail.toml("ops", to=["bo@x.test", "ana@x.test"]))
    await service.reaches("status", ["FAILED", "DELIVERED"])
    [sink] = await service.sql("SHOW SINKS")
    assert (sink["status"], sink["last_error"]) == ("FAILING", "554: rejected")
    mail.refuse.clear()
    clock.advance("5m")
    await service.delivered(2)
    assert [to for to, _ in mail.mails] == [["ana@x.test"], ["bo@x.test"]]


@pytest.mark.slow
async def test_a_corrected_address_gets_what_the_wrong_one_did_not(start, mail):
    mail.refuse = {"b0@x.test": "550 no such user"}
    service = await refused(start, mail.toml("ops", to=["b0@x.test", "ana@x.test"]))
    await service.delivered(1)
    await service.use_sinks(mail.toml("ops", to=["bo@x.test", "cy@x.test", "ana@x.test"]))
    await service.delivered(3)
    assert [to for [to], _ in mail.mails] == ["ana@x.test", "bo@x.test", "cy@x.test"]


@pytest.mark.parametrize("way", ["time", "resend"])
@pytest.mark.slow
async def test_a_user_who_is_given_an_address_gets_the_alert(start, mail, clock, way):
    service = await start(mail.toml("ops"))
    await service.sql("CREATE USER bo")
    await service.failing(options="NOTIFY = (ops) NOTIFY_USERS = (bo)")
    await service.run("daily")
    await service.delivered(1)
    resend = f"RESEND NOTIFICATION '{await service.value('SHOW FAILED NOTIFICATIONS', 'id')}'"
    with pytest.raises(HeadraceError, match=r"nobody to go to.*ALTER USER"):
        await service.sql(resend)
    await service.sql("ALTER USER bo SET EMAIL = 'bo@x.test'")
    if way == "time":
        clock.advance("5m")
    else:
        await service.sql(resend)
    await service.delivered(2)
    assert [to for to, _ in mail.mails] == [["ops@example.test"], ["bo@x.test"]]


@BOTH_STATES
async def test_resend_takes_its_grants_and_is_audited(start, hook):
    hook.outage = GONE
    service = await refused(start)
    hook.outage = None
    resend = f"RESEND NOTIFICATION '{(await service.outbox('id'))[0]}'"
    await service.sql("CREATE USER u; CREATE ROLE r; GRANT ROLE r TO USER u")
    with pytest.raises(NotFound):
        await service.sql(resend, "u")
    await service.sql("GRANT USAGE ON SINK ops TO ROLE r")
    assert await service.sql("RESEND NOTIFICATIONS FOR SINK ops", "u") == []
    await service.sql("REVOKE USAGE ON SINK ops FROM ROLE r; GRANT MONITOR ON TASK daily TO ROLE r")
    with pytest.raises(Forbidden, match="USAGE on sink"):
        await service.sql(resend, "u")
    await service.sql("GRANT USAGE ON SINK ops TO ROLE r")
    assert await service.column(resend, "status") == ["PENDING"]
    await service.reaches("status attempts", [("DELIVERED", 2)])
    assert await service.value("SHOW AUDIT LOG", "statement") == resend
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1
    with pytest.raises(HeadraceError, match="is DELIVERED, and only one that FAILED"):
        await service.sql(resend, "u")


async def test_the_services_other_sinks_hear_of_one_that_refuses(start, hook, stand_in, clock):
    hook.outage, backup = GONE, stand_in()
    sinks = hook.toml("ops") + backup.toml("backup")
    service = await refused(start, sinks, 'notify = ["ops", "backup"]')
    await service.delivered(1)
    hook.outage = None
    clock.advance("5m")
    await service.delivered(3)
    assert (hook.types, backup.types) == (["run.failed"], ["sink.failed", "sink.recovered"])
    assert 'run.failed of "daily" was not delivered: HTTP 410' in backup.events[0]["data"]["error"]


async def test_a_sink_that_was_removed_is_told_of_and_gets_its_alerts_back(start, hook, stand_in):
    backup = stand_in()
    sinks = hook.toml("ops") + backup.toml("backup")
    service = await start(sinks, 'notify = ["backup"]')
    await service.failing()
    await service.use_sinks(backup.toml("backup"))
    await service.run("daily")
    await service.reaches("type status", [("run.failed", "FAILED"), ("sink.failed", "DELIVERED")])
    await service.use_sinks(sinks)
    await service.delivered(3)
    assert (hook.types, backup.types) == (["run.failed"], ["sink.failed", "sink.recovered"])


@BOTH_STATES
@pytest.mark.slow
async def test_only_the_newest_routine_news_waits(start, hook, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_ROUTINE_WAITING", 2)
    hook.outage = GONE
    service = await refused(start)
    await service.sql("CREATE TASK t SUCCESS_INTEGRATION = ops AS SELECT 1")
    await service.sql("EXECUTE TASK t AWAIT;" * 4)
    await service.settle()
    waits = [bool(due) for due in await service.outbox("next_attempt_time")]
    assert waits == [True, False, False, True, True]


async def test_the_cost_of_waiting_rows_and_open_backfills_does_not_follow_the_history(start, hook):
    hook.outage = GONE
    store = (await refused(start)).env.store
    [row] = await outbox.find(store, outbox.NEXT_WAITING, "ops")
    statements = [
        (f"SELECT * FROM outbox {outbox.NEXT_WAITING}", ["ops"]),
        (f"SELECT * FROM outbox {outbox.WAITING_BEFORE}", ["ops", "", "topic", "id", 0]),
        *outbox.after_delivery(row, 1, 1),
        *(outbox.put_off(row, 1), outbox.limit_waiting("ops"), outbox.hurry_topic("ops", "t", 1)),
        (alerts.ENDED_BACKFILLS, []),
    ]
    for sql, args, *_ in statements:
        plan = [step["detail"] for step in await store.read(f"EXPLAIN QUERY PLAN {sql}", *args)]
        reads = [step for step in plan if " outbox " in f"{step} " or " runs " in f"{step} "]
        assert reads
        assert all("outbox_waiting" in step or "runs_backfill_live" in step for step in reads), sql
