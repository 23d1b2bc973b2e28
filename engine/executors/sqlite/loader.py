"""COPY INTO on SQLite."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.loading.batches import Cells
from engine.loading.loader import Check, Loader
from engine.model.errors import WarehouseError
from engine.warehouse.types import Kind

_DEFERS = """
    SELECT 1 FROM sqlite_master, pragma_foreign_keys, pragma_defer_foreign_keys
    WHERE name = $1 AND foreign_keys AND (defer_foreign_keys OR sql LIKE '%DEFERRED%')
"""
_ORPHANS = "SELECT count(*) FROM pragma_foreign_key_check($1)"
_LINKS_ITS_ROWS = 'SELECT 1 FROM pragma_foreign_key_list($1) WHERE lower("table") = lower($1)'
_TYPES = {
    Kind.INTEGER: "INTEGER",
    Kind.BOOLEAN: "INTEGER",
    Kind.DECIMAL: "REAL",
    Kind.FLOAT: "REAL",
}


class SqliteLoader(Loader):
    row_faults = ("SQLITE_CONSTRAINT", "SQLITE_MISMATCH")
    duplicate_codes = ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY")

    @staticmethod
    def operand(place: int, kind: Kind, cast: str | None) -> str:
        return f"CAST(json_extract(value, '$[{place}]') AS {_TYPES.get(kind, 'TEXT')})"

    async def insert(self, cells: Cells) -> None:
        """SQLite's own reading of a number's text can be wrong in the last digit."""
        columns = dict(cells.columns)
        for name in (name for name in columns if self.plan.columns[name].kind is Kind.FLOAT):
            columns[name] = [None if each is None else float(each) for each in columns[name]]
        await super().insert(replace(cells, columns=columns))

    async def compute(self, operands: str) -> Sequence[Sequence[Any]]:
        query = f"{self.plan.select} FROM json_each($1) ORDER BY key"
        return await self.connection.fetch(query, operands)

    async def deferred_check(self) -> Check | None:
        fetch, name = self.connection.fetch, self.table.name
        if not await fetch(_DEFERS, name):
            return None
        orphans = await fetch(_ORPHANS, name)

        async def check() -> None:
            if await fetch(_ORPHANS, name) > orphans:
                raise WarehouseError(
                    "FOREIGN KEY constraint failed", "SQLITE_CONSTRAINT_FOREIGNKEY"
                )

        return check

    async def links_its_rows(self) -> bool:
        return bool(await self.connection.fetch(_LINKS_ITS_ROWS, self.table.name))

    def _blames(self, message: str, column: str, value: Any) -> bool:
        return bool(re.search(rf": \w+\.{column}$", message))
