"""The [temporal] table: the server through which workers get their attempts."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.config.table import Table
from engine.language.syntax.options import boolean, text
from engine.model.errors import HeadraceError
from engine.model.time import HOUR, SECOND, parse_duration

_ADDRESS = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})", re.ASCII)
_TLS_KEYS = ("tls_ca", "tls_cert", "tls_key", "tls_server_name")


@dataclass(frozen=True, slots=True)
class TemporalSettings:
    address: str
    namespace: str = "default"
    api_key: str | None = field(default=None, repr=False)
    tls: bool = False
    #: PEM files: whom to trust in place of the system's roots, and the client's own pair.
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_server_name: str | None = None
    #: A worker that is silent for this long loses its attempt.
    heartbeat_timeout: int = 15 * SECOND


def read_temporal(table: Table) -> TemporalSettings:
    def pem(value: Any) -> Path:
        if isinstance(value, str) and "-----BEGIN" in value:
            raise HeadraceError("give the file's path, not what it holds.")
        return table.path(value)

    options = table.with_secrets().options(
        {
            "address": _address,
            "namespace": plain_name,
            "api_key": _api_key,
            "tls": boolean,
            "tls_ca": pem,
            "tls_cert": pem,
            "tls_key": pem,
            "tls_server_name": plain_name,
            "heartbeat_timeout": _heartbeat,
        },
        "address",
    )
    given = [key for key in _TLS_KEYS if key in options]
    if not options.setdefault("tls", bool(given) or "api_key" in options) and given:
        raise table.error("it has no effect with tls = false.", given[0])
    if ("tls_cert" in options) != ("tls_key" in options):
        raise table.error("tls_cert and tls_key go together.")
    return TemporalSettings(**options)


def plain_name(value: Any) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,199}", name := text(value).strip()):
        raise HeadraceError("expected a name of up to 200 letters, digits, dots, - and _.")
    return name


def _address(value: Any) -> str:
    match = _ADDRESS.fullmatch(text(value).strip())
    if not match or not 0 < int(match[1]) <= 65_535:
        raise HeadraceError(
            'expected a host and a port with no scheme, such as "temporal.example.com:7233". '
            "For TLS, add tls = true."
        )
    return match[0]


def _api_key(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]+", key := value.strip()):
        raise HeadraceError("expected the key alone: ASCII in quotes, with no spaces.")
    return key


def _heartbeat(value: Any) -> int:
    if not SECOND <= (timeout := parse_duration(str(value))) <= HOUR:
        raise HeadraceError("it must be from 1s to 1h.")
    return timeout
