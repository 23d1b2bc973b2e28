"""Receipts: the row, committed with a task's body, that says it must not run again."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

from engine.model.errors import ConnectionLost, WarehouseError
from engine.warehouse.connection import CONFLICTS, Connection

_TABLE = "receipts"
_BATCH = 1_000


@dataclass(slots=True)
class Effects:
    """What a body leaves for later steps. The receipt carries it, so recovery loses none of it."""

    return_value: str | None = None
    #: For each EXECUTE TASK, the flow's name and the config.
    starts: list[Any] = field(default_factory=list)
    #: Files that COPY INTO is to delete.
    purge: list[Any] = field(default_factory=list)
    #: For each warning, its subject and its message.
    warnings: list[Any] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.return_value is not None or self.starts or self.purge or self.warnings)


async def claim(connection: Connection, key: str, *, snapshot: bool = False) -> Effects | None:
    """Open a transaction that holds the receipt, or return what its committed holder left.

    Inserting the key waits for a transaction that holds it and may yet commit. A SELECT would not.
    """
    table = connection.own_table(_TABLE)
    insert = f"{insertion(connection, key)} ON CONFLICT DO NOTHING"
    if connection.dialect == "mysql":
        insert = f"INSERT IGNORE INTO {table} (id) VALUES ({connection.literal(key)})"
        insert += f"; DO GET_LOCK('{holder_lock(key)}', 0)"
    try:
        claimed = await connection.begin(snapshot=snapshot, first=insert)
    except WarehouseError as error:
        if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
            raise
        claimed = await _begin_in_new_table(connection, insert, snapshot)
    if claimed:
        return None
    rows = await connection.fetch(f"SELECT effects FROM {table} WHERE id = $1", key)
    await connection.rollback()
    return Effects(**json.loads(rows[0][0] or "{}"))


def insertion(connection: Connection, key: str) -> str:
    """Return a statement that writes a receipt, and fails if it is there."""
    return f"INSERT INTO {connection.own_table(_TABLE)} (id) VALUES ({connection.literal(key)})"


def holder_lock(key: str) -> str:
    """Name the lock by which any MySQL login can find the session that holds a receipt."""
    return f"headrace:{hashlib.sha256(key.encode()).hexdigest()[:40]}"


async def carry(connection: Connection, key: str, effects: Effects) -> None:
    sql = f"UPDATE {connection.own_table(_TABLE)} SET effects = $1 WHERE id = $2"
    await connection.execute(sql, json.dumps(asdict(effects)), key)


async def like(connection: Connection, low: str, high: str, pattern: str) -> list[str]:
    """Return the committed keys that lie between two bounds and match a LIKE pattern."""
    if not await connection.has_own_table(_TABLE):
        return []
    sql = f"SELECT id FROM {connection.own_table(_TABLE)} WHERE id >= $1 AND id < $2 AND id LIKE $3"
    return [key for (key,) in await connection.fetch(sql, low, high, pattern)]


async def has_any(connection: Connection, low: str, high: str) -> bool:
    sql = f"SELECT 1 FROM {connection.own_table(_TABLE)} WHERE id >= $1 AND id < $2 LIMIT 1"
    return await connection.has_own_table(_TABLE) and bool(await connection.fetch(sql, low, high))


async def prune(connection: Connection, low: str, high: str) -> None:
    """Delete the receipts whose keys lie between two bounds."""
    if await connection.has_own_table(_TABLE):
        table = connection.own_table(_TABLE)
        some = f"SELECT id FROM {table} WHERE id >= $1 AND id < $2 LIMIT {_BATCH}"
        delete = f"DELETE FROM {table} WHERE id IN ({some})"
        if connection.dialect == "mysql":
            delete = some.replace("SELECT id", "DELETE")
        while await connection.fetch(some, low, high):
            await connection.execute(delete, low, high)


async def _begin_in_new_table(connection: Connection, insert: str, snapshot: bool) -> int | None:
    columns, right = "id TEXT PRIMARY KEY, effects TEXT", 'the schema "headrace"'
    if connection.dialect == "mysql":
        columns, right = "id VARCHAR(255) PRIMARY KEY, effects LONGTEXT", "and write tables"
    try:
        await connection.rollback()
        await connection.create_own_table(_TABLE, columns)
        return await connection.begin(snapshot=snapshot, first=insert)
    except WarehouseError as error:
        if error.code in ("42501", "25006", "SQLITE_READONLY"):
            error.message = (
                f"the task's receipt cannot be written: {error.message}. Let the role create "
                f"{right} or, if it may only read, set receipts = false on the warehouse."
            )
        raise
