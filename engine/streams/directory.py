"""A stream on a stage is an ordinary stream, on a table of ours that lists the stage's files."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.executors.mysql.connection import TABLE_OPTIONS
from engine.streams.capture import Capture
from engine.streams.unattended import own_transaction

FILES = "files"

_COLUMNS = """(relative_path TEXT PRIMARY KEY, size BIGINT, last_modified TIMESTAMPTZ,
    file_url TEXT, etag TEXT)"""
_MYSQL_COLUMNS = f"""(relative_path VARCHAR(768) PRIMARY KEY, size BIGINT,
    last_modified DATETIME(6), file_url TEXT, etag VARCHAR(255)) {TABLE_OPTIONS}"""


class ListedFile(NamedTuple):
    relative_path: str
    size: int
    modified: int
    url: str
    #: False while it may still be being written. The table then keeps what it knew of the file.
    settled: bool = True
    #: An object store's own, whose times are only to the second.
    tag: str = ""

    @property
    def etag(self) -> str:
        return self.tag or f"{self.modified:x}-{self.size:x}"


async def create(capture: Capture, files: Sequence[ListedFile], *, afresh: bool) -> None:
    if afresh or await capture.inspect(capture.own_name(FILES)) is None:
        columns = _MYSQL_COLUMNS if capture.connection.dialect == "mysql" else _COLUMNS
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
    async with own_transaction(connection):
        await connection.execute_many(
            f"DELETE FROM {table} WHERE relative_path = $1", [(path,) for path in sorted(gone)]
        )
        await connection.execute_many(_upsert(capture), [(*file[:4], file.etag) for file in fresh])
    return True


def _upsert(capture: Capture) -> str:
    table = capture.own(FILES)
    if capture.connection.dialect == "mysql":
        modified = capture.timestamp("$3")
        return (
            f"INSERT INTO {table} VALUES ($1, $2, {modified}, $4, $5)"
            f" ON DUPLICATE KEY UPDATE size = $2, last_modified = {modified}, etag = $5"
        )
    return (
        f"INSERT INTO {table} AS listed"
        f" VALUES ($1, $2, {capture.timestamp('CAST($3 AS BIGINT)')}, $4, $5)"
        " ON CONFLICT (relative_path) DO UPDATE SET size = excluded.size, etag = excluded.etag,"
        " last_modified = excluded.last_modified WHERE listed.etag <> excluded.etag"
    )
