"""Write dates and times in a format such as 'DD/MM/YYYY HH24:MI'."""

from collections.abc import Callable
from datetime import date, datetime, time
from operator import methodcaller
from typing import Any

from engine.language.options.date_formats import pieces_of
from engine.model.errors import HeadraceError

_Part = Callable[[datetime], str]


def _fraction(digits: int) -> _Part:
    return lambda at: f"{at.microsecond:06}000"[:digits]


def _offset(at: datetime, joint: str) -> str:
    offset = f"{at:%z}"
    return offset and f"{offset[:3]}{joint}{offset[3:5]}"


_CODES = {
    "YY %y": "%y",
    "MMMM MONTH %B": "%B",
    "MON MMM %b": "%b",
    "MM %m": "%m",
    "DD %d": "%d",
    "DY %a": "%a",
    "DAY %A": "%A",
    "HH24 HH %H": "%H",
    "HH12 %I": "%I",
    "MI %M": "%M",
    "SS %S": "%S",
    "AM PM %p": "%p",
}
_PARTS: dict[str, _Part] = {
    **{name: methodcaller("strftime", c) for names, c in _CODES.items() for name in names.split()},
    **dict.fromkeys(("YYYY", "%Y"), lambda at: f"{at.year:04}"),
    "M": lambda at: str(at.month),
    "D": lambda at: str(at.day),
    "H": lambda at: str(at.hour),
    **{f"FF{digits}": _fraction(digits) for digits in range(1, 10)},
    **dict.fromkeys(("FF", "%f"), _fraction(6)),
    "SSS": _fraction(3),
    "TZH:TZM": lambda at: _offset(at, ":"),
    **dict.fromkeys(("TZHTZM", "%z"), lambda at: _offset(at, "")),
    "TZH": lambda at: _offset(at, ":").removesuffix(":00"),
}
_ANY_DAY = date(1970, 1, 1)


def formatter(spelled: str) -> Callable[[Any], str] | None:
    """Return None for AUTO."""
    if spelled == "AUTO":
        return None
    if spelled in ("EXCEL", "EPOCH", "EPOCH_MS"):
        raise HeadraceError(
            f"{spelled} is a date format for loads alone. Compute that number in the query, "
            "or give the export a FILE_FORMAT of its own."
        )
    pieces = list(pieces_of(spelled))
    parts = dict(_PARTS)
    if any(element in ("AM", "PM", "%p") for _, element in pieces):
        parts |= {"HH": _PARTS["HH12"], "H": lambda at: str(at.hour % 12 or 12)}

    def write(value: date | time) -> str:
        if isinstance(value, time):
            value = datetime.combine(_ANY_DAY, value)
        at = value if isinstance(value, datetime) else datetime.combine(value, time())
        return "".join(parts[name](at) if name else piece.strip('"') for piece, name in pieces)

    return write
