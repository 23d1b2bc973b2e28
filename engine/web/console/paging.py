"""One page of a long list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from engine.web.console.statements import Value
from engine.web.console.visit import Visit

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Paged(Generic[_T]):
    rows: Sequence[_T]
    number: int
    has_more: bool


class Pager:
    """It reads one row more than it shows, since counting a long history would be slow."""

    def __init__(self, visit: Visit, size: int = 50) -> None:
        asked = visit.query["page"]
        self._number = max(int(asked), 1) if asked.isdecimal() and len(asked) < 8 else 1
        self._visit, self._size = visit, size
        self.limit = size + 1
        self.offset = (self._number - 1) * size

    def of(self, rows: Sequence[_T]) -> Paged[_T]:
        """`rows` were read with `limit` and `offset`."""
        return Paged(rows[: self._size], self._number, len(rows) > self._size)

    def cut(self, rows: Sequence[_T]) -> Paged[_T]:
        """`rows` are the whole list."""
        return self.of(rows[self.offset : self.offset + self.limit])

    async def read(self, words: str, *values: Value) -> Paged[dict[str, Any]]:
        """Run a statement for this page's rows."""
        paged = f"{words} LIMIT {{}} OFFSET {{}}"
        return self.of(await self._visit.rows(paged, *values, self.limit, self.offset))
