"""COPY INTO on MySQL."""

import json
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from anyio import to_thread

from engine.executors.mysql import spelling, zones
from engine.executors.mysql.bulk import STRICT, UTC_ZONE
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.spelling import HERE
from engine.language.options.copy_select import Expression
from engine.loading.loader import Loader
from engine.loading.plan import Plan
from engine.loading.targets import Target
from engine.model.errors import HeadraceError, WarehouseError
from engine.warehouse.connection import Connection
from engine.warehouse.types import Kind, kind_of

_ENGINE = f"""
    SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
    WHERE {HERE} AND transactions = 'NO'
"""
_SEQUENCES = f"""
    SELECT column_name, column_default FROM information_schema.columns
    WHERE {HERE} AND column_default LIKE 'nextval(%'
"""
_NEXTVAL = re.compile(r"nextval\(((?:`[^`]*`|\"[^\"]*\"|\.)+)\)")
_LINKS_ITS_ROWS = """
    SELECT 1 FROM information_schema.referential_constraints
    WHERE constraint_schema = coalesce($1, DATABASE()) AND table_name = $2
      AND referenced_table_name = $2
"""
_TYPES = {
    Kind.INTEGER: "SIGNED",
    Kind.BOOLEAN: "SIGNED",
    Kind.DECIMAL: "DECIMAL(65, 20)",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME(6)",
    Kind.TIMESTAMP: "DATETIME(6)",
}
_NOW = re.compile(r"\b(NOW|SYSDATE|CURRENT_TIMESTAMP|LOCALTIME(STAMP)?)\b")


class MysqlLoader(Loader):
    connection: MysqlConnection

    @staticmethod
    def operand(place: int, kind: Kind, cast: str | None) -> str:
        if kind is Kind.INSTANT:  # it comes in UTC
            return f"CONVERT_TZ(SUBSTRING_INDEX(_{place}, '+', 1), '+00:00', @@time_zone)"
        return f"CAST(_{place} AS {_TYPES.get(kind, 'CHAR')})"

    @staticmethod
    def finish_column(plan: Plan, target: Target, expression: Expression, places: range) -> None:
        """MySQL gives an instant as a time in the session's zone, which may not be the load's."""
        kinds = {place: plan.inputs[plan.operands[place]].target.kind for place in places}
        instants = [place for place, kind in kinds.items() if kind is Kind.INSTANT]
        words = "".join(part for part in expression if isinstance(part, str)).upper()
        has_local_time = not {Kind.TEXT, Kind.DATE, Kind.TIMESTAMP}.isdisjoint(kinds.values())
        is_instant = "FROM_UNIXTIME" in words or (
            (instants or _NOW.search(words)) and not has_local_time
        )
        if target.kind is Kind.INSTANT and is_instant and "CONVERT_TZ" not in words:
            sql = plan.computed[target.name]
            in_utc = f"CONCAT(CONVERT_TZ({sql}, @@time_zone, '+00:00'), '+00:00')"
            plan.computed[target.name] = f"coalesce({in_utc}, {sql})"
        else:
            plan.localised += instants

    @staticmethod
    def looking(connection: Connection) -> AbstractAsyncContextManager[Connection]:
        """The ALTER runs in another session, and would wait for a transaction that had read."""
        assert isinstance(connection, MysqlConnection)
        return connection.another()

    async def compute(self, operands: str) -> Sequence[Sequence[Any]]:
        """The expressions are the user's own, in which double quotes may make a string."""
        plan = self.plan
        if plan.localised and (zone := self.connection.unknown_zone):
            await to_thread.run_sync(_check_offsets, plan, operands, zone)
        fields = "".join(
            f", _{place} LONGTEXT CHARACTER SET utf8mb4 PATH '$[{place}]'"
            for place in range(len(plan.operands))
        )
        rows = (
            f"JSON_TABLE({spelling.literal(operands)}, '$[*]' COLUMNS (_n FOR ORDINALITY{fields}))"
        )
        sql = f"{plan.select} FROM {rows} AS r ORDER BY _n"
        return (await self.connection.query(sql, sys.maxsize)).rows

    @asynccontextmanager
    async def session(self, zone: str | None) -> AsyncIterator[None]:
        for (engine,) in await self._about_table(_ENGINE):
            raise HeadraceError(
                f'table "{self.table}" uses {engine}, which cannot roll back, so a file could load '
                f"in part or twice. Convert it: ALTER TABLE {spelling.table(self.table)} "
                "ENGINE = InnoDB"
            )
        # An instant is exact only in UTC, where no hour comes twice. But the session's zone also
        # decides what NOW() gives to a DATETIME, so a table with such a default keeps it.
        stamps_local_time = any(
            column.has_default and kind_of(column.type) in (Kind.DATE, Kind.TIMESTAMP)
            for column in self.plan.table.columns
        )
        in_utc = zone and not stamps_local_time and not self.plan.computed
        async with self.connection.setting(
            sql_mode=STRICT, **{"time_zone": UTC_ZONE} if in_utc else {}
        ):
            yield

    async def links_its_rows(self) -> bool:
        return bool(await self._about_table(_LINKS_ITS_ROWS))

    async def sequences(self) -> list[tuple[str, str, int]]:
        """AUTO_INCREMENT moves by itself, but MariaDB also has sequences."""
        rows = await self._about_table(_SEQUENCES)
        return [(name, found[1], 1) for name, sql in rows if (found := _NEXTVAL.fullmatch(sql))]

    async def advance(self, sequence: str, step: int, value: int) -> None:
        await self.connection.fetch(f"SELECT SETVAL({sequence}, {value})")

    def is_duplicate(self, error: WarehouseError) -> bool:
        return error.message.startswith("Duplicate entry")

    def _reason(self, message: str) -> str:
        return re.sub(r" at row \d+$", "", message.rstrip("."))

    def _blames(self, message: str, column: str, value: Any) -> bool:
        """For a key, MySQL names the value that it has already, and not its column."""
        named = re.search(rf"(?:[cC]olumn|Field) (?:`.*`\.)?['`]{column}['`]", message)
        return bool(named) or message.startswith(f"Duplicate entry '{value}' for key")

    def _equals(self, column: str) -> str:
        """The usual collations take a.csv for A.csv."""
        exact = f"CAST(CONVERT({column} USING utf8mb4) AS BINARY) = CAST($1 AS BINARY)"
        return f"{column} = $1 AND {exact}"

    async def _about_table(self, query: str) -> list[tuple[Any, ...]]:
        return await self.connection.fetch(query, self.table.schema, self.table.name)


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
