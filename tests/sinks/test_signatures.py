import json
from urllib.parse import quote

import pytest

from sinks import dingtalk, feishu, webhook
from sinks.sms import aliyun, tencent, twilio
from tests.manual.pages import ROOT

CASES = json.loads((ROOT / "tests" / "cases/signatures.json").read_text("utf-8"))


def computed(service, given):
    match service:
        case "alibaba_sms":
            key = given["access_key_id"], given["access_key_secret"]
            value = aliyun.authorization(*key, given["query"], given["signed_headers"])
            return {"authorization": value}
        case "tencent_sms":
            key = given["secret_id"], given["secret_key"], given["timestamp"]
            value = tencent.authorization(*key, given["signed_headers"], given["body"].encode())
            return {"authorization": value}
        case "standard_webhooks":
            parts = given["secret"], given["webhook_id"], given["timestamp"], given["body"].encode()
            return {"webhook-signature": webhook.signature(*parts)}
        case "dingtalk_robot":
            sign = dingtalk.signature(given["secret"], given["timestamp_ms"])
            return {"sign": sign, "sign_urlencoded": quote(sign, safe="")}
        case "feishu_robot":
            return {"sign": feishu.signature(given["secret"], given["timestamp"])}
        case "twilio":
            return {"authorization": twilio.authorization(**given)}


@pytest.mark.parametrize("case", CASES["vectors"], ids=lambda case: case["id"])
def test_signature_matches_the_vector(case):
    assert computed(case["service"], case["inputs"]) == case["expected"]
