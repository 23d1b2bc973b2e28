"""Take a SQLite state elsewhere: into a backup file, or into PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

from engine.model.errors import HeadraceError
from engine.store.opening import open_store
from engine.store.postgres.backend import PostgresBackend, translated

_TABLES = """
    SELECT name FROM sqlite_master
    WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT IN ('migrations', 'nodes')
"""
# Migrations put the built-in user and role into every state.
_IN_USE = """
    SELECT 1 FROM nodes UNION ALL SELECT 1 FROM runs
    UNION ALL SELECT 1 FROM objects WHERE key <> 'admin' OR kind NOT IN ('user', 'role') LIMIT 1
"""


def back_up(state: Path, target: Path) -> None:
    """Copy one consistent moment of a state, which a service may be using."""
    _require(state)
    draft = target.with_name(f".{target.name}.partial")
    if target.exists():
        raise HeadraceError(f"{target} exists, and a backup overwrites nothing. Name a new file.")
    if not target.parent.is_dir():
        raise HeadraceError(f"there is no folder {target.parent}. Make it first.")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    try:
        with closing(sqlite3.connect(state)) as source, closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
        draft.rename(target)
    except sqlite3.Error as error:
        raise HeadraceError(f"cannot back up {state}: {error}.") from None
    finally:
        draft.unlink(missing_ok=True)


async def copy_to_postgres(state: Path, url: str) -> dict[str, int]:
    """Fill an unused PostgreSQL state in one transaction. Return each table's count of rows.

    The state's id goes with it, so the receipts in the warehouses still count.
    """
    _require(state)
    counts = {}
    async with open_store(state) as source, open_store(url) as target:
        assert isinstance(target.backend, PostgresBackend)
        tables = [row["name"] for row in await source.read(_TABLES)]
        with translated(), closing(sqlite3.connect(state)) as rows:
            connection = await target.backend.connect(no_timeouts=True)
            try:
                async with connection.transaction():
                    await connection.execute(f"LOCK TABLE nodes, {', '.join(tables)}")
                    if await connection.fetchval(_IN_USE):
                        raise HeadraceError("the PostgreSQL state is in use. Copy to an empty one.")
                    await connection.execute(f"TRUNCATE {', '.join(tables)}")
                    for table in tables:
                        cursor = rows.execute(f"SELECT * FROM {table}")
                        status = await connection.copy_records_to_table(
                            table,
                            columns=[column[0] for column in cursor.description],
                            records=map(PostgresBackend.storable, cursor),
                        )
                        counts[table] = int(status.split()[-1])
            finally:
                connection.terminate()
    return counts


def _require(state: Path) -> None:
    if not state.is_file():
        raise HeadraceError(f"there is no state in {state}.")
