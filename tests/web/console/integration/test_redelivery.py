"""An alert is refused, the cause is mended, and the console has it delivered, for each service."""

import re

import pytest

from tests.sinks.chat_services import DingTalkApp, DingTalkRobot, WeComApp, WeComRobot
from tests.sinks.mail_server import MailServer
from tests.sinks.sms_services import MOBILE, Aliyun, Tencent, Twilio
from tests.support.service import eventually
from tests.web.console.integration.buttons import buttons, complaint, press

pytestmark = pytest.mark.slow

WRONG = "a-wrong-secret-0123456789"
FLOW = "CREATE TASK sales NOTIFY = (ops) {} AS DELETE FROM nowhere; EXECUTE TASK sales"

#: The setting that is wrong at first, and the service's code for that.
WRONG_SETTINGS = {
    MailServer: ("password", "535"),
    WeComRobot: ("url", "93000"),
    WeComApp: ("corp_secret", "40001"),
    DingTalkRobot: ("secret", "310000"),
    DingTalkApp: ("app_secret", "40089"),
    Aliyun: ("access_key_secret", "SignatureDoesNotMatch"),
    Tencent: ("secret_key", "AuthFailure.SignatureFailure"),
    Twilio: ("auth_token", "20003"),
}
#: A refusal that is lifted at the service, with no change here.
BLOCKS = {
    MailServer: "550 relaying is denied",
    WeComRobot: (200, {"errcode": 93000, "errmsg": "invalid webhook url"}),
    WeComApp: (200, {"errcode": 60020, "errmsg": "not allow to access from your ip"}),
    DingTalkRobot: (200, {"errcode": 310000, "errmsg": "ip is not in whitelist"}),
    DingTalkApp: (200, {"errcode": 60020, "errmsg": "ip is not in whitelist"}),
    Aliyun: (200, {"Code": "isv.SMS_SIGNATURE_ILLEGAL", "Message": "not approved"}),
    Tencent: (200, {"Response": {"Error": {"Code": "AuthFailure.SecretIdNotFound"}}}),
    Twilio: (401, {"code": 20003, "message": "Authenticate", "status": 401}),
}
#: The field of a user's form that a service needs, with a value and how the service spells it.
CONTACTS = {
    MailServer: ("email", "bo@example.test", "bo@example.test"),
    WeComApp: ("wecom_id", "bo", "bo"),
    DingTalkApp: ("dingtalk_id", "bo", "bo"),
    Aliyun: ("phone", MOBILE, MOBILE[3:]),
    Tencent: ("phone", MOBILE, MOBILE),
    Twilio: ("phone", MOBILE, MOBILE),
}


@pytest.fixture
def provider(kind, tmp_path):
    with kind(tmp_path) if kind is MailServer else kind() as started:
        yield started


def received(provider):
    """Return each message that the service took, as its recipient and its text."""
    if isinstance(provider, MailServer):
        return [(to, mail["subject"]) for [to], mail in provider.mails]
    return [(each.to, each.text) for each in provider.received]


def alerts(provider):
    return [to for to, text in received(provider) if "sales" in text]


def block(provider, refusal):
    if isinstance(provider, MailServer):
        provider.refuse = {"ops@example.test": refusal} if refusal else {}
    else:
        provider.outage = refusal


async def logged(admin, pattern):
    """Wait until the alert's row in the delivery log matches, and return the page."""

    async def probe():
        page = await admin.get("/sinks")
        return any(re.search(pattern, row) for row in page.rows if "run.failed" in row) and page

    return await eventually(probe, f"an alert that reads {pattern}")


async def assert_settled(admin, provider):
    page = await logged(admin, "Delivered")
    assert len(alerts(provider)) == 1
    assert not buttons(page, "Resend")
    assert not buttons(page, "Resend failed")
    assert "Healthy" in page.rows[0]
    assert not (await admin.get("/")).find(id="alerts")


@pytest.mark.parametrize("kind", WRONG_SETTINGS)
async def test_an_alert_refused_for_a_wrong_secret_goes_once_that_is_mended(
    kind, provider, serve, browse
):
    key, code = WRONG_SETTINGS[kind]
    wrong = f"{provider.url}/cgi-bin/webhook/send?key={WRONG}" if key == "url" else WRONG
    service = await serve(more=provider.toml("ops", **{key: wrong}))
    admin = await browse(service)
    await service.sql(FLOW.format(""))
    page = await logged(admin, f"Failed.* 1 {code}")
    overview = await admin.get("/")
    assert "1 refused" in overview.text("alerts")
    tested = await press(admin, page, "Test")
    assert code in complaint(tested)
    assert all(WRONG not in each.response.text for each in (page, overview, tested))

    await press(admin, page, "Resend")
    await logged(admin, f"Failed.* 2 {code}")
    assert received(provider) == []

    await service.reload(more=provider.toml("ops"))
    await assert_settled(admin, provider)


@pytest.mark.parametrize("button", ["Resend", "Resend failed"])
@pytest.mark.parametrize("kind", BLOCKS)
async def test_an_alert_is_resent_once_the_service_lifts_its_refusal(
    kind, button, provider, serve, browse
):
    block(provider, BLOCKS[kind])
    service = await serve(more=provider.toml("ops"))
    admin = await browse(service)
    await service.sql(FLOW.format(""))
    page = await logged(admin, "Failed")
    block(provider, None)
    assert received(provider) == []
    assert not complaint(await press(admin, page, button))
    await assert_settled(admin, provider)

    await press(admin, page, button)  # in another tab, which still has the button
    await assert_settled(admin, provider)


@pytest.mark.parametrize("kind", CONTACTS)
async def test_an_alert_for_a_user_with_no_address_is_resent_once_the_form_has_one(
    kind, provider, serve, browse
):
    field, address, spelled = CONTACTS[kind]
    service = await serve(more=provider.toml("ops", to=[]))
    admin = await browse(service)
    await service.sql("CREATE USER bo;" + FLOW.format("NOTIFY_USERS = (bo)"))
    page = await logged(admin, f"Failed.* has no {field.upper()}")
    assert "nobody to go to" in complaint(await press(admin, page, "Resend"))

    saved = await admin.edit("/edit/user?name=bo", **{field: address})
    assert saved.status == 303
    await press(admin, page, "Resend")
    await assert_settled(admin, provider)
    assert alerts(provider) == [spelled]

    tested = await press(admin, page, "Test", {"user": "bo"})
    assert "accepted the test message" in tested.response.text
    assert [to for to, _ in received(provider)] == [spelled] * 2
