"""The users' tables in a database, on MySQL. It shows none on which the login has no rights."""

from engine.executors.mysql.capture.details import details_of
from engine.streams.layout import Shape
from engine.streams.listing import Listing


class MysqlListing(Listing):
    query = """
        SELECT table_schema, table_name,
               CASE WHEN table_type LIKE '%VIEW' THEN 'view'
                    WHEN table_type = 'SEQUENCE' THEN 'sequence' ELSE 'table' END,
               NULL, TRUE
        FROM information_schema.tables
        WHERE LEFT(table_name, 10) <> '_headrace_' AND table_type <> 'TEMPORARY'
          AND IF($1 = '', CAST(table_schema AS BINARY) = CAST(DATABASE() AS BINARY),
                 lower(table_schema) = $1)
    """

    def _obstacle(self, shape: Shape) -> str | None:
        obstacle = details_of(shape).obstacle
        return f"{obstacle}." if obstacle else None
