"""What a SQLite table must add up to, if every change to it was recorded.

For the number of rows and for each column's checksum, the table's sum less that of the waiting
images and of the consumed ones never changes. `audit` checks that.
"""

import uuid
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from engine.executors.sqlite.capture.triggers import GENERATED, joined, parameters
from engine.executors.sqlite.connection import CHECKSUM
from engine.streams.capture import Capture
from engine.streams.layout import Field, Layout
from engine.warehouse.connection import Connection

#: Stands for the number of rows. Each checksum goes by its column's name in the change table.
ROWS = "rows"

#: About how much text one query hashes.
_BATCH_BYTES = 1_000_000
_BYTES_PER_VALUE = 16
#: Comes between the values of a batch. A value that holds it is hashed in pieces, which is as good.
_SEPARATOR = "'<~^|#%>'"


@dataclass(frozen=True, slots=True)
class TableSums:
    """A stream's tally: the sums of its consumed images, and the totals that audits compare."""

    #: Differs once the tally has been started again, or has followed a change of columns.
    id: str
    #: These are hashed with each value, so that values which change places are noticed.
    key: tuple[str, ...]
    consumed: dict[str, int]
    #: The difference that never changes. It lacks the sums that have yet to be measured.
    base: dict[str, int]


_TALLY = TypeAdapter(TableSums)
#: By stream, a tally's id and its base of rows, until the tally is next written.
_lowered: dict[str, tuple[str, int]] = {}


async def read(capture: Capture) -> TableSums | None:
    if not await capture.connection.has_own_table(f"stream_{capture.id}_tally"):
        return None
    [(text,)] = await capture.fetch(f"SELECT * FROM {capture.own('tally')}")
    tally = _TALLY.validate_json(text)
    tally_id, rows = _lowered.get(capture.id, ("", 0))
    if tally_id == tally.id:
        tally.base[ROWS] = min(rows, tally.base.get(ROWS, rows))
    return tally


def lower(capture: Capture, tally: TableSums, rows: int) -> None:
    """Allow for the rows that have left an append-only stream's table, or they would hide new ones.

    This writes nothing, so that watching a stream never takes the lock from the application.
    """
    _lowered[capture.id] = tally.id, rows


async def write(capture: Capture, tally: TableSums) -> None:
    await capture.connection.execute(
        f"REPLACE INTO {capture.own('tally')} (rowid, sums) VALUES (1, $1)",
        _TALLY.dump_json(tally).decode(),
    )


async def start(capture: Capture, layout: Layout, origins: Mapping[Field, Field]) -> None:
    """Make the tally fit a layout. It keeps the sums of the columns that `origins` continues."""
    shape, old = layout.shape, await read(capture) if origins else None
    has_checksums = not layout.inserts_only  # which records no updates
    stored = [each for each in shape.fields if not each.declared.endswith(GENERATED)]
    consumed = dict.fromkeys([ROWS, *(each.column for each in stored if has_checksums)], 0)
    base = {}
    earlier = {
        f.column: was.column for f in stored if (was := origins.get(f)) and was.type == f.type
    }
    key = tuple(each.column for each in shape.key_fields)
    if old and old.key == tuple(map(earlier.get, key)):
        for name, was_called in {ROWS: ROWS, **earlier}.items():
            if name in consumed and was_called in old.base:
                consumed[name], base[name] = old.consumed[was_called], old.base[was_called]
    await capture.run(f"CREATE TABLE IF NOT EXISTS {capture.own('tally')} (sums TEXT)")
    await write(capture, TableSums(uuid.uuid4().hex, key, consumed, base))


async def note_consumed(capture: Capture, upto: int | None) -> None:
    if tally := await read(capture):
        consumed = Counter(tally.consumed)
        async for sums in image_sums(capture, tally, list(consumed), f"_n < {upto}"):
            consumed.update(sums)
        await write(capture, replace(tally, consumed=dict(consumed)))


def image_sums(
    capture: Capture, tally: TableSums, names: Sequence[str], where: str = "1"
) -> AsyncIterator[Counter[str]]:
    columns = {name: name for name in names if name != ROWS}
    return batch_sums(
        capture.connection, capture.changes, ["rowid"], tally.key, columns, where, sign="_sign"
    )


async def batch_sums(
    connection: Connection,
    table: str,
    order: Sequence[str],
    key: Sequence[str],
    columns: Mapping[str, str],
    where: str = "1",
    *,
    sign: str = "",
) -> AsyncIterator[Counter[str]]:
    """Give the sums of a table's rows, a batch at a time. An index must have them in `order`."""
    ordered = ", ".join(order)
    places = ", ".join(f"p{number}" for number in range(len(order)))
    named = ", ".join(f"{each} AS p{number}" for number, each in enumerate(order))
    # Each value is hashed with the key.
    sizes = [f"ifnull(length({each}), 0)" for each in columns.values()]
    sizes += [f"ifnull(length({each}), 0) * {len(columns)}" for each in key if columns]
    size = joined([*sizes, str(_BYTES_PER_VALUE * (len(columns) + 1))], "+")
    prefix = "".join(f"quote({each}) || " for each in key)
    checksums = "".join(
        f", {CHECKSUM}(CAST(group_concat({prefix}CASE typeof({each}) WHEN 'blob' THEN {each} || 'b'"
        f" ELSE quote({each}) END, {_SEPARATOR}) AS BLOB), CAST({_SEPARATOR} AS BLOB))"
        for each in columns.values()
    )
    place: Sequence[Any] = ()
    while True:
        after = f"({ordered}) > ({parameters(1, len(order))})" if place else "1"
        ends = await connection.fetch(
            f"SELECT {places} FROM ("
            f"SELECT {places}, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS run"
            f" FROM (SELECT {named}, {size} AS size FROM {table} WHERE {after} ORDER BY {ordered}"
            f" LIMIT {_BATCH_BYTES})) WHERE run > {_BATCH_BYTES} LIMIT 1",
            *place,
        )
        end = ends[0] if ends else ()
        until = f"({ordered}) <= ({parameters(len(place) + 1, len(order))})" if end else "1"
        sums = Counter[str]()
        for factor, count, *values in await connection.fetch(
            f"SELECT {sign or 1}, count(*){checksums} FROM {table}"
            f" WHERE {after} AND {until} AND {where}{f' GROUP BY {sign}' if sign else ''}",
            *place,
            *end,
        ):
            sums[ROWS] += factor * count
            for name, checksum in zip(columns, values, strict=True):
                sums[name] += factor * checksum
        yield sums
        if not (place := end):
            return
