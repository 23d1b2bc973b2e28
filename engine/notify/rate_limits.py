"""When may a sink send? Within its service's rate limits, and later after each failure."""

from collections import deque
from collections.abc import Sequence

from engine.model.time import MINUTE, SECOND
from sinks.settings import Rate

_LONGEST_BACKOFF = 5 * MINUTE


def backoff(failures: int, jitter: float) -> int:
    """The pause after the nth failure in a row. `jitter`, from 0 to 1, takes off up to a fifth."""
    return int(min(SECOND << min(failures - 1, 16), _LONGEST_BACKOFF) * (1 - jitter / 5))


class Limiter:
    """Sliding windows over the attempts of one sink.

    Record an attempt as it ends: the service counted it at some moment before that.
    """

    def __init__(self, rates: Sequence[Rate]) -> None:
        self._rates = rates
        self._windows: dict[tuple[Rate, str], deque[int]] = {}

    @property
    def memory(self) -> int:
        """How long an attempt matters."""
        return int(max((rate.seconds for rate in self._rates), default=0) * SECOND)

    def record(self, recipient: str, now: int) -> None:
        for rate in self._rates:
            self._window(rate, recipient).append(now)

    def free_at(self, recipient: str | None, now: int) -> int:
        """Return when a message may next go to `recipient`. None asks about the sink as a whole."""
        moment = now
        for rate in self._rates:
            if rate.per_recipient and recipient is None:
                continue
            window = self._window(rate, recipient or "")
            if len(window) == rate.count:
                window[0] = min(window[0], now)  # the clock may have been set back
                moment = max(moment, window[0] + int(rate.seconds * SECOND))
        return moment

    def _window(self, rate: Rate, recipient: str) -> deque[int]:
        key = (rate, recipient if rate.per_recipient else "")
        return self._windows.setdefault(key, deque(maxlen=rate.count))
