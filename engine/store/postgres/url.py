"""Read a URL as libpq does. asyncpg would send each parameter that it lacks to the server.

No error quotes a value from the URL, since any part of a malformed one may be its password.
"""

import os
import random
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from engine.model.errors import ConnectionLost, did_you_mean
from engine.runtime.keepalives import Keepalives

CONNECT_SECONDS = 10
MALFORMED = "its URL is malformed. Percent-encode the password."

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_CHOICES = {
    "sslmode": _SSL_MODES,
    "channel_binding": ("disable", "prefer", "require"),
    "load_balance_hosts": ("disable", "random"),
    "ssl": ("true",),
    "requiressl": ("0", "1"),
    "target_session_attrs": (
        *("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    ),
}
#: What the driver cannot do, with the values that ask for nothing.
_UNSUPPORTED: Mapping[str, tuple[str, ...]] = {
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "min_protocol_version": ("3.0",),
    "replication": ("0", "false", "off", "no"),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "sslkeylogfile"), ()),
    **dict.fromkeys(("scram_client_key", "scram_server_key"), ()),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), ()),
}
#: These change nothing that a user of the connection could see.
_IMMATERIAL = ("client_encoding", "max_protocol_version", "sslcompression")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_VERSIONS = {
    "ssl_min_protocol_version": "minimum_version",
    "ssl_max_protocol_version": "maximum_version",
}
_TLS = (*_FILES, *_VERSIONS, "sslmode", "sslpassword", "sslnegotiation")
#: Those that libpq also takes from the environment, as in PGSSLMODE.
_IN_ENVIRONMENT = (
    *(*_FILES, "sslmode", "sslcrldir", "sslcertmode", "channel_binding", "gssencmode"),
    *("require_auth", "requirepeer"),
)


@dataclass(frozen=True, slots=True)
class Target:
    #: The URL with only what asyncpg understands.
    dsn: str = field(repr=False)
    #: Replaces the one that asyncpg would make from `dsn`.
    tls: ssl.SSLContext | None
    #: For each host in turn. None is no limit.
    timeout: float | None
    hosts: int
    #: The address at which to find a host's name.
    addresses: Mapping[str, str]
    keepalives: Keepalives
    application_name: str
    #: The URL has channel_binding=require, for which the server's certificate is verified.
    binds_channel: bool


def read_url(url: str) -> Target:
    """This may read certificates, which takes tens of milliseconds."""
    try:
        parts = urlsplit(url)
        pairs = parse_qsl(parts.query.rstrip("&"), keep_blank_values=True, strict_parsing=True)
    except ValueError:
        raise ConnectionLost(MALFORMED) from None
    # An empty sslmode, as an unset variable leaves it, must not mean that plain text will do.
    given = {name: value for name, value in pairs if value or name in _CHOICES}
    inherited = {
        name: os.environ.get(f"PG{name.replace('_', '').upper()}") for name in _IN_ENVIRONMENT
    }
    options = {name: value for name, value in inherited.items() if value} | given
    _refuse_unusable(options)
    login, at, listed = parts.netloc.rpartition("@")
    hosts = (listed or options.get("host", "")).split(",")
    addresses: dict[str, str] = {}
    if numeric := options.pop("hostaddr", ""):
        hosts, addresses = _placed(hosts, numeric.split(","))
        listed = "" if not listed else ",".join(hosts)
        options |= {} if listed else {"host": ",".join(hosts)}
    if options.pop("load_balance_hosts", "") == "random" and listed:
        listed = ",".join(random.sample(hosts, len(hosts)))
    binds_channel = options.pop("channel_binding", "") == "require"
    tls = _tls(options, binds_channel)
    timeout = _number(options, "connect_timeout", CONNECT_SECONDS)
    usual = Keepalives()
    keepalives = Keepalives(
        bool(_number(options, "keepalives", 1)),
        _number(options, "keepalives_idle", usual.idle),
        _number(options, "keepalives_interval", usual.interval),
        _number(options, "keepalives_count", usual.count),
        _number(options, "tcp_user_timeout", usual.user_timeout_ms),
    )
    fallback = options.pop("fallback_application_name", "headrace")
    name = options.pop("application_name", fallback)
    rest = {k: v for k, v in options.items() if k not in _UNSUPPORTED and k not in _IMMATERIAL}
    dsn = f"postgresql://{login}{at}{listed}{parts.path}?{urlencode(rest)}"
    return Target(dsn, tls, timeout or None, len(hosts), addresses, keepalives, name, binds_channel)


def _refuse_unusable(options: Mapping[str, str]) -> None:
    known = (*_TLS, *_CHOICES, *_UNSUPPORTED, *_IMMATERIAL)
    for name, value in options.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            _refuse(name, f"is one of {', '.join(_CHOICES[name])}.")
        if name in _UNSUPPORTED and value not in _UNSUPPORTED[name]:
            allowed = " or ".join(_UNSUPPORTED[name][:2])
            advice = f"Leave it out, or make it {allowed}." if allowed else "Leave it out."
            _refuse(name, f"asks for what Headrace cannot do, and so will not ignore. {advice}")
        # As a setting for the server it would be refused only after the password had been sent.
        if name.lower().startswith("ssl") and name not in known and "@" not in name:
            _refuse(name, f"is no parameter of PostgreSQL's.{did_you_mean(name, known)}")
        is_path = name in _FILES and (name, value) != ("sslrootcert", "system")
        is_used = options.get("sslmode") != "disable"
        if is_path and is_used and not (Path(value).is_file() and os.access(value, os.R_OK)):
            _refuse(name, "names a file that cannot be read.")


def _placed(hosts: list[str], numeric: list[str]) -> tuple[list[str], dict[str, str]]:
    """With hostaddr, a host's name serves only to check its certificate and find its password."""
    if not hosts[0].partition(":")[0]:  # at most a port
        return [f"[{each}]{hosts[0]}" if ":" in each else each + hosts[0] for each in numeric], {}
    if len(hosts) != len(numeric):
        _refuse("hostaddr", "must have one address for each host.")
    names = (unquote(host.partition(":")[0]) for host in hosts)
    return hosts, {name: address for name, address in zip(names, numeric, strict=True) if address}


def _tls(options: dict[str, str], binds_channel: bool) -> ssl.SSLContext | None:
    """Settle `sslmode`. Return a context if it is the system's authorities that are trusted."""
    if options.pop("requiressl", "") == "1" or options.pop("ssl", ""):
        options.setdefault("sslmode", "require")
    if options.get("sslrootcert") == "system":
        if options.setdefault("sslmode", "verify-full") != "verify-full":
            _refuse("sslrootcert=system", "needs sslmode=verify-full, or no sslmode.")
    elif binds_channel:
        # The driver has no channel binding. A verified certificate stops the same impostor.
        if options.get("sslmode") == "disable":
            _refuse("channel_binding=require", "needs TLS, which sslmode=disable turns off.")
        options["sslmode"] = "verify-full"
        options.setdefault("sslrootcert", "system")
    if options.get("sslrootcert") != "system":
        return None
    del options["sslrootcert"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["postgresql"])
    context.load_default_certs()
    if "sslcrl" in options:
        context.load_verify_locations(options["sslcrl"])
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if "sslcert" in options:
        password = options.get("sslpassword", "")
        context.load_cert_chain(options["sslcert"], options.get("sslkey"), lambda: password)
    for name in _VERSIONS.keys() & options.keys():
        version = ssl.TLSVersion.__members__.get(options[name].replace(".", "_"))
        setattr(context, _VERSIONS[name], version or _refuse(name, "is TLSv1.2 or TLSv1.3."))
    return context


def _number(options: dict[str, str], name: str, default: int) -> int:
    try:
        return max(int(options.pop(name, default)), 0)
    except ValueError:
        _refuse(name, "is a whole number.")


def _refuse(name: str, why: str) -> NoReturn:
    raise ConnectionLost(f"{name} in its URL {why}")
