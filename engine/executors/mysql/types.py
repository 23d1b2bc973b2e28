"""MySQL's column types, under the names by which a load knows them."""

import re
from dataclasses import replace

from engine.model.errors import WarehouseError
from engine.warehouse.connection import Column, Connection, Table
from engine.warehouse.types import Types

_STANDARD = {
    r"tinyint\(1\)": "boolean",
    r"bit\(1\)": "bool",
    r"bigint\S* unsigned.*": "bigint unsigned",
    r"(tiny|small|medium|big)?int\b.*|year\b.*|bit\b.*": "bigint",  # the server checks the range
    r"decimal\(10,0\)": "bigint",  # a bare NUMERIC, which would drop fractions in silence
    r"decimal\b.*": "decimal",
    r"(float|double)\b.*": "double",
    r"timestamp\b.*": "timestamptz",  # it is kept in UTC
    r"(tiny|medium|long)?blob\b.*": "blob",
}
# To MariaDB, JSON is text with a check.
_CHECKS = """
    SELECT check_clause FROM information_schema.check_constraints
    WHERE constraint_schema = coalesce($1, DATABASE()) AND table_name = $2
"""


class MysqlTypes(Types):
    async def standardise(self, connection: Connection, table: Table) -> Table:
        name = table.name
        checks: set[str] = set()
        if any(column.type == "longtext" for column in table.columns):
            try:
                checks = {row[0] for row in await connection.fetch(_CHECKS, name.schema, name.name)}
            except WarehouseError as error:
                if error.code != "42S22":  # MySQL, whose list has other columns
                    raise
        return replace(table, columns=tuple(_standard(column, checks) for column in table.columns))


def _standard(column: Column, checks: set[str]) -> Column:
    if not checks.isdisjoint(f"json_valid({mark}{column.name}{mark})" for mark in '`"'):
        return replace(column, type="json")
    fitting = (name for shape, name in _STANDARD.items() if re.fullmatch(shape, column.type))
    return replace(column, type=next(fitting, column.type))
