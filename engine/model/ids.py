"""Ids for runs, attempts and other rows. They sort by the time when they were made."""

import random

from engine.model.time import DAY

_last = 0


def new_id(now: int) -> str:
    """Return an id above every earlier one, even if the clock went back by up to a day.

    After a longer step it follows the clock, or its rows would seem too new to prune.
    """
    global _last
    _last = _last + 1 if now <= _last < now + DAY else now
    return f"{id_floor(_last)}{random.getrandbits(32):08x}"


def stay_above(known: str) -> None:
    """Take note of an id that an earlier process made."""
    global _last
    _last = max(_last, time_of(known))


def time_of(made: str) -> int:
    return int(made[:14], 16)


def id_floor(instant: int) -> str:
    """Return text that sorts below every id made at or after `instant`."""
    return f"{max(instant, 0):014x}"
