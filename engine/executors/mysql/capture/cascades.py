"""The ways in which foreign keys change a table's rows. MySQL fires no trigger for those."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import groupby

from engine.model.errors import HeadraceError
from engine.model.names import TableName
from engine.warehouse.connection import Connection

#: Each has a bit in a BIGINT.
MAX_CASCADES = 60

_ACTIONS = ("CASCADE", "SET NULL")
_RULES = """
    SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints
    WHERE constraint_schema = coalesce($1, DATABASE()) AND table_name = $2
"""
_COLUMNS = """
    SELECT constraint_name, referenced_table_name, referenced_table_schema, column_name,
           referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = coalesce($1, DATABASE()) AND table_name = $2
      AND referenced_table_name IS NOT NULL
    ORDER BY CAST(constraint_name AS BINARY), ordinal_position
"""
_INDEXES = """
    SELECT index_name, lower(column_name) FROM information_schema.statistics
    WHERE table_schema = coalesce($1, DATABASE()) AND table_name = $2 AND index_type = 'BTREE'
    ORDER BY index_name, seq_in_index
"""


class CannotCapture(HeadraceError):
    pass


@dataclass(frozen=True, slots=True)
class ForeignKey:
    name: str
    table: TableName
    #: Each column of `table` with the one that it references, in lower case.
    pairs: tuple[tuple[str, str], ...]
    parent: TableName
    on_delete: str
    on_update: str
    #: An index of `table` that starts with the key's columns.
    index: str

    @property
    def columns(self) -> set[str]:
        return {column for column, _ in self.pairs}


@dataclass(frozen=True, slots=True)
class Cascade:
    """A "delete" or an "update" in one table, and the keys that pass it down to the stream's."""

    event: str
    keys: tuple[ForeignKey, ...]

    @property
    def origin(self) -> TableName:
        return self.keys[0].parent

    @property
    def deletes(self) -> bool:
        """The stream's rows are deleted. Otherwise they are updated."""
        return self.event == "delete" and all(key.on_delete == "CASCADE" for key in self.keys)


async def find(session: Connection, table: TableName) -> tuple[Cascade, ...]:
    """List every cascade that ends in a table, or raise `CannotCapture`."""
    known: dict[TableName, list[ForeignKey]] = {}

    async def reaching(
        table: TableName, columns: set[str] | None, passed: set[tuple[TableName, str]]
    ) -> AsyncIterator[Cascade]:
        """Find what updates one of `columns`, or with None what deletes rows."""
        if table not in known:
            known[table] = await _acting_keys(session, table)
        passed = passed | {(table, "delete" if columns is None else "update")}
        for key in known[table]:
            touched = {theirs for ours, theirs in key.pairs if columns and ours in columns}
            causes: list[tuple[str, set[str] | None]] = []
            if key.on_delete == ("CASCADE" if columns is None else touched and "SET NULL"):
                if (key.parent, "delete") in passed:
                    raise CannotCapture(
                        f'foreign key "{key.name}" of table "{table}" cascades deletes in a cycle, '
                        "which MySQL's triggers cannot capture. Make it ON DELETE RESTRICT"
                    )
                causes.append(("delete", None))
            # InnoDB refuses a cascade that would update one table twice.
            if touched and key.on_update in _ACTIONS and (key.parent, "update") not in passed:
                whole = {theirs for _, theirs in key.pairs}
                causes.append(("update", touched if key.on_update == "CASCADE" else whole))
            for event, changed in causes:
                yield Cascade(event, (key,))
                async for above in reaching(key.parent, changed, passed):
                    yield Cascade(above.event, (*above.keys, key))

    known[table] = await _acting_keys(session, table)
    found: list[Cascade] = []
    for columns in (None, {column for key in known[table] for column in key.columns}):
        async for cascade in reaching(table, columns, set()):
            found.append(cascade)
            if len(found) > MAX_CASCADES:
                raise CannotCapture(
                    f'more than {MAX_CASCADES} chains of foreign keys cascade into "{table}". '
                    "Make some of the keys RESTRICT"
                )
    return tuple(found)


async def _acting_keys(session: Connection, table: TableName) -> list[ForeignKey]:
    place = (table.schema, table.name)
    rules = {name: pair for name, *pair in await session.fetch(_RULES, *place)}
    if not any(rule in _ACTIONS for pair in rules.values() for rule in pair):
        return []
    keys = []
    indexes = {
        name: [column for _, column in group]
        for name, group in groupby(await session.fetch(_INDEXES, *place), key=lambda row: row[0])
    }
    rows = await session.fetch(_COLUMNS, *place)
    for (name, *parent), group in groupby(rows, key=lambda row: row[:3]):
        if set(rules.get(name, ())).isdisjoint(_ACTIONS):
            continue
        if (found := await session.describe(TableName(*parent))) is None:
            raise CannotCapture(
                f'foreign key "{name}" of table "{table}" cascades from "{TableName(*parent)}", '
                "which is missing or hidden from this login. Grant it SELECT and TRIGGER on that "
                "table, and LOCK TABLES on its database"
            )
        pairs = tuple((row[3].lower(), row[4].lower()) for row in group)
        ours = [column for column, _ in pairs]
        index = next((each for each in indexes if indexes[each][: len(ours)] == ours), name)
        on_delete, on_update = rules[name]
        keys.append(ForeignKey(name, table, pairs, found.name, on_delete, on_update, index))
    for key in keys:
        clears = "SET NULL" in (key.on_delete, key.on_update)
        if clears and any(other is not key and other.columns & key.columns for other in keys):
            raise CannotCapture(
                f'foreign key "{key.name}" of table "{table}" sets a column of another cascading '
                "key to NULL, so the result depends on InnoDB's order. Make one of them RESTRICT"
            )
    return keys
