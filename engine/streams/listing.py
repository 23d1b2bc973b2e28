"""List the users' tables in a schema, and say which of them can have a stream."""

from dataclasses import dataclass
from typing import ClassVar

from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import Name, TableName
from engine.streams import registry
from engine.streams.layout import Shape
from engine.warehouse.connection import Connection


@dataclass(frozen=True, slots=True)
class Relation:
    schema: str
    name: str
    #: "table" if it has rows of its own. Otherwise what it is, such as "view" or "sequence".
    kind: str
    #: The table in the same schema of which it is a partition.
    parent: str | None
    is_readable: bool


class Listing:
    """Each database's package has one, in `listing.py`."""

    #: Selects the fields of a `Relation` for each that is not Headrace's, in the schemas whose
    #: name in lower case is $1, or in the connection's own schema if that is empty.
    query: ClassVar[str]

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def relations(self, schema: str | None) -> list[Relation]:
        """Of two schemas that differ only in letter case, the one that is spelled so counts."""
        rows = await self.connection.fetch(self.query, (schema or "").lower())
        found = [Relation(row[0], row[1], row[2], row[3], bool(row[4])) for row in rows]
        schemas = {each.schema for each in found}
        chosen = schema if schema in schemas else max(schemas, default="")
        return [each for each in found if each.schema == chosen]

    async def why_no_stream(self, table: TableName) -> str | None:
        """Give the reason why a table cannot have a standard stream. This changes nothing."""
        try:
            shape = await registry.capture_of(self.connection, Name(table.name)).inspect(table)
        except WarehouseError:
            raise
        except HeadraceError as refusal:
            return refusal.message
        return self._obstacle(shape) if shape else None

    def _obstacle(self, shape: Shape) -> str | None:
        return None
