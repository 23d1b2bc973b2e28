"""Write a load's rows to MySQL, many to a statement."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from anyio import to_thread

from engine.executors.mysql import text, zones
from engine.executors.mysql.connection import direct
from engine.loading.batches import Cells
from engine.loading.plan import Plan
from engine.loading.targets import Kind, kind_of
from engine.model.errors import WarehouseError
from engine.warehouse.connection import Connection

# Well below any server's max_allowed_packet.
_STATEMENT_CHARACTERS = 500_000
# Without it the server would cut or round a value that does not fit, and only warn, and
# would put the next number in the place of an AUTO_INCREMENT column's 0.
_STRICT = (
    "CONCAT(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''),"
    " ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')"
)


def strict_session(
    connection: Connection, plan: Plan, *, has_instants: bool
) -> AbstractAsyncContextManager[None]:
    """An instant is exact only in UTC, where no hour comes twice. But the session's zone also
    decides what NOW() gives to a DATETIME, so a table with such a default keeps it."""
    stamps_local_time = any(
        column.has_default and kind_of(column.type) in (Kind.DATE, Kind.TIMESTAMP)
        for column in plan.table.columns
    )
    in_utc = has_instants and not stamps_local_time and not plan.computed
    zone = {"time_zone": "'+00:00'"} if in_utc else {}
    return direct(connection, "COPY INTO").setting(sql_mode=_STRICT, **zone)


async def insert(connection: Connection, plan: Plan, cells: Cells) -> None:
    statements = await to_thread.run_sync(lambda: list(_statements(plan, cells)))
    for statement in statements:
        await connection.execute(statement)


async def compute(connection: Connection, plan: Plan, operands: str) -> Sequence[Sequence[Any]]:
    """The expressions are the user's own, in which double quotes may make a string."""
    if plan.localised and (zone := direct(connection, "COPY INTO").unknown_zone):
        await to_thread.run_sync(_check_offsets, plan, operands, zone)
    before, _, after = plan.query.rpartition("$1")
    sql = before + text.literal(operands) + after
    return (await connection.query(sql, sys.maxsize)).rows


def _check_offsets(plan: Plan, operands: str, zone: str) -> None:
    """Refuse a row whose instant the offset that stands in for `zone` would put at another hour."""
    real = ZoneInfo(zone)
    present = datetime.now(real).utcoffset()
    for in_utc in filter(None, (row[n] for row in json.loads(operands) for n in plan.localised)):
        instant = datetime.fromisoformat(in_utc)
        # The server converts no instant outside a TIMESTAMP's years.
        if 1970 <= instant.year <= 2038 and instant.astimezone(real).utcoffset() != present:
            raise WarehouseError(
                f"the server does not know {zone}, which had another offset at {in_utc}, so the "
                f"transform would get a wrong local time. {zones.HOW_TO_LOAD}.",
                "22009",
            )


def _statements(plan: Plan, cells: Cells) -> Iterator[str]:
    names = ", ".join(map(text.name, cells.columns))
    head = f"INSERT INTO {text.table(plan.table.name)} ({names}) VALUES ("
    columns = (map(speller(plan.columns[name].kind), each) for name, each in cells.columns.items())
    rows: list[str] = []
    size = 0
    for row in map(",".join, zip(*columns, strict=True)):
        if rows and size + len(row) > _STATEMENT_CHARACTERS:
            yield head + "),(".join(rows) + ")"
            rows, size = [], 0
        rows.append(row)
        size += len(row)
    yield head + "),(".join(rows) + ")"


def speller(kind: Kind) -> Callable[[Any], str]:
    if kind in (Kind.INTEGER, Kind.BOOLEAN):  # in quotes, a BIT would get the digits' codes
        return lambda value: "NULL" if value is None else str(int(value))
    if kind is Kind.INSTANT:
        return lambda value: "NULL" if value is None else _instant(value)
    return text.literal


def _instant(in_utc: str) -> str:
    return f"CONVERT_TZ({text.literal(in_utc.removesuffix('+00:00'))},'+00:00',@@time_zone)"
