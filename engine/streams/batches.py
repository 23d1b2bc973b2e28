"""Mark the changes that a copy takes to another warehouse, until it is known whether they arrived.

A stream has at most one batch. While it does, its `upto` is not NULL.
"""

import uuid
from typing import NamedTuple

from engine.model.errors import HeadraceError
from engine.streams import registry
from engine.streams.registry import Entry
from engine.warehouse.connection import Connection

TABLE = "stream_batches"

# since  the stream's own, by which the batch of an earlier stream of the same name is known
_COLUMNS = """
    stream VARCHAR(64) PRIMARY KEY, id VARCHAR(32) NOT NULL, target TEXT NOT NULL,
    since BIGINT NOT NULL
"""


class Batch(NamedTuple):
    id: str
    #: The warehouse that it is for.
    target: str


async def prepare(connection: Connection) -> None:
    await connection.create_own_table(TABLE, _COLUMNS)
    await connection.streams.prepare_batches()


async def of(entry: Entry) -> Batch | None:
    connection = entry.capture.connection
    if entry.upto is None or not await connection.has_own_table(TABLE):
        return None
    rows = await connection.fetch(
        f"SELECT id, target FROM {connection.own_table(TABLE)} WHERE stream = $1 AND since = $2",
        *(entry.capture.id, entry.since),
    )
    return Batch(*rows[0]) if rows else None


async def mark(entry: Entry, target: str) -> Batch:
    """Make a batch of the changes that wait. The caller holds the stream, which has no batch."""
    capture, batch = entry.capture, Batch(uuid.uuid4().hex, target)
    connection = capture.connection
    await registry.update(capture, f"upto = {await capture.mark(entry.upto)}")
    upsert = connection.syntax.upsert("stream", ["id", "target", "since"])
    await connection.execute(
        f"INSERT INTO {connection.own_table(TABLE)} VALUES ($1, $2, $3, $4) {upsert}",
        *(capture.id, *batch, entry.since),
    )
    return batch


async def forget(entry: Entry) -> None:
    """Let the batch's changes wait with the others, unless they have been consumed.

    Initial rows then no longer come alone, so a change that corrects one of them can replace it.
    """
    capture = entry.capture
    await capture.unmark()
    await registry.update(capture, "upto = NULL")
    table = capture.connection.own_table(TABLE)
    await capture.connection.execute(f"DELETE FROM {table} WHERE stream = $1", capture.id)


def on_its_way(entry: Entry, batch: Batch) -> HeadraceError:
    name = entry.layout.name
    return HeadraceError(
        f'stream "{name}" is being copied to warehouse "{batch.target}", or that copy was '
        "interrupted. Let it finish, or run it again. Each consumer needs a stream of its own.",
        near=[name],
    )
