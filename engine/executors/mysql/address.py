"""Read a mysql:// URL into the driver's arguments."""

import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from engine.model.errors import ConnectionLost, did_you_mean

_OPTIONS = ("socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "charset")
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


@dataclass(frozen=True, slots=True)
class Address:
    database: str
    arguments: dict[str, Any] = field(repr=False)
    tls: ssl.SSLContext | None
    #: A server that offers no TLS will do.
    tls_is_optional: bool


def read_address(url: str) -> Address:
    """No error quotes the URL, since any part of a malformed one may be its password."""
    try:
        parts = urlsplit(url)
        port = parts.port
        if "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
    except ValueError:
        raise ConnectionLost("its URL is malformed. Percent-encode the password.") from None
    options = {name.lower().replace("_", "-"): value for name, value in parse_qsl(parts.query)}
    for name in options:
        if name not in _OPTIONS:
            hint = did_you_mean(name, _OPTIONS) or f" It takes {', '.join(_OPTIONS)}."
            raise ConnectionLost(f'its URL has an unknown option "{name}".{hint}')
    if options.get("charset", "utf8").lower() not in ("utf8", "utf8mb4"):
        raise ConnectionLost("its URL names a charset, but Headrace always speaks utf8mb4.")
    if not (database := unquote(parts.path[1:])):
        raise ConnectionLost("its URL names no database. Write mysql://user@host/database.")
    usual = "VERIFY_CA" if "ssl-ca" in options else "DISABLED" if "socket" in options else ""
    mode = options.get("ssl-mode", usual or "PREFERRED").upper()
    if mode not in _MODES:
        raise ConnectionLost(f"ssl-mode in its URL is one of {', '.join(_MODES)}.")
    arguments = {
        "host": parts.hostname,
        "port": port,
        "unix_socket": options.get("socket"),
        "user": unquote(parts.username or ""),
        "password": unquote_to_bytes(parts.password or ""),
        "database": database,
    }
    tls = None if mode == "DISABLED" else _context(mode, options)
    return Address(database, arguments, tls, mode == "PREFERRED")


def _context(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if not mode.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        elif "ssl-ca" in options:
            context.load_verify_locations(options["ssl-ca"])
        else:
            context.load_default_certs()
        if "ssl-cert" in options:
            context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
    except OSError as error:
        raise ConnectionLost(f"a certificate that its URL names cannot be read: {error}") from None
    return context
