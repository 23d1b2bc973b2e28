"""The hashes of the rows that an incremental copy has passed. They commit with its position."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from engine.warehouse.connection import Connection
from engine.warehouse.types import ColumnType, Kind

TABLE = "copy_hashes"

# target_key, id  as in the table of positions
# first_place     as text, since a rising number may have more digits than a BIGINT
_COLUMNS = """
    target_key VARCHAR(64), id VARCHAR(64), first_place VARCHAR(48), row_count BIGINT NOT NULL,
    hashes {} NOT NULL, PRIMARY KEY (target_key, id, first_place)
"""


class Page(NamedTuple):
    """The rows from place `first` up to the next page."""

    first: int
    rows: int


class RowHashes:
    """The pages of one position, which must be held."""

    def __init__(self, connection: Connection, key: tuple[str, str]) -> None:
        self._connection = connection
        self._table = connection.own_table(TABLE)
        self._key = key
        self._own = f"FROM {self._table} WHERE target_key = $1 AND id = $2"
        self._latest = connection.records.latest

    async def pages(self) -> list[Page]:
        query = f"SELECT first_place, row_count {self._own}{self._latest}"
        rows = await self._connection.fetch(query, *self._key)
        return sorted(Page(int(first), count) for first, count in rows)

    async def read(self, first: int) -> Sequence[int]:
        query = f"SELECT hashes {self._own} AND first_place = $3{self._latest}"
        [(packed,)] = await self._connection.fetch(query, *self._key, str(first))
        return unpacked(packed)

    async def add(self, page: Page, hashes: Sequence[int]) -> None:
        await self._connection.execute(
            f"INSERT INTO {self._table} VALUES ($1, $2, $3, $4, $5)",
            *(*self._key, str(page.first), page.rows, struct.pack(f"<{len(hashes)}Q", *hashes)),
        )

    async def remove(self, first: int) -> None:
        delete = f"DELETE {self._own} AND first_place = $3"
        await self._connection.execute(delete, *self._key, str(first))


async def create(connection: Connection) -> None:
    binary = connection.tables.spell(ColumnType(Kind.BINARY))
    await connection.create_own_table(TABLE, _COLUMNS.format(binary))


def unpacked(packed: bytes) -> Sequence[int]:
    return struct.unpack(f"<{len(packed) // 8}Q", packed)
