"""Keep a record with its table when that table is renamed, swapped, replaced or restored."""

import uuid
from contextlib import suppress
from dataclasses import replace

from engine.loading.record.moves import dismiss, follow, set_aside, set_copy_aside
from engine.loading.record.record import (
    ERA,
    GONE,
    SET_ASIDE,
    TABLES,
    Record,
    Traced,
    Unclear,
    find_table,
    how_to_confirm,
    open_record,
)
from engine.loading.record.table_summary import (
    Summary,
    after_replacement,
    count,
    is_copy,
    summarize,
)
from engine.model.names import TableName
from engine.warehouse.connection import Connection, Table


class OtherRows(Unclear):
    """The table may have been replaced, and nothing shows that it has the rows of its record."""


async def record_of(
    connection: Connection, table: Table, notices: list[str], *, trusts_rows: bool = False
) -> Record:
    """Open the record of the table that has this name now, and say in `notices` what was found.

    `table` must have standard types. With `trusts_rows`, a table that has replaced another gets
    its record whatever rows it has.
    """
    target = connection.records.key(table.name)
    record = await open_record(connection, target)
    if table.is_view:
        return record
    traced = await _trace(connection, table, record, notices)
    if traced.former:
        # A load that holds the other record may be about to give it to another table.
        await open_record(connection, traced.former)
        traced = await _trace(connection, table, record, notices)
    if traced.former:
        record = await follow(connection, traced.former, target)
        notices.append(f'Table "{table.name}" was renamed, and its files stay loaded.')
    elif traced.is_new:
        await set_aside(connection, target)
        record = await open_record(connection, target)
    summary = record.summary
    if traced.may_be_another and await record.has_files():
        rows = await count(connection, table)
        if not trusts_rows:
            await _check_copy(connection, table, traced, rows, record)
        if not traced.is_restored:
            await set_copy_aside(connection, target, record)
        summary = await after_replacement(connection, table, rows, summary)
    elif not summary.columns and await record.has_files():  # 0.1.0 kept no summary
        known = Summary(await record.rows_loaded(), is_last_new=True)
        summary = await summarize(connection, table, known)
    await record.identify(traced.table_id, summary)
    return record


async def _trace(
    connection: Connection, table: Table, record: Record, notices: list[str]
) -> Traced:
    traced = await connection.records.trace(table, record, notices)
    if not traced.table_id:
        return traced
    notes = await note_era(connection, traced.table_id)
    if traced.former or (record.table_id and not traced.may_be_another) or await record.has_files():
        return traced
    former = await name_before_restore(connection, table, traced.table_id, notes)
    return replace(traced, former=former)


async def _check_copy(
    connection: Connection, table: Table, traced: Traced, rows: int, record: Record
) -> None:
    """Refuse a table that may lack rows of the one that the record was kept for."""
    is_known = record.table_id != GONE and not traced.is_restored
    name = await connection.records.name_of(record.table_id, traced.table_id) if is_known else None
    original = await connection.describe(name) if name else None
    original = original and await connection.with_standard_types(original)
    if not await is_copy(connection, table, rows, record.summary, original):
        changed = connection.records.change
        changed = f"restored or {changed}" if traced.is_restored else changed
        sought = f'of "{original.name}"' if original else "that it had at its last load"
        raise OtherRows(
            f'table "{table.name}" has been {changed}, and may lack some of the rows {sought}. '
            "If so, copy them into it, load the files that it wholly lacks once with FORCE = TRUE, "
            f"or TRUNCATE it through Headrace. If not, {how_to_confirm(connection, table.name)}.",
            [],
        )


async def catch_up(connection: Connection, table: Table, *, trusts_rows: bool) -> None:
    """Put a table's own record under its name, before a statement changes that record.

    Without `trusts_rows`, a doubt about its rows is left for its next load.
    """
    if await connection.has_own_table(TABLES):
        known = f"SELECT 1 FROM {connection.own_table(TABLES)} WHERE target = $1 OR table_id = $2"
        table_id = await connection.records.identify(table)
        if await connection.fetch(known, connection.records.key(table.name), table_id or "none"):
            table = await connection.with_standard_types(table)
            with suppress(Unclear):
                await record_of(connection, table, [], trusts_rows=trusts_rows)


async def record_at_face_value(
    connection: Connection, table: Table, *, trusts_rows: bool
) -> Record:
    """As `record_of`, but where several records could be the table's, go by its name."""
    table = await connection.with_standard_types(table)
    try:
        return await record_of(connection, table, [], trusts_rows=trusts_rows)
    except OtherRows:
        raise
    except Unclear as doubt:
        await dismiss(connection, doubt.names)
        return await open_record(connection, connection.records.key(table.name))


async def confirm(connection: Connection, table: Table) -> None:
    """Accept a user's confirmation that the record under a table's name is its own."""
    if not table.is_view and await connection.has_own_table(TABLES):
        record = await record_at_face_value(connection, table, trusts_rows=True)
        await record.identify(await connection.records.identify(table))


async def note_era(connection: Connection, table_id: str) -> list[str]:
    """Leave a note by which a later restore will show, and list those from before a restore.

    The records will not do: each takes a new id at its next load, whichever table has its name.
    """
    if not connection.records.restores_renumber:
        return []
    era = connection.records.era_of(table_id)
    current, earlier = await _notes(connection, era)
    if not current:
        # With a name of its own, it makes no other load wait for this one to commit.
        insert = f"INSERT INTO {connection.own_table(TABLES)} VALUES ($1, '', '', '')"
        await connection.execute(insert, f"{ERA}{era} {uuid.uuid4().hex}")
    return earlier


async def note_new(connection: Connection, name: TableName) -> None:
    """Spare a table that was just created or emptied the doubts that a restore has left."""
    if not connection.records.restores_renumber or not await connection.has_own_table(TABLES):
        return
    _, earlier = await _notes(connection, await connection.records.current_era())
    if earlier and (table := await connection.describe(name)):
        table_id = await connection.records.identify(table)
        await (await open_record(connection, table.name.sql)).identify(table_id)


async def name_before_restore(
    connection: Connection, table: Table, table_id: str, notes: list[str]
) -> str | None:
    """Go by the first rows of a table that has no record. Refuse it if a doubt is left.

    `notes` are those that `note_era` lists.
    """
    if not ((restored := await _restored(connection, table_id)) or notes):
        return None
    own, doubtful = await summarize(connection, table, Summary()), []
    for name, summary in restored.items():
        is_alike = own.has_columns_like(summary)
        if not (own.first or is_alike):
            continue
        there = await find_table(connection, name)
        if there and not (own.first and is_alike):
            continue
        there = there and await connection.with_standard_types(there)
        if there and summary.starts_like(await summarize(connection, there, summary)):
            continue
        if own.starts_like(summary):
            return name
        if not name.startswith(SET_ASIDE):
            doubtful.append(name)
    if doubtful:
        raise Unclear(
            f'table "{table.name}" may be the one that was loaded as {" or ".join(doubtful)} '
            "before a restore. If it or another table is, give that its old name in another "
            "client. Then, through Headrace, rename it to that same name, which confirms it, and "
            f"to the new one. If none is, {how_to_confirm(connection, table.name)}.",
            doubtful,
        )
    if notes and own.first:
        raise Unclear(
            f'table "{table.name}" has rows and no record of loaded files, so it may have been '
            "loaded under another name before a restore. If it was, TRUNCATE it through Headrace, "
            "or take the files that it has out of the stage. Once no table is left in that state, "
            f"{how_to_confirm(connection, table.name)}.",
            notes,
        )
    return None


async def _notes(connection: Connection, era: int | str) -> tuple[list[str], list[str]]:
    """List the notes of this era, and those of earlier ones."""
    query = f"SELECT target FROM {connection.own_table(TABLES)} WHERE target LIKE '{ERA}%'"
    names = [str(name) for (name,) in await connection.fetch(query)]
    current = [each for each in names if each.startswith(f"{ERA}{era} ")]
    return current, [each for each in names if each not in current]


async def _restored(connection: Connection, table_id: str) -> dict[str, Summary]:
    """List the records that have had files, and no load since the restore."""
    era = connection.records.era_of(table_id)
    stored = await connection.fetch(
        f"SELECT target, table_id, summary FROM {connection.own_table(TABLES)}"
        f" WHERE table_id NOT IN ('', '{GONE}') ORDER BY target"
    )
    return {
        str(name): summary
        for name, each, text in stored
        if connection.records.era_of(each) != era and (summary := Summary.parse(text)).columns
    }
