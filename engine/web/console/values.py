"""How a value from a database, or an option's, is written."""

import json
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.web.console.formats import local
from engine.web.encoding import plain

CELL_CHARACTERS = 2_000


def cell(value: Any) -> str:
    """Show a value from a database, or an option's."""
    if isinstance(value, datetime) and value.tzinfo and 1 < value.year < 9999:
        value = local(value).isoformat(" ")
    elif isinstance(value, bool | list | tuple | dict):
        value = json.dumps(plain(value), ensure_ascii=False)
    elif isinstance(value, Decimal):
        value = f"{value:f}"
    text = str(plain(value) if isinstance(value, bytes | memoryview | float | timedelta) else value)
    return text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]}…"
