"""How a value from a database, or an option's, is written: as psql prints it."""

import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from engine.web.console.formats import local
from engine.web.encoding import plain

CELL_CHARACTERS = 2_000

#: PostgreSQL writes a float with an exponent from here up, and Python only from 1e16.
_LARGE_FLOAT = 1e15
_NEEDS_QUOTES = re.compile(r'[{},"\\ \t\n\r\v\f]|\A(null)?\Z', re.IGNORECASE)
_TRAILING_ZEROS = re.compile(r"(\.\d*?[1-9])0+\b")
_WHOLE_HOURS = re.compile(r"([+-]\d\d):00\Z")


def cell(value: Any) -> str:
    """Show a value from a database, or an option's. An instant is in the viewer's zone."""
    text = _text(value)
    return text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]}…"


def _text(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool() | Mapping():
            return json.dumps(plain(value), ensure_ascii=False)
        case Decimal():
            return f"{value:f}"
        case float():
            return _float(value)
        case datetime():
            # At the calendar's ends, the viewer's zone may have no such day.
            moment = local(value) if value.tzinfo and 1 < value.year < 9999 else value
            return f"{moment.date()} {_time(moment.isoformat().partition('T')[2])}"
        case time():
            return _time(value.isoformat())
        case timedelta():
            return _interval(value)
        case bytes() | memoryview():
            return f"\\x{value[:CELL_CHARACTERS].hex()}"
        case list() | tuple():
            return "{" + ",".join(map(_element, value[:CELL_CHARACTERS])) + "}"
    return str(value)


def _float(value: float) -> str:
    if not math.isfinite(value):
        return str(Decimal(value))
    if abs(value) >= _LARGE_FLOAT:
        return f"{Decimal(repr(value)).normalize():e}"
    return repr(value).removesuffix(".0")


def _time(iso: str) -> str:
    return _WHOLE_HOURS.sub(r"\1", _TRAILING_ZEROS.sub(r"\1", iso))


def _interval(span: timedelta) -> str:
    sign = "-" if span < timedelta() else ""
    days, rest = divmod(abs(span), timedelta(days=1))
    parts = [f"{sign}{days} {'day' if days == 1 and not sign else 'days'}"] if days else []
    if rest or not days:
        parts.append(sign + _time(f"{'0' * (rest < timedelta(hours=10))}{rest}"))
    return " ".join(parts)


def _element(item: Any) -> str:
    text = _text(item)
    if item is None or isinstance(item, list | tuple) or not _NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
