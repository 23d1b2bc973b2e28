"""Have the server write a query's rows as CSV, spelled as `engine.exporting` would spell them."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from datetime import tzinfo

from engine.executors.postgres.bulk import PostgresBulk
from engine.warehouse.connection import Connection
from engine.warehouse.types import ColumnType, Kind, TypedColumns

_UTC = ("UTC", "Etc/UTC")
_SHAPES = {
    Kind.BOOLEAN: "{0}::text",
    Kind.ARRAY: "to_json({0})",
}
_LOCAL, _IN_UTC = "({0} AT TIME ZONE {zone})", "({0} AT TIME ZONE 'UTC')"
_OFFSET = (
    f"CASE WHEN {_LOCAL} < {_IN_UTC} THEN '-' ELSE '+' END || regexp_replace((time '00:00' +"
    f" greatest({_LOCAL} - {_IN_UTC}, {_IN_UTC} - {_LOCAL}))::text, '(:00)+$', '')"
)
#: Outside these years a value stays the text that the session gives.
_IN_RANGE = "{0} BETWEEN '0001-01-02 00:00+00' AND '9999-12-31 00:00+00'"


@asynccontextmanager
async def read_csv(
    connection: Connection, query: str, columns: TypedColumns, delimiter: str, zone: tzinfo
) -> AsyncIterator[AsyncIterable[bytes]]:
    has_instants = any(column.kind is Kind.INSTANT for _, column in columns)
    instant = await _instant_shape(connection, str(zone)) if has_instants else ""
    shapes = [instant if each.kind is Kind.INSTANT else _shape(each) for _, each in columns]
    if set(shapes) != {"{0}"}:
        names, named_zone = [f"c{n}" for n in range(len(columns))], connection.literal(str(zone))
        values = (shape.format(n, zone=named_zone) for shape, n in zip(shapes, names, strict=True))
        query = f"SELECT {', '.join(values)} FROM ({query}\n) AS source ({', '.join(names)})"
    async with PostgresBulk(connection).copy_out(
        query, format="csv", delimiter=delimiter
    ) as chunks:
        yield chunks


def _shape(column: ColumnType) -> str:
    return "{0}::numeric" if column.native == "money" else _SHAPES.get(column.kind, "{0}")


async def _instant_shape(connection: Connection, zone: str) -> str:
    """The session's TimeZone is left as it is, since the query's own results may depend on it."""
    [(own,)] = await connection.fetch("SELECT current_setting('TimeZone')")
    if own == zone or (own in _UTC and zone in _UTC):
        return "{0}"
    offset = "'+00'" if zone in _UTC else _OFFSET
    return f"CASE WHEN {_IN_RANGE} THEN {_LOCAL}::text || {offset} ELSE {{0}}::text END"
