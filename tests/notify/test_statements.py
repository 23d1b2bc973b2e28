import re

import pytest

from engine.model.errors import Forbidden, HeadraceError
from sinks.base import Verdict
from tests.manual.pages import ROOT
from tests.notify.alerting import BOTH_STATES
from tests.sinks import chat_services as chat
from tests.sinks.samples import message

MANUAL = (ROOT / "docs/guides/alerts.md").read_text(encoding="utf-8")


@BOTH_STATES
async def test_a_test_is_sent_and_shown(start, hook, stand_in):
    service = await start(hook.toml("Ops") + stand_in(chat.WeComApp).toml("app"))
    assert await service.sql("TEST SINK ops") == [
        {"sink": "Ops", "recipient": None, "status": "DELIVERED", "message": "HTTP 204"}
    ]
    assert hook.types == await service.outbox("type") == ["sink.test"]
    app, ops = await service.sql("SHOW SINKS")
    assert (ops["name"], ops["kind"], ops["status"]) == ("Ops", "webhook", "OK")
    assert (ops["target"], ops["pending"], ops["failed"]) == (hook.url, 0, 0)
    assert (app["status"], app["recipients"]) == ("UNUSED", ["ana"])
    assert app["rate_limit"].startswith("30/1m for each recipient")
    assert await service.column("SHOW SINKS LIKE 'a%'") == ["app"]


async def test_a_refused_test_gives_the_code_the_message_and_a_hint(start, stand_in):
    service = await start(stand_in(chat.WeComApp).toml("app", corp_secret="mistyped"))
    with pytest.raises(HeadraceError, match="ana: 40001: invalid credential\nCheck corp_secret"):
        await service.sql("TEST SINK app")
    assert await service.outbox("status") == ["FAILED"]


async def test_a_test_asks_again_for_a_token_that_was_refused(start, stand_in):
    app = stand_in(chat.DingTalkApp)
    app.script.append((200, {"errcode": 60020, "errmsg": "address not allowed"}))
    service = await start(app.toml("app"))
    with pytest.raises(HeadraceError, match="allowlist"):
        await service.sql("TEST SINK app")
    assert await service.value("TEST SINK app", "status") == "DELIVERED"


async def test_a_test_fails_if_any_recipient_is_refused(start, stand_in):
    service = await start(stand_in(chat.WeComApp).toml("app", to=["ana", "nobody"]))
    with pytest.raises(HeadraceError, match=r"for 1 of 2 recipients\.\nnobody: invaliduser"):
        await service.sql("TEST SINK app")


async def test_a_test_can_go_to_one_user(start, stand_in):
    app = stand_in(chat.WeComApp)
    service = await start(app.toml("app") + app.toml("empty", to=[]))
    await service.sql("CREATE USER bo WECOM_ID = 'bo'; CREATE USER cy; TEST SINK app TO USER bo")
    assert [item.to for item in app.received] == ["bo"]
    with pytest.raises(HeadraceError, match='user "cy" has no WECOM_ID'):
        await service.sql("TEST SINK app TO USER cy")
    with pytest.raises(HeadraceError, match="TEST SINK empty TO USER"):
        await service.sql("TEST SINK empty")


async def test_a_test_keeps_to_the_rate_limit(start, hook):
    service = await start(hook.toml("ops", rate_limit="1/1m"))
    with pytest.raises(HeadraceError, match="at its rate limit"):
        await service.sql("TEST SINK ops; TEST SINK ops")
    assert len(hook.requests) == 1


async def test_a_test_that_works_ends_the_backoff(start, hook):
    hook.script.append((503, "down"))
    service = await start()
    await service.failing()
    await service.run("daily")
    await service.reaches("attempts", [1])
    await service.sql("TEST SINK ops")
    await service.settle()
    assert hook.types == ["sink.test", "run.failed"]


@BOTH_STATES
async def test_notifications_are_filtered_and_paged(start, hook, stand_in):
    gone = stand_in()
    gone.outage = (410, "gone")
    service = await start(hook.toml("ops") + gone.toml("gone"))
    for name in ("a", "sink"):
        await service.failing(name, "NOTIFY = (ops, gone)")
        await service.run(name)
    await service.settle()
    for statement, expected in {
        "NOTIFICATIONS LIMIT 2 OFFSET 1": ["sink ops", "a gone"],
        "NOTIFICATIONS FOR TASK a": ["a gone", "a ops"],
        "NOTIFICATIONS FOR SINK OPS": ["sink ops", "a ops"],
        "FAILED NOTIFICATIONS FOR sink": ["sink gone"],
    }.items():
        rows = await service.sql(f"SHOW {statement}")
        assert [f"{row['name']} {row['sink']}" for row in rows] == expected
    for statement in ("TEST SINK opz", "SHOW NOTIFICATIONS FOR SINK opz"):
        with pytest.raises(HeadraceError, match='Did you mean "ops"'):
            await service.sql(statement)


async def test_users_see_and_test_only_what_they_were_granted(start, hook):
    service = await start(hook.toml("ops") + hook.toml("board"))
    for name in ("mine", "theirs"):
        await service.failing(name)
        await service.run(name)
    await service.sql(
        """
        CREATE USER ana; CREATE ROLE team; GRANT ROLE team TO USER ana;
        GRANT USAGE ON SINK ops TO ROLE team; GRANT MONITOR ON TASK mine TO ROLE team
        """
    )
    assert [row["name"] for row in await service.sql("SHOW SINKS", "ana")] == ["ops"]
    assert [row["name"] for row in await service.sql("SHOW NOTIFICATIONS", "ana")] == ["mine"]
    await service.sql("TEST SINK ops", "ana")
    with pytest.raises(Forbidden):
        await service.sql("TEST SINK board", "ana")


async def test_the_manuals_own_kind_of_sink_delivers(hook):
    example = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], example)
    sink = example["Ntfy"](example["NtfySettings"](kind="ntfy", url=hook.url))
    hook.script += [(200, ""), (503, "")]
    verdicts = [(await sink.deliver(message())).verdict for _ in range(2)]
    await sink.close()
    assert verdicts == [Verdict.ACCEPTED, Verdict.UNAVAILABLE]
    assert hook.requests[0].body.startswith(b"[Headrace] daily failed")
