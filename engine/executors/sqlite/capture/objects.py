"""Change capture on SQLite, whose one writer makes locks and snapshots needless."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import groupby
from typing import Self

from engine.executors.sqlite.capture import sums, triggers
from engine.executors.sqlite.capture.triggers import Details
from engine.model.errors import HeadraceError
from engine.model.names import TableName, quote, quote_text
from engine.model.streams import StreamMode
from engine.streams.capture import REGISTRY, AtomicCapture, T
from engine.streams.layout import HEAD, Field, Layout, Shape, image_columns
from engine.warehouse.connection import cleaning_up

#: The chore of copying a new stream's initial rows. Any other chore is named after its column.
SEEDING = "seed"

_SCHEMAS = (None, "main", "public")
_UNIQUE_INDEXES = """
    SELECT list.name, (SELECT sql FROM sqlite_master WHERE type = 'index' AND name = list.name),
           part.name, part.coll
    FROM pragma_index_list($1) AS list, pragma_index_xinfo(list.name) AS part
    WHERE list."unique" AND part.key ORDER BY list.name, part.seqno
"""
# VACUUM and the shell's .dump keep tables in the order of their creation.
_DEFINITION = """
    SELECT sql, rowid > (SELECT rowid FROM sqlite_master WHERE name = $2)
    FROM sqlite_master WHERE type = 'table' AND name = $1
"""


class SqliteCapture(AtomicCapture):
    """A stream's tables, triggers and view on SQLite."""

    now = triggers.NOW

    @property
    def chores(self) -> str:
        """Lists the work that `follow.finish` has yet to do. It exists only while there is some."""
        return self.own("chores")

    async def has(self, part: str) -> bool:
        return await self._exists(self.own_name(part).name)

    async def has_registry(self) -> bool:
        return await self._exists(f"_headrace_{REGISTRY}")

    async def place_view(self, view: TableName) -> TableName:
        if view.schema not in _SCHEMAS:
            raise HeadraceError(f'SQLite has no schema "{view.schema}". Leave that part out.')
        if await self._exists(view.name):
            raise HeadraceError(f'a table or a view is already called "{view}".')
        return TableName(view.name)

    @asynccontextmanager
    async def one_schema(self) -> AsyncIterator[None]:
        """Keep another client's DDL from coming between a block's reads. It takes no write lock."""
        if self.connection.in_transaction:
            yield
            return
        try:
            await self.run("BEGIN DEFERRED")
            yield
        finally:
            with cleaning_up():
                await self.connection.rollback()

    async def inspect(self, table: TableName) -> Shape | None:
        found = await self.fetch(
            "SELECT name, type, wr FROM pragma_table_list($1) WHERE schema = 'main'", table.name
        )
        if not found or table.schema not in _SCHEMAS:
            return None
        [(name, kind, without_rowid)] = found
        if kind != "table":
            raise HeadraceError(
                f'"{table}" is not an ordinary table, so its changes cannot be captured. '
                "Put the stream on a table that it reads."
            )
        rows = await self.fetch(
            'SELECT cid + 1, name, type, dflt_value, hidden, pk, "notnull"'
            " FROM pragma_table_xinfo($1)",
            name,
        )
        fields = tuple(
            Field(
                slot,
                column,
                declared + (triggers.GENERATED if hidden else ""),
                "" if declared.upper() in ("", "ANY") else quote(declared),
                _default(default),
            )
            for slot, column, declared, default, hidden, _, _ in rows
        )
        key = tuple(row[0] for row in sorted(rows, key=lambda row: row[5]) if row[5])
        names = [each.name for each in fields]
        free = [alias for alias in triggers.ROWIDS if alias not in map(str.lower, names)]
        if not without_rowid and not free:
            raise HeadraceError(f'the columns of "{table}" hide its rowid. Rename the one "oid".')
        rowid = "" if without_rowid else free[0]
        conflicts = [f"\0{quote(name)}.{rowid} = NEW.{rowid}"] if rowid else []
        new_values = {
            each.name: triggers.new_value(each, not_null=row[6])
            for each, row in zip(fields, rows, strict=True)
        }
        indexes = await self.fetch(_UNIQUE_INDEXES, name)
        for (index, sql), parts in groupby(indexes, key=lambda row: row[:2]):
            test = triggers.conflict_test(quote(name), [p[2:] for p in parts], sql, new_values)
            conflicts.append(f"{index if sql else ''}\0{test}")
        [(sql, newer)] = await self.fetch(_DEFINITION, name, self.own_name("doomed").name)
        definition = hashlib.sha256(sql.encode()).hexdigest()[:16]
        details = Details(rowid, definition, "newer" if newer else "", tuple(conflicts))
        return Shape(TableName(name), "", fields, key, details.stored())

    async def locate(self, layout: Layout) -> tuple[TableName | None, bool]:
        """A view counts as missing while chores wait, since it is not yet fit to be read."""
        found = dict(
            await self.fetch(
                "SELECT name, tbl_name FROM sqlite_master WHERE type = 'trigger' AND name GLOB $1",
                self._trigger("*"),
            )
        )
        wanted = ("insert",) if layout.inserts_only else triggers.EVENTS
        whole = all(self._trigger(event) in found for event in wanted)
        ready = await self._exists(layout.view.name) and not await self.has("chores")
        return TableName(found[self._trigger("insert")]) if whole else None, ready

    async def captured_names(self, layout: Layout) -> list[str]:
        [(sql,)] = await self.fetch(
            "SELECT sql FROM sqlite_master WHERE name = $1", self._trigger("insert")
        )
        return triggers.captured_names(sql, len(layout.shape.fields))

    async def blind_spots(self, layout: Layout) -> list[str]:
        if await self.fetch("PRAGMA journal_mode") == [("wal",)]:
            return []
        return [
            "The database is not in WAL mode, so the application's commits wait while the stream "
            "is read. To end that, run PRAGMA journal_mode = WAL once."
        ]

    async def reshaping(self, work: Callable[[], Awaitable[T]], seconds: float) -> T:
        async with self.connection.transaction():
            return await work()

    async def sees_snapshot(self) -> bool:
        return False

    async def create_changes(self, layout: Layout) -> None:
        await self.run(
            f"CREATE TABLE {self.changes} (_n INTEGER, _at INTEGER, _sign INTEGER, _cause INTEGER,"
            f" {_declared(layout)})"
        )

    async def seed(self, layout: Layout) -> int:
        """Leave the rows to a chore, and give 1 if there are any."""
        if not await self.fetch(f"SELECT 1 FROM {layout.shape.table.sql} LIMIT 1"):
            return 0
        await self.add_chore(SEEDING)
        await self.attach(layout)
        return 1

    async def add_chore(self, name: str) -> None:
        await self.run(
            f"CREATE TABLE IF NOT EXISTS {self.chores} (name TEXT PRIMARY KEY, upto INTEGER)",
            f"REPLACE INTO {self.chores} VALUES ('{name}', {await self.cut()})",
        )

    async def copy_changes(self, source: Self, theirs: Layout, layout: Layout, where: str) -> None:
        await self.run(
            f"INSERT INTO {self.changes} ({HEAD}, _row, {image_columns(layout.shape.fields)})"
            f" SELECT {HEAD}, _row, {image_columns(theirs.shape.fields)}"
            f" FROM {source.changes} WHERE {where}"
        )

    async def attach(self, layout: Layout) -> None:
        doomed = self.own("doomed")
        seeding = f"SELECT 1 FROM {self.chores} WHERE name = '{SEEDING}'"
        if await self.has("chores") and await self.fetch(seeding):
            # The first state of a row that has yet to be copied is known from its old image.
            layout = replace(layout, mode=StreamMode.STANDARD)
        await self._drop_triggers()
        await self.run(
            f"CREATE TABLE {doomed} (_event TEXT, {_declared(layout)})",
            *triggers.statements(layout, f"_headrace_{self.id}", self.changes, doomed),
        )

    async def detach(self) -> None:
        await self._drop_triggers()
        await self.run(*(f"DROP TABLE IF EXISTS {self.own(part)}" for part in ("chores", "tally")))

    async def remove_taken(self, upto: int | None) -> None:
        await sums.note_consumed(self, upto)
        await super().remove_taken(upto)

    @asynccontextmanager
    async def without_view(self, layout: Layout, renamed: dict[str, str]) -> AsyncIterator[None]:
        await self.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
        yield

    async def cut(self) -> str:
        return triggers.next_number(self.changes)

    def value(self, each: Field, layout: Layout) -> str:
        return each.column

    def image(self, fields: Sequence[Field]) -> str:
        return image_columns(fields)

    def digest(self, fields: Sequence[Field]) -> str:
        texts, separator = [f"quote({each.column})" for each in fields], "|| ',' ||"
        return f"lower(hex({triggers.joined(texts, separator)}))"

    def timestamp(self, instant: str) -> str:
        return f"strftime('%Y-%m-%d %H:%M:%f', {instant} / 1e6, 'unixepoch')"

    def _trigger(self, event: str) -> str:
        return f"_headrace_{self.id}_{event}"

    async def _drop_triggers(self) -> None:
        await self.run(
            *(f"DROP TRIGGER IF EXISTS {self._trigger(event)}" for event in triggers.EVENTS),
            f"DROP TABLE IF EXISTS {self.own('doomed')}",
        )

    async def _exists(self, name: str) -> bool:
        return bool(await self.fetch("SELECT 1 FROM pragma_table_list($1)", name))


def _declared(layout: Layout) -> str:
    return ", ".join(["_row INTEGER", *(f"{f.column} {f.type}" for f in layout.shape.fields)])


def _default(spelled: str | None) -> str:
    """Turn a column's default into an expression. There, a bare or quoted word is that text."""
    if spelled is None or spelled.upper().startswith("CURRENT_"):
        return "NULL"
    if spelled.upper() not in ("NULL", "TRUE", "FALSE") and (
        spelled.isidentifier() or spelled.startswith('"')
    ):
        return quote_text(spelled.strip('"'))
    return f"({spelled})"
