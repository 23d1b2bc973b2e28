"""Change capture on MySQL 8 and MariaDB, where each piece of DDL commits by itself."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Self

import anyio

from engine.executors.mysql import spelling
from engine.executors.mysql.capture import triggers
from engine.executors.mysql.capture.attachment import StreamTriggers
from engine.executors.mysql.capture.cascade_triggers import STAGED_COLUMNS, starts
from engine.executors.mysql.capture.columns import field_of, shown
from engine.executors.mysql.capture.details import read_details
from engine.executors.mysql.capture.ledger import Ledger
from engine.executors.mysql.capture.locks import lock_tables, run_on_exit
from engine.executors.mysql.connection import TABLE_OPTIONS, MysqlConnection, direct
from engine.executors.mysql.spelling import HERE
from engine.model.errors import ConnectionLost, HeadraceError, WarehouseError
from engine.model.names import TableName, quote
from engine.streams import backend
from engine.streams.capture import Capture, T, in_use
from engine.streams.layout import HEAD, NO_BOUND, SEED, Field, Layout, Shape, source_columns
from engine.warehouse.connection import LOCK_TIMED_OUT, Connection

NO_PROCESS = (
    "Without the PROCESS privilege, a TRUNCATE or a dropped partition in a large table is noticed "
    "only by scanning the table again and again. Run GRANT PROCESS ON *.* for the login."
)
#: The table of the runs of ids that each stream's batch has.
MARKS = "stream_marks"
MARKS_COLUMNS = "stream VARCHAR(64), low BIGINT, high BIGINT NOT NULL, PRIMARY KEY (stream, low)"
_RUNS_A_STATEMENT = 1_000
#: For statements that could hold up writers until they end, as INSERT .. SELECT does on MariaDB.
BATCH_ROWS = 1_000
_TABLE = f"SELECT table_type, engine FROM information_schema.tables WHERE {HERE}"
_TABLE_SKIPPED = 1684
_FIELDS = f"""
    SELECT column_name, column_type, collation_name, is_nullable = 'YES', column_default, extra,
           generation_expression
    FROM information_schema.columns WHERE {HERE} ORDER BY ordinal_position
"""
_CHANGES_COLUMNS = (
    "_id BIGINT AUTO_INCREMENT PRIMARY KEY, _n BIGINT, _at BIGINT, _sign TINYINT, _cause TINYINT,"
    " _loose TINYINT"
)


class MysqlCapture(Capture):
    """A stream's tables, triggers and view on MySQL."""

    now = triggers.NOW

    def __init__(self, connection: Connection, stream_id: str) -> None:
        super().__init__(connection, stream_id)
        self.claimed = self.own("claimed")
        self.staged = self.own("staged")
        self.ledger = Ledger(connection, f"stream_{stream_id}_ledger")
        self.triggers = StreamTriggers(self, self.ledger)

    @property
    def session(self) -> MysqlConnection:
        return direct(self.connection, "a change to a stream")

    async def place_view(self, view: TableName) -> TableName:
        if len(view.name) > 64:
            raise HeadraceError("on MySQL a stream's name has at most 64 characters.")
        if await self.connection.describe(view):
            raise HeadraceError(f'a table or a view is already called "{view}".')
        return self.session.placed(view)

    async def inspect(self, table: TableName) -> Shape | None:
        if (found := await self.connection.describe(table)) is None:
            return None
        place = (found.name.schema, found.name.name)
        for kind, engine in await self.fetch(_TABLE, *place):
            if kind == "BASE TABLE" and engine is None:  # see `is_hidden`
                raise _being_altered(table)
            if kind != "BASE TABLE":
                raise HeadraceError(
                    f'"{table}" is not an ordinary table, so its changes cannot be captured. '
                    "Put the stream on a table that it reads."
                )
            if engine != "InnoDB":
                raise HeadraceError(
                    f'"{table}" uses {engine}, so a write and its record would not commit '
                    "together. Convert the table to InnoDB."
                )
        rows = await self.fetch(_FIELDS, *place)
        if not rows:
            raise _being_altered(table)
        fields = tuple(field_of(*row[:-1]) for row in rows)
        key = tuple(each.slot for name in found.primary_key for each in fields if each.name == name)
        virtual = {row[0]: row[-1] for row in rows if "VIRTUAL" in row[-2].upper()}
        details = await read_details(self.connection, found.name, virtual)
        return Shape(found.name, "", fields, key, details)

    async def is_hidden(self, table: TableName) -> bool:
        """Say whether a table that seems to be gone is only under DDL.

        MariaDB does not let a transaction wait for such a table, and skips it with a warning.
        """
        fetch = self.fetch
        return self.connection.in_transaction and (
            any(row[0] == "BASE TABLE" for row in await fetch(_TABLE, table.schema, table.name))
            or any(code == _TABLE_SKIPPED for _, code, _ in await fetch("SHOW WARNINGS"))
        )

    async def locate(self, layout: Layout) -> tuple[TableName | None, bool]:
        """The view counts as missing too if the triggers must be made again."""
        found = await self.triggers.find(layout)
        is_sound = found.fits(layout) and bool(
            await self.fetch(_TABLE, layout.view.schema, layout.view.name)
        )
        return found.holder(layout), is_sound and not await self.triggers.are_orphans(layout, found)

    async def blind_spots(self, layout: Layout) -> list[str]:
        record = await self.ledger.read()
        return [NO_PROCESS] if record.due_at and not record.storage else []

    async def reshaping(self, work: Callable[[], Awaitable[T]], seconds: float) -> T:
        """DDL is not atomic here. A named lock admits one session, and each step is repeatable."""
        session, deadline = self.session, anyio.current_time() + seconds
        name = hashlib.sha256(f"{session.database} {self.id}".encode()).hexdigest()
        lock = f"'headrace-stream:{name[:40]}'"
        waits = {"lock_wait_timeout": "1", "innodb_lock_wait_timeout": "1"}
        waits["wait_timeout"] = str(backend.SILENCE_SECONDS)
        async with session.setting(sql_mode=f"'{triggers.SQL_MODE}'", **waits):
            while True:
                was_patient, session.is_patient = session.is_patient, False
                try:
                    if await session.fetch(f"SELECT GET_LOCK({lock}, 1)") == [(1,)]:
                        async with run_on_exit(session, f"DO RELEASE_LOCK({lock})"):
                            return await work()
                except WarehouseError as error:
                    if error.code not in (LOCK_TIMED_OUT, "40001"):
                        raise
                finally:
                    session.is_patient = was_patient
                if anyio.current_time() >= deadline:
                    raise in_use()
                await anyio.sleep(1)

    async def sees_snapshot(self) -> bool:
        """True in any transaction, so that a rebuild waits: its DDL would commit that."""
        return self.connection.in_transaction

    async def create_changes(self, layout: Layout) -> None:
        """Also gives tables that are there already the columns that they lack."""
        await self.ledger.create()
        await self.run(
            f"CREATE TABLE IF NOT EXISTS {self.claimed} (_taken BIGINT PRIMARY KEY) {TABLE_OPTIONS}"
        )
        fields = layout.shape.fields
        for part, head in self._image_tables(layout).items():
            await self.run(
                f"CREATE TABLE IF NOT EXISTS {self.own(part)} ({head}, {_declared(fields)})"
                f" {TABLE_OPTIONS}"
            )
            present = await self._image_columns(part)
            if missing := [each for each in fields if each.column not in present]:
                await self._alter(part, f"ADD ({_declared(missing)})")

    async def drop_spare_columns(self, layout: Layout) -> None:
        wanted = {each.column for each in layout.shape.fields}
        for part in self._image_tables(layout):
            if spare := await self._image_columns(part) - wanted:
                with suppress(WarehouseError):  # they do no harm until the next time
                    await self._alter(part, ", ".join(f"DROP {each}" for each in sorted(spare)))

    @asynccontextmanager
    async def temporary(self, part: str, fields: Sequence[Field]) -> AsyncIterator[str]:
        """Give an empty table for images. Filling it from others locks none of their rows."""
        table = self.own(part)
        await self.run(
            f"CREATE TEMPORARY TABLE {table} ({_CHANGES_COLUMNS}, {_declared(fields)})"
            f" {TABLE_OPTIONS}"
        )
        async with run_on_exit(self.connection, f"DROP TEMPORARY TABLE {table}"):
            yield table

    async def last_id(self, table: str = "") -> int:
        return await self.fetch_int(f"SELECT coalesce(max(_id), 0) FROM {table or self.changes}")

    async def seed(self, layout: Layout) -> int:
        """Copy the rows while writers go on, and drop the images that the copy already reflects."""
        fields = layout.shape.fields
        columns = ", ".join([HEAD, *(each.column for each in fields)])
        async with (
            self.session.setting(time_zone="'+00:00'"),  # UTC has no repeated hour
            self.temporary("initial", fields) as rows,
        ):
            await self.run(
                f"INSERT INTO {rows} ({columns})"
                f" SELECT 0, {self.now}, 1, {SEED}, {source_columns(fields)}"
                f" FROM {layout.shape.table.sql}"
                f" UNION ALL SELECT _id, 0, 0, 0{', NULL' * len(fields)} FROM {self.changes}"
            )
            await self.discard(f"SELECT _n FROM {rows} WHERE _sign = 0")
            return await self._prepend(rows, columns)

    async def copy_changes(self, source: Self, theirs: Layout, layout: Layout, where: str) -> None:
        """This stream's own triggers have recorded what came after they were made."""
        columns = ", ".join([HEAD, "_loose", *(each.column for each in layout.shape.fields)])
        async with self.temporary("initial", layout.shape.fields) as rows:
            await self.run(
                f"INSERT INTO {rows} ({columns}) SELECT {columns} FROM {source.changes}"
                f" WHERE _n < {self.triggers.made_at} AND {where} ORDER BY _id"
            )
            await self._prepend(rows, columns)

    async def discard(self, ids: str) -> None:
        """Delete the images that a query lists. A DELETE by range would wait for writers."""
        await self.run(f"INSERT IGNORE INTO {self.claimed} {ids}")
        await self._delete_claimed()

    async def claim(self, upto: int | None) -> str:
        await self.run(
            f"INSERT IGNORE INTO {self.claimed} SELECT _id FROM {self.changes}"
            + (f" WHERE _n < {upto}" if upto else "")
        )
        return str(upto or "NULL")

    async def mark(self, upto: int | None) -> int:
        """An id may be committed after a higher one, so the runs of ids that are here are noted."""
        await self.unmark()
        images = self.changes + (f" WHERE _n < {upto}" if upto and upto < NO_BOUND else "")
        [(low, high, count)] = await self.fetch(
            f"SELECT min(_id), max(_id), count(*) FROM {images}"
        )
        if count and high - low + 1 == count:
            await self.run(f"INSERT INTO {self._marks} VALUES ('{self.id}', {low}, {high})")
        elif count:
            place = "CAST(row_number() OVER (ORDER BY _id) AS SIGNED)"
            await self.run(
                f"INSERT INTO {self._marks} SELECT '{self.id}', min(_id), max(_id)"
                f" FROM (SELECT _id, _id - {place} AS run FROM {images}) AS ids GROUP BY run"
            )
        return upto or NO_BOUND

    async def unmark(self) -> None:
        await self.run(f"DELETE FROM {self._marks} WHERE stream = '{self.id}'")

    async def open_marked(self) -> None:
        """A join would scan the whole change table for each run."""
        after = -NO_BOUND
        while runs := await self.fetch(
            f"SELECT low, high FROM {self._marks} WHERE stream = '{self.id}' AND low > {after}"
            f" ORDER BY low LIMIT {_RUNS_A_STATEMENT}"
        ):
            ranges = " OR ".join(f"_id BETWEEN {low} AND {high}" for low, high in runs)
            await self.run(
                f"INSERT INTO {self.claimed} SELECT _id FROM {self.changes} WHERE {ranges}"
            )
            after = runs[-1][0]
        await super().open_marked()

    def in_order(self, layout: Layout, upto: int | None) -> tuple[str, str]:
        """The view's rows pass through a temporary table, whose free space is used again."""
        values = (f"{shown(each)} AS {quote(each.name)}" for each in layout.shape.fields)
        rows = f"(SELECT {', '.join(values)}, _id AS _headrace_id FROM {self.taken(upto)})"
        return spelling.from_standard(rows, ()), " ORDER BY t._headrace_id"

    @property
    def _marks(self) -> str:
        return self.connection.own_table(MARKS)

    def taken(self, upto: int | None) -> str:
        return (
            f"{self.claimed} AS claim STRAIGHT_JOIN {self.changes} AS image FORCE INDEX (PRIMARY)"
            " ON image._id = claim._taken WHERE TRUE"
        )

    async def remove_taken(self, upto: int | None) -> None:
        if await self.ledger.exists():
            await self.ledger.book(self.taken(upto))
        await self._delete_claimed()

    def timestamp(self, instant: str) -> str:
        return f"FROM_UNIXTIME({instant} * 0.000001)"

    async def _delete_claimed(self) -> None:
        await self.run(f"DELETE image FROM {self.taken(None)}", f"DELETE FROM {self.claimed}")

    async def _prepend(self, rows: str, columns: str) -> int:
        """Copy images from a temporary table, with ids below those that triggers give."""
        last, count = await self.last_id(rows), 0
        for after in range(0, last, BATCH_ROWS):
            copied = await self.connection.execute(
                f"INSERT INTO {self.changes} (_id, {columns})"
                f" SELECT _id - {last + 1}, {columns} FROM {rows}"
                f" WHERE _id > {after} AND _id <= {after + BATCH_ROWS} AND _sign <> 0"
            )
            count += copied or 0
        return count

    def _image_tables(self, layout: Layout) -> dict[str, str]:
        """Give each table that holds images, with the columns that come before theirs."""
        staged = {"staged": STAGED_COLUMNS} if starts(layout) else {}
        return {"changes": _CHANGES_COLUMNS, **staged}

    async def _image_columns(self, part: str) -> set[str]:
        rows = await self.fetch(_FIELDS, None, self.own_name(part).name)
        return {name for name, *_ in rows if not name.startswith("_")}

    async def _alter(self, part: str, change: str) -> None:
        """MySQL makes only 64 instant changes to a table. It then rebuilds it, beside writers."""
        table = self.own(part)
        try:
            async with lock_tables(self.session, table):
                await self.run(f"ALTER TABLE {table} {change}, ALGORITHM = INSTANT")
        except WarehouseError as error:
            if isinstance(error, ConnectionLost) or error.code in (LOCK_TIMED_OUT, "40001"):
                raise
            await self.run(f"ALTER TABLE {table} {change}")


def _being_altered(table: TableName) -> WarehouseError:
    return WarehouseError(f'"{table}" is being altered. Try again.', "40001")


def _declared(fields: Sequence[Field]) -> str:
    return ", ".join(f"{each.column} {each.type} NULL" for each in fields)
