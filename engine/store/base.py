"""What the store asks of a database. Its SQL is written once, with `?` for each argument."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple, Protocol, TypeVar

_T = TypeVar("_T")
Row = Mapping[str, Any]

#: Where a state that is on a server keeps its tables.
SCHEMA = "headrace_state"


class Write(NamedTuple):
    sql: str
    args: Sequence[Any] = ()
    #: If it changes no row, its whole unit is refused with StateConflict.
    expect_row: bool = False


#: An advisory lock for a unit that other nodes race for, so that their commits cannot deadlock.
IN_TURN = Write(f"SELECT pg_advisory_xact_lock({0x686561647475726E})")  # "headturn"


def marks(values: Sized) -> str:
    """Return a `?` for each value, as IN and VALUES list them."""
    return ", ".join("?" * len(values))


def batches(items: Sequence[_T], size: int = 500) -> Iterator[Sequence[_T]]:
    """Split a list, so that no statement has more arguments than a database allows."""
    return (items[at : at + size] for at in range(0, len(items), size))


class Backend(Protocol):
    """Its methods raise StateConflict or StateUnavailable, never a driver's error."""

    dialect: str
    #: The database's own clock, as SQL that gives microseconds.
    now: str

    async def commit(self, writes: Sequence[Write]) -> None:
        """Make all the writes in one durable transaction."""

    async def read(self, sql: str, args: Sequence[Any]) -> Sequence[Row]: ...

    async def close(self) -> None: ...
