"""Follow a change to a table on SQLite. The waiting images stay where they are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from engine.executors.sqlite.capture import sums
from engine.executors.sqlite.capture.objects import SqliteCapture
from engine.executors.sqlite.capture.sums import ROWS
from engine.executors.sqlite.capture.triggers import Details
from engine.model.errors import WarehouseError
from engine.streams import registry
from engine.streams.layout import Field, Layout
from engine.streams.view import create_view

_REBUILT = "its table was rebuilt, and what that did to the rows was not captured"
_REDEFINED = "a column was dropped and another took its name, so waiting changes mix the two"
_REPLACED = (
    "a REPLACE may have removed rows through a unique index that the stream had yet to follow"
)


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
