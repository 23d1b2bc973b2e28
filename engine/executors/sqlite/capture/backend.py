"""Create, follow, audit and drop streams on SQLite."""

import time
from contextlib import nullcontext

from engine.executors.sqlite.capture import audit, follow, sums
from engine.executors.sqlite.capture.hidden_reads import SqliteHiddenReads
from engine.executors.sqlite.capture.objects import SqliteCapture
from engine.streams import directory, registry
from engine.streams.backend import StreamBackend
from engine.streams.capture import Survey, find_table
from engine.streams.layout import COUNTED, Layout
from engine.streams.signals import Signals
from engine.streams.starting import Start, fill
from engine.streams.view import create_view


class SqliteSignals(Signals):
    async def _anything_committed(self) -> bool:
        last, self._version = self._version, await self._connection.fetch("PRAGMA data_version")
        return last != self._version


class SqliteStreams(StreamBackend[SqliteCapture]):
    capture = SqliteCapture
    hidden_reads = SqliteHiddenReads
    signals = SqliteSignals
    own_tables = "SELECT name FROM sqlite_master WHERE name"
    definitions = """
        SELECT 'view', 'main', name, sql, 1
        FROM (SELECT * FROM sqlite_master UNION ALL SELECT * FROM sqlite_temp_master)
        WHERE type = 'view' AND lower(name) IN ({views})"""
    has_schemas_and_routines = False
    has_one_writer = True

    _reshape = staticmethod(follow.rebuild)

    async def start(
        self,
        capture: SqliteCapture,
        layout: Layout,
        old: Layout | None,
        start: Start,
        *,
        initial_rows: bool,
    ) -> int:
        async with capture.without_view(old, {}) if old else nullcontext():
            past = await _set_aside(capture) if old else None
            await capture.create_changes(layout)
            await capture.attach(layout)
            await sums.start(capture, layout, {})
            await fill(capture, layout, start, initial_rows=initial_rows)
            await create_view(capture, layout)
        return max(await _discard(past) - await capture.count(f"{COUNTED} = 1"), 0) if past else 0

    async def drop(self, capture: SqliteCapture, layout: Layout) -> int:
        await capture.run(f"DROP VIEW IF EXISTS {layout.view.sql}")
        discarded = await _discard(capture)
        await directory.drop(capture)
        return discarded

    async def settle(self, capture: SqliteCapture, name: str) -> None:
        """Do what creating or rebuilding a stream has left until its write lock is released."""
        await follow.finish(capture, lambda: self.rebuild(capture, name))
        if not self.connection.in_transaction:
            await audit.audit(capture, again=False)

    async def begin_round(self) -> dict[str, str]:
        return await audit.versions(self.connection)

    async def look_after(self, capture: SqliteCapture, layout: Layout, found: Survey) -> bool:
        await audit.check(capture, layout, time.monotonic())
        return not found.behind

    async def _find_table(self, capture: SqliteCapture, layout: Layout) -> Survey:
        async with capture.one_schema():
            return await find_table(capture, layout)

    async def _restart_audit(self, capture: SqliteCapture, layout: Layout) -> None:
        await sums.start(capture, layout, {})


async def _set_aside(capture: SqliteCapture) -> SqliteCapture:
    """Move a stream's changes to another id, where its successor can still start from them."""
    past = capture.past()
    await capture.detach()
    await capture.run(
        f"CREATE TABLE {past.changes} AS SELECT * FROM {capture.changes}",
        f"DROP TABLE {capture.changes}",
    )
    await registry.update(capture, f"id = '{past.id}'")
    return past


async def _discard(capture: SqliteCapture) -> int:
    await capture.detach()
    waiting = await capture.count()
    await capture.run(f"DROP TABLE {capture.changes}", f"DELETE FROM {capture.this_stream}")
    return waiting
