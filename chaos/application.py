"""An application that owns tables with streams: it writes to them, and migrates their schemas."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from random import Random

from chaos.flows import MIGRATED
from chaos.rig import Database
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import TableName
from engine.warehouse.connection import Connection

_ROWS_IN_A_PARTITION = 5
_PARTITIONS_KEPT = 3
_PARTITIONS = {
    "postgresql": """SELECT inhrelid::regclass::text FROM pg_inherits
                     WHERE inhparent = 'parts'::regclass""",
    "mysql": """SELECT partition_name FROM information_schema.partitions
                WHERE table_schema = DATABASE() AND table_name = 'parts'""",
}


class Application:
    """Any of its steps may be lost with a server, so each starts from what the database holds."""

    def __init__(self, database: Database, chance: Random) -> None:
        #: Statements that failed though their server was up. Alone, none of them would fail.
        self.refused: list[str] = []
        #: Held while it changes the migrated tables, and while an operator copies one afresh.
        self.turn = asyncio.Lock()
        self._database = database
        self._chance = chance

    async def write(self, number: int) -> None:
        stamp = time.time_ns() // 1_000
        async with self._connected() as connection, connection.transaction():
            await self._run(
                connection,
                *self._changes("orders", number),
                f"INSERT INTO clicks VALUES ({number}, {stamp})",
                f"INSERT INTO prices VALUES ({number}, {stamp})",
                f"UPDATE prices SET stamp = {stamp} WHERE id = {self._older(number)}",
            )

    async def migrate(self, number: int) -> None:
        """Rows are written straight after each migration, before any stream can have followed."""
        async with self.turn, self._connected() as connection:
            if number % 3 == 0:
                await self._change_columns(connection, number)
            if number % 8 == 0:
                await self._swap(connection)
            if connection.dialect in _PARTITIONS:
                await self._rotate_partitions(connection, number // _ROWS_IN_A_PARTITION)
            for table in MIGRATED:
                await self._run(connection, *self._changes(table, number))

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Connection]:
        """A statement that fails ends the block."""
        connection = await self._open()
        try:
            yield connection
        except ConnectionLost:
            pass
        except WarehouseError as error:
            self.refused.append(error.message)
        finally:
            await connection.close()

    async def _open(self) -> Connection:
        """Wait for the server, which may go again before the session is set up."""
        while True:
            try:
                connection = await self._database.warehouse().open()
            except WarehouseError:
                await asyncio.sleep(0.25)
                continue
            try:
                if connection.dialect == "postgresql":  # a role with no rights in Headrace's schema
                    await connection.execute("SET ROLE application")
                return connection
            except ConnectionLost:
                await connection.close()

    async def _run(self, connection: Connection, *statements: str) -> None:
        for sql in statements:
            try:
                await connection.execute(sql)
            except WarehouseError as error:
                error.message = f"{sql}: {error.message}"
                raise

    def _older(self, number: int) -> int:
        return self._chance.randint(max(1, number - 30), number)

    def _changes(self, table: str, number: int) -> Sequence[str]:
        stamp = time.time_ns() // 1_000
        return (
            f"INSERT INTO {table} (id, stamp) VALUES ({number}, {stamp})",
            f"UPDATE {table} SET stamp = {stamp + 1} WHERE id = {self._older(number)}",
            f"DELETE FROM {table} WHERE id = {self._older(number) - 1}",
        )

    async def _change_columns(self, connection: Connection, number: int) -> None:
        table = await connection.describe(TableName("items"))
        assert table
        extra = [column.name for column in table.columns[2:]]
        changes = [f"ADD COLUMN c{number} INTEGER DEFAULT 7"] if len(extra) < 3 else []
        changes += [f"RENAME COLUMN {name} TO c{number}" for name in extra[:1]]
        # SQLite refuses to drop a renamed column until the stream has followed the rename.
        droppable = extra[1:] if connection.dialect == "sqlite" else extra
        changes += [f"DROP COLUMN {name}" for name in droppable[:1]]
        await self._run(connection, f"ALTER TABLE items {self._chance.choice(changes)}")

    async def _swap(self, connection: Connection) -> None:
        """As an online migration does: fill a new table, and give it the old one's name."""
        await self._run(
            connection,
            "DROP TABLE IF EXISTS swapped_new",
            "DROP TABLE IF EXISTS swapped_old",
            "CREATE TABLE swapped_new (id INTEGER PRIMARY KEY, stamp BIGINT)",
            "INSERT INTO swapped_new SELECT id, stamp FROM swapped",
        )
        if connection.dialect == "mysql":
            await self._run(
                connection, "RENAME TABLE swapped TO swapped_old, swapped_new TO swapped"
            )
            return
        async with connection.transaction():
            await self._run(
                connection,
                "ALTER TABLE swapped RENAME TO swapped_old",
                "ALTER TABLE swapped_new RENAME TO swapped",
            )

    async def _rotate_partitions(self, connection: Connection, newest: int) -> None:
        found = await connection.fetch(_PARTITIONS[connection.dialect])
        numbers = sorted(int(name.removeprefix("parts_")) for (name,) in found)
        low, high = newest * _ROWS_IN_A_PARTITION, (newest + 1) * _ROWS_IN_A_PARTITION
        add = f"CREATE TABLE parts_{newest} PARTITION OF parts FOR VALUES FROM ({low}) TO ({high})"
        drop = "DROP TABLE parts_{}"
        if connection.dialect == "mysql":
            partition = f"PARTITION parts_{newest} VALUES LESS THAN ({high})"
            add = f"ALTER TABLE parts ADD PARTITION ({partition})"
            drop = "ALTER TABLE parts DROP PARTITION parts_{}"
        if newest not in numbers:
            await self._run(connection, add, *map(drop.format, numbers[:-_PARTITIONS_KEPT]))
