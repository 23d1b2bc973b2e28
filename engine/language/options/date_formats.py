"""Date and time formats such as 'DD/MM/YYYY HH24:MI', as regular expressions."""

import re
from collections.abc import Iterator
from functools import lru_cache

from engine.model.errors import HeadraceError

_WORD = r"[^\W\d_]+\.?"
_ELEMENTS = {
    "YYYY %Y": r"(?P<year>\d{4})",
    "YY %y": r"(?P<year>\d\d)",
    "MMMM MONTH MON MMM %b %B": rf"(?P<month>{_WORD})",
    "MM M %m": r"(?P<month>\d\d?)",
    "DD D %d": r"(?P<day>\d\d?)",
    "DY DAY %a %A": _WORD,
    "HH24 HH12 HH H %H %I": r"(?P<hour>\d\d?)",
    "MI %M": r"(?P<minute>\d\d)",
    "SS %S": r"(?P<second>\d\d)",
    "FF FF1 FF2 FF3 FF4 FF5 FF6 FF7 FF8 FF9 SSS %f": r"(?P<fraction>\d{1,9})",
    "AM PM %p": r"(?P<half>[ap]\.?m\.?)",
    "TZH:TZM TZHTZM TZH %z": r"(?P<offset>Z|[+-]\d\d(?::?\d\d)?)",
}
_PATTERNS = {name: pattern for names, pattern in _ELEMENTS.items() for name in names.split()}
_PIECE = re.compile(
    "|".join(['"[^"]*"', *sorted(_PATTERNS, key=len, reverse=True), "."]), re.IGNORECASE | re.DOTALL
)
_GROUP = re.compile(r"\(\?P<(\w+)>")


def pieces_of(spelled: str) -> Iterator[tuple[str, str | None]]:
    """Yield each piece as it is written, with the element that it is, or None if it is literal."""
    after_hour = False
    for piece in _PIECE.findall(spelled):
        element = piece if piece.startswith("%") else piece.upper()
        if element == "MM" and after_hour:  # as Excel and Java spell minutes
            element = "MI"
        if groups := _GROUP.findall(_PATTERNS.get(element, "")):
            after_hour = groups == ["hour"]
        yield piece, element if element in _PATTERNS else None


@lru_cache(maxsize=64)
def compile_format(spelled: str) -> re.Pattern[str]:
    """The groups are year, month, day, hour, minute, second, fraction, half and offset."""
    if len(spelled) > 100:
        raise HeadraceError("a format has at most 100 characters.")
    parts: list[str] = []
    seen: list[str] = []
    for piece, element in pieces_of(spelled):
        if element:
            parts.append(_PATTERNS[element])
            seen += _GROUP.findall(parts[-1])
        elif piece.isascii() and piece.isalpha() and piece.upper() not in ("T", "Z"):
            raise HeadraceError(
                f'"{piece}" means nothing in a format. Use YYYY, YY, MM, MON, DD, HH24, HH12, MI, '
                "SS, FF, AM and TZH:TZM, and put other letters in double quotes."
            )
        else:
            parts.append(r"\s++" if piece == " " else re.escape(piece.strip('"')))
    date = {"year", "month", "day"}.intersection(seen)
    whole = {"year", "month"} <= date if date else "hour" in seen
    if len(set(seen)) < len(seen) or not whole:
        raise HeadraceError(
            "a format holds a year and a month, or an hour, and no part twice. "
            "An example is 'DD/MM/YYYY HH24:MI'."
        )
    return re.compile("".join(parts).replace(r"\s++\s++", r"\s++"), re.IGNORECASE)
