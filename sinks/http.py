"""What the sinks that speak HTTP share."""

import json
import logging
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from sinks.base import (
    BUSY,
    UNKNOWN,
    Advice,
    S,
    Sink,
    Undelivered,
    Verdict,
    connection_failure,
    throttled,
)
from sinks.text import to_json

JSON = {"content-type": "application/json; charset=utf-8"}

_MAX_REPLY_BYTES = 64 * 1024
_LOOPBACK = re.compile(r"localhost|127(\.[0-9]+){3}|::1")
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_STRANGE = Advice(
    Verdict.UNAVAILABLE, "That is not this service's usual reply. Check the address and any proxy."
)

# These log whole URLs and headers, which hold the robots' keys.
for _library in ("httpx", "httpcore"):
    logging.getLogger(_library).setLevel(logging.WARNING)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    text: str
    #: The seconds that a Retry-After header asks for, or 0.
    retry_after: float

    @property
    def json(self) -> dict[str, Any]:
        """The body's object. Empty if the body is anything else."""
        try:
            value = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def status_advice(self) -> Advice | None:
        """What the HTTP status alone tells, if the service is throttling us or has a fault."""
        return throttled(0) if self.status == 429 else BUSY if self.status >= 500 else None

    def refusal(self, code: object, message: object, advice: Advice | None) -> Undelivered:
        """Describe a refusal. The HTTP status decides for a code of which we know nothing."""
        advice = advice or self.status_advice or UNKNOWN
        return Undelivered(code, message, replace(advice, wait=max(advice.wait, self.retry_after)))

    def failure(self, advice: Advice | None = None) -> Undelivered:
        """Describe a reply that carries no code of the service's own."""
        advice = advice or self.status_advice or _STRANGE
        return self.refusal(f"HTTP {self.status}", self.text, advice)

    def checked(self, code: str, message: str, advice: Mapping[str, Advice]) -> dict[str, Any]:
        """Return the body of a service that reports success as 0 under the key `code`."""
        body = self.json
        found = str(body.get("sub_code") or body.get(code, ""))  # DingTalk wraps some codes
        if found not in ("", "0"):
            said = body.get("sub_msg") or body.get(message, "")
            raise self.refusal(found, said, advice.get(found))
        if not found or self.status != 200:
            raise self.failure()
        return body


class HttpSink(Sink[S]):
    """Its settings have a `url` or a `base_url`. Redirects are never followed."""

    _client: httpx.AsyncClient | None = None

    @property
    def url(self) -> httpx.URL:
        values = dict(self.settings)
        return httpx.URL(values.get("base_url") or values["url"].get_secret_value())

    @property
    def target(self) -> str:
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    def at(self, path: str, **query: str) -> httpx.URL:
        return self.url.copy_with(path=self.url.path.rstrip("/") + path, params=query or None)

    async def post_json(self, url: httpx.URL, body: Any) -> Reply:
        return await self.request("POST", url, to_json(body), JSON)

    async def request(
        self,
        method: str,
        url: httpx.URL,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        client = await self._connect()
        body = bytearray()
        try:
            async with client.stream(method, url, content=content, headers=headers) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > _MAX_REPLY_BYTES:
                        break
        except httpx.HTTPError as error:
            raise connection_failure(error) from None
        wait = self._seconds_until(response.headers.get("retry-after", ""))
        return Reply(response.status_code, body.decode(errors="replace"), wait)

    async def close(self) -> None:
        client, self._client = self._client, None
        await super().close()
        if client:
            await client.aclose()

    async def _connect(self) -> httpx.AsyncClient:
        # Reading the system's authorities is slow, and plain HTTP needs none of them.
        context = await self.tls_context() if self.url.scheme == "https" else _NO_AUTHORITIES
        if self._client is None:
            self._client = httpx.AsyncClient(
                verify=context,
                timeout=None,  # `deliver` limits the whole attempt, which a trickle cannot stretch
                trust_env=not _LOOPBACK.fullmatch(self.url.host),  # HTTPS_PROXY and NO_PROXY
                headers={"user-agent": "Headrace", "accept-encoding": "identity"},
            )
        return self._client

    def _seconds_until(self, retry_after: str) -> float:
        if re.fullmatch("[0-9]{1,9}", retry_after):
            return int(retry_after)
        moment = parsedate_tz(retry_after)
        return max(mktime_tz(moment) - self.clock(), 0) if moment else 0
