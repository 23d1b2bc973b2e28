"""Validation and the registry. Nothing here sends."""

import subprocess
import sys
import textwrap

import pytest
from pydantic import ValidationError

from sinks.base import Verdict
from sinks.registry import UnusableKind, create_sink, kinds, reaches, settings_model
from sinks.settings import Rate
from tests.sinks.mail_server import certified
from tests.sinks.samples import message

URL = "http://127.0.0.1:1"
HOOK = {"kind": "webhook", "url": URL}
MAIL = {"kind": "email", "host": "127.0.0.1", "from": "a@example.test"}
APP = {"kind": "wecom_app", "base_url": URL, "corp_id": "c", "corp_secret": "s", "agent_id": 1}
TWILIO = {"kind": "sms", "provider": "twilio", "base_url": URL, "account_sid": "AC1"}
TENCENT = {"kind": "sms", "provider": "tencent", "base_url": URL, "secret_id": "i"}
TENCENT |= {"secret_key": "k", "sdk_app_id": 1, "template_id": 2}


def validated(table, **context):
    return settings_model(table).model_validate(table, context=context)


@pytest.mark.parametrize(
    ("table", "key", "words"),
    [
        ({"kind": "slack"}, "url", "required"),
        (HOOK | {"url": "127.0.0.1/hunter2"}, "url", "starts with https://"),
        (HOOK | {"url": "http://127.0.0.1:hunter2/"}, "url", "starts with https://"),
        (HOOK | {"url": f"{URL}/hunter2 x"}, "url", "no spaces"),
        (HOOK | {"url": " "}, "url", "empty"),
        (HOOK | {"secret": "hunter2"}, "secret", "whsec_"),
        (HOOK | {"headers": {"X-Key": "hunter2\r\nX: y"}}, "headers", "one line"),
        (HOOK | {"headers": {"Webhook-Id": "hunter2"}}, "headers", "Webhook-Id"),
        (HOOK | {"sercet": "hunter2"}, "sercet", "not permitted"),
        (HOOK | {"language": "fr"}, "language", "'en' or 'zh'"),
        (HOOK | {"timeout": 5}, "timeout", '"20s"'),
        (HOOK | {"rate_limit": "0/1m"}, "rate_limit", '"20/1m"'),
        (HOOK | {"ca_file": "absent.pem"}, "ca_file", "cannot read"),
        (HOOK | {"ca_file": __file__}, "ca_file", "no certificate"),
        ({"kind": "wecom_robot", "url": f"{URL}/cgi-bin/webhook/send?hunter2"}, "url", "?key="),
        (
            {"kind": "dingtalk_robot", "url": f"{URL}/robot/send?access_token="},
            "url",
            "?access_token=",
        ),
        (APP | {"corp_secret": "hunter2\u200b"}, "corp_secret", "Copy it again"),
        (APP | {"agent_id": "first"}, "agent_id", "integer"),
        (APP | {"to": ["@all"]}, "to", "not a user ID"),
        (APP | {"base_url": f"{URL}?key=hunter2"}, "base_url", "only a scheme"),
        (MAIL | {"host": "127.0.0.1:25"}, "host", "no scheme or port"),
        (MAIL | {"port": 70000}, "port", "65535"),
        (MAIL | {"tls": True}, "tls", "starttls"),
        (MAIL | {"from": "robot"}, "from", "email address"),
        (MAIL | {"to": [["a@example.test"]]}, "to", "list of recipients"),
        (MAIL | {"username": "robot"}, "password", "go together"),
        (MAIL | {"password": "hunter2"}, "password", "go together"),
        ({"kind": "sms", "auth_token": "hunter2"}, "provider", "required"),
        ({"kind": "sms", "provider": "alibaba"}, "provider", "'aliyun'"),
        (TWILIO | {"auth_token": "hunter2"}, "messaging_service_sid", "either from or"),
        (TENCENT | {"to": "12345"}, "to", "country code"),
        (TENCENT | {"template_params": ["{flwo}"]}, "template_params", "{flow}"),
    ],
)
def test_a_bad_setting_is_refused_by_key_without_quoting_a_secret(table, key, words):
    with pytest.raises(ValidationError) as refusal:
        validated(table)
    [fault] = refusal.value.errors()
    assert fault["loc"][0] == key
    assert words in fault["msg"]
    assert "hunter2" not in str(refusal.value)


def test_a_relay_needs_no_key_in_its_url():
    settings = validated({"kind": "wecom_robot", "url": f"{URL}/relay"})
    assert settings.url.get_secret_value() == f"{URL}/relay"


def test_keys_may_be_spelled_as_the_service_spells_them():
    table = {"kind": "wecom_app", "url": URL, "corpid": "c", "corpsecret": "s", "agentid": 1}
    assert validated(table) == validated(APP)


def test_values_are_taken_as_people_write_them(tmp_path):
    certified(tmp_path)
    more = {"to": "a@x.test; Bo <b@x.test>，a@x.test,", "rate_limit": "30/m", "ca_file": "ca.pem"}
    settings = validated(MAIL | more, folder=tmp_path)
    assert settings.to == ("a@x.test", "b@x.test")
    assert (settings.rate_limit, settings.ca_file) == (Rate(30, 60), tmp_path / "ca.pem")
    assert validated(TENCENT | {"to": [13800000000]}).to == ("+8613800000000",)
    assert list(validated(HOOK | {"url": f" {URL}/x\n"}).secrets()) == [f"{URL}/x"]


@pytest.mark.parametrize(
    ("given", "target"),
    [
        ({}, "127.0.0.1:587 (starttls)"),
        ({"port": 465}, "127.0.0.1:465 (implicit)"),
        ({"tls": "implicit"}, "127.0.0.1:465 (implicit)"),
    ],
)
def test_port_and_tls_follow_each_other(given, target):
    assert create_sink(validated(MAIL | given)).target == target


@pytest.mark.parametrize(
    ("table", "reached"),
    [
        (MAIL, ["a@x.test"]),
        (TENCENT | {"sign_name": "Acme"}, ["13800000000"]),
        (TENCENT, []),
        (APP, ["ana"]),
        ({"kind": "wecom_robot", "url": f"{URL}?key=k"}, ["13800000000", "ana"]),
        (HOOK, []),
    ],
)
def test_an_address_is_for_the_sinks_that_its_form_suits(table, reached):
    addresses = ["a@x.test", "13800000000", "ana"]
    assert [each for each in addresses if reaches(validated(table), each)] == reached


def test_a_target_shows_no_secret():
    settings = validated(HOOK | {"url": "http://me:hunter2@127.0.0.1:1/hunter2?k=hunter2"})
    assert create_sink(settings).target == URL
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("table", [{}, {"kind": "pigeon"}, {"kind": ["email"]}])
def test_an_unknown_kind_lists_the_known_ones(table):
    with pytest.raises(UnusableKind, match="dingtalk_app, dingtalk_robot, email"):
        settings_model(table)


def test_libraries_are_imported_only_for_a_configured_kind():
    program = (
        "import sys; from sinks.registry import settings_model\n"
        "loaded = lambda: [name for name in ('httpx', 'aiosmtplib') if name in sys.modules]\n"
        "print(loaded()); settings_model({'kind': 'email'}); print(loaded())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["[]", "['aiosmtplib']"]


async def test_another_package_adds_a_kind(tmp_path, monkeypatch):
    module = """
        from pathlib import Path
        from sinks.base import Sink
        from sinks.settings import Secret, SinkSettings

        class DiarySettings(SinkSettings):
            path: Path
            key: Secret

        class Diary(Sink[DiarySettings]):
            Settings = DiarySettings

            async def send(self, message, recipient):
                if message.cause == "crash":
                    raise RuntimeError(f"bad key {self.settings.key.get_secret_value()}")
                self.settings.path.write_text(message.title)
    """
    (tmp_path / "diary_sink.py").write_text(textwrap.dedent(module))
    (info := tmp_path / "diary-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: diary\nVersion: 1.0\n")
    points = "[headrace.sinks]\ndiary = diary_sink:Diary\nbroken = diary_sink:Absent\n"
    (info / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)

    assert "diary" in kinds()
    sink = create_sink(validated({"kind": "diary", "path": tmp_path / "out", "key": "hunter2"}))
    assert (await sink.deliver(message())).verdict is Verdict.ACCEPTED
    assert (tmp_path / "out").read_text() == "[Headrace] daily failed"
    crashed = await sink.deliver(message(cause="crash"))
    assert (crashed.verdict, crashed.message) == (Verdict.RETRY, "bad key ***")
    with pytest.raises(UnusableKind, match="does not load"):
        settings_model({"kind": "broken"})
