"""The kind "sms", whose `provider` chooses the class."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import ConfigDict

from sinks.base import Sink
from sinks.settings import SinkSettings
from sinks.sms.aliyun import AliyunSms
from sinks.sms.tencent import TencentSms
from sinks.sms.twilio import TwilioSms

_PROVIDERS: dict[str, type[Sink[Any]]] = {
    "aliyun": AliyunSms,
    "tencent": TencentSms,
    "twilio": TwilioSms,
}


class _NoProvider(SinkSettings):
    """Reports only `provider`, since the other keys cannot be checked without it."""

    model_config = ConfigDict(extra="ignore")

    provider: Literal["aliyun", "tencent", "twilio"]


class Sms(Sink[SinkSettings]):
    Settings = _NoProvider

    @classmethod
    def select(cls, table: Mapping[str, Any]) -> type[Sink[Any]]:
        return _PROVIDERS.get(str(table.get("provider")), cls)
