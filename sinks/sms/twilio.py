"""Twilio's Messages API."""

import base64
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from pydantic import Field, ValidationInfo, field_validator

from sinks.addresses import international
from sinks.base import UNKNOWN, by_code, permanent, throttled
from sinks.http import HttpSink
from sinks.message import Message
from sinks.settings import BaseUrl, Identifier, Rate, Secret, SinkSettings, Text, addresses
from sinks.text import compose

_ADVICE = by_code(
    {
        "20429": throttled(1),
        "21611": throttled(60),
        "20003 20404": permanent("Check account_sid and auth_token."),
        "21211 21614": permanent("Check that the number is a mobile, with its country code."),
        "21212 21606": permanent("Check that from is a number of this account that can send SMS."),
        "21408": permanent("Enable the number's country in Twilio's geographic permissions."),
        "21608": permanent("A trial account reaches only numbers that it has verified."),
        "21610": permanent("The recipient has opted out, and must text START to opt in."),
        "21617": permanent("Lower max_length."),
    }
)


def authorization(account_sid: str, auth_token: str) -> str:
    return "Basic " + base64.b64encode(f"{account_sid}:{auth_token}".encode()).decode()


class TwilioSettings(SinkSettings):
    provider: Literal["twilio"]
    account_sid: Identifier
    auth_token: Secret
    sender: Text | None = Field(None, alias="from")
    messaging_service_sid: Identifier | None = Field(None, validate_default=True)
    #: Each 160 characters are billed as a message, or each 70 if any is outside GSM-7.
    max_length: int = Field(500, ge=70, le=1600)
    to: Annotated[tuple[str, ...], addresses(international)] = ()
    base_url: BaseUrl = "https://api.twilio.com"

    @field_validator("messaging_service_sid")
    @classmethod
    def _or_sender(cls, service: str | None, info: ValidationInfo) -> str | None:
        if not service and info.data.get("sender", "invalid") is None:
            raise ValueError("give either from or messaging_service_sid")
        return service


class TwilioSms(HttpSink[TwilioSettings]):
    Settings = TwilioSettings
    contact = "phone"
    address = staticmethod(international)
    limits = (Rate(1, 1),)

    async def send(self, message: Message, recipient: str) -> str:
        settings = self.settings
        form = {
            "To": recipient,
            "From": settings.sender,
            "MessagingServiceSid": settings.messaging_service_sid,
            "Body": compose(message, self._fits, escape=str),
        }
        token = settings.auth_token.get_secret_value()
        reply = await self.request(
            "POST",
            self.at(f"/2010-04-01/Accounts/{quote(settings.account_sid, safe='')}/Messages.json"),
            urlencode({name: value for name, value in form.items() if value}).encode(),
            {
                "authorization": authorization(settings.account_sid, token),
                "content-type": "application/x-www-form-urlencoded",
            },
        )
        answer = reply.json
        failed = answer.get("status") in ("failed", "undelivered")
        if reply.status in (200, 201) and answer.get("sid") and not failed:
            return str(answer["sid"])
        code = answer.get("code") or answer.get("error_code")
        if not code:
            raise reply.failure()
        said = answer.get("message") or answer.get("title") or answer.get("error_message") or ""
        advice = _ADVICE.get(str(code)) or reply.status_advice or permanent(UNKNOWN.hint)
        raise reply.refusal(code, said, advice)

    def _fits(self, text: str) -> bool:
        length = len(text.encode("utf-16-le")) // 2  # an emoji counts twice
        return length <= self.settings.max_length
