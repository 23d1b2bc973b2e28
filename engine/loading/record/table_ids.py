"""Tell which table on PostgreSQL or SQLite a record belongs to.

PostgreSQL numbers its tables. On SQLite a table is given a marker, which goes where it goes.
An id is `era:table`, and two ids can be compared only if their eras are equal.
"""

import uuid

from engine.loading.record.record import GONE, TABLES, Record, Traced, has_had_files
from engine.loading.targets import first_rows, is_empty
from engine.model.names import TableName, quote
from engine.warehouse.connection import Connection, Table

# A restore numbers every table anew, so the era is the creation of our own table. Its row in
# pg_class would not do, as GRANT and VACUUM FULL rewrite that.
_POSTGRES_ID = """
    SELECT concat(typrelid, '.', xmin, ':', to_regclass($1)::oid) FROM pg_type
    WHERE oid = (SELECT reltype FROM pg_class WHERE oid = to_regclass($2))
"""
_POSTGRES_NAME = """
    SELECT relname, nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = $1::text::oid
"""
_MARKER = "_headrace_loaded_"
_TRIGGERS = f"FROM sqlite_master m WHERE type = 'trigger' AND name GLOB '{_MARKER}*'"
# A script that makes a table anew may make its triggers again, the marker among them. So each
# marker is followed by a seal, a trigger on our own table, and counts only while it is the older
# of the two. VACUUM and a dump keep their order.
_SEAL = "SELECT rowid FROM sqlite_master WHERE name = m.name || '_seal'"
_MARKERS = f"{_TRIGGERS} AND rowid < ({_SEAL})"
# Before table $1 is marked: its old marker, and the seals of that and of dropped tables.
_UNUSED = f"""
    SELECT name {_TRIGGERS} AND replace(name, '_seal', '')
        NOT IN (SELECT name FROM sqlite_master WHERE tbl_name <> $1 COLLATE NOCASE)
"""


async def trace(connection: Connection, table: Table, record: Record, notices: list[str]) -> Traced:
    await first_rows(connection, table, "1", 0)  # whose lock keeps DDL off the table from here on
    table_id = await identify(connection, table) or await _mark(connection, table)
    if not table_id or table_id == record.table_id:
        return Traced(table_id)
    others = f"SELECT target, summary FROM {connection.own_table(TABLES)} WHERE table_id = $1"
    for former, summary in await connection.fetch(others, table_id):
        if has_had_files(summary):
            return Traced(table_id, former)
    if not record.table_id:
        return Traced(table_id)
    is_new = await is_empty(connection, table)
    if era_of(record.table_id) not in (era_of(table_id), GONE):
        return Traced(table_id, may_be_another=not is_new, is_restored=True)
    state = "It is empty, so its files load again" if is_new else "Its files stay loaded"
    notices.append(f'Table "{table.name}" has been replaced since its last load. {state}.')
    return Traced(table_id, is_new=is_new, may_be_another=not is_new)


async def identify(connection: Connection, table: Table) -> str:
    if connection.dialect == "postgresql":
        rows = await connection.fetch(_POSTGRES_ID, table.name.sql, connection.own_table(TABLES))
        return str(rows[0][0])
    query = f"SELECT name {_MARKERS} AND tbl_name = $1 COLLATE NOCASE"
    rows = await connection.fetch(query, table.name.name)
    return f"marker:{rows[0][0]}" if rows else ""


async def current_era(connection: Connection) -> str:
    """For PostgreSQL only."""
    [(table_id,)] = await connection.fetch(_POSTGRES_ID, None, connection.own_table(TABLES))
    return era_of(table_id)


def era_of(table_id: str) -> str:
    return table_id.partition(":")[0]


async def name_of(connection: Connection, table_id: str) -> TableName | None:
    """Give the name that a table has now, or None if it has been dropped."""
    query = f"SELECT tbl_name {_MARKERS} AND name = $1"
    if connection.dialect == "postgresql":
        query = _POSTGRES_NAME
    rows = await connection.fetch(query, table_id.partition(":")[2])
    return TableName(*rows[0]) if rows else None


async def _mark(connection: Connection, table: Table) -> str:
    """The triggers never fire: SQLite lets them name a column that does not exist."""
    virtual = "SELECT 1 FROM sqlite_master WHERE name = $1 AND rootpage = 0"
    if await connection.fetch(virtual, table.name.name):
        return ""
    for (unused,) in await connection.fetch(_UNUSED, table.name.name):
        await connection.execute(f"DROP TRIGGER main.{quote(unused)}")
    marker = _MARKER + uuid.uuid4().hex
    for name, on in ((marker, table.name.sql), (f"{marker}_seal", connection.own_table(TABLES))):
        await connection.execute(
            f"CREATE TRIGGER main.{name} AFTER UPDATE OF _headrace_never ON {on}"
            " BEGIN SELECT 1; END"
        )
    return f"marker:{marker}"
