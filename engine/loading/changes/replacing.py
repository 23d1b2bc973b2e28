"""ON_CHANGE = REPLACE: delete the rows that came from a file's earlier content."""

import json
from dataclasses import replace

from engine.language.options.copy_select import Metadata
from engine.loading.loader import Loader
from engine.loading.problems import Refused
from engine.loading.record.record import Entry
from engine.model.errors import WarehouseError
from engine.model.names import quote

_BY_HAND = "Delete its rows yourself, and load it with ON_CHANGE = RELOAD."


async def delete_rows(loader: Loader, entry: Entry, name: str) -> int:
    """The caller rolls back if this refuses. `name` is the file's, for an entry that has none."""
    connection, plan = loader.connection, loader.plan
    assert plan.file_column
    table, column = plan.table.name.sql, quote(plan.file_column)
    deleted = 0
    try:
        for each in entry.names or [name]:
            deleted += await loader.delete(column, await _stored_as(loader, each))
    except WarehouseError as error:
        if not loader.blames_a_row(error):
            raise
        said = error.message.partition("\n")[0].rstrip(".")
        raise Refused(f"ON_CHANGE = REPLACE could not delete its earlier rows: {said}.") from None
    if deleted > entry.rows:
        raise Refused(
            f"{deleted:,} rows have its name in {column}, but only {entry.rows:,} came from it, so "
            f"ON_CHANGE = REPLACE would delete those of another file of that name. {_BY_HAND}"
        )
    unnamed = f"SELECT 1 FROM {table} WHERE {column} IS NULL LIMIT 1"
    if deleted < entry.rows and await connection.fetch(unnamed):
        raise Refused(
            f"some rows have no file's name in {column}, so ON_CHANGE = REPLACE cannot find all "
            f"that came from it. {_BY_HAND}"
        )
    return deleted


async def _stored_as(loader: Loader, name: str) -> str:
    plan = loader.plan
    column = plan.file_column or ""
    if column not in plan.computed:
        return name
    operands = [name if plan.inputs[k].origin is Metadata.FILENAME else None for k in plan.operands]
    alone = replace(plan, computed={column: plan.computed[column]})
    [(value,)] = await type(loader)(loader.connection, alone).compute(json.dumps([operands]))
    return str(value)
