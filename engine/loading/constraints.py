"""Constraints that a warehouse checks only at the commit, or that one row meets through another."""

from collections.abc import Sequence

from engine.model.errors import WarehouseError
from engine.warehouse.connection import Connection, Table

_WITH_PARTITIONS = """conrelid IN (
    SELECT to_regclass($1) UNION SELECT relid FROM pg_partition_tree(to_regclass($1))
)"""
_DEFERRED = f"""
    SELECT DISTINCT format('%s.%I', connamespace::regnamespace, conname) FROM pg_constraint
    WHERE condeferred AND {_WITH_PARTITIONS} AND has_schema_privilege(connamespace, 'USAGE')
"""
_SQLITE_DEFERS = """
    SELECT 1 FROM sqlite_master, pragma_foreign_keys, pragma_defer_foreign_keys
    WHERE name = $1 AND foreign_keys AND (defer_foreign_keys OR sql LIKE '%DEFERRED%')
"""
_SQLITE_ORPHANS = "SELECT count(*) FROM pragma_foreign_key_check($1)"
_LINKS_ITS_ROWS = {
    "postgresql": "SELECT FROM pg_constraint"
    f" WHERE {_WITH_PARTITIONS} AND (contype = 't' OR confrelid = conrelid)",
    "sqlite": 'SELECT 1 FROM pragma_foreign_key_list($1) WHERE lower("table") = lower($1)',
    "mysql": "SELECT 1 FROM information_schema.referential_constraints"
    " WHERE constraint_schema = coalesce($2, DATABASE()) AND table_name = $1"
    " AND referenced_table_name = $1",
}


class Deferred:
    """A table's deferred constraints, checked early so that a bad row can still be left out."""

    def __init__(
        self, connection: Connection, table: Table, names: Sequence[str], orphans: int
    ) -> None:
        self._connection = connection
        self._table = table
        self._names = ", ".join(names)
        self._orphans = orphans

    async def check(self) -> None:
        """Raise what the commit would. Call it under a savepoint."""
        if names := self._names:
            await self._connection.execute(
                f"SET CONSTRAINTS {names} IMMEDIATE; SET CONSTRAINTS {names} DEFERRED"
            )
            return
        [(orphans,)] = await self._connection.fetch(_SQLITE_ORPHANS, self._table.name.name)
        if orphans > self._orphans:
            raise WarehouseError("FOREIGN KEY constraint failed", "SQLITE_CONSTRAINT_FOREIGNKEY")


async def deferred_constraints(connection: Connection, table: Table) -> Deferred | None:
    if connection.dialect == "postgresql":
        names = [name for (name,) in await connection.fetch(_DEFERRED, table.name.sql)]
        return Deferred(connection, table, names, 0) if names else None
    if connection.dialect == "sqlite" and await connection.fetch(_SQLITE_DEFERS, table.name.name):
        [(orphans,)] = await connection.fetch(_SQLITE_ORPHANS, table.name.name)
        return Deferred(connection, table, [], orphans)
    return None


async def links_its_rows(connection: Connection, table: Table) -> bool:
    """Say whether a row may be refused only because another has not been written yet."""
    name = table.name
    arguments = [name.sql] if connection.dialect == "postgresql" else [name.name, name.schema]
    return bool(await connection.fetch(_LINKS_ITS_ROWS[connection.dialect], *arguments))
