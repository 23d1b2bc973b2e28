"""Follow a change to a table on SQLite. The waiting images stay where they are."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import anyio

from engine.executors.sqlite.capture import sums, triggers
from engine.executors.sqlite.capture.objects import SEEDING, SqliteCapture
from engine.executors.sqlite.capture.sums import ROWS
from engine.executors.sqlite.capture.triggers import Details, parameters
from engine.model.errors import WarehouseError
from engine.model.names import quote
from engine.streams import registry
from engine.streams.layout import HEAD, PLAIN, SEED, Field, Layout, image_columns, source_columns
from engine.streams.view import create_view

_REBUILT = "its table was rebuilt, and what that did to the rows was not captured"
_REDEFINED = "a column was dropped and another took its name, so waiting changes mix the two"
_REPLACED = (
    "a REPLACE may have removed rows through a unique index that the stream had yet to follow"
)
#: How many values one step may copy, however wide the rows are.
_STEP_VALUES = 200_000

#: Where the next step begins. Empty before the first step, and after the last.
_Place = Sequence[Any]


async def rebuild(capture: SqliteCapture, old: Layout, new: Layout) -> None:
    holder, _ = await capture.locate(old)
    origins = _by_name(old.shape.fields, new.shape.fields)
    if holder == new.shape.table:
        names = await capture.captured_names(old)
        origins, certain = _by_trigger(old.shape.fields, names, new.shape.fields)
        gap = await _gap(capture, old, new)
        new = new.with_gap(gap or (None if certain else _REDEFINED))
    renamed = {origin.name: each.name for each, origin in origins.items()}
    details = Details.of(new.shape)._replace(newer="")  # the triggers are about to be written
    new = replace(new.following(renamed), shape=replace(new.shape, details=details.stored()))
    async with capture.without_view(old, renamed):
        if await capture.has_images():
            new = await _widen(capture, new, origins)
        else:
            await capture.run(f"DROP TABLE {capture.changes}")
            await capture.create_changes(new)
        await create_view(capture, new)
    await capture.attach(new)
    await sums.start(capture, new, origins)
    await registry.save(capture, new)


async def _gap(capture: SqliteCapture, old: Layout, layout: Layout) -> str | None:
    """Say what the triggers may have missed, though they were on the table throughout."""
    if old.format == 1:  # it recorded neither the table's definition nor a tally
        return None
    before, after = Details.of(old.shape), Details.of(layout.shape)
    # Some tools put a table's triggers back on its copy. A restored dump keeps the definition.
    if after.newer and after.definition != before.definition:
        return _REBUILT
    has_new_index = not set(after.conflicts) <= set(before.conflicts)
    if layout.inserts_only or not has_new_index or not await capture.has_images("_n > 0"):
        return None
    if (tally := await sums.read(capture)) and ROWS in tally.base:
        unrecorded = await capture.fetch_int(
            f"SELECT (SELECT count(*) FROM {layout.shape.table.sql})"
            f" - (SELECT coalesce(sum(_sign), 0) FROM {capture.changes})"
        )
        return None if unrecorded == tally.base[ROWS] + tally.consumed[ROWS] else _REPLACED
    return _REPLACED if _index_names(after) - _index_names(before) else None


def _index_names(details: Details) -> set[str]:
    return {conflict.partition("\0")[0] for conflict in details.conflicts}


def _by_name(before: Sequence[Field], after: Sequence[Field]) -> dict[Field, Field]:
    """Find the column that each one continues."""
    earlier = {each.name.lower(): each for each in before}
    return {each: earlier[each.name.lower()] for each in after if each.name.lower() in earlier}


def _by_trigger(
    before: Sequence[Field], names: Sequence[str], after: Sequence[Field]
) -> tuple[dict[Field, Field], bool]:
    """The same, given what the trigger now calls each of `before`. Also say if that is certain."""
    candidates = defaultdict(list)
    for each, name in zip(before, names, strict=True):
        candidates[name.lower()].append(each)
    origins, certain = {}, True
    for each in after:
        found = candidates[each.name.lower()]
        # A dropped column keeps its name in the trigger, and another may be renamed to it.
        found = [earlier for earlier in found if earlier.name.lower() != each.name.lower()] or found
        if found:
            origins[each] = found[0]
            certain &= len(found) == 1
            certain &= (found[0].declared, found[0].filler) == (each.declared, each.filler)
    # ALTER TABLE never moves a column, and it adds one at the end.
    slots = [origin.slot for origin in origins.values()]
    return origins, certain and slots == sorted(slots) and [*origins] == [*after[: len(origins)]]


async def _widen(capture: SqliteCapture, layout: Layout, origins: dict[Field, Field]) -> Layout:
    """Give each new or retyped column a place in the change table."""
    changes, fields = capture.changes, []
    rows = await capture.fetch(
        "SELECT name FROM pragma_table_info($1)", capture.own_name("changes").name
    )
    free = (f"c{number}" for number in count(1) if (f"c{number}",) not in rows)
    has_key = all(each in origins for each in layout.shape.key_fields)
    for each in layout.shape.fields:
        origin = origins.get(each)
        if origin and origin.type == each.type:
            fields.append(replace(each, stored_in=origin.column))
            continue
        fields.append(replace(each, stored_in=(column := next(free))))
        add = f"ALTER TABLE {changes} ADD {column} {each.type}"
        try:
            await capture.run(f"{add} DEFAULT {'NULL' if origin else each.filler}")
        except WarehouseError as error:
            if "non-constant default" not in error.message:
                raise
            await capture.run(add)
        if origin:
            await capture.run(f"UPDATE {changes} SET {column} = {origin.column}")
        if has_key and each.slot not in layout.shape.key and not (origin and layout.inserts_only):
            await capture.add_chore(column)
    return replace(layout, shape=replace(layout.shape, fields=tuple(fields)))


async def finish(capture: SqliteCapture, follow: Callable[[], Awaitable[Any]]) -> None:
    """Do the chores, which grow with the table or the backlog, in steps that let writers in.

    A stream is not read until they are done. Each step can be repeated after an interruption.
    `follow` rebuilds the stream. It is called if the schema changes between two steps.
    """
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
