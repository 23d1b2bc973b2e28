"""Talk to a running service. The standard library's client starts 90 ms sooner than httpx."""

import http.client
import json
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict
from urllib.parse import urlsplit

from engine.cli.client.terminal import command_line
from engine.config.document import find_data_dir
from engine.model.errors import HeadraceError

_CONNECT_SECONDS = 10
_NDJSON = "application/x-ndjson"
_LOST = (
    "The connection to the service was lost, so it is not known whether the last statement "
    "finished. Those whose results were shown in full are done."
)


class Script(NamedTuple):
    text: str
    #: The name by which errors point into it.
    source: str = "<sql>"


class Reply(TypedDict):
    """One statement's result, as the API gives it."""

    columns: list[str]
    rows: list[dict[str, Any]]
    message: str | None
    rows_affected: int | None
    notices: list[str]
    #: Each has a subject and a message. A service of version 0.1.0 sends none.
    warnings: NotRequired[list[dict[str, str]]]


class RowReceiver(Protocol):
    """Takes a statement's rows as they come. Its `Reply` follows them, and has none."""

    def begin(self, columns: list[str]) -> None: ...

    def add(self, rows: list[list[Any]]) -> None: ...


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    token: str = field(repr=False)
    #: What to do if nothing answers there.
    advice: str = "Check the address, and that the service is running."


def find_service(config: Path, url: str | None) -> Address:
    """The admin token is sent only to the address that the service wrote beside it."""
    token = os.environ.get("HEADRACE_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise HeadraceError("HEADRACE_TOKEN holds characters that no token has. Copy it again.")
    if url is None:
        return _local(config, token)
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    if token:
        return Address(url, token)
    with suppress(HeadraceError):
        if (local := _local(config, token)).url == url:
            return local
    raise HeadraceError(
        "--url needs a token in HEADRACE_TOKEN: the content of the service's admin.token file, "
        "or the result of CREATE TOKEN."
    )


def _local(config: Path, token: str) -> Address:
    folder = find_data_dir(config)
    advice = f"Start it with: {command_line('serve', config)}"
    try:
        url = (folder / "service.url").read_text(encoding="utf-8").strip()
        token = token or (folder / "admin.token").read_text(encoding="utf-8").strip()
    except FileNotFoundError as error:
        raise HeadraceError(
            f"The service is not running: there is no {error.filename}. {advice}"
        ) from None
    except PermissionError as error:
        raise HeadraceError(
            f"You may not read {error.filename}. Run this as the service's user, "
            "or give --url and a token in HEADRACE_TOKEN."
        ) from None
    return Address(url, token, advice)


@dataclass
class Client:
    """Runs scripts. With `keep_session` they share one session, which `close` ends.

    `locate` is asked before each request, because a service that restarts may change its port.
    """

    locate: Callable[[], Address]
    keep_session: bool = False
    timeout: float | None = None
    session: str | None = None

    def run(
        self,
        script: Script,
        on_result: Callable[[Reply], None],
        on_progress: Callable[[str], None] = lambda text: None,
        receiver: RowReceiver | None = None,
    ) -> None:
        """Raise at the first failing statement. Any exception here cancels the one running."""
        body = {"sql": script.text, "source": script.source, "keep_session": self.keep_session}
        if self.session:
            body["session"] = self.session
        if receiver:
            body["stream_rows"] = True
        in_a_result = False
        with self._request("POST", "/api/v1/sql", body) as response:
            if response.headers.get_content_type() != _NDJSON:
                raise self._refusal(response)
            for event in _events(response):
                if receiver and "rows" in event:
                    receiver.add(event["rows"])
                elif receiver and "columns" in event:
                    in_a_result = True
                    receiver.begin(event["columns"])
                elif "result" in event:
                    in_a_result = False
                    on_result(event["result"])
                elif "progress" in event:
                    on_progress(event["progress"])
                elif "error" in event:
                    raise HeadraceError(event["error"]["message"])
                elif "session" in event and self.keep_session:
                    self.session = event["session"]
        if in_a_result:  # a proxy may end a reply that was cut short as if it were whole
            raise HeadraceError(_LOST)

    def rows(self, sql: str) -> list[dict[str, Any]]:
        """Return the rows of a script's last statement."""
        replies: list[Reply] = []
        self.run(Script(sql), replies.append)
        return replies[-1]["rows"]

    def login_link(self) -> str:
        return str(self.post("/api/v1/login-links")["url"])

    def post(self, path: str, body: object = None) -> Any:
        """Ask a route that answers with one JSON value."""
        with self._request("POST", path, body) as response:
            is_json = response.headers.get_content_type() == "application/json"
            if response.status != HTTPStatus.OK or not is_json:
                raise self._refusal(response)
            with _reporting_lost_connection():
                return json.load(response)

    def close(self) -> None:
        """End the session, which rolls back an open transaction. Failing that, it expires."""
        session, self.session, self.timeout = self.session, None, _CONNECT_SECONDS
        if session:
            with suppress(HeadraceError), self._request("DELETE", f"/api/v1/sessions/{session}"):
                pass

    @contextmanager
    def _request(
        self, method: str, path: str, body: object = None
    ) -> Iterator[http.client.HTTPResponse]:
        address = self.locate()
        headers = {
            "Authorization": f"Bearer {address.token}",
            "Accept": _NDJSON,
            "Content-Type": "application/json",
        }
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None
        with closing(_connect(address)) as connection:
            connection.sock.settimeout(self.timeout)
            with _reporting_lost_connection():
                connection.request(method, urlsplit(address.url).path + path, content, headers)
                response = connection.getresponse()
            with response:
                yield response

    def _refusal(self, response: http.client.HTTPResponse) -> HeadraceError:
        if response.status == HTTPStatus.GONE:
            self.session = None
            return HeadraceError(
                "The session has ended, so the statement was not run. Any open transaction was "
                "rolled back, and SET and USE are forgotten. The next statement opens a new one."
            )
        if response.status == HTTPStatus.UNAUTHORIZED and os.environ.get("HEADRACE_TOKEN"):
            return HeadraceError("The service does not accept the token in HEADRACE_TOKEN.")
        with _reporting_lost_connection():
            content = response.read(65_536)
        try:
            return HeadraceError(str(json.loads(content)["error"]["message"]))
        except (ValueError, LookupError, TypeError):
            return HeadraceError(
                f"The answer was {response.status} {response.reason}, and not one of Headrace's. "
                "Check the address."
            )


def _connect(address: Address) -> http.client.HTTPConnection:
    try:
        url = urlsplit(address.url)
        is_plain = url.path.isascii() and not url.username
        if not (url.scheme in ("http", "https") and url.hostname and is_plain):
            raise ValueError
        connection = http.client.HTTPConnection(url.hostname, url.port, _CONNECT_SECONDS)
        if url.scheme == "https":
            tls = ssl.create_default_context()
            # Python 3.13's default refuses an authority made by plain `openssl req -x509`.
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            connection = http.client.HTTPSConnection(
                url.hostname, url.port, timeout=_CONNECT_SECONDS, context=tls
            )
        connection.connect()
    except OSError as error:
        raise HeadraceError(
            f"No service answers at {address.url}: {error.strerror or error}. {address.advice}"
        ) from None
    except (ValueError, http.client.InvalidURL):
        # It may be a database's URL with a password, so it is not repeated.
        raise HeadraceError(
            "--url takes the Headrace service's own address, such as http://127.0.0.1:8470."
        ) from None
    return connection


class _Number(float):
    """Prints as the service spelled it, so that a price of 12.50 keeps its last digit."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def _events(response: http.client.HTTPResponse) -> Iterator[dict[str, Any]]:
    # `readline` would take a reply that is cut short for a whole one; `read1` raises.
    pending = bytearray()
    while True:
        with _reporting_lost_connection():
            chunk = response.read1(1 << 20)
        if not chunk:
            return
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from (json.loads(line, parse_float=_Number) for line in lines if line.strip())


@contextmanager
def _reporting_lost_connection() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException):
        raise HeadraceError(_LOST) from None
