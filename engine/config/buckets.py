"""The settings of a stage on S3. No message here repeats a value, which may be a secret."""

import re
import ssl
from dataclasses import replace
from typing import Any

from pydantic import HttpUrl, ValidationError

from engine.config.document import read_text
from engine.config.table import Table
from engine.language.syntax.options import Check, boolean, text
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import BucketDef
from engine.model.time import HOUR, MILLISECOND, parse_duration

_URL = re.compile(r"s3://([A-Za-z0-9][A-Za-z0-9._-]{1,254})(?:/(.{0,1000}))?")
_PLAIN_ADDRESS = re.compile(r"[\w.:/~\[\]-]+")
_ODD_PREFIX = re.compile(r"(^|/)\.{0,2}/|[\x00-\x1f\x7f]")
_KEYS = ("access_key_id", "secret_access_key")


def _url(value: Any) -> str:
    if not (match := _URL.fullmatch(text(value).strip())):
        raise HeadraceError("expected s3://bucket/prefix. The endpoint and the keys go beside it.")
    prefix = f"{match[2].removesuffix('/')}/" if match[2] else ""
    if _ODD_PREFIX.search(prefix):
        raise HeadraceError('its prefix may hold no "//", ".", ".." or control character.')
    if "*" in prefix:
        raise HeadraceError('it names a folder, so it takes no "*". Choose files with PATTERN.')
    return f"s3://{match[1]}/{prefix}"


def _endpoint(value: Any) -> str:
    """pydantic parses it as the client will, which panics at an address that it cannot parse."""
    try:
        url = HttpUrl(text(value))
    except ValidationError:
        url = None
    if not url or not _PLAIN_ADDRESS.fullmatch(str(url)):
        raise HeadraceError('expected an address such as "https://s3.example.com:9000".')
    return str(url).rstrip("/")


def _region(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,63}", text(value).strip()):
        raise HeadraceError('expected a name such as "eu-west-1".')
    return str(value).strip()


def _token(value: Any) -> str:
    if not re.fullmatch(r"[ -~]*", text(value).strip()):
        raise HeadraceError("it holds a line break, or a character that is not ASCII.")
    return str(value).strip()


def _key(value: Any) -> str:
    if not (key := _token(value)):
        raise HeadraceError("it is empty. For a public bucket, leave both keys out.")
    return key


def period(value: Any) -> int:
    if not 10 * MILLISECOND <= (length := parse_duration(str(value))) <= 24 * HOUR:
        raise HeadraceError("it must be from 10ms to 24h.")
    return length


def _certificates(value: Any, table: Table) -> str:
    content = read_text(path := table.path(value))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError:
        raise HeadraceError("this file holds no certificate in PEM form, or a bad one.") from None
    return content


def bucket_options(table: Table) -> dict[str, Check]:
    return {
        "url": _url,
        "endpoint": _endpoint,
        "region": _region,
        "access_key_id": _key,
        "secret_access_key": _key,
        "session_token": _token,
        "cloud_credentials": boolean,
        "virtual_hosted": boolean,
        "ca_file": lambda value: _certificates(value, table),
        "timeout": period,
    }


def read_url(table: Table) -> str:
    table = replace(table, data={"url": table.data["url"]})
    return str(table.with_secrets().options({"url": _url})["url"])


def read_bucket(name: Name, table: Table) -> BucketDef:
    """Read those keys of a stage's table that say how to reach it, with references filled in."""
    known = bucket_options(table)
    table = replace(table, data={key: table.data[key] for key in table.data if key in known})
    options = table.with_secrets().options(known, "url")
    if given := [key for key in (*_KEYS, "session_token") if options.get(key)]:
        if options.get("cloud_credentials"):
            raise table.error("give either this or cloud_credentials, not both.", given[0])
        for key in (key for key in _KEYS if key not in given):
            raise table.error(f'the key "{key}" is missing.')
    bucket = BucketDef(name, certificates=options.pop("ca_file", ""), **options)
    if "virtual_hosted" not in options:  # AWS's certificate covers no name with a dot in it
        is_host_name = re.fullmatch("[a-z0-9-]+", bucket.bucket) is not None
        bucket = replace(bucket, virtual_hosted=is_host_name and not bucket.endpoint)
    try:
        return replace(bucket, endpoint=_endpoint(_address(bucket)))
    except HeadraceError:
        message = "this bucket and this endpoint do not make a host name. Set it to false."
        raise table.error(message, "virtual_hosted") from None


def _address(bucket: BucketDef) -> str:
    domain = "amazonaws.com.cn" if bucket.region.startswith("cn-") else "amazonaws.com"
    endpoint = bucket.endpoint or f"https://s3.{bucket.region}.{domain}"
    return endpoint.replace("://", f"://{bucket.bucket}.", 1) if bucket.virtual_hosted else endpoint
