"""A stream on a stage is an ordinary stream, on a table of ours that lists the stage's files."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.streams.capture import Capture

FILES = "files"


class ListedFile(NamedTuple):
    """A row of the table that lists a stage's files."""

    relative_path: str
    size: int
    modified: int
    url: str
    #: False while it may still be being written. The table then keeps what it knew of the file.
    settled: bool = True
    #: An object store's own ETag, needed because its times are only to the second.
    tag: str = ""

    @property
    def etag(self) -> str:
        return self.tag or f"{self.modified:x}-{self.size:x}"


async def create(capture: Capture, files: Sequence[ListedFile], *, afresh: bool) -> None:
    if afresh or await capture.inspect(capture.own_name(FILES)) is None:
        columns, _ = capture.connection.streams.files_table(capture)
        await capture.run(f"CREATE TABLE IF NOT EXISTS {capture.own(FILES)} {columns}")
        await refresh(capture, [file._replace(settled=True) for file in files])


async def drop(capture: Capture) -> None:
    await capture.run(f"DROP TABLE IF EXISTS {capture.own(FILES)}")


async def refresh(capture: Capture, files: Sequence[ListedFile]) -> bool:
    """Make the table list these files, and say whether that changed it."""
    connection, table = capture.connection, capture.own(FILES)
    known = dict(await connection.fetch(f"SELECT relative_path, etag FROM {table}"))
    gone = known.keys() - {file.relative_path for file in files}
    fresh = [file for file in files if file.settled and known.get(file.relative_path) != file.etag]
    if not gone and not fresh:
        return False
    async with connection.streams.own_transaction():
        await connection.execute_many(
            f"DELETE FROM {table} WHERE relative_path = $1", [(path,) for path in sorted(gone)]
        )
        upsert = f"INSERT INTO {table} {connection.streams.files_table(capture)[1]}"
        await connection.execute_many(upsert, [(*file[:4], file.etag) for file in fresh])
    return True
