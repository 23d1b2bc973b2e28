"""Alibaba Cloud SMS (阿里云短信), signed with ACS3-HMAC-SHA256."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import Field

from sinks.addresses import phone
from sinks.base import (
    BUSY,
    UNKNOWN,
    WRONG_CLOCK,
    Advice,
    Verdict,
    by_code,
    over_quota,
    permanent,
    throttled,
)
from sinks.http import HttpSink
from sinks.message import Message
from sinks.settings import BaseUrl, Identifier, Secret, SinkSettings, Text, addresses
from sinks.sms.templates import Pattern, fill
from sinks.text import to_json

_EMPTY_BODY = hashlib.sha256(b"").hexdigest()

_ADVICE = by_code(
    {
        "isp.SYSTEM_ERROR SignatureNonceUsed": BUSY,
        # One code serves for the limits per minute, per hour and per day.
        "isv.BUSINESS_LIMIT_CONTROL": Advice(Verdict.RETRY, "This number is over its limit.", 60),
        "isv.DAY_LIMIT_CONTROL isv.MONTH_LIMIT_CONTROL": over_quota(
            "The account is over its sending limit. Raise it in the SMS console."
        ),
        "SignatureDoesNotMatch InvalidAccessKeyId.NotFound InvalidAccessKeyId.Inactive": permanent(
            "Check access_key_id and access_key_secret."
        ),
        "InvalidTimeStamp.Expired": WRONG_CLOCK,
        "isp.RAM_PERMISSION_DENY": permanent("Grant the RAM user the action dysms:SendSms."),
        "isv.OUT_OF_SERVICE isv.AMOUNT_NOT_ENOUGH": permanent("Top up the account."),
        "isv.MOBILE_NUMBER_ILLEGAL": permanent("Check the phone number."),
        "isv.SMS_SIGNATURE_ILLEGAL": permanent("Check that sign_name is an approved signature."),
        "isv.SMS_TEMPLATE_ILLEGAL": permanent("Check that template_code is an approved template."),
        "isv.TEMPLATE_MISSING_PARAMETERS isv.INVALID_JSON_PARAM": permanent(
            "Give each of the template's variables a value in template_params."
        ),
        "isv.PARAM_LENGTH_LIMIT": permanent("Lower param_length."),
        "isv.PARAM_NOT_SUPPORT_URL": permanent("Take {error} and links out of template_params."),
        "isv.BLACK_KEY_CONTROL_LIMIT": permanent("The number or a word of the text is blocked."),
        "isv.DENY_IP_RANGE": permanent("Alibaba Cloud refuses calls from this machine's region."),
    }
)


def canonical_query(query: Mapping[str, str]) -> str:
    return "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items()))


def authorization(
    key_id: str, secret: str, query: Mapping[str, str], headers: Mapping[str, str], path: str = "/"
) -> str:
    """Sign a POST that has no body. Header names are lower case."""
    names = ";".join(sorted(headers))
    lines = "".join(f"{name}:{value.strip()}\n" for name, value in sorted(headers.items()))
    request = "\n".join(["POST", path, canonical_query(query), lines, names, _EMPTY_BODY])
    signed = f"ACS3-HMAC-SHA256\n{hashlib.sha256(request.encode()).hexdigest()}"
    signature = hmac.digest(secret.encode(), signed.encode(), "sha256").hex()
    return f"ACS3-HMAC-SHA256 Credential={key_id},SignedHeaders={names},Signature={signature}"


class AliyunSettings(SinkSettings):
    provider: Literal["aliyun"]
    access_key_id: Secret
    access_key_secret: Secret
    security_token: Secret | None = None
    sign_name: Text
    template_code: Identifier
    template_params: dict[str, Pattern] = Field(default_factory=dict)
    param_length: int = Field(35, ge=1, le=500)
    to: Annotated[tuple[str, ...], addresses(phone)] = ()
    base_url: BaseUrl = "https://dysmsapi.aliyuncs.com"


class AliyunSms(HttpSink[AliyunSettings]):
    Settings = AliyunSettings
    contact = "phone"
    address = staticmethod(phone)

    async def send(self, message: Message, recipient: str) -> str:
        settings, query, url = self.settings, self._query(message, recipient), self.at("/")
        headers = {
            "host": url.netloc.decode(),
            "x-acs-action": "SendSms",
            "x-acs-version": "2017-05-25",
            "x-acs-date": f"{datetime.fromtimestamp(self.clock(), UTC):%Y-%m-%dT%H:%M:%SZ}",
            "x-acs-signature-nonce": secrets.token_hex(16),
            "x-acs-content-sha256": _EMPTY_BODY,
        }
        if settings.security_token:
            headers["x-acs-security-token"] = settings.security_token.get_secret_value()
        key = (settings.access_key_id, settings.access_key_secret)
        key_id, secret = (part.get_secret_value() for part in key)
        headers["authorization"] = authorization(key_id, secret, query, headers, url.path)
        headers["accept"] = "application/json"
        url = url.copy_with(query=canonical_query(query).encode())
        reply = await self.request("POST", url, headers=headers)
        # The gateway may answer in XML, whatever was asked for.
        answer = reply.json or dict(re.findall(r"<(Code|Message)>([^<]*)</", reply.text))
        code = str(answer.get("Code", ""))
        if not code:
            raise reply.failure()
        if code != "OK":
            raise reply.refusal(code, answer.get("Message", ""), _advice(code))
        return str(answer.get("BizId", code))

    def _query(self, message: Message, recipient: str) -> dict[str, str]:
        settings = self.settings
        query = {
            "PhoneNumbers": recipient.removeprefix("+86").removeprefix("+"),
            "SignName": settings.sign_name,
            "TemplateCode": settings.template_code,
            "OutId": message.id,
        }
        if settings.template_params:
            values = {
                name: fill(pattern, message, settings.param_length)
                for name, pattern in settings.template_params.items()
            }
            query["TemplateParam"] = to_json(values).decode()
        return query


def _advice(code: str) -> Advice | None:
    if code.startswith("Throttling"):
        return throttled(5)
    if code.startswith("isv.") and code not in _ADVICE:  # "isv" marks the caller's own mistakes
        return permanent(UNKNOWN.hint)
    return _ADVICE.get(code)
