"""Users' regular expressions, compiled within limits of size, and their LIKE patterns."""

import re
from functools import lru_cache

import regex

from engine.model.errors import HeadraceError

MAX_PATTERN = 2_000
#: The engine unrolls counted repeats as it compiles, where no timeout applies.
MAX_UNROLLED = 100_000

_PIECE = re.compile(r"\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|\{([0-9]++)[,0-9]*+\}|.", re.S)
# With comments or spacing in a pattern, its brackets and counts could not be told from its text.
_COMMENTED = re.compile(r"\(\?(?:#|[a-zA-Z0-9-]*(?:x|V1))")


@lru_cache(maxsize=32)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > MAX_PATTERN:
        raise HeadraceError(f"a pattern has at most {MAX_PATTERN:,} characters.")
    if _COMMENTED.search(pattern):
        raise HeadraceError("a pattern cannot hold comments or the flags x and V1.")
    if _unrolled_size(pattern) > MAX_UNROLLED:
        raise HeadraceError(f"the pattern's repeats multiply to more than {MAX_UNROLLED:,}.")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, OverflowError) as error:
        raise HeadraceError(f"the pattern '{pattern[:60]}' is not valid: {error}.") from None
    except RecursionError:
        raise HeadraceError("the pattern's brackets nest too deeply.") from None


def _unrolled_size(pattern: str) -> int:
    groups, last = [0], 0  # the size of each open group, and of the item before this piece
    for piece in _PIECE.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
        elif piece[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif piece[1] or piece[0] == "+":
            more = last * int(piece[1] or 1)
            groups[-1] += more
            last += more
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)


def like_as_regex(pattern: str, escape: str = "\\") -> str:
    """Spell a LIKE pattern so that no text makes it backtrack for long. It needs DOTALL."""
    runs = [""]  # what lies between the % signs
    marks = iter(pattern)
    for mark in marks:
        if mark == escape:
            runs[-1] += re.escape(next(marks, mark))
        elif mark == "%":
            runs.append("")
        else:
            runs[-1] += "." if mark == "_" else re.escape(mark)
    # The earliest place for each inner run is always a right one, so none is tried twice.
    inner = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    tail = f".*{runs[-1]}" if len(runs) > 1 else ""
    return rf"\A{runs[0]}{inner}{tail}\Z"
