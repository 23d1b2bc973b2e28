"""What a condition can see."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from engine.model.names import Name
from engine.model.streams import StreamDef
from engine.warehouse.connection import Connection


@dataclass(frozen=True, slots=True)
class GateContext:
    """The clock, the run and the warehouse, as one evaluation of a WHEN condition sees them."""

    now: int
    zone: tzinfo
    project: str
    #: Answers a SYSTEM$ function, given its name in upper case and its arguments.
    system: Callable[[str, Sequence[Any]], Awaitable[Any]]
    #: A session in the task's warehouse, with no transaction open.
    connection: Connection
    #: Finds a stream, or raises NotFound.
    stream: Callable[[Name], StreamDef]
