"""What shapes a table's triggers on MySQL, besides its columns. It is kept in `Shape.details`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from pydantic import TypeAdapter

from engine.executors.mysql import spelling
from engine.executors.mysql.capture import cascades as foreign_keys
from engine.executors.mysql.capture.cascades import CannotCapture, Cascade
from engine.model.names import TableName, quote
from engine.streams.layout import Shape
from engine.warehouse.connection import Connection

HERE = "table_schema = coalesce($1, DATABASE()) AND table_name = $2"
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


def of(shape: Shape) -> Details:
    """Version 0.1.0 kept no text or two, which say nothing that is needed here."""
    return _DETAILS.validate_json(shape.details[0]) if len(shape.details) == 1 else Details()


async def read(session: Connection, table: TableName, virtual: Mapping[str, str]) -> tuple[str]:
    """`virtual` gives the expression of each virtual column."""
    try:
        cascades, obstacle = await foreign_keys.find(session, table), None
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
