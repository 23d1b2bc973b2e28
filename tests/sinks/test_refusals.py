"""What each service's refusals mean: how long to wait, or what a person must mend."""

import ssl
import subprocess

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from sinks.base import Verdict
from tests.sinks.chat_services import DingTalkRobot, Feishu
from tests.sinks.mail_server import MailServer
from tests.sinks.samples import message
from tests.sinks.sms_services import Tencent
from tests.support.process import config_text

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")  # aiosmtpd's own use

QUOTA = (Verdict.RETRY, 3600)
PERMANENT = (Verdict.PERMANENT, 0)


def throttled(seconds):
    return Verdict.UNAVAILABLE, seconds


def dingtalk(code):
    return DingTalkRobot, (200, {"errcode": code, "errmsg": "refused"})


def tencent(code):
    return Tencent, (200, {"Response": {"Error": {"Code": code, "Message": "refused"}}})


@pytest.mark.parametrize(
    ("kind", "reply", "meaning", "hint"),
    [
        (Feishu, (200, {"code": 9499, "msg": "too many request"}), throttled(10), "how fast"),
        (Feishu, (429, {"code": 9499, "msg": "slow down"}), throttled(10), "how fast"),
        (Feishu, (400, {"code": 99991400, "msg": "frequency limit"}), throttled(10), "how fast"),
        (Feishu, (400, {"code": 9499, "msg": "Bad Request"}), PERMANENT, "could not read"),
        (*dingtalk(90020), QUOTA, "month"),
        (*dingtalk(90018), throttled(1), "how fast"),
        (*dingtalk(90002), throttled(1), "how fast"),
        (*dingtalk(90006), throttled(60), "how fast"),
        (*dingtalk(1430002), PERMANENT, "refused"),
        (*tencent("LimitExceeded.GlobalSmsSendingRateLimit"), throttled(1), "how fast"),
        (*tencent("LimitExceeded.AppCountryOrRegionInBlacklist"), PERMANENT, "country"),
        (*tencent("InternalError.RequestTimeException"), PERMANENT, "clock"),
        (*tencent("UnauthorizedOperation.SerivceSuspendDueToArrears"), PERMANENT, "Top up"),
        (*tencent("FailedOperation.MarketingSendTimeConstraint"), QUOTA, "22:00"),
    ],
)
async def test_a_code_is_classed(connect, kind, reply, meaning, hint):
    service, deliver = connect(kind)
    service.script.append(reply)
    outcome = await deliver(message())
    assert (outcome.verdict, outcome.wait) == meaning
    assert hint in outcome.hint


async def test_a_mail_provider_s_reply_is_classed_by_its_enhanced_code(stack, tmp_path, sink_for):
    smtp = stack.enter_context(MailServer(tmp_path, "none"))
    sink = sink_for(smtp)
    login_off = "Password login to SMTP is off"
    for stage, reply, meaning, hint in [
        ("after_data", "550 5.4.5 Daily user sending limit exceeded. - gsmtp", QUOTA, "in a day"),
        ("after_data", "554 5.2.0 Exception:SubmissionQuotaExceededException", QUOTA, "in a day"),
        ("after_data", "550 Connection frequency limited", throttled(60), "how fast"),
        ("after_data", "550 5.7.30 This message did not pass DKIM", PERMANENT, "the mail itself"),
        ("login_refusal", "550 5.7.30 Basic authentication is not supported", PERMANENT, login_off),
        ("login_refusal", "535 5.7.139 SmtpClientAuthentication is disabled", PERMANENT, login_off),
        ("login_refusal", "535 5.7.139 The credentials were incorrect", PERMANENT, "Check user"),
    ]:
        setattr(smtp, stage, reply)
        outcome = await sink.deliver(message(), "ops@example.test")
        assert (outcome.verdict, outcome.wait) == meaning, reply
        assert hint in outcome.hint, reply


async def test_a_mainland_number_needs_a_signature_at_tencent(connect, tmp_path):
    service, deliver = connect(Tencent, sign_name=None)
    outcome = await deliver(message(), "13800000000")
    assert (outcome.verdict, service.requests) == (Verdict.PERMANENT, [])
    assert "sign_name" in outcome.message
    assert (await deliver(message(), "+447700900123")).verdict is Verdict.ACCEPTED

    sink = service.toml("sms").replace('sign_name = "示例"\n', "")
    (path := tmp_path / "config.toml").write_text(config_text(tmp_path / "w.db", more=sink))
    [error] = [each async for each in check(load_config(path)) if each.level == "error"]
    assert (error.subject, error.message) == ("sink sms", outcome.message)


async def test_an_authority_made_by_plain_openssl_is_trusted(
    stack, time, tmp_path, sink_for, monkeypatch
):
    key = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
    for name, more in [("ca", ""), ("server", signed)]:
        command = f"openssl req {key} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")

    def as_strict_as_python_3_13(default=ssl.create_default_context, **options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_strict_as_python_3_13)
    service = stack.enter_context(Feishu(time, served))
    trusting = sink_for(service, ca_file=str(tmp_path / "ca.pem"))
    assert (await trusting.deliver(message())).verdict is Verdict.ACCEPTED
    assert (await sink_for(service).deliver(message())).code == "certificate"
