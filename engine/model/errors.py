"""Every error that a user may be shown."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

LOOK_FIRST = "Look at the warehouse, then use RETRY LAST or FORCE SUCCESS."
#: The error code of a write that read a stream without consuming it, and could not be undone.
ROWS_KEPT = "ROWS_KEPT"


@dataclass(frozen=True, slots=True)
class Location:
    source: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.source}:{self.line}:{self.column}"


class HeadraceError(Exception):
    """Says what is wrong and how to mend it; `where` says where, once that is known.

    Code that never sees the text gives `near` instead: words to look for in it, in order.
    """

    def __init__(
        self, message: str, where: Location | None = None, *, near: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.near = near

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message

    def at(self, where: Location | None) -> Self:
        """Give the error a place, unless it already has a more exact one."""
        self.where = self.where or where
        return self


class NotFound(HeadraceError):
    """A statement names something that does not exist."""


class BadDefinition(HeadraceError):
    """An object breaks a rule. `subject` is its kind and key, by which a config finds it."""

    def __init__(self, message: str, subject: tuple[str, str], *near: str) -> None:
        super().__init__(message, near=near)
        self.subject = subject


class Forbidden(HeadraceError):
    """The user lacks a grant."""


class StateUnavailable(HeadraceError):
    """Headrace's own state cannot be read or written just now."""


class StateConflict(HeadraceError):
    """A write lost a race: its guard matched no row, or its key was taken."""


class WarehouseError(HeadraceError):
    """A warehouse refused a statement.

    `code` is the SQLSTATE or SQLite's error name; `offset` counts from the statement's start.
    """

    def __init__(self, message: str, code: str | None = None, offset: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.offset = offset


class ConnectionLost(WarehouseError):
    """A warehouse cannot be reached, or went away in the middle of a statement."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, with a leading space, or nothing."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.casefold()[:200], spellings, n=1)
    return f' Did you mean "{spellings[nearest[0]]}"?' if nearest else ""


def is_closed_socket(error: BaseException) -> bool:
    """uvloop refuses a write to a lost connection with a RuntimeError, which drivers pass on."""
    return isinstance(error, RuntimeError) and "the handler is closed" in str(error)


def leaves(error: BaseException) -> list[BaseException]:
    """Flatten the groups in which task groups wrap their errors."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]


class OutcomeUnknown(HeadraceError):
    """The body may have taken effect, and no receipt can say. It is never retried unasked."""


class RowsKept(OutcomeUnknown):
    """The body wrote a stream's rows without consuming them, and so would every later run."""

    code = ROWS_KEPT


class Stopped(HeadraceError):
    """A timeout or a CANCEL ended the attempt."""


class Skipped(HeadraceError):
    """The attempt's gate is closed."""


def interrupted(cause: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"outcome unknown: {cause}. It runs SQL that Headrace cannot see, which may have written "
        f"one of the database's tables that cannot roll back. {LOOK_FIRST}"
    )


@contextmanager
def suppress_refusal() -> Iterator[None]:
    """End a block quietly if the warehouse refuses it. A lost connection is still raised."""
    try:
        yield
    except ConnectionLost:
        raise
    except WarehouseError:
        pass
