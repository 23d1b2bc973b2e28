"""Tell whether a table that has replaced another is a complete copy of it.

A load cannot afford to read its table, so it keeps a summary: a count of the rows, and hashes of
the first and last of them. The warehouse computes the hashes, so that it can also search by them.
"""

import json
from dataclasses import dataclass, field, replace
from typing import Self

from engine.executors.base import Column, Connection, Table
from engine.executors.sqlite import CHECKSUM
from engine.loading.targets import Kind, kind_of, readable
from engine.model.names import quote

#: A load counts no further. In a larger table it adds its own rows to the last count.
_MAX_COUNTED = 10_000
_FIRST_ROWS = 3
_MAX_COLUMNS = 32
_MAX_CHARACTERS = 200
# COPY may leave up to 64 empty pages at a table's end. A parent has its rows elsewhere.
_LAST_PAGES = """
    ctid >= (SELECT format('(%s,0)', greatest(
        pg_relation_size({0}::regclass) / current_setting('block_size')::int - 66, 0))::tid)
    AND (SELECT relkind = 'r' AND NOT relhassubclass FROM pg_class WHERE oid = {0}::regclass)
"""


@dataclass(frozen=True)
class Summary:
    #: How many rows the table is known to have. A large one may also have rows that others wrote.
    rows: int = 0
    #: The signatures of the columns. Each row below has a hash for each.
    columns: list[str] = field(default_factory=list)
    first: list[list[int]] = field(default_factory=list)
    #: The last row by primary key and the last in storage, as far as either is cheap to find.
    last: list[list[int]] = field(default_factory=list)
    #: The latest load added one of `last`, so a backup from before that load lacks it.
    is_last_new: bool = False

    @property
    def text(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text or "{}"))


async def summarize(connection: Connection, table: Table, known: Summary) -> Summary:
    """Bring a summary up to date, at a cost that does not grow with the table."""
    rows = await count(connection, table, _MAX_COUNTED)
    is_small = rows < _MAX_COUNTED
    columns, name = table.columns[:_MAX_COLUMNS], table.name.sql
    ends = [f"LIMIT {_FIRST_ROWS}"]
    if table.primary_key:
        order = ", ".join(f"{quote(each)} DESC" for each in table.primary_key)
        ends.append(f"ORDER BY {order} LIMIT 1")
    elif connection.dialect == "mysql" and rows and is_small:
        ends.append(f"LIMIT 1 OFFSET {rows - 1}")
    if connection.dialect == "postgresql":
        pages = _LAST_PAGES.format(connection.literal(name))
        ends.append(f"WHERE {pages} ORDER BY ctid DESC LIMIT 1")
    elif connection.dialect == "sqlite":
        ends.append("ORDER BY rowid DESC LIMIT 1")
    names = ", ".join(quote(each.name) for each in columns)
    hashes = ", ".join(_hash(connection, each) for each in columns)
    selects = [
        f"SELECT {number}, {hashes} FROM (SELECT {names} FROM {name} {end}) r"
        for number, end in enumerate(ends)
    ]
    found = await readable(connection, " UNION ALL ".join(selects))
    if found is None and connection.dialect == "sqlite":  # a table WITHOUT ROWID
        found = await readable(connection, " UNION ALL ".join(selects[:-1]))
    return replace(
        known,
        rows=rows if is_small else max(rows, known.rows),
        columns=[_signature(connection, each) for each in columns],
        first=[list(map(int, row[1:])) for row in found or () if not row[0]],
        last=[list(map(int, row[1:])) for row in found or () if row[0]],
    )


async def after_load(connection: Connection, table: Table, before: Summary, added: int) -> Summary:
    after = await summarize(connection, table, replace(before, rows=before.rows + added))
    return replace(after, is_last_new=any(row not in before.last for row in after.last))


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
    # Rows that the application wrote could make up the count of an older backup.
    has_enough = rows >= summary.rows if summary.is_last_new else rows == summary.rows
    return has_enough and await _has_end_rows(connection, table, summary)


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
    shared = [each for each in original.columns if _signature(connection, each) in present]
    key = [each for each in shared if each.name in original.primary_key]
    compared = key if key and len(key) == len(original.primary_key) else shared
    total = " + ".join(_hash(connection, each) for each in compared[:_MAX_COLUMNS])
    sorts = "SQL_BIG_RESULT" * (connection.dialect == "mysql")  # or it builds an index on disk
    lacking = (
        f"SELECT {sorts} 1 FROM (SELECT {total} AS hash, 1 AS n FROM {original.name.sql}"
        f" UNION ALL SELECT {total}, -1 FROM {table.name.sql}) r"
        " GROUP BY hash HAVING sum(n) > 0 LIMIT 1"
    )
    return await readable(connection, lacking) == []


def _hashes(connection: Connection, table: Table) -> dict[str, str]:
    return {_signature(connection, each): _hash(connection, each) for each in table.columns}


def _signature(connection: Connection, column: Column) -> str:
    """Values are compared only between columns of one name whose types spell them alike."""
    if connection.dialect == "sqlite":
        return column.name
    kind = kind_of(column.type)
    return f"{column.name} {kind.name if kind in (Kind.INTEGER, Kind.TEXT) else column.type}"


def _hash(connection: Connection, column: Column) -> str:
    """Give SQL for a value's hash. No setting of the session changes it, such as its time zone."""
    value, kind = quote(column.name), kind_of(column.type)
    if connection.dialect == "sqlite":
        return f"{CHECKSUM}(substr(CAST({value} AS BLOB), 1, {_MAX_CHARACTERS}), x'00')"
    if connection.dialect == "mysql":
        value = f"UNIX_TIMESTAMP({value})" if kind is Kind.INSTANT else value
        if kind in (Kind.DECIMAL, Kind.FLOAT, Kind.INSTANT):
            value += " + 0e0"  # as a double, since their signatures leave out the precision
        elif kind is Kind.TEXT:
            value = f"CONVERT({value} USING utf8mb4)"
        return f"coalesce(CRC32(LEFT({value}, {_MAX_CHARACTERS})), 0)"
    value = f"({value} AT TIME ZONE 'UTC')" if kind is Kind.INSTANT else value
    text = f"left(to_json({value})::text, {_MAX_CHARACTERS})"
    return f'coalesce(hashtext({text} COLLATE "C"), 0)::bigint'
