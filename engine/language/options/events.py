"""An event's options, which are the same in a statement and in the config."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any
from unicodedata import normalize

from engine.language.syntax.cursor import parse_table
from engine.language.syntax.options import Check, boolean, one_of, text, texts
from engine.language.syntax.timing import parse_zone
from engine.model.errors import HeadraceError
from engine.model.events import EventDef, EventKind, WindowDef
from engine.model.time import MILLISECOND, parse_duration
from watchers.base import WatchError
from watchers.windows import time_of_day

MAX_PATTERNS = 100
MAX_TEXT = 4_096
MAX_WINDOWS = 1_440
QUICKEST = 10 * MILLISECOND

_WINDOW = re.compile(r"([^-–]{1,20})[-–]\s*(\S+)(?:\s+every\s+(.+))?", re.IGNORECASE)
_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(EventDef)}
_SHARED = ("every", "windows", "timezone", "node", "comment")
_FOR_FILES = ("path", "settle", "marker", "changes", *_SHARED)

KEYS_OF = {
    EventKind.FILE: _FOR_FILES,
    EventKind.FOLDER: ("pattern", "recursive", *_FOR_FILES),
    EventKind.TABLE: ("warehouse", "table", "column", "lookback", *_SHARED),
}
REQUIRED = ("path", "table", "column")


def plain_text(value: Any) -> str:
    if not 0 < len(text(value)) <= MAX_TEXT or "\0" in value:
        raise HeadraceError(f"expected from 1 to {MAX_TEXT:,} characters, none of them NUL.")
    return str(value)


def _patterns(value: Any) -> tuple[str, ...]:
    patterns = tuple(plain_text(each.strip()) for each in texts(value))
    if not 0 < len(patterns) <= MAX_PATTERNS:
        raise HeadraceError(f"expected from 1 to {MAX_PATTERNS} patterns.")
    for pattern in patterns:
        # Each of these would match nothing, and the event would stay silent for ever.
        if pattern.startswith((".*", "^")) or pattern.endswith("$") or "\\" in pattern:
            raise HeadraceError(
                f'"{pattern}" is not a file pattern such as "*.csv". It takes * ? and [a-z], '
                "with / between folders, and is no regular expression."
            )
        if re.search(r"\{[^{}]*,|[,;|]\s*\*", pattern):
            raise HeadraceError(f'"{pattern}" is several patterns. Write a list, one for each.')
    return tuple(pattern.removeprefix("./") for pattern in patterns)


def _marker(value: Any) -> str:
    if re.search(r"[/*]|^\.+$", plain_text(value)):
        raise HeadraceError('expected a suffix such as ".done", or a name such as "_SUCCESS".')
    return str(value)


def _changes(value: Any) -> tuple[str, ...]:
    check = one_of("ADDED", "MODIFIED", "DELETED")
    return tuple(dict.fromkeys(check(each).lower() for each in texts(value) or [""]))


def _duration(value: Any) -> int:
    return parse_duration(str(value))


def _every(value: Any) -> int:
    if (period := _duration(value)) < QUICKEST:
        raise HeadraceError("it must be at least 10ms.")
    return period


def _windows(value: Any) -> tuple[WindowDef, ...]:
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_WINDOWS:
        raise HeadraceError(f"an event has at most {MAX_WINDOWS:,} windows.")
    return tuple(map(_window, items))


def _window(value: Any) -> WindowDef:
    if isinstance(value, dict) and {"from", "until"} <= value.keys() <= {"from", "until", "every"}:
        start, end, every = value["from"], value["until"], value.get("every")
    elif isinstance(value, str) and (match := _WINDOW.fullmatch(normalize("NFKC", value).strip())):
        start, end, every = match.groups()
    else:
        raise HeadraceError(
            "write each window as '08:00-20:00 every 5s', or in the config as "
            '{ from = "08:00", until = "20:00", every = "5s" }.'
        )
    try:
        first, last = time_of_day(str(start)), time_of_day(str(end))
    except WatchError as error:
        raise HeadraceError(str(error)) from None
    if first == last:
        raise HeadraceError("a window ends as it starts. For the whole day, write 00:00-24:00.")
    return WindowDef(first, last, None if every is None else _every(every))


OPTIONS: Mapping[str, Check] = {
    "path": plain_text,
    "pattern": _patterns,
    "recursive": boolean,
    "settle": _duration,
    "marker": _marker,
    "changes": _changes,
    "warehouse": plain_text,
    "table": lambda value: parse_table(plain_text(value)),
    "column": plain_text,
    "lookback": _duration,
    "every": _every,
    "windows": _windows,
    "timezone": lambda value: parse_zone(value).key,
    "node": plain_text,
    "comment": text,
}


def options_of(kind: EventKind) -> dict[str, Check]:
    """Return the checks for one kind of event. They refuse the other kinds' options."""

    def foreign(_: Any) -> None:
        raise HeadraceError(_not_for(kind))

    return {key: check if key in KEYS_OF[kind] else foreign for key, check in OPTIONS.items()}


def with_options(event: EventDef, changes: Mapping[str, Any]) -> EventDef:
    """Apply checked options. None puts an option back to its default."""
    for key in changes.keys() - KEYS_OF[event.kind]:
        raise HeadraceError(f"{key.upper()}: {_not_for(event.kind)}", near=[key])
    values = {key: _DEFAULTS[key] if value is None else value for key, value in changes.items()}
    event = replace(event, **values)
    for pattern in event.pattern:
        if "/" in pattern and not event.recursive:
            raise HeadraceError(
                f'the pattern "{pattern}" reaches into subfolders, so set recursive = true too.'
            )
    return event


def _not_for(kind: EventKind) -> str:
    return f"a {kind} event has no such option. It takes {', '.join(KEYS_OF[kind])}."
