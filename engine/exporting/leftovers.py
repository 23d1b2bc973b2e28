"""Name hidden files, and delete those that a crash has left behind."""

import hashlib
import re
import secrets
from time import time

from engine.model.time import DAY, HOUR, SECOND
from engine.stages.destination import HIDDEN, PARTIAL, READY, Destination

#: A whole file may be one whose body has committed, and whose run has yet to be recovered.
_KEPT_FOR = {PARTIAL: DAY, READY: 30 * DAY}
_SWEEP_EVERY = HOUR
_NAME = re.compile(rf"(?:.*/)?{re.escape(HIDDEN)}([0-9a-f]{{16}})-[0-9a-f]{{16}}(\.\w+)", re.S)

#: When this process last looked through each place.
_swept: dict[str, int] = {}


def hidden_name(owner: str) -> str:
    """`owner` is the key of the body's receipt, or empty."""
    return f"{HIDDEN}{_tag(owner)}-{secrets.token_hex(8)}"


def is_ready(path: str) -> bool:
    found = _NAME.fullmatch(path)
    return found is not None and found[2] == READY


def sweep(destination: Destination, place: str, owner: str) -> None:
    """Delete old hidden files, and all those of an `owner` that has committed and published.

    That owner's other tries can no longer commit, so nothing waits for their files.
    """
    now = int(time() * SECOND)
    if not owner and now < _swept.get(place, 0) + _SWEEP_EVERY:
        return
    _swept[place] = now
    for file in destination.hidden_files():
        if (found := _NAME.fullmatch(file.path)) and found[2] in _KEPT_FOR:
            is_owners = bool(owner) and found[1] == _tag(owner)
            if is_owners or file.modified < now - _KEPT_FOR[found[2]]:
                destination.delete(file.path)


def _tag(owner: str) -> str:
    return hashlib.blake2b(owner.encode(), digest_size=8).hexdigest()
