"""Learn cheaply whether any stream on PostgreSQL has new changes."""

from engine.executors.postgres.capture.triggers import SEQUENCE
from engine.streams.signals import Signals

_DRAWN = "last_value + is_called::int"
# A transaction that has drawn a number holds a lock on the sequence until it ends.
_WRITERS = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks WHERE relation = '{SEQUENCE}'::regclass AND mode = 'RowExclusiveLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""


class PostgresSignals(Signals):
    #: The snapshot at the last poll, while a writer may have yet to commit.
    _unsettled: str | None = None

    async def _anything_committed(self) -> bool:
        """The sequence moves at the write, and the snapshot when any transaction ends."""
        if self._version is not None and self._unsettled is None:
            # The usual case. A count of rows takes one round trip, where a fetch takes two.
            moved = f"SELECT FROM {SEQUENCE} WHERE {_DRAWN} <> {self._version}"
            if not await self._connection.execute(moved):
                return False
        [(drawn, snapshot)] = await self._connection.fetch(
            f"SELECT {_DRAWN}, pg_current_snapshot()::text FROM {SEQUENCE}"
        )
        if drawn == self._version and self._unsettled == snapshot:
            return False
        # While the sequence moves there will be another poll, so pg_locks is spared.
        writing = drawn != self._version or (await self._connection.fetch(_WRITERS))[0][0]
        self._version, self._unsettled = drawn, snapshot if writing else None
        return True
