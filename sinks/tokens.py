"""Applications of WeCom and DingTalk, which trade their secret for a short-lived access token."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from sinks.addresses import user_id
from sinks.base import Advice, S, Undelivered, Verdict
from sinks.http import HttpSink
from sinks.settings import AgentId, SinkSettings, addresses

_STALE_TOKEN = {"40001", "40014", "42001"}
_RENEW_EARLY = 200
# WeCom blocks an address for an hour if it keeps presenting a wrong secret.
_REMEMBER_REFUSAL = 300


class AppSettings(SinkSettings):
    agent_id: AgentId
    to: Annotated[tuple[str, ...], addresses(user_id)] = ()


class TokenSink(HttpSink[S]):
    """Fetches an access token, caches it, and renews it before it expires."""

    advice: ClassVar[Mapping[str, Advice]]
    address = staticmethod(user_id)

    _token: str | Undelivered = ""
    _good_until = 0.0

    @abstractmethod
    def token_request(self) -> tuple[str, dict[str, str]]:
        """Return the path and the query that fetch a token."""

    async def call(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        """Post with the cached token, and once more with a new one if that was revoked."""
        token = await self._access_token()
        try:
            return await self._post(path, body, token)
        except Undelivered as refusal:
            if refusal.outcome.code not in _STALE_TOKEN:
                raise
        self._good_until = 0
        return await self._post(path, body, await self._access_token())

    async def close(self) -> None:
        if isinstance(self._token, Undelivered):
            self._good_until = 0
        await super().close()

    async def _post(self, path: str, body: Mapping[str, Any], token: str) -> dict[str, Any]:
        reply = await self.post_json(self.at(path, access_token=token), body)
        return reply.checked("errcode", "errmsg", self.advice)

    async def _access_token(self) -> str:
        if self.clock() >= self._good_until:
            try:
                self._token, lifetime = await self._fetch_token()
            except Undelivered as refusal:
                if refusal.outcome.verdict is not Verdict.PERMANENT:
                    raise
                self._token, lifetime = refusal, _REMEMBER_REFUSAL
            self._good_until = self.clock() + lifetime
        if isinstance(self._token, Undelivered):
            raise self._token.with_traceback(None)
        return self._token

    async def _fetch_token(self) -> tuple[str, float]:
        path, query = self.token_request()
        reply = await self.request("GET", self.at(path, **query))
        body = reply.checked("errcode", "errmsg", self.advice)
        token, lifetime = body.get("access_token"), float(body.get("expires_in", 7200))
        if not token or not isinstance(token, str):
            raise reply.failure()
        self.redact.add(token)
        return token, max(lifetime - _RENEW_EARLY, lifetime / 2)
