"""Headrace's own state: one writer, whose commits carry whatever is waiting."""

import asyncio
import json
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import structlog

from engine.model.errors import StateUnavailable
from engine.store.base import IN_TURN, Backend, Row, Write

_RETRY_SECONDS = 0.5
_BATCH_UNITS = 500

log = structlog.get_logger()


class _Unit(NamedTuple):
    writes: Sequence[Write]
    retry_until_stored: bool
    done: asyncio.Future[None]


class Store:
    """The way to the state. A unit of writes commits whole or not at all, in the order given."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.dialect = backend.dialect
        #: Tells this state's receipts from another's in a shared warehouse.
        self.id = ""
        #: Renews the lease at the start of every commit, which fails if the lease is lost.
        self.fence: Sequence[Write] = ()
        #: Why the last commit failed, until one succeeds.
        self.trouble: str | None = None
        self._units: deque[_Unit] = deque()
        self._wake = asyncio.Event()
        self._closing = False

    def submit(
        self, writes: Sequence[Write], *, retry_until_stored: bool = False
    ) -> asyncio.Future[None]:
        """Queue a unit now. It commits even if its caller stops waiting.

        While the state is unavailable it fails, unless `retry_until_stored` is set.
        """
        done = asyncio.get_running_loop().create_future()
        done.add_done_callback(lambda future: future.cancelled() or future.exception())
        self._units.append(_Unit(writes, retry_until_stored, done))
        self._wake.set()
        return done

    async def write(self, *writes: Write) -> None:
        await self.submit(writes)

    def among(self, column: str, values: Collection[str]) -> tuple[str, Any]:
        """Spell `column IN values` with one argument, however many values there are."""
        if len(values) == 1:
            return f"{column} = ?", next(iter(values))
        if self.dialect == "postgresql":
            return f"{column} = ANY(?)", [value for value in values if "\0" not in value]
        return f"{column} IN (SELECT value FROM json_each(?))", json.dumps(list(values))

    async def read(self, sql: str, *args: Any) -> Sequence[Row]:
        return await self.backend.read(sql, args)

    async def column(self, sql: str, *args: Any) -> list[Any]:
        """Return the first column of each row."""
        return [next(iter(row.values())) for row in await self.read(sql, *args)]

    async def value(self, sql: str, *args: Any) -> Any | None:
        """Return the first column of the first row, or None if there is no row."""
        return next(iter(await self.column(sql, *args)), None)

    async def delete_in_batches(self, table: str, key: str, where: str, *args: Any) -> None:
        """Delete matching rows a few at a time, so that no other write waits for long."""
        some = f"SELECT {key} FROM {table} WHERE {where} LIMIT 500"
        while await self.read(f"SELECT 1 FROM {table} WHERE {where} LIMIT 1", *args):
            await self.write(Write(f"DELETE FROM {table} WHERE {key} IN ({some})", args))

    async def run(self) -> None:
        """Commit units until `finish` has been called and none is left."""
        while self._units or not self._closing:
            if not self._units:
                self._wake.clear()
                await self._wake.wait()
                continue
            batch = [self._units.popleft() for _ in range(min(len(self._units), _BATCH_UNITS))]
            if await self._commit(batch):
                continue
            # Commit them one by one, so that a bad unit fails alone.
            for index, unit in enumerate(batch):
                if not await self._commit([unit]):
                    await self._hold_back(batch[index:])
                    break

    def finish(self) -> None:
        self._closing = True
        self._wake.set()

    async def _commit(self, units: Sequence[_Unit]) -> bool:
        """Return False if the units must be tried again."""
        failure = None
        writes = [*self.fence, *(write for unit in units for write in unit.writes)]
        if any(write is IN_TURN for write in writes):
            # Before the lease is renewed: the lock's holder may be about to delete that row.
            first = [IN_TURN] if self.dialect == "postgresql" else []
            writes = [*first, *(write for write in writes if write is not IN_TURN)]
        try:
            await self.backend.commit(writes)
        except StateUnavailable as error:
            if self.trouble is None:
                log.error("state unavailable", error=error.message)
            self.trouble = error.message
            return False
        except Exception as error:
            if len(units) > 1:
                return False
            failure = error
        if self.trouble:
            log.info("state available again")
            self.trouble = None
        for unit in units:
            _settle(unit, failure)
        return True

    async def _hold_back(self, units: Sequence[_Unit]) -> None:
        for unit in reversed(units):
            if unit.retry_until_stored and not self._closing:
                self._units.appendleft(unit)
            else:
                _settle(unit, StateUnavailable(self.trouble or ""))
        if self._units and not self._closing:
            await asyncio.sleep(_RETRY_SECONDS)


def _settle(unit: _Unit, failure: Exception | None) -> None:
    if unit.done.done():
        return
    if failure:
        unit.done.set_exception(failure)
    else:
        unit.done.set_result(None)
