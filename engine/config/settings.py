"""The [service] and [warehouses] tables."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

from engine.config.table import Table
from engine.config.temporal import plain_name
from engine.language.compatibility import COMPATIBILITIES, Compatibility
from engine.language.syntax.options import boolean, one_of, text, texts, whole_number
from engine.language.syntax.timing import parse_zone
from engine.model.errors import HeadraceError
from engine.model.time import DAY, MINUTE, SECOND, parse_duration
from engine.warehouse.databases import DATABASES, executor_of
from engine.warehouse.definition import REMOTE, WarehouseDef

_LISTEN = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})")


@dataclass(frozen=True, slots=True)
class ServiceSettings:
    data_dir: Path
    allowed_folders: tuple[Path, ...]
    host: str = "127.0.0.1"
    port: int = 8470
    public_url: str | None = None
    timezone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    project: str = "default"
    compatibility: Compatibility = COMPATIBILITIES["native"]
    default_warehouse: str | None = None
    #: A SQLite file or a PostgreSQL URL. None is state.db in `data_dir`.
    state: Path | str | None = field(default=None, repr=False)
    lease: int = 15 * SECOND
    #: This node's name among those that share the state.
    node: str | None = None
    max_concurrency: int = 100
    history_retention: int = 365 * DAY
    drain_timeout: int = MINUTE
    session_timeout: int = 30 * MINUTE
    transaction_timeout: int = 5 * MINUTE
    notify: tuple[str, ...] = ()
    serverless_rate: float = 1.5
    #: The first gap between reminders of a failure that repeats.
    remind_after: int = 5 * MINUTE


def read_service(table: Table) -> ServiceSettings:
    options = table.with_secrets().options(
        {
            "data_dir": table.path,
            "allowed_folders": lambda value: tuple(map(table.path, texts(value))),
            "listen": _listen,
            "public_url": _public_url,
            "timezone": parse_zone,
            "project": text,
            "dialect": lambda value: COMPATIBILITIES[
                one_of(*map(str.upper, COMPATIBILITIES))(value).lower()
            ],
            "default_warehouse": text,
            "state": lambda value: _state(value, table),
            "lease": _period,
            "node": text,
            "max_concurrency": whole_number(1, 100_000),
            "history_retention": _period,
            "drain_timeout": lambda value: parse_duration(str(value)),
            "session_timeout": _period,
            "transaction_timeout": _period,
            "notify": lambda value: tuple(texts(value)),
            "serverless_rate": _rate,
            "remind_after": _period,
        }
    )
    defaults = {"data_dir": table.path("data"), "allowed_folders": (table.document.folder,)}
    listen = options.pop("listen", {})
    if "dialect" in options:
        options["compatibility"] = options.pop("dialect")
    return ServiceSettings(**(defaults | options | listen))


def read_warehouse(name: str, table: Table) -> WarehouseDef:
    options = table.with_secrets().options(
        {
            "url": lambda value: _address(value, table),
            "max_concurrency": whole_number(1, 10_000),
            "max_session_connections": whole_number(1, 10_000),
            "receipts": boolean,
            "credits_per_hour": _rate,
            "max_work_mem_mb": whole_number(1, 1_000_000),
            "max_parallel_workers": whole_number(0, 1_024),
            "task_queue": plain_name,
        },
        *(() if "task_queue" in table.data else ("url",)),
    )
    address, dialect = options.pop("url", ("", REMOTE))
    return WarehouseDef(name, address, dialect, **options)


def _address(value: Any, table: Table) -> tuple[Path | str, str]:
    """Also give its dialect. No message here quotes the URL, which may hold a password."""
    scheme, _, rest = text(value).strip().partition("://")
    scheme = scheme.lower().partition("+")[0]  # SQLAlchemy's URLs name a driver
    dialect = next((k for k, each in DATABASES.items() if scheme in (k, *each.other_schemes)), "")
    if dialect and (database := DATABASES[dialect]).is_file:
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise HeadraceError(
                f"write {database.example}, with four slashes for an absolute path."
            )
        if re.search(r"\?\w+=", rest):  # it would name a new, empty file
            title = executor_of(dialect).title
            raise HeadraceError(f"a {title} URL takes no parameters. Write ? in a name as %3F.")
        return table.path(unquote(rest[1:])), dialect
    if not dialect or not rest:
        *others, last = (each.example for each in DATABASES.values())
        raise HeadraceError(f"expected {', '.join(others)} or {last}.")
    # Otherwise part of the password would be taken for the host, and looked up.
    if re.search("[/#@]", rest.partition("?")[0].rpartition("@")[0].partition(":")[2]):
        raise HeadraceError(
            "the password holds /, # or @. Percent-encode it, or supply it alone: "
            "user:${env:NAME}@host."
        )
    return f"{dialect}://{rest}", dialect


def _state(value: Any, table: Table) -> Path | str:
    address, dialect = _address(value, table)
    if not DATABASES[dialect].holds_state:
        able = sorted(
            (executor_of(k).title for k, v in DATABASES.items() if v.holds_state), reverse=True
        )
        title = executor_of(dialect).title
        raise HeadraceError(f"the state is kept in {' or '.join(able)}. {title} is for warehouses.")
    return address


def _listen(value: Any) -> dict[str, Any]:
    match = _LISTEN.fullmatch(str(value).strip())
    if not match or int(match[3]) > 65_535:
        raise HeadraceError('expected a host and a port, such as "127.0.0.1:8470".')
    return {"host": match[1] or match[2], "port": int(match[3])}


def _public_url(value: Any) -> str:
    try:
        parts = urlsplit(text(value))
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise HeadraceError('expected an address such as "https://headrace.example.com".')
    return parts.geturl().rstrip("/")


def _period(value: Any) -> int:
    if not (period := parse_duration(str(value))):
        raise HeadraceError("it must be longer than zero.")
    return period


def _rate(value: Any) -> float:
    with suppress(ValueError):
        if 0 <= (rate := float(str(value))) < 1e9:
            return rate
    raise HeadraceError("expected a number, 0 or above.")
