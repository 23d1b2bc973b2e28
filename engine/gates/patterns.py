"""Regular expressions and LIKE, within limits of time and size."""

import re
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

import regex

from engine.gates.function import Function
from engine.gates.strings import above_zero
from engine.gates.values import check_length, to_boolean, to_text, to_whole
from engine.language.syntax.patterns import compile_pattern, like_as_regex
from engine.model.errors import HeadraceError

MAX_SECONDS = 1

_REFERENCE = re.compile(r"\\([0-9\\])")


def _matches(text: str, pattern: str, start: int = 1) -> Iterator[regex.Match[str]]:
    """Every search goes through here, so that one deadline covers a whole call."""
    compiled = compile_pattern(pattern)
    if above_zero(start, "the start") > len(text) + 1:
        return
    deadline = time.monotonic() + MAX_SECONDS
    try:
        for match in compiled.finditer(text, start - 1, concurrent=True, timeout=MAX_SECONDS):
            yield match
            if time.monotonic() > deadline:
                raise TimeoutError
    except (TimeoutError, MemoryError):
        raise HeadraceError(
            f"the pattern '{pattern[:60]}' took more than {MAX_SECONDS} s. Simplify it."
        ) from None


def _nth(text: str, pattern: str, start: int = 1, nth: int = 1) -> regex.Match[str] | None:
    skipped = min(above_zero(nth, "the occurrence") - 1, len(text) + 1)
    return next(islice(_matches(text, pattern, start), skipped, None), None)


def _extract(text: str, pattern: str, group: int = 1) -> str:
    if not 0 <= group <= compile_pattern(pattern).groups:
        raise HeadraceError(f"the pattern has no group {group}. Group 0 is the whole match.")
    match = _nth(text, pattern)
    return (match[group] or "") if match else ""


def _substring(text: str, pattern: str, start: int = 1, nth: int = 1) -> str | None:
    match = _nth(text, pattern, start, nth)
    return match[0] if match else None


def _position(text: str, pattern: str, start: int = 1, nth: int = 1, at_end: int = 0) -> int:
    match = _nth(text, pattern, start, nth)
    if match is None:
        return 0
    return match.end() if at_end else match.start() + 1


def _count(text: str, pattern: str, start: int = 1) -> int:
    return sum(1 for _ in _matches(text, pattern, start))


def _replace(text: str, pattern: str, replacement: str, nth: int = 0) -> str:
    if nth < 0:
        raise HeadraceError("the occurrence must be 0, for all, or above.")
    template = _REFERENCE.split(replacement)  # text and references by turns
    if any(mark != "\\" and int(mark) > compile_pattern(pattern).groups for mark in template[1::2]):
        raise HeadraceError("the replacement refers to a group that the pattern lacks.")
    pieces, kept, length = [], 0, 0
    for number, match in enumerate(_matches(text, pattern), 1):
        if nth not in (0, number):
            continue
        pieces.append(text[kept : match.start()])
        for index, mark in enumerate(template):
            pieces.append((match[int(mark)] or "") if index % 2 and mark != "\\" else mark)
            check_length(length := length + len(pieces[-1]))
        kept = match.end()
    return "".join(pieces) + text[kept:]


def _split(text: str, pattern: str, drop_trailing: bool = True) -> list[str]:
    parts, kept = [], 0
    for match in _matches(text, pattern):
        if match.end() > 0:
            parts.append(text[kept : match.start()])
            kept = match.end()
    parts.append(text[kept:])
    while drop_trailing and text and parts and not parts[-1]:
        parts.pop()
    return parts


def _like(flags: str, text: str, pattern: str, escape: str = "\\") -> bool:
    return _nth(text, f"(?{flags}){like_as_regex(pattern, escape)}") is not None


FUNCTIONS = {
    "LIKE": Function(partial(_like, "s"), [to_text], slow=True),
    "ILIKE": Function(partial(_like, "si"), [to_text], slow=True),
    "RLIKE": Function(lambda text, pattern: bool(_nth(text, pattern)), [to_text], slow=True),
    "REGEXP_EXTRACT": Function(_extract, [to_text, to_text, to_whole], slow=True),
    "REGEXP_SUBSTR": Function(_substring, [to_text, to_text, to_whole], slow=True),
    "REGEXP_INSTR": Function(_position, [to_text, to_text, to_whole], slow=True),
    "REGEXP_COUNT": Function(_count, [to_text, to_text, to_whole], slow=True),
    "REGEXP_REPLACE": Function(_replace, [to_text, to_text, to_text, to_whole], slow=True),
    "SPLIT": Function(_split, [to_text, to_text, to_boolean], slow=True),
}
