"""Queries over the history, in Snowflake's spelling."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from engine.catalog.access import usage
from engine.commands.data.steps import run_sql
from engine.commands.handler import Handler, anyone
from engine.commands.sessions.session import Session
from engine.history.relations.viewer import Viewer
from engine.language.statements.history_sql import HistoryQuery
from engine.model.errors import ConnectionLost
from engine.model.results import Result

#: More queries than this wait their turn, within their time limit.
_THREADS = ThreadPoolExecutor(4, "history")


async def _query(statement: HistoryQuery, session: Session) -> Result:
    if statement.doubtful and await _is_the_warehouses(statement, session):
        return await run_sql(statement.sql, session)
    viewer = Viewer(session.env, session.access, session.parts.clock.next_tick)
    try:
        loop = asyncio.get_running_loop()
        text, preview_rows = statement.sql.text, session.preview_rows
        return await loop.run_in_executor(_THREADS, _answer, text, viewer, preview_rows)
    finally:
        viewer.deadline.expire()  # which stops the thread if the caller has gone


def _answer(text: str, viewer: Viewer, preview_rows: int | None) -> Result:
    from engine.history.query import answer  # sqlglot takes a fifth of a second to import

    return answer(text, viewer, preview_rows)


async def _is_the_warehouses(statement: HistoryQuery, session: Session) -> bool:
    """Say whether the warehouse has a table of its own with a name that the query uses."""
    config = session.env.config
    chosen = session.warehouse_name or config.service.default_warehouse
    if not chosen and len(config.warehouses) != 1:
        return False
    if not session.access.may(usage("warehouse", session.warehouse.name)):
        return False
    try:
        async with session.in_warehouse() as warehouse_session:
            return any([await warehouse_session.connection.describe(t) for t in statement.doubtful])
    except ConnectionLost as error:
        full = f"snowflake.account_usage.{statement.doubtful[0].name}"
        error.message += f"\nFor Headrace's own history, write {full}."
        raise


HANDLERS = [Handler(HistoryQuery, _query, anyone)]
