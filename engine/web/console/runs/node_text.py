"""Fit text into a graph's boxes, which SVG cannot do itself.

Text is measured in columns of a monospace font, of which a Chinese character takes two.
"""

import unicodedata
from collections.abc import Collection
from itertools import accumulate, takewhile

from engine.web.console.runs.layout import WIDTH

MOST_COLUMNS = 36
#: Pixels for a column of a name and of a caption, at the sizes in runs.css.
_NAME_COLUMN, _CAPTION_COLUMN = 7.6, 6.2
#: Pixels for the icon and the margins.
_PADDING = 45
#: How many characters are kept before the first in which two long names differ.
_CONTEXT = 4


def node_width(names: Collection[str]) -> int:
    widest = min(max((sum(_widths(name)) for name in names), default=0), MOST_COLUMNS)
    return max(WIDTH, _PADDING + round(widest * _NAME_COLUMN))


def short_names(names: Collection[str], start: int = 0) -> dict[str, str]:
    """Shorten long names. Those that would then read the same show where they differ instead."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_shorten("…" * bool(start) + name[start:]), []).append(name)
    short: dict[str, str] = {}
    for text, group in alike.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        later = len(list(shared)) - _CONTEXT
        is_ambiguous = len(group) > 1 and later > start
        short |= short_names(group, later) if is_ambiguous else dict.fromkeys(group, text)
    return short


def caption(status: str, detail: str, width: int) -> str:
    """Return both if they fit in a box of this width, and otherwise the status."""
    both = f"{status} · {detail}"
    return both if detail and sum(_widths(both)) * _CAPTION_COLUMN <= width - _PADDING else status


def _shorten(text: str) -> str:
    """Leave the middle out, since names tend to differ at one end or the other."""
    widths = _widths(text)
    if sum(widths) <= MOST_COLUMNS:
        return text
    half = (MOST_COLUMNS - 1) // 2
    head, tail = (sum(n <= half for n in accumulate(each)) for each in (widths, widths[::-1]))
    return f"{text[:head]}…{text[-tail:]}"


def _widths(text: str) -> list[int]:
    return [2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text]
