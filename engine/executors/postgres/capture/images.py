"""Convert a PostgreSQL stream's waiting images to its table's new columns.

They are updated in place, to the text form that the triggers use after an ALTER TABLE. That locks
nothing that a writer needs, however many there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from engine.executors.postgres.capture.audit import NO_SUCH_CAST, Drift
from engine.executors.postgres.capture.catalog import (
    progress_of,
    readable,
    stored_fields,
    with_progress,
)
from engine.executors.postgres.capture.locks import giving_way, reading, settings
from engine.executors.postgres.capture.triggers import SEQUENCE, printed
from engine.model.names import quote
from engine.streams.capture import Capture, suppress_codes
from engine.streams.layout import Field, Layout, source_columns

# A partitioned table has no fillers of its own. A rewrite clears them, and then a constant
# default is the best guess.
_FILLERS = """
    SELECT attname, quote_nullable((attmissingval::text::text[])[1]), 1 FROM pg_attribute
    WHERE attrelid = ANY ($1::text[]::oid[]) AND atthasmissing
    UNION ALL
    SELECT attname, pg_get_expr(adbin, 0), 0 FROM pg_attribute
    JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = $2::text::oid AND adbin::text LIKE '{CONST %' AND $3
    ORDER BY 3
"""
_AROUND_A_RESTORE = "its table's columns changed around a restore, so values may be missing"


async def columns_of(capture: Capture) -> dict[str, str]:
    """Give the types of the change table's columns for images."""
    rows = await capture.fetch(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        " WHERE attrelid = $1::text::regclass AND attname ~ '^c[0-9]+$'",
        capture.changes,
    )
    return dict(rows)


async def last_number(capture: Capture) -> int:
    last = f"SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM {SEQUENCE}"
    return await capture.fetch_int(last)


async def fillers_of(capture: Capture, drift: Drift) -> dict[str, str]:
    """Give, by name, SQL for a column's value in the rows that are older than it, unless NULL."""
    found = await capture.fetch(
        _FILLERS, list(drift.now.leaves), drift.shape.identity, bool(drift.refiled)
    )
    return {name: value for name, value, _ in found}


async def convert(capture: Capture, drift: Drift, layout: Layout) -> Layout:
    """Convert the images if they need it, and give the layout by which to read them."""
    fields, present = stored_fields(layout.shape), await columns_of(capture)
    stored = tuple(each.slot for each in fields if present.get(each.column) == each.type)
    doubtful = drift.values_in_doubt or bool(drift.old.as_text) or not drift.same_table
    if doubtful or drift.retyped or len(stored) < len(fields):
        layout = await _rewrite(capture, drift, layout, check_all=doubtful)
        layout = with_progress(layout, converted=await last_number(capture))
    return with_progress(layout, stored=stored)


async def _rewrite(capture: Capture, drift: Drift, layout: Layout, *, check_all: bool) -> Layout:
    """Give the layout with the slots that must show as text, because some value does not fit."""
    if not await capture.has_images():
        return replace(layout, as_text=())
    misnumbered = drift.predating(capture.changes)
    if drift.restored and await _is_ambiguous(capture, drift, misnumbered):
        layout = layout.with_gap(_AROUND_A_RESTORE)
    # Without a rewrite, timestamp and timestamptz are changed into each other only in UTC.
    async with settings(capture.connection, {} if drift.refiled else {"TimeZone": "UTC"}):
        values = await _texts(capture, drift, misnumbered)
        as_text = []
        for each, text in values.items():
            if check_all or each.slot not in drift.origins or each in drift.retyped:
                fitted = await _fitted(capture, drift, each, text)
                values[each] = fitted or text
                as_text += [] if fitted else [each.slot]
        layout = replace(layout, as_text=tuple(as_text))
        # Values past the last slot belong to columns that were added a moment ago.
        last = max((each.slot for each in layout.shape.fields), default=0)
        rest = f"CASE WHEN NOT {misnumbered} THEN _loose[{last + 1}:] END"
        if unknown := _given_by_rewrite(drift, layout, misnumbered):
            if await readable(capture.connection, drift.shape, drift.shape.identity):
                await _restate(capture, layout, drift, values, unknown, rest)
                return layout
            layout = layout.with_gap(
                "the warehouse's role could not read a changed column's values"
            )
        await capture.run(f"UPDATE {capture.changes} SET _loose = {_array(values, last)} || {rest}")
    return layout


async def _is_ambiguous(capture: Capture, drift: Drift, misnumbered: str) -> bool:
    """A column may have been renamed, or added before the dump under a number that is now lost."""
    before, carried = drift.old.shape.fields, len(drift.origins)
    if carried == len(drift.shape.fields):
        return False
    last = max((each.slot for each in before), default=0)
    has_later_slots = f"{misnumbered} AND num_nonnulls(VARIADIC _loose[{last + 1}:]) > 0"
    return carried < len(before) or await capture.has_images(has_later_slots)


async def _texts(capture: Capture, drift: Drift, misnumbered: str) -> dict[Field, str]:
    """Give SQL for each column's value in an image, as text."""
    present, fillers, texts = await columns_of(capture), await fillers_of(capture, drift), {}
    for each in stored_fields(drift.shape):
        origin = drift.origins.get(each.slot)
        filler = "NULL" if origin else printed(fillers.get(each.name, "NULL"))
        typed = printed(origin.column) if origin and origin.column in present else filler
        texts[each] = (
            f"CASE WHEN _loose IS NULL THEN {typed}"
            f" WHEN {misnumbered} THEN {f'_loose[{origin.slot}]' if origin else filler}"
            f" WHEN cardinality(_loose) >= {each.slot} THEN _loose[{each.slot}] ELSE {filler} END"
        )
    return texts


async def _fitted(capture: Capture, drift: Drift, each: Field, text: str) -> str | None:
    """Give SQL for text that the column's type accepts in every image, if there is any."""
    candidates = [text]
    if each in drift.retyped:
        cast = printed(f"({text})::{drift.origins[each.slot].type}::{each.type}")
        candidates.insert(0, f"CASE WHEN {_before_retyping(drift)} THEN {cast} ELSE {text} END")
    for candidate in candidates:
        with suppress_codes(*NO_SUCH_CAST):
            async with capture.connection.transaction():
                casts = f"SELECT count(({candidate})::{each.type}) FROM {capture.changes}"
                await capture.run(casts)
            return candidate
    return None


def _before_retyping(drift: Drift) -> str:
    return f"(_loose IS NULL OR _n <= {progress_of(drift.old).converted})"


def _usable_key(drift: Drift, layout: Layout) -> list[Field]:
    key = layout.key_fields
    stored = stored_fields(layout.shape)
    typed = drift.origins.keys() - layout.as_text
    return key if all(f.slot in typed and f in stored for f in key) else []


def _given_by_rewrite(drift: Drift, layout: Layout, misnumbered: str) -> dict[Field, str]:
    """Find the columns whose values only the table has, with SQL for the images that lack them."""
    key, unknown = _usable_key(drift, layout), {}
    for each in stored_fields(layout.shape) if drift.refiled else ():
        if each.slot in layout.as_text:
            continue
        if each.slot not in drift.origins:
            unknown[each] = f"({misnumbered} OR coalesce(cardinality(_loose), 0) < {each.slot})"
        elif each in drift.retyped and key and each not in key and not layout.inserts_only:
            unknown[each] = _before_retyping(drift)
    return unknown


def _array(values: Mapping[Field, str], last: int) -> str:
    by_slot = {each.slot: value for each, value in values.items()}
    return f"ARRAY[{', '.join(by_slot.get(slot, 'NULL') for slot in range(1, last + 1))}]::text[]"


async def _restate(
    capture: Capture,
    layout: Layout,
    drift: Drift,
    values: Mapping[Field, str],
    unknown: Mapping[Field, str],
    rest: str,
) -> None:
    """Give each row's last image from before an ALTER the value that the ALTER gave the row.

    Without it, two images of one state would differ, and fail to cancel. The rows as the ALTER
    left them are the table's rows with the later changes undone. One statement reads both,
    and gives way between its sorts.
    """
    shape, key = drift.shape, _usable_key(drift, layout)
    yielding = giving_way(capture, shape)
    read = [
        f"{text if f.slot in layout.as_text else printed(f'({text})::{f.type}')} AS {f.column}"
        for f, text in values.items()
    ]
    read += [f"{early} AS early{each.slot}" for each, early in unknown.items()]
    steps = [
        f"step0 AS MATERIALIZED (SELECT ctid AS id, _n, _sign, {rest} AS rest, {', '.join(read)}"
        f" FROM {capture.changes} WHERE {yielding})"
    ]
    known = [f for f in values if f.slot in drift.origins and f.slot not in layout.as_text]
    for step, each in enumerate(unknown):
        images, column, match = f"step{step}", each.column, key or known
        same_row = _row_text([f.column for f in match])
        in_table = _row_text([printed(f"r.{quote(f.name)}") for f in match])
        nearby = "true"
        if key:  # lets the table's index find the rows
            nearby = (
                f"({source_columns(key, 'r.')}) IN"
                f" (SELECT {', '.join(f'{f.column}::{f.type}' for f in key)} FROM {images})"
            )
        others = [f.column for f in values if f != each] + [f"early{f.slot}" for f in unknown]
        steps.append(f"""latest{step} AS MATERIALIZED (
            SELECT id, which, row_number() OVER (PARTITION BY which ORDER BY _n DESC) AS place
            FROM (SELECT id, _n, {same_row} AS which, sum(_sign) OVER same AS net,
                         row_number() OVER (same ORDER BY _sign DESC, _n DESC) AS nth
                  FROM {images} WHERE early{each.slot} AND {yielding}
                  WINDOW same AS (PARTITION BY {_row_text([f.column for f in known])})) AS netted
            WHERE nth <= net AND {yielding}
        ), altered{step} AS MATERIALIZED (
            SELECT which, value, row_number() OVER (PARTITION BY which) AS place
            FROM (SELECT which, value, sum(copies) AS copies
                  FROM (SELECT {in_table}, {printed(f"r.{quote(each.name)}")}, 1
                        FROM {shape.table.sql} r WHERE {yielding} AND {nearby}
                        UNION ALL
                        SELECT {same_row}, {column}, -_sign FROM {images}
                        WHERE NOT early{each.slot} AND {yielding}) AS undone (which, value, copies)
                  WHERE which IN (SELECT which FROM latest{step}) GROUP BY which, value) AS counted,
                 generate_series(1, copies)
            WHERE {yielding}
        ), step{step + 1} AS MATERIALIZED (
            SELECT id, _n, _sign, rest, {", ".join(others)},
                   CASE WHEN place IS NULL THEN {column} ELSE value END AS {column}
            FROM {images}
            LEFT JOIN (latest{step} JOIN altered{step} USING (which, place)) USING (id)
            WHERE {yielding})""")
        known = list(dict.fromkeys([*known, each]))
    last = max(each.slot for each in shape.fields)
    array = _array({each: f"restated.{each.column}" for each in values}, last)
    async with reading(capture.connection, shape):
        await capture.run(
            f"WITH {', '.join(steps)} UPDATE {capture.changes} AS image"
            f" SET _loose = {array} || rest"
            f" FROM step{len(unknown)} AS restated WHERE image.ctid = id AND {yielding}"
        )


def _row_text(texts: Sequence[str]) -> str:
    return f'ROW({", ".join(texts)})::text COLLATE "C"'
