"""Find a renamed table's record after a restore, when the ids in the records show no rename."""

from engine.executors.base import Connection, Table
from engine.loading import mysql_identity, table_ids
from engine.loading.record import GONE, SET_ASIDE, TABLES, Unclear, find_table, how_to_confirm
from engine.loading.table_summary import Summary, summarize
from engine.loading.targets import with_standard_types


async def name_before_restore(connection: Connection, table: Table, table_id: str) -> str | None:
    """Go by the first rows of a table that has no record. Refuse it if a doubt is left."""
    if not (restored := await _restored(connection, table_id)):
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
    return None


async def _restored(connection: Connection, table_id: str) -> dict[str, Summary]:
    """List the records that have had files, and no load since the restore."""
    era_of = (mysql_identity if connection.dialect == "mysql" else table_ids).era_of
    stored = await connection.fetch(
        f"SELECT target, table_id, summary FROM {connection.own_table(TABLES)}"
        f" WHERE table_id NOT IN ('', '{GONE}') ORDER BY target"
    )
    return {
        str(name): summary
        for name, each, text in stored
        if era_of(each) != era_of(table_id) and (summary := Summary.parse(text)).columns
    }
