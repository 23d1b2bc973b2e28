"""Write rows to the table, and tell a row that the warehouse refuses from a failure of its own."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from engine.executors.mysql import loader
from engine.executors.postgres.connection import PostgresConnection
from engine.loading.batches import Cells, Clean
from engine.loading.plan import Plan
from engine.loading.problems import Problem
from engine.model.errors import WarehouseError
from engine.model.names import quote
from engine.model.words import shown
from engine.warehouse.connection import Connection

# Bad data, a broken constraint, a view's check, an index entry too large, a trigger's RAISE.
_ROW_FAULTS = ("22", "23", "44", "54000", "P0", "SQLITE_CONSTRAINT", "SQLITE_MISMATCH")
_DUPLICATES = ("23505", "23P01", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY")
_NEEDS_QUOTES = re.compile(r'["\\,;|\t\r]')


def as_csv(cells: Cells, delimiter: str) -> Clean:
    rows = zip(*map(_csv_fields, cells.columns.values()), strict=True)
    text = "\n".join(map(delimiter.join, rows)) + "\n" * bool(cells.lines)
    return Clean(text.encode(), tuple(cells.columns))


def _csv_fields(values: Sequence[str | None]) -> Sequence[str]:
    texts = [value or "" for value in values]
    joined = "".join(texts)
    if "\n" in joined or "" in values or _NEEDS_QUOTES.search(joined):
        return ["" if value is None else '"' + value.replace('"', '""') + '"' for value in values]
    return texts


async def copy_csv(
    connection: PostgresConnection,
    plan: Plan,
    columns: Sequence[str],
    data: AsyncIterator[bytes],
    delimiter: str,
) -> int:
    name = plan.table.name
    return await connection.copy_in(name, columns, data, format="csv", delimiter=delimiter)


async def insert(connection: Connection, plan: Plan, cells: Cells) -> None:
    if isinstance(connection, PostgresConnection):

        async def data() -> AsyncIterator[bytes]:
            yield as_csv(cells, ",").data

        await copy_csv(connection, plan, list(cells.columns), data(), ",")
        return
    if connection.dialect == "mysql":
        await loader.insert(connection, plan, cells)
        return
    names = ", ".join(map(quote, cells.columns))
    marks = ", ".join(f"${number}" for number in range(1, len(cells.columns) + 1))
    await connection.execute_many(
        f"INSERT INTO {plan.table.name.sql} ({names}) VALUES ({marks})",
        zip(*cells.columns.values(), strict=True),
    )


async def compute(connection: Connection, plan: Plan, operands: str) -> Sequence[Sequence[Any]]:
    if connection.dialect == "mysql":
        return await loader.compute(connection, plan, operands)
    return await connection.fetch(plan.query, operands)


def blames_a_row(error: WarehouseError, connection: Connection) -> bool:
    # On SQLite a constraint or a trigger may end the whole transaction.
    return (error.code or "").startswith(_ROW_FAULTS) and connection.in_transaction


def is_duplicate(error: WarehouseError) -> bool:
    return error.code in _DUPLICATES or error.message.startswith("Duplicate entry")


def refusal(error: WarehouseError, row: Cells) -> Problem:
    """Describe why the warehouse refused one row. Its own line number would mislead."""
    said, _, context = error.message.partition("\nCONTEXT: ")
    said = re.sub(r"\n(?:DETAIL|HINT): ", ". ", said.replace(".\n", "\n")).rstrip(".")
    said = re.sub(r" at row \d+$", "", said)
    reason = f"was refused by the warehouse: {said[:500]}."
    for name, values in row.columns.items():
        named = (
            rf'column "?{re.escape(name)}[":]|Key \({re.escape(name)}\)|: \w+\.{re.escape(name)}$'
            rf"|(?:[cC]olumn|Field) (?:`.*`\.)?['`]{re.escape(name)}['`]"
        )
        # MySQL names the value that a key has already, and not its column.
        is_repeated = said.startswith(f"Duplicate entry '{values[0]}' for key")
        if is_repeated or re.search(named, f"{context}\n{said}"):
            value: Any = values[0]
            return Problem(reason, row.lines[0], name, shown("" if value is None else value))
    return Problem(f"the row {reason}", row.lines[0])


@asynccontextmanager
async def loading_session(
    connection: Connection, plan: Plan, zone: str | None
) -> AsyncIterator[None]:
    """Have PostgreSQL read a time without an offset in `zone`, and MySQL refuse bad values."""
    if connection.dialect == "mysql":
        async with loader.strict_session(connection, plan, has_instants=zone is not None):
            yield
        return
    if zone is None or not isinstance(connection, PostgresConnection):
        yield
        return
    change = "SELECT current_setting('TimeZone'), set_config('TimeZone', $1, true)"
    [(before, _)] = await connection.fetch(change, zone)
    yield
    await connection.fetch(change, before)
