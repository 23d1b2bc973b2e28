"""Tencent Cloud SMS (腾讯云短信), signed with TC3-HMAC-SHA256."""

import hashlib
import hmac
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal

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
from sinks.http import JSON, HttpSink
from sinks.message import Message
from sinks.settings import BaseUrl, Identifier, Secret, SinkSettings, Text, addresses
from sinks.sms.templates import Pattern, fill
from sinks.text import to_json

#: By whole code, or else by the part before the dot.
_ADVICE = by_code(
    {
        "InternalError": BUSY,
        "RequestLimitExceeded LimitExceeded.GlobalSmsSendingRateLimit": throttled(1),
        "LimitExceeded.PhoneNumberThirtySecondLimit": Advice(
            Verdict.RETRY, "This number had a message in the last 30 seconds.", 30
        ),
        "LimitExceeded": over_quota(
            "A sending limit is reached; by default a number gets two messages a day. "
            "Raise it in the SMS console."
        ),
        "LimitExceeded.AppCountryOrRegionInBlacklist": permanent(
            "Allow the number's country or region in the SMS console."
        ),
        "AuthFailure": permanent("Check secret_id and secret_key."),
        "AuthFailure.SignatureExpire InternalError.RequestTimeException": WRONG_CLOCK,
        "FailedOperation.InsufficientBalanceInSmsPackage "
        "UnauthorizedOperation.SerivceSuspendDueToArrears": permanent("Top up the account."),
        "FailedOperation.PhoneNumberInBlacklist FailedOperation.PhoneNumberOnBlacklist": permanent(
            "The number has opted out."
        ),
        "FailedOperation.MarketingSendTimeConstraint": over_quota(
            "A marketing template is sent only from 8:00 to 22:00. Use a notification template."
        ),
        "InvalidParameterValue.ProhibitedUseUrlInTemplateParameter": permanent(
            "Take {error} and links out of template_params."
        ),
        "UnauthorizedOperation.RequestIpNotInWhitelist": permanent(
            "Add this machine's public address to the application's IP allowlist."
        ),
        "FailedOperation.SignatureIncorrectOrUnapproved": permanent(
            "Check that sign_name is an approved signature."
        ),
        "FailedOperation.TemplateIncorrectOrUnapproved "
        "FailedOperation.TemplateParamSetNotMatchApprovedTemplate": permanent(
            "Check template_id, and that template_params has one item for each of its variables."
        ),
        "InvalidParameterValue.IncorrectPhoneNumber": permanent("Check the phone number."),
        "InvalidParameterValue.TemplateParameterLengthLimit": permanent("Lower param_length."),
        "UnauthorizedOperation": permanent("Check sdk_app_id and the key's permissions."),
        "FailedOperation InvalidParameter InvalidParameterValue MissingParameter "
        "UnsupportedOperation LimitExceeded.PhoneNumberCountLimit": permanent(UNKNOWN.hint),
    }
)


def authorization(
    secret_id: str,
    secret_key: str,
    timestamp: int,
    headers: Mapping[str, str],
    body: bytes,
    path: str = "/",
) -> str:
    """Sign a POST. Header names are lower case."""
    scope = [f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d}", "sms", "tc3_request"]
    names = ";".join(sorted(headers))
    lines = "".join(f"{name}:{value}\n" for name, value in sorted(headers.items()))
    request = "\n".join(["POST", path, "", lines, names, hashlib.sha256(body).hexdigest()])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"TC3{secret_key}".encode()
    for part in (*scope, f"TC3-HMAC-SHA256\n{timestamp}\n{'/'.join(scope)}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    credential = "/".join([secret_id, *scope])
    return f"TC3-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={key.hex()}"


class TencentSettings(SinkSettings):
    provider: Literal["tencent"]
    secret_id: Secret
    secret_key: Secret
    security_token: Secret | None = None
    region: Identifier = "ap-guangzhou"
    sdk_app_id: Identifier
    sign_name: Text | None = None
    template_id: Identifier
    template_params: tuple[Pattern, ...] = ()
    param_length: int = Field(6, ge=1, le=500)
    to: Annotated[tuple[str, ...], addresses(phone)] = ()
    base_url: BaseUrl = "https://sms.tencentcloudapi.com"


class TencentSms(HttpSink[TencentSettings]):
    Settings = TencentSettings
    contact = "phone"
    address = staticmethod(phone)

    def obstacle(self, recipient: str) -> str | None:
        if recipient.startswith("+86") and not self.settings.sign_name:
            return "a number in mainland China needs sign_name, an approved signature."
        return None

    async def send(self, message: Message, recipient: str) -> str:
        body = self._body(message, recipient)
        reply = await self.request("POST", self.at("/"), body, self._headers(body))
        match reply.json.get("Response"):
            case {"Error": {"Code": str(code)} as status}:
                pass
            case {"SendStatusSet": [{"Code": str(code)} as status]}:
                if code == "Ok":
                    return str(status.get("SerialNo", code))
            case _:
                raise reply.failure()
        advice = _ADVICE.get(code) or _ADVICE.get(code.partition(".")[0])
        raise reply.refusal(code, status.get("Message", ""), advice)

    def _body(self, message: Message, recipient: str) -> bytes:
        settings = self.settings
        values = [fill(item, message, settings.param_length) for item in settings.template_params]
        return to_json(
            {
                "PhoneNumberSet": [recipient],
                "SmsSdkAppId": settings.sdk_app_id,
                "TemplateId": settings.template_id,
                "TemplateParamSet": values,
                **({"SignName": settings.sign_name} if settings.sign_name else {}),
            }
        )

    def _headers(self, body: bytes) -> dict[str, str]:
        settings, now, url = self.settings, int(self.clock()), self.at("/")
        signed = {**JSON, "host": url.netloc.decode()}
        key_id, key = settings.secret_id.get_secret_value(), settings.secret_key.get_secret_value()
        headers = {
            **signed,
            "authorization": authorization(key_id, key, now, signed, body, url.path),
            "x-tc-action": "SendSms",
            "x-tc-version": "2021-01-11",
            "x-tc-region": settings.region,
            "x-tc-timestamp": str(now),
        }
        if settings.security_token:
            headers["x-tc-token"] = settings.security_token.get_secret_value()
        return headers
