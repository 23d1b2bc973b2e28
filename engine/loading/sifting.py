"""Find the rows that a warehouse refuses, by writing smaller and smaller parts of a batch."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

from engine.loading.batches import Cells
from engine.loading.loader import Loader
from engine.loading.outcome import FileOutcome
from engine.loading.problems import Problem
from engine.model.errors import WarehouseError

#: How many refused rows may wait for the rest of their file, which they may refer to.
_MAX_WAITING = 50_000
#: Rows may also be good only together, as the lines of one booking are. Among this many that
#: are left, neighbours are tried in groups of up to `_MAX_GROUP`; among `_MAX_PAIRED`, any two.
_MAX_GROUPED = 500
_MAX_GROUP = 8
_MAX_PAIRED = 40


@dataclass
class Sifter:
    """Writes the batches of one file, and leaves the refused rows out of its outcome."""

    loader: Loader
    outcome: FileOutcome
    progress: Callable[[], None]
    #: Writes rows all together or not at all, and returns them or the warehouse's refusal.
    attempt: Callable[[Sequence[Cells]], Awaitable[list[Cells] | WarehouseError]]
    #: Describes the refusal of one row.
    explain: Callable[[WarehouseError, Cells], Awaitable[Problem]]
    #: A refused row may be tried again once later rows have been written.
    retries: bool = True
    #: How many rows may wait for a later one to give up a unique value, as an update can.
    waiting_duplicates: int = 0
    _waiting: list[Cells] = field(default_factory=list)
    _links_its_rows: bool | None = None

    async def sift(self, batch: Cells) -> AsyncIterator[Cells]:
        """Yield the parts that were written."""
        # Halve the step at a refusal, down to the row, and double it again after a success.
        start, step = 0, len(batch.lines)
        while start < len(batch.lines) and not self.outcome.is_hopeless:
            part = batch.part(start, start + step)
            done = await self.attempt([part])
            if isinstance(done, WarehouseError):
                if len(part.lines) > 1:
                    step = len(part.lines) // 2
                    continue
                part = replace(part, problems=[await self.explain(done, part)])
                if await self._may_pass_later(done):
                    self._waiting.append(part)
                else:
                    self.outcome.leave_out(part.problems)
            else:
                step *= 2 if done[0].lines else 1
                yield done[0]
            start += len(part.lines)
            self.progress()

    async def finish(self) -> None:
        """Retry the rows that may depend on later ones, and leave out those still refused."""
        if self.outcome.is_hopeless:
            return
        rows, size = self._waiting, 1
        while rows and size <= (_MAX_GROUP if len(rows) <= _MAX_GROUPED else 1):
            rows.reverse()  # a chain of references may run either way
            left = dict(enumerate(rows))
            for group in _groups(len(rows), size):
                if all(place in left for place in group):
                    done = await self.attempt([left[place] for place in group])
                    for place in () if isinstance(done, WarehouseError) else group:
                        del left[place]
                    self.progress()
            size = 1 if len(left) < len(rows) else size + 1
            rows = list(left.values())
        for row in rows:
            self.outcome.leave_out(row.problems)

    async def _may_pass_later(self, error: WarehouseError) -> bool:
        if not self.retries or len(self._waiting) >= _MAX_WAITING:
            return False
        if self.loader.is_duplicate(error):
            return len(self._waiting) < self.waiting_duplicates
        if self._links_its_rows is None:
            self._links_its_rows = await self.loader.links_its_rows()
        return self._links_its_rows


def _groups(count: int, size: int) -> Iterable[Sequence[int]]:
    if size == 2 and count <= _MAX_PAIRED:
        return sorted(combinations(range(count), 2), key=lambda pair: pair[1] - pair[0])
    return (range(start, start + size) for start in range(count - size + 1))
