"""What one history query may take."""

import math
import time

from engine.model.errors import HeadraceError

MAX_SECONDS = 30
MAX_CHARACTERS = 100_000
#: Aliases and stars can multiply a query's size as it is translated.
MAX_TRANSLATED_CHARACTERS = 1_000_000
MAX_COLUMNS = 500
MAX_SOURCES = 50
MAX_DEPTH = 25
MAX_VALUE_BYTES = 16 << 20
MAX_RESULT_BYTES = 64 << 20
MAX_SCRATCH_BYTES = 2 << 30


class Deadline:
    """A query's time limit. Its thread checks it, and the caller expires it to cancel."""

    def __init__(self, *, is_open: bool = False) -> None:
        self._end = math.inf if is_open else time.monotonic() + MAX_SECONDS

    def expire(self) -> None:
        self._end = 0

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise HeadraceError(
                f"a history query has {MAX_SECONDS:g} s, and this one needs longer. "
                "Narrow it by time or by task, and give each join a condition."
            )


def too_complex() -> HeadraceError:
    return HeadraceError("this history query is too large, or nests too deeply. Simplify it.")
