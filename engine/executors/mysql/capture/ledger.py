"""A table of one row beside each stream on MySQL, for what no trigger or catalog can tell.

It is apart from the registry, whose row a consumer holds for as long as it runs.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import TypeAdapter

from engine.executors.mysql.capture.columns import comparable
from engine.executors.mysql.connection import TABLE_OPTIONS
from engine.streams.layout import Field
from engine.warehouse.connection import Connection

LOST_VALUES = (
    "rows were written while a column had another name or type, and some of their values could "
    "not be recorded"
)

#: Which totals an audit has measured, so that the next one can compare them.
NOTHING, TOTAL, CHECKSUM = range(3)

# total     the table's row count, less the net of the waiting images
# checksum  the same for a sum over the rows' values
# sums      the same for each column alone, which outlasts a change to the other columns
_COLUMNS = """
    id TINYINT PRIMARY KEY DEFAULT 1, total BIGINT DEFAULT 0, checksum DECIMAL(40) DEFAULT 0,
    covered LONGTEXT, sums LONGTEXT, checked LONGTEXT,
    known TINYINT DEFAULT 0, storage TEXT, altered BIGINT,
    counted BIGINT DEFAULT 0, due_at BIGINT DEFAULT 0, sound BIGINT DEFAULT 0,
    boundary BIGINT DEFAULT 0, generation TEXT, altering LONGTEXT, gap TEXT
"""
_FIELDS = TypeAdapter(tuple[Field, ...])


class LedgerRow(NamedTuple):
    #: The fields that the checksum covers, as JSON.
    covered: str | None
    #: By column, as JSON: the sums of the covered fields, and which of them an audit has set.
    sums: str | None
    checked: str | None
    known: int
    #: The ids that InnoDB had for the table and its partitions at the last audit.
    storage: str | None
    #: When the table had last been altered then, in seconds.
    altered: int | None
    #: The table's row count at the last audit.
    counted: int
    #: When the next audit is due, by the server's clock.
    due_at: int
    #: Images up to this `_id` were taken while the table was as the layout describes it.
    sound: int
    #: Images up to this `_id` are older than the triggers of `generation`.
    boundary: int
    generation: str | None
    #: While an ALTER TABLE runs through Headrace, the columns that it renames or drops, as JSON.
    altering: str | None
    #: Why changes are missing.
    gap: str | None

    @property
    def covered_fields(self) -> tuple[Field, ...]:
        return _FIELDS.validate_json(self.covered or "[]")

    @property
    def checked_columns(self) -> set[str]:
        return set(json.loads(self.checked or "[]"))


def checksums(some: Sequence[Field], row: str, *, is_image: bool) -> list[str]:
    """Give SQL for numbers that a row and its image share: the row's, then each field's."""
    parts = [f"coalesce(CRC32({comparable(f, row, is_image=is_image)}), -1)" for f in some]
    whole = f"CRC32(CONCAT_WS(',', 0, {', '.join(parts)}))" if some else "0"
    return [f"CAST({each} AS SIGNED)" for each in (whole, *parts)]


class Ledger:
    """Reads and updates a stream's one row of audit totals and rebuild progress."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name
        self.table = connection.own_table(name)

    async def exists(self) -> bool:
        """A stream of version 0.1.0 has none until it is rebuilt."""
        return await self._connection.has_own_table(self._name)

    async def create(self) -> None:
        run = self._connection.execute
        await run(f"CREATE TABLE IF NOT EXISTS {self.table} ({_COLUMNS}) {TABLE_OPTIONS}")
        await run(f"INSERT IGNORE INTO {self.table} () VALUES ()")

    async def read(self, lock: str = "") -> LedgerRow:
        names = ", ".join(LedgerRow._fields)
        [row] = await self._connection.fetch(f"SELECT {names} FROM {self.table} {lock}")
        return LedgerRow(*row)

    async def update(self, assignments: str, *args: object) -> None:
        await self._connection.execute(f"UPDATE {self.table} SET {assignments}", *args)

    async def note_gap(self, reason: str) -> None:
        await self.update("gap = coalesce(gap, $1)", reason)

    async def cover(self, some: Sequence[Field]) -> None:
        """Keep the checksum over other fields, from the next audit on."""
        text = _FIELDS.dump_json(tuple(some)).decode()
        async with self._connection.transaction():
            record = await self.read("FOR UPDATE")
            kept = {each.column for each in record.covered_fields if each in some}
            await self.update(
                f"covered = $1, checked = $2, known = least(known, {TOTAL})",
                text,
                json.dumps(sorted(record.checked_columns & kept)),
            )

    async def add(
        self, record: LedgerRow, rows: int, checksum: int, sums: Mapping[str, int]
    ) -> None:
        """Move the totals. `record` was read FOR UPDATE in this transaction."""
        before = json.loads(record.sums or "{}")
        after = {column: before.get(column, 0) + int(each) for column, each in sums.items()}
        moved = f"total = total + {rows}, checksum = checksum + {checksum}, sums = $1"
        await self.update(moved, json.dumps(after))

    async def book(self, images: str) -> None:
        """Add the images that are being consumed to the totals. `images` calls them `image`."""
        record = await self.read("FOR UPDATE")
        covered = record.covered_fields
        digests = (f"sum(_sign * {each})" for each in checksums(covered, "image", is_image=True))
        [(net, loose, total, *sums)] = await self._connection.fetch(
            f"SELECT sum(_sign), max(_loose), {', '.join(digests)} FROM {images}"
        )
        if net is not None:
            by_column = dict(zip((f.column for f in covered), sums, strict=True))
            await self.add(record, net, total, by_column)
        if loose:
            await self.note_gap(LOST_VALUES)
