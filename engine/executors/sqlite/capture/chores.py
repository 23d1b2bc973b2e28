"""Chores: copying a new stream's initial rows, and filling a new column in its waiting images.

They grow with the table or the backlog, so they run in steps that let writers in between. A stream
is not read until they are done. Each can be repeated after an interruption.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio

from engine.executors.sqlite.capture import triggers
from engine.executors.sqlite.capture.objects import SEEDING, SqliteCapture
from engine.executors.sqlite.capture.triggers import Details, parameters
from engine.model.names import quote
from engine.streams import registry
from engine.streams.layout import HEAD, PLAIN, SEED, Layout, image_columns, source_columns

#: How many values one step may copy, however wide the rows are.
_STEP_VALUES = 200_000

#: Where the next step begins. Empty before the first step, and after the last.
_Place = Sequence[Any]


async def finish(capture: SqliteCapture, follow: Callable[[], Awaitable[Any]]) -> None:
    """`follow` rebuilds the stream. It is called if the schema changes between two steps."""
    connection = capture.connection
    place: _Place = ()
    schema = working_on = None
    while await capture.has("chores"):
        async with connection.transaction():
            if schema != await connection.fetch("PRAGMA schema_version"):
                await follow()
            entry = await registry.find(capture)
            if entry is None or not await capture.has("chores"):
                return
            layout = entry.layout
            if (await capture.locate(layout))[0] is None:  # it waits for the table to come back
                return
            [(name, upto)] = await connection.fetch(f"SELECT * FROM {capture.chores} LIMIT 1")
            if working_on != (name, upto, layout):
                working_on, place = (name, upto, layout), ()
            if name == SEEDING:
                place = await _seed(capture, layout, place)
            else:
                place = await _restate(capture, layout, name, upto, place)
            if not place:
                await _cross_off(capture, layout, name)
            schema = await connection.fetch("PRAGMA schema_version")
        if place and not connection.in_transaction:
            await _let_writers_in()


async def _let_writers_in() -> None:
    """A writer that waits for the lock tries again every 100 ms, at the slowest."""
    await anyio.sleep(0.12)


async def _seed(capture: SqliteCapture, layout: Layout, place: _Place) -> _Place:
    """Copy the next rows that no write has touched. Last, take the others' first old images."""
    shape, changes = layout.shape, capture.changes
    match = triggers.row_match(shape)
    images = await _images_of_a_row(capture, match)
    order = ", ".join(f"source.{theirs}" for _, theirs in match)
    source = f"{shape.table.sql} AS source"
    after = f"({order}) > ({parameters(1, len(match))})" if place else "1"
    ends = await capture.fetch(
        f"SELECT {order} FROM {source} WHERE {after} ORDER BY {order}"
        f" LIMIT 1 OFFSET {_step(layout) - 1}",
        *place,
    )
    end = ends[0] if ends else ()
    until = f"({order}) <= ({parameters(len(place) + 1, len(match))})" if end else "1"
    columns = f"_row, {image_columns(shape.fields)}"
    record = f"INSERT INTO {changes} ({HEAD}, {columns}) SELECT 0"
    rowid = Details.of(shape).rowid
    values = source_columns(shape.fields, "source.")
    same = " AND ".join(f"other.{ours} = source.{theirs}" for ours, theirs in match)
    await capture.connection.execute(
        f"{record}, {capture.now}, 1, {SEED}, {f'source.{rowid}' if rowid else 'NULL'}, {values}"
        f" FROM {source} WHERE {after} AND {until}"
        f" AND NOT EXISTS (SELECT 1 FROM {changes} AS other WHERE {same}) ORDER BY {order}",
        *place,
        *end,
    )
    if not end:
        await capture.run(
            f"{record}, _at, 1, {SEED}, {columns} FROM {changes} AS image"
            f" WHERE _sign < 0 AND NOT EXISTS (SELECT 1 {images} AND other._n < image._n)"
        )
    return end


async def _restate(
    capture: SqliteCapture, layout: Layout, column: str, upto: int, place: _Place
) -> _Place:
    """Give each row's last image below `upto` its value in a column that was not yet captured.

    That value is in the row's next image, or else still in the table. Without it, the two images
    of one state would differ, and fail to cancel.
    """
    shape, changes = layout.shape, capture.changes
    names = [quote(each.name) for each in shape.fields if each.column == column]
    # The place is the first rowid to do, and the last that was there when the chore began.
    if not place:
        [place] = await capture.fetch(
            f"SELECT (SELECT min(rowid) FROM {changes}), (SELECT max(rowid) FROM {changes})"
        )
    first, end = place
    if not names or first is None:
        return ()
    # A rowid may change when the table is copied or vacuumed, so a key is trusted first.
    match = [(each.column, quote(each.name)) for each in shape.key_fields]
    match = match or triggers.row_match(shape)
    later = f"{await _images_of_a_row(capture, match)} AND other._n > image._n ORDER BY other._n"
    same = " AND ".join(f"source.{theirs} = image.{ours}" for ours, theirs in match)
    current = f"FROM {shape.table.sql} AS source WHERE {same}"
    last = first + _step(layout) - 1
    await capture.run(
        f"""UPDATE {changes} AS image SET {column} = CASE WHEN EXISTS (SELECT 1 {later})
            THEN (SELECT other.{column} {later}) ELSE (SELECT source.{names[0]} {current}) END
        WHERE rowid BETWEEN {first} AND {last} AND _sign > 0 AND _n < {upto} AND coalesce(
            (SELECT other._n >= {upto} AND other._sign < 0 {later}), EXISTS (SELECT 1 {current}))"""
    )
    return (last + 1, end) if last < end else ()


async def _images_of_a_row(capture: SqliteCapture, match: Sequence[tuple[str, str]]) -> str:
    """Give a FROM and a WHERE for the `other` images of the row that `image` shows."""
    columns = ", ".join(ours for ours, _ in match)
    await capture.run(
        f"CREATE INDEX IF NOT EXISTS {capture.own('by_row')} ON {capture.changes} ({columns}, _n)"
    )
    same = " AND ".join(f"other.{ours} = image.{ours}" for ours, _ in match)
    return f"FROM {capture.changes} AS other WHERE {same}"


async def _cross_off(capture: SqliteCapture, layout: Layout, name: str) -> None:
    """Mark a chore as done, and drop what it needed."""
    await capture.run(
        f"DELETE FROM {capture.chores} WHERE name = '{name}'",
        f"DROP INDEX IF EXISTS {capture.own('by_row')}",
    )
    if name == SEEDING and layout.inserts_only:
        await capture.run(f"DELETE FROM {capture.changes} WHERE _sign < 0 OR _cause > {PLAIN}")
        await capture.attach(layout)
    if not await capture.fetch(f"SELECT 1 FROM {capture.chores}"):
        await capture.run(f"DROP TABLE {capture.chores}")


def _step(layout: Layout) -> int:
    return max(_STEP_VALUES // (len(layout.shape.fields) + 5), 1)
