"""Bring a stream's change table, triggers and view into line with its table."""

from contextlib import nullcontext

from engine.executors.mysql.capture import follow as mysql_follow
from engine.executors.mysql.capture.objects import MysqlCapture
from engine.executors.postgres.capture import follow as postgres_follow
from engine.executors.postgres.capture.objects import PostgresCapture
from engine.executors.sqlite.capture import follow as sqlite_follow
from engine.executors.sqlite.capture.objects import SqliteCapture
from engine.model.errors import HeadraceError
from engine.streams import registry
from engine.streams.capture import Capture
from engine.streams.layout import Layout
from engine.streams.whereabouts import Survey, find_table

#: How long a statement that someone waits for keeps asking for the locks that it needs.
PATIENCE = 60


async def survey(capture: Capture, layout: Layout) -> Survey:
    if isinstance(capture, PostgresCapture):
        return await postgres_follow.survey(capture, layout)
    async with capture.one_schema() if isinstance(capture, SqliteCapture) else nullcontext():
        found = await find_table(capture, layout)
    if found.shape is None:
        hidden = isinstance(capture, MysqlCapture) and await capture.is_hidden(layout.shape.table)
        return found._replace(behind=found.behind or hidden)
    behind = found.behind or found.shape != layout.shape
    if layout.as_text and not behind:
        behind = not await capture.connection.fetch(f"SELECT 1 FROM {capture.changes} LIMIT 1")
    return found._replace(behind=behind)


async def examine(capture: Capture, layout: Layout) -> Survey:
    """Survey, and also look for gaps in ways that are too costly for a consumer."""
    if isinstance(capture, PostgresCapture):
        return await postgres_follow.examine(capture, layout)
    return await survey(capture, layout)


async def follow(capture: Capture, layout: Layout, seconds: float = PATIENCE) -> Survey:
    """Rebuild whatever is out of date, and say how things stood."""
    if isinstance(capture, PostgresCapture):
        return await postgres_follow.follow(capture, layout, seconds)
    found = await survey(capture, layout)
    # An old snapshot does not show the changes that were committed since.
    if found.behind and not await capture.sees_snapshot():
        await capture.reshaping(lambda: rebuild(capture, layout.name), seconds)
        if isinstance(capture, SqliteCapture):
            await sqlite_follow.settle(capture, lambda: rebuild(capture, layout.name))
    return found


async def rebuild(capture: Capture, name: str) -> None:
    old = (await registry.hold(capture, name)).layout
    found = await survey(capture, old)
    if found.shape is not None and found.behind:
        await capture.lock(found.shape.table.sql, exclusive=False)
        found = await survey(capture, old)
    if found.shape is None or not found.behind:
        return
    if isinstance(capture, MysqlCapture):
        await mysql_follow.rebuild(capture, old, found.applied_to(old))
    else:
        assert isinstance(capture, SqliteCapture)
        await sqlite_follow.rebuild(capture, old, found.applied_to(old))


def table_is_gone(layout: Layout) -> HeadraceError:
    return HeadraceError(
        f'stream "{layout.name}" is stale: its table "{layout.shape.table}" no longer exists. '
        "Create the table again, or drop the stream."
    )
