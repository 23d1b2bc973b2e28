"""Tell whether a table that has replaced another is a complete copy of it.

A load cannot afford to read its table, so it keeps a summary: a count of the rows, and hashes of
the first and last of them. The warehouse computes the hashes, so that it can also search by them.

Rows that others wrote could make up the count of a backup from before the latest load. So the
summary also holds something that such a backup lacks: `is_last_new`, `loaded` or `checksum`.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from anyio import to_thread

from engine.loading.batches import Cells
from engine.loading.targets import readable
from engine.model.names import quote
from engine.warehouse.connection import Connection, Table

#: A load counts no further. In a larger table it adds its own rows to the last count.
_MAX_COUNTED = 10_000
_FIRST_ROWS = 3
_MAX_COLUMNS = 32
_PRIME = 2**31 - 1


@dataclass(frozen=True)
class Summary:
    """What a table held after its last load, as a row count and a few hashes."""

    #: How many rows the table is known to have. A large one may also have rows that others wrote.
    rows: int = 0
    #: The signatures of the columns. Each row below has a hash for each.
    columns: list[str] = field(default_factory=list)
    first: list[list[int]] = field(default_factory=list)
    #: The last row by primary key and the last in storage, as far as either is cheap to find.
    last: list[list[int]] = field(default_factory=list)
    #: The latest load added one of `last`, or every row.
    is_last_new: bool = False
    #: Or else, by signature, the hashes of a row that it added.
    loaded: dict[str, int] = field(default_factory=dict)
    #: Or else the checksum of all the rows, if they could be read.
    checksum: int | None = None

    @property
    def text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text or "{}"))

    def has_columns_like(self, other: "Summary") -> bool:
        return 2 * len(set(self.columns) & set(other.columns)) > len(other.columns)

    def starts_like(self, other: "Summary") -> bool:
        pairs = zip(self.first, other.first, strict=False)
        return self.columns == other.columns and {a == b for a, b in pairs} == {True}


async def summarize(connection: Connection, table: Table, known: Summary) -> Summary:
    """Bring a summary up to date, at a cost that does not grow with the table."""
    rows = await count(connection, table, _MAX_COUNTED)
    is_small = rows < _MAX_COUNTED
    columns, name = table.columns[:_MAX_COLUMNS], table.name.sql
    ends = [f"LIMIT {_FIRST_ROWS}"]
    if table.primary_key:
        order = ", ".join(f"{quote(each)} DESC" for each in table.primary_key)
        ends.append(f"ORDER BY {order} LIMIT 1")
    ends += connection.records.last_stored(table, rows if is_small else 0)
    names = ", ".join(quote(each.name) for each in columns)
    hashes = ", ".join(connection.records.hash(each) for each in columns)
    selects = [
        f"SELECT {number}, {hashes} FROM (SELECT {names} FROM {name} {end}) r"
        for number, end in enumerate(ends)
    ]
    found = await readable(connection, " UNION ALL ".join(selects))
    if found is None and selects[1:]:  # the table may have no order in storage
        found = await readable(connection, " UNION ALL ".join(selects[:-1]))
    return replace(
        known,
        rows=rows if is_small else max(rows, known.rows),
        columns=[connection.records.signature(each) for each in columns],
        first=[list(map(int, row[1:])) for row in found or () if not row[0]],
        last=[list(map(int, row[1:])) for row in found or () if row[0]],
    )


async def after_load(
    connection: Connection,
    table: Table,
    before: Summary,
    added: int,
    new_rows: Callable[[], Cells] | None,
) -> Summary:
    """`new_rows` gives rows that the load added. It is None if the load also found some there."""
    after = await summarize(connection, table, Summary(before.rows + added))
    if new_rows and (not before.first or any(row not in before.last for row in after.last)):
        return replace(after, is_last_new=True)
    if after.rows < _MAX_COUNTED:
        return replace(after, checksum=await _checksum(connection, table, after))
    if new_rows:
        cells = await to_thread.run_sync(new_rows)
        return replace(after, loaded=await _hash_first(connection, table, cells))
    return after


async def after_replacement(
    connection: Connection, table: Table, rows: int, before: Summary
) -> Summary:
    """Summarize a table that has replaced another, to compare with the next replacement."""
    after = await summarize(connection, table, Summary(rows, is_last_new=before.is_last_new))
    if after.is_last_new:
        return after
    return replace(after, checksum=await _checksum(connection, table, after))


async def count(connection: Connection, table: Table, limit: int | None = None) -> int:
    """Give 0 if the login may not read the table."""
    source = f"(SELECT 1 FROM {table.name.sql} LIMIT {limit}) r" if limit else table.name.sql
    found = await readable(connection, f"SELECT count(*) FROM {source}")
    return int(found[0][0]) if found else 0


async def is_copy(
    connection: Connection, table: Table, rows: int, summary: Summary, original: Table | None
) -> bool:
    """`table` has so many `rows`. `original` is the table of the summary, if that still exists."""
    if original and (current := await summarize(connection, original, summary)).first:
        has_ends = await _has_end_rows(connection, table, current)
        return has_ends and await _has_every_row(connection, table, original)
    if summary.is_last_new:
        has_last_load = rows >= summary.rows
    else:
        has_last_load = rows == summary.rows and await _has_last_load(connection, table, summary)
    return has_last_load and await _has_end_rows(connection, table, summary)


async def _has_last_load(connection: Connection, table: Table, summary: Summary) -> bool:
    if summary.checksum is not None:
        return summary.checksum == await _checksum(connection, table, summary)
    present, loaded = _hashes(connection, table), summary.loaded
    matches = [f"{present[name]} = {each}" for name, each in loaded.items() if name in present]
    query = f"SELECT 1 FROM {table.name.sql} WHERE {' AND '.join(matches)} LIMIT 1"
    return 2 * len(matches) > len(loaded) and bool(await readable(connection, query))


async def _checksum(connection: Connection, table: Table, summary: Summary) -> int | None:
    """Give None if the table lacks one of the summary's columns, or may not be read."""
    present = _hashes(connection, table)
    if not set(summary.columns) <= present.keys():
        return None
    row = " + ".join(f"{n} * {present[each]}" for n, each in enumerate(summary.columns, 1))
    # Without the square, values could change places among rows.
    found = await readable(
        connection,
        f"SELECT coalesce(sum(h * h % {_PRIME}), 0)"
        f" FROM (SELECT ({row}) % {_PRIME} AS h FROM {table.name.sql} LIMIT {2**62}) r",
    )
    return int(found[0][0]) if found else None


async def _hash_first(connection: Connection, table: Table, cells: Cells) -> dict[str, int]:
    """Hash a written row's values. The row itself could take a scan to find."""
    literals = {}
    for column in table.columns[:_MAX_COLUMNS]:
        value = cells.columns.get(column.name, [None])[0]
        if value not in (None, "") and (sql := connection.records.literal(column, value)):
            literals[column] = sql
    hashes = ", ".join(connection.records.hash(each) for each in literals)
    values = ", ".join(f"{sql} AS {quote(each.name)}" for each, sql in literals.items())
    found = literals and await readable(connection, f"SELECT {hashes} FROM (SELECT {values}) r")
    signatures = (connection.records.signature(each) for each in literals)
    return dict(zip(signatures, map(int, found[0]), strict=True)) if found else {}


async def _has_end_rows(connection: Connection, table: Table, summary: Summary) -> bool:
    """Look for the last rows and one of the first, in the columns that the table still has."""
    present = _hashes(connection, table)
    shared = {n: present[each] for n, each in enumerate(summary.columns) if each in present}
    if not summary.first or 2 * len(shared) <= len(summary.columns):
        return False

    def matches(row: list[int]) -> str:
        return " AND ".join(f"{sql} = {row[place]}" for place, sql in shared.items())

    one_of_the_first = " OR ".join(map(matches, summary.first))
    for wanted in dict.fromkeys([one_of_the_first, *map(matches, summary.last)]):
        if not await readable(connection, f"SELECT 1 FROM {table.name.sql} WHERE {wanted} LIMIT 1"):
            return False
    return True


async def _has_every_row(connection: Connection, table: Table, original: Table) -> bool:
    """Go by the primary key if it was kept, since the application may have updated rows since."""
    present = _hashes(connection, table)
    shared = [each for each in original.columns if connection.records.signature(each) in present]
    key = [each for each in shared if each.name in original.primary_key]
    compared = key if key and len(key) == len(original.primary_key) else shared
    total = " + ".join(connection.records.hash(each) for each in compared[:_MAX_COLUMNS])
    sorts = connection.records.grouping_hint
    lacking = (
        f"SELECT {sorts} 1 FROM (SELECT {total} AS hash, 1 AS n FROM {original.name.sql}"
        f" UNION ALL SELECT {total}, -1 FROM {table.name.sql}) r"
        " GROUP BY hash HAVING sum(n) > 0 LIMIT 1"
    )
    return await readable(connection, lacking) == []


def _hashes(connection: Connection, table: Table) -> dict[str, str]:
    records = connection.records
    return {records.signature(each): records.hash(each) for each in table.columns}
