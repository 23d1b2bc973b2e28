"""A shop on MariaDB that is copied into PostgreSQL in three ways, and exported from there."""

import csv
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from chaos.rig import SHOP, Database, Rig
from engine.model.errors import ConnectionLost, WarehouseError

TARGET = "postgresql"
#: Each flow's task writes a row of `crossings`: the run's group, and its own name.
FLOWS = tuple(f"{SHOP}_{name}" for name in ("mirror", "log", "increment", "export"))
#: Each of the shop's tables and its columns. Its copy has `shop_` before the name.
TABLES = {"stock": "id, shelf", "visits": "id, stamp", "payments": "id, stamp"}

_SHELVES = 12
Rows = Sequence[tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Copies:
    """What a trial has left of them."""

    sources: Mapping[str, Rows]
    targets: Mapping[str, Rows]
    #: The group and the flow, of each commit and of each run that succeeded.
    commits: Rows
    successes: Rows
    #: The flow and the status of each run whose work has not succeeded.
    unfinished: Rows
    exported: Rows
    refused: Sequence[str]


def script(reports: Path) -> str:
    """The log has no key that could refuse a repeated row."""

    def task(name: str, start: str, step: str) -> str:
        group = "SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_RUN_GROUP_ID')"
        retry = "" if name == "log" else "RETRIES = 3 RETRY_DELAY = '100ms'"
        return (
            f"CREATE TASK {SHOP}_{name} WAREHOUSE = {TARGET} {retry} {start} AS BEGIN {step};"
            f" INSERT INTO crossings VALUES ({group}, '{SHOP}_{name}'); END"
        )

    def when(stream: str) -> str:
        return f"WHEN SYSTEM$STREAM_HAS_DATA('{stream}')"

    stock = "(id INTEGER PRIMARY KEY, shelf INTEGER NOT NULL UNIQUE)"
    stamped = "(id INTEGER PRIMARY KEY, stamp BIGINT)"
    statements = [
        f"USE WAREHOUSE {SHOP}",
        f"CREATE TABLE stock {stock}",
        f"CREATE TABLE visits {stamped}",
        f"CREATE TABLE payments {stamped}",
        "INSERT INTO stock VALUES (0, 0)",
        "CREATE STREAM stock_changes ON TABLE stock SHOW_INITIAL_ROWS = TRUE",
        "CREATE STREAM new_visits ON TABLE visits APPEND_ONLY = TRUE",
        f"USE WAREHOUSE {TARGET}",
        "CREATE TABLE crossings (run TEXT, flow TEXT)",
        f"CREATE TABLE shop_stock {stock}",
        "CREATE TABLE shop_visits (id INTEGER, stamp BIGINT)",
        f"CREATE TABLE shop_payments {stamped}",
        "CREATE STREAM copied_visits ON TABLE shop_visits APPEND_ONLY = TRUE",
        f"CREATE STAGE reports URL = '{reports}'",
        task("mirror", when("stock_changes"), _copy("stock", "stock_changes")),
        task("log", when("new_visits"), _copy("visits", "new_visits")),
        task(
            "increment",
            "SCHEDULE = '2 seconds'",
            _copy("payments", "payments INCREMENTAL_BY = stamp LOOKBACK = '1s'"),
        ),
        task(
            "export",
            when("copied_visits"),
            "COPY INTO @reports/visits.csv FROM (SELECT id, stamp FROM copied_visits)"
            " INCLUDE_QUERY_ID = TRUE",
        ),
    ]
    return ";\n".join(statements)


def _copy(table: str, source: str) -> str:
    return f"COPY INTO shop_{table} FROM WAREHOUSE {SHOP} {source}"


class Shop:
    """Its transactions overlap, and some stay open for longer than the copy's LOOKBACK."""

    def __init__(self, database: Database, chance: Random) -> None:
        self.refused: list[str] = []
        self._database = database
        self._chance = chance

    async def sell(self, number: int) -> None:
        """Two items swap their shelves, another gets a new key, and an old one goes."""
        stamp, (one, other) = time.time_ns() // 1_000, self._chance.sample(range(_SHELVES), 2)
        await self._commit(
            f"DELETE FROM stock WHERE shelf = {number % _SHELVES}",
            f"INSERT INTO stock VALUES ({number}, {number % _SHELVES})",
            f"UPDATE stock SET shelf = -1 WHERE shelf = {one}",
            f"UPDATE stock SET shelf = {one} WHERE shelf = {other}",
            f"UPDATE stock SET shelf = {other} WHERE shelf = -1",
            f"UPDATE stock SET id = -id WHERE shelf = {self._chance.randrange(_SHELVES)}",
            f"INSERT INTO visits VALUES ({number}, {stamp})",
            f"INSERT INTO payments VALUES ({number}, {stamp})",
            f"UPDATE payments SET stamp = {stamp} WHERE id = {self._chance.randint(1, number)}",
        )

    async def linger(self, number: int) -> None:
        stamp = time.time_ns() // 1_000
        await self._commit(
            f"INSERT INTO visits VALUES ({-number}, {stamp})",
            f"INSERT INTO payments VALUES ({-number}, {stamp})",
            f"DO SLEEP({self._chance.uniform(0, 6)})",
        )

    async def _commit(self, *statements: str) -> None:
        with suppress(ConnectionLost):
            connection = await self._database.warehouse().open()
            try:
                async with connection.transaction():
                    for sql in statements:
                        await connection.execute(sql)
            except ConnectionLost:
                raise
            except WarehouseError as error:
                self.refused.append(error.message)
            finally:
                await connection.close()


async def gather(rig: Rig, shop: Shop) -> Copies:
    assert rig.shop
    target, own = rig.warehouses[TARGET], f"flow LIKE '{SHOP}%'"
    runs = f"SELECT group_id, flow, status FROM {rig.table('runs')} WHERE {own} ORDER BY id"
    last = {group: (flow, status) for group, flow, status in await rig.state.rows(runs)}
    exported: list[tuple[int, ...]] = []
    for file in rig.reports.glob("[!.]*"):
        exported += [tuple(map(int, row)) for row in csv.reader(file.read_text().splitlines()[1:])]
    return Copies(
        {t: await rig.shop.rows(f"SELECT {columns} FROM {t}") for t, columns in TABLES.items()},
        {t: await target.rows(f"SELECT {columns} FROM shop_{t}") for t, columns in TABLES.items()},
        await target.rows("SELECT * FROM crossings"),
        [(group, flow) for group, (flow, status) in last.items() if status == "SUCCEEDED"],
        [each for each in last.values() if each[1] not in ("SUCCEEDED", "SKIPPED")],
        exported,
        shop.refused,
    )
