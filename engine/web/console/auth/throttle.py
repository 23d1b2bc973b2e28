"""The rate limit on password guesses."""

from engine.model.time import MINUTE

WINDOW = 5 * MINUTE
#: Wrong passwords in a window: for one name from one address, and for either alone. The wider
#: limits stop a spread of guesses without letting one stranger lock a user out.
TRIES, WIDE_TRIES = 5, 50

_Key = tuple[str | None, str | None]


class Throttle:
    """Counts password attempts in fixed windows, by user name and by client address."""

    def __init__(self) -> None:
        #: When each window began and the tries in it, oldest first.
        self._windows: dict[_Key, tuple[int, int]] = {}

    def admit(self, name: str, address: str, now: int) -> int:
        """Count a try and return 0, or return how long to wait.

        A try counts before its password is checked, or many could be sent at once.
        """
        while (key := next(iter(self._windows), None)) and self._windows[key][0] + WINDOW <= now:
            del self._windows[key]
        limits = _limits(name, address)
        windows = {key: self._windows.get(key, (now, 0)) for key in limits}
        if full := [began for key, (began, tries) in windows.items() if tries >= limits[key]]:
            return max(max(full) + WINDOW - now, 1)
        self._windows.update((key, (began, tries + 1)) for key, (began, tries) in windows.items())
        return 0

    def forgive(self, name: str, address: str) -> None:
        """Take back the try, since the password was right."""
        own, *wide = _limits(name, address)
        self._windows.pop(own, None)
        for key in self._windows.keys() & wide:
            began, tries = self._windows[key]
            self._windows[key] = began, tries - 1


def _limits(name: str, address: str) -> dict[_Key, int]:
    name = name.strip().casefold()[:256]
    return {(name, address): TRIES, (name, None): WIDE_TRIES, (None, address): WIDE_TRIES}
