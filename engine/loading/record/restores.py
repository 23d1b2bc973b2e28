"""Find a renamed table's record after a restore, when the ids in the records show no rename."""

import uuid

from engine.loading.record.record import (
    ERA,
    GONE,
    SET_ASIDE,
    TABLES,
    Unclear,
    find_table,
    how_to_confirm,
    open_record,
)
from engine.loading.record.table_summary import Summary, summarize
from engine.loading.targets import with_standard_types
from engine.model.names import TableName
from engine.warehouse.connection import Connection, Table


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
        there = there and await with_standard_types(connection, there)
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
