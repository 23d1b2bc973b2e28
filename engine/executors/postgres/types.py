"""PostgreSQL's column types."""

from dataclasses import replace

from engine.warehouse.connection import Connection, Table
from engine.warehouse.types import Kind, Types, kind_of

_DOMAINS = (
    "SELECT format_type(oid, NULL), format_type(typbasetype, typtypmod)"
    " FROM pg_type WHERE typtype = 'd'"
)


class PostgresTypes(Types):
    parses_text = has_non_finite = True

    async def standardise(self, connection: Connection, table: Table) -> Table:
        """Give each domain as the type that it is made from."""
        if not any(kind_of(column.type) is Kind.OTHER for column in table.columns):
            return table
        bases, columns = dict(await connection.fetch(_DOMAINS)), []
        for column in table.columns:
            while column.type in bases:
                column = replace(column, type=bases[column.type])
            columns.append(column)
        return replace(table, columns=tuple(columns))
