"""What shapes a table's triggers on MySQL, besides its columns. It is kept in `Shape.details`.

Most of it is the foreign keys that cascade into the table, since those fire no trigger.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from pydantic import TypeAdapter

from engine.executors.mysql import spelling
from engine.executors.mysql.spelling import HERE
from engine.model.errors import HeadraceError
from engine.model.names import TableName, quote
from engine.streams.layout import Shape
from engine.warehouse.connection import Connection

#: Each has a bit in a BIGINT.
MAX_CASCADES = 60

_ACTIONS = ("CASCADE", "SET NULL")
_RULES = """
    SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints
    WHERE constraint_schema = coalesce($1, DATABASE()) AND table_name = $2
"""
_KEY_COLUMNS = f"""
    SELECT constraint_name, referenced_table_name, referenced_table_schema, column_name,
           referenced_column_name
    FROM information_schema.key_column_usage WHERE {HERE} AND referenced_table_name IS NOT NULL
    ORDER BY CAST(constraint_name AS BINARY), ordinal_position
"""
_BTREE_INDEXES = f"""
    SELECT index_name, lower(column_name) FROM information_schema.statistics
    WHERE {HERE} AND index_type = 'BTREE' ORDER BY index_name, seq_in_index
"""
_INDEXES = f"""
    SELECT index_name, NOT non_unique, column_name FROM information_schema.statistics
    WHERE {HERE} AND index_type <> 'FULLTEXT' AND VERSION() LIKE '%MariaDB%'
    ORDER BY index_name, seq_in_index
"""
_EARLY_TRIGGERS = """
    SELECT trigger_name FROM information_schema.triggers
    WHERE event_object_schema = coalesce($1, DATABASE()) AND event_object_table = $2
      AND action_timing = 'BEFORE' AND LEFT(trigger_name, 10) <> '_headrace_'
"""


class CannotCapture(HeadraceError):
    """The table has a cascade that no trigger can record."""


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


async def find_cascades(session: Connection, table: TableName) -> tuple[Cascade, ...]:
    """List every cascade that ends in a table, or raise `CannotCapture`."""
    known: dict[TableName, list[ForeignKey]] = {}

    async def reaching(
        table: TableName, columns: set[str] | None, passed: set[tuple[TableName, str]]
    ) -> AsyncIterator[Cascade]:
        """Find what updates one of `columns`, or with None what deletes rows."""
        if table not in known:
            known[table] = await _cascading_keys(session, table)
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

    known[table] = await _cascading_keys(session, table)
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


async def _cascading_keys(session: Connection, table: TableName) -> list[ForeignKey]:
    place = (table.schema, table.name)
    rules = {name: pair for name, *pair in await session.fetch(_RULES, *place)}
    if not any(rule in _ACTIONS for pair in rules.values() for rule in pair):
        return []
    keys = []
    indexes = {
        name: [column for _, column in group]
        for name, group in groupby(
            await session.fetch(_BTREE_INDEXES, *place), key=lambda row: row[0]
        )
    }
    rows = await session.fetch(_KEY_COLUMNS, *place)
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


@dataclass(frozen=True, slots=True)
class Details:
    #: The columns that are computed when they are read.
    virtual: tuple[str, ...] = ()
    #: On MariaDB, each index's columns, and whether it is unique. The primary key is first.
    indexes: tuple[tuple[tuple[str, ...], bool], ...] = ()
    cascades: tuple[Cascade, ...] = ()
    #: Why the cascades into the table cannot be captured.
    obstacle: str | None = None
    #: The application's BEFORE triggers where cascades start. Ours must run after those, which
    #: may change the rows, so ours are made anew when one is added.
    early_triggers: tuple[str, ...] = ()


_DETAILS = TypeAdapter(Details)


def details_of(shape: Shape) -> Details:
    """Version 0.1.0 stored none or two entries, which hold nothing that is needed here."""
    return _DETAILS.validate_json(shape.details[0]) if len(shape.details) == 1 else Details()


async def read_details(
    session: Connection, table: TableName, virtual: Mapping[str, str]
) -> tuple[str]:
    """`virtual` gives the expression of each virtual column."""
    try:
        cascades, obstacle = await find_cascades(session, table), None
        _check_virtual(cascades, virtual)
    except CannotCapture as error:
        cascades, obstacle = (), error.message
    early = [
        name
        for origin in {cascade.origin for cascade in cascades}
        for (name,) in await session.fetch(_EARLY_TRIGGERS, origin.schema, origin.name)
    ]
    rows = await session.fetch(_INDEXES, table.schema, table.name)
    rows.sort(key=lambda row: row[0] != "PRIMARY")
    indexes = tuple(
        (tuple(quote(row[2]) for row in group), bool(unique))
        for (_, unique), group in groupby(rows, key=lambda row: row[:2])
    )
    found = Details(tuple(virtual), indexes, cascades, obstacle, tuple(sorted(early)))
    return (_DETAILS.dump_json(found).decode(),)


def _check_virtual(cascades: Sequence[Cascade], virtual: Mapping[str, str]) -> None:
    """A cascade's new image is worked out from its keys, and not read from the table."""
    for key in (cascade.keys[-1] for cascade in cascades if not cascade.deletes):
        for name, expression in virtual.items():
            if any(spelling.name(column) in expression.lower() for column in key.columns):
                raise CannotCapture(
                    f'virtual column "{name}" is computed from a column that foreign key '
                    f'"{key.name}" changes, which no trigger can follow. Make the key RESTRICT'
                )
