"""Match the times in a merge's key with a table's, which another program may have spelled.

SQLite keeps a time as text, so to it `09:00:00` and `09:00:00.000000` are two keys.
"""

from collections.abc import Mapping, Sequence

from engine.executors.sqlite.stamps import julian_day
from engine.model.errors import HeadraceError
from engine.model.names import TableName, quote
from engine.warehouse.connection import Connection
from engine.warehouse.rows import Row
from engine.warehouse.types import ColumnType, Kind


async def respell(
    connection: Connection,
    table: TableName,
    staging: TableName,
    key: Mapping[str, ColumnType],
    times: Sequence[str],
) -> Sequence[Row]:
    """Do `Tables.respell_times`."""
    names, others = [*map(quote, times)], [quote(name) for name in key if name not in times]
    # These tests let the table be read through its key's index.
    near = [f"t.{name} IN (SELECT {name} FROM {staging.sql})" for name in others]
    for name in times:
        numbers = " AND ".join([*near, f"t.{quote(name)} < ''"])  # they sort before any text
        if await connection.fetch(f"SELECT 1 FROM {table.sql} AS t WHERE {numbers} LIMIT 1"):
            raise HeadraceError(
                f'column "{name}" of table "{table}" is in the key, and holds times as numbers, '
                "which cannot be matched with those that are written as text."
            )
    near += (
        f"t.{name} >= (SELECT date(min({name}), '-1 day') FROM {staging.sql})"
        f" AND t.{name} < (SELECT coalesce(date(max({name}), '+2 days'), 'z') FROM {staging.sql})"
        for name, plain in zip(names, times, strict=True)
        if key[plain].kind is not Kind.TIME
    )

    def compared(row: str) -> list[str]:
        parts = (part for name in times for part in _parts(row + quote(name), key[name].kind))
        return [*(row + name for name in others), *parts]

    index = TableName(f"{staging.name}_times", "temp")
    await connection.execute(
        f"CREATE INDEX {index.sql} ON {quote(staging.name)} ({', '.join(compared(''))})"
    )
    same = (
        f"{theirs} = {ours}" for theirs, ours in zip(compared("s."), compared("t."), strict=True)
    )
    matched = (
        f"FROM {table.sql} AS t CROSS JOIN {staging.sql} AS s WHERE {' AND '.join([*near, *same])}"
    )
    # Without the GROUP BY, SQLite would merge the two queries, and compare every pair of rows.
    if not await connection.execute(
        f"UPDATE {staging.sql} AS staged SET {', '.join(f'{n} = found.{n}' for n in names)}"
        f" FROM (SELECT s.rowid AS _headrace_place, {', '.join(f't.{n}' for n in names)} {matched}"
        f"   AND ({' OR '.join(f't.{n} <> s.{n}' for n in names)}) GROUP BY s.rowid) AS found"
        " WHERE staged.rowid = found._headrace_place"
    ):
        return []
    listed = ", ".join(f"s.{quote(name)}" for name in key)
    return await connection.fetch(
        f"SELECT {listed} {matched} GROUP BY s.rowid HAVING count(*) > 1 LIMIT 1"
    )


def _parts(value: str, kind: Kind) -> tuple[str, str]:
    """Give SQL for a time's day, which is only as fine as a millisecond, and for its decimals."""
    day = f"julianday('2000-01-01 ' || {value})" if kind is Kind.TIME else julian_day(value)
    point = f"instr({value}, '.')"
    return day, f"iif({point}, CAST(substr({value}, {point}) AS REAL), 0)"
