"""Update rows although a unique value moves from one of them to another.

A database checks a unique index row by row, so two rows cannot swap values in one UPDATE. The rows
whose indexed columns change are therefore taken out of the way first.
"""

from collections.abc import Mapping, Sequence

from engine.model.errors import WarehouseError
from engine.model.names import quote
from engine.warehouse.connection import Connection, Table
from engine.warehouse.tables import UniqueIndex, joined
from engine.warehouse.types import ColumnType, Kind

_SPARE = "_headrace_spare"


async def update_despite_unique_values(
    connection: Connection,
    table: Table,
    staged: str,
    key: Sequence[str],
    values: Mapping[str, ColumnType],
    indexes: Sequence[UniqueIndex],
) -> int:
    """Give the table's rows the staged `values`, and count those that this changes."""
    tables, loader = connection.tables, connection.executor.loader
    option = await tables.conflict_option(table.name)
    rows = f"FROM {staged} AS s JOIN {table.name.sql} AS t ON {joined(key)}"
    others = [each.columns for each in indexes if not (each.is_plain and {*key} <= each.columns)]
    indexed = {n: each for n, each in values.items() if any(n in columns for columns in others)}
    if indexed and not await connection.fetch(
        f"SELECT 1 {rows} WHERE {tables.differ(indexed)} LIMIT 1"
    ):
        # Some databases delete and insert a row whose indexed column is set, even to its own value.
        values, indexed = {n: each for n, each in values.items() if n not in indexed}, {}
    if not values:
        return 0
    changed = f"{joined(key)} AND {tables.differ(values)}"
    update = tables.update(
        table.name, staged, {n: f"s.{quote(n)}" for n in values}, changed, option
    )
    if not indexed:
        return await connection.execute(update) or 0
    if loader.has_savepoints:
        try:
            async with connection.transaction():
                return await connection.execute(update) or 0
        except WarehouseError as error:
            if not tables.is_duplicate(error):
                raise
    [(count,)] = await connection.fetch(f"SELECT count(*) {rows} WHERE {tables.differ(values)}")
    if await tables.is_referenced(table):
        for name, column in indexed.items():
            await _park(connection, table, staged, key, name, column)
    else:
        await _reinsert(connection, table, f"{rows} WHERE {tables.differ(indexed)}", key, values)
    await connection.execute(update)
    return int(count)


async def _reinsert(
    connection: Connection,
    table: Table,
    rows: str,
    key: Sequence[str],
    values: Mapping[str, ColumnType],
) -> None:
    """Delete some rows and insert them as they are to be. The table's other columns are kept."""
    tables, names = connection.tables, [each.name for each in table.columns if not each.generated]
    new = ", ".join(f"{'s' if name in values else 't'}.{quote(name)}" for name in names)
    types, listed = await tables.types(table), ", ".join(map(quote, names))
    async with tables.temporary(f"SELECT {new} {rows}", {n: types[n] for n in key}) as moving:
        await connection.execute(tables.delete(table.name, moving.sql, key))
        await connection.execute(
            f"INSERT {await tables.conflict_option(table.name)} INTO {table.name.sql} ({listed})"
            f" {tables.insert_option} SELECT {listed} FROM {moving.sql}"
        )


async def _park(
    connection: Connection,
    table: Table,
    staged: str,
    key: Sequence[str],
    name: str,
    column: ColumnType,
) -> None:
    """Give a column a spare value in the rows where it changes. Other rows refer to these."""
    tables, quoted = connection.tables, quote(name)
    number = f"row_number() OVER (ORDER BY {', '.join(f's.{quote(each)}' for each in key)})"
    # A NULL would cascade to the rows that refer to the column, and they would lose their link.
    is_linked = name.casefold() in {
        each.column.casefold() for each in await tables.references(table)
    }
    if not is_linked and next(each.nullable for each in table.columns if each.name == name):
        spare = "NULL"
    elif column.kind is Kind.BOOLEAN or (column.bits == 8 and column.native.endswith("(1)")):
        spare = "FALSE"  # as in an index on the rows that are marked as the main one
    elif column.kind is Kind.TEXT:
        spare = connection.syntax.joined_text("'~'", f"s.{_SPARE}")
    elif column.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
        tops = [
            (await connection.fetch(f"SELECT max({quoted}) FROM {each}"))[0][0] or 0
            for each in (table.name.sql, staged)
        ]
        spare = f"{int(max(tops)) + 1} + s.{_SPARE}"
    else:
        return
    moving = (
        f"SELECT {', '.join(f's.{quote(each)}' for each in key)}, {number} AS {_SPARE}"
        f" FROM {staged} AS s JOIN {table.name.sql} AS t ON {joined(key)}"
        f" WHERE {tables.differ({name: column})}"
    )
    types = await tables.types(table)
    async with tables.temporary(moving, {each: types[each] for each in key}) as found:
        await connection.execute(
            tables.update(
                table.name,
                found.sql,
                {name: spare},
                joined(key),
                await tables.conflict_option(table.name),
            )
        )
