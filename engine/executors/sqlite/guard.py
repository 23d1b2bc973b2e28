"""Keep a statement inside its SQLite warehouse.

SQLite runs in the service's process, so a statement could otherwise open any file that the
service can, its state among them, or change what every connection of the process shares.
"""

import re
import sqlite3
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

#: A statement without these words cannot break out. It is spared the guard, each call to which
#: must wait for the interpreter's lock.
NEEDS_GUARD = re.compile(
    r"\b(?:attach|vacuum|fts3_tokenizer|\w{4,11}_heap_limit|\w{4,11}_store_directory)\b",
    re.IGNORECASE,
)

_PROCESS_WIDE = ("_heap_limit", "_store_directory")


def objection(
    action: int, first: str | None, second: str | None, may_open: Callable[[Path], bool]
) -> str | None:
    """Say what is wrong with an action that SQLite's authorizer reports, if anything is."""
    if action == sqlite3.SQLITE_ATTACH:  # VACUUM attaches its target, or else ""
        if first is None:
            return "write the file's name after ATTACH as one string."
        if first not in ("", ":memory:") and not may_open(_file(first)):
            return (
                "ATTACH and VACUUM INTO reach files outside the warehouse. That takes the admin "
                "role, and Headrace's own state is closed even to it."
            )
    elif action == sqlite3.SQLITE_PRAGMA and (first or "").lower().endswith(_PROCESS_WIDE):
        return f"PRAGMA {first} would change the whole service, and not only this warehouse."
    elif action == sqlite3.SQLITE_FUNCTION and (second or "").lower() == "fts3_tokenizer":
        return "fts3_tokenizer takes addresses in the service's memory, so it is switched off."
    return None


def _file(name: str) -> Path:
    if name.startswith("file:"):
        name = unquote(urlsplit(name).path).partition("\0")[0]
    return Path(name).resolve()
