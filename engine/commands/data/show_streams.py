"""SHOW STREAMS and DESC STREAM."""

from typing import Any

from engine.commands.data.streams import in_its_warehouse
from engine.commands.handler import Handler, anyone, is_like
from engine.commands.sessions.session import Session
from engine.language.statements.streams import DescribeStream, ShowStreams
from engine.model.errors import ConnectionLost, HeadraceError
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.streams import STREAM, StreamDef
from engine.model.time import SECOND
from engine.streams.status import Status, status
from engine.streams.view import META_COLUMNS

#: How long SHOW STREAMS waits for a warehouse to answer about another of its streams.
SILENCE_SECONDS = 10

COLUMNS = (
    "name",
    "table_name",
    "mode",
    "backlog_size",
    "backlog_age",
    "stale",
    "stale_reason",
    "last_consumed_time",
    "oldest_change_time",
    "stale_after",
    "stale_after_rows",
    "source_type",
    "warehouse",
    "owner",
    "comment",
    "create_time",
    "last_modified_time",
    "key",
)


def stream_row(
    entry: Entry[StreamDef], found: Status | HeadraceError, session: Session
) -> dict[str, Any]:
    stream, now = entry.definition, session.env.clock.now()
    row: dict[str, Any] = dict.fromkeys((*COLUMNS, "columns")) | {
        "name": str(stream.name),
        "table_name": str(stream.stage or stream.table),
        "mode": stream.mode.name,
        "stale_after": stream.stale_after // SECOND,
        "stale_after_rows": stream.stale_after_rows,
        "source_type": "Stage" if stream.stage else "Table",
        "warehouse": stream.warehouse,
        "owner": entry.owner.name,
        "comment": stream.comment,
        "create_time": session.time(entry.created_at),
        "last_modified_time": session.time(entry.modified_at),
    }
    if isinstance(found, HeadraceError):
        stale = None if isinstance(found, ConnectionLost) else True
        return row | {"stale": stale, "stale_reason": found.message}
    shape, oldest = found.layout.shape, found.backlog.oldest
    if stream.table and shape.table.name.lower() != stream.table.name.lower():
        row["table_name"] = str(shape.table)
    reason = found.stale_reason or session.parts.stream_upkeep.problems.get(stream.name.key)
    return row | {
        "backlog_size": found.backlog.size,
        "backlog_age": None if oldest is None else round(max(now - oldest, 0) / SECOND, 3),
        "stale": reason is not None,
        "stale_reason": reason,
        "last_consumed_time": session.time(found.consumed_at),
        "oldest_change_time": session.time(oldest),
        "key": ", ".join(each.name for each in found.layout.key_fields) or None,
        "columns": [*(each.name for each in shape.fields), *META_COLUMNS[stream.mode]],
    }


async def _read_in_session(stream: StreamDef, session: Session) -> Status | HeadraceError:
    """Read on the session's own connection, for as long as that takes."""
    try:
        async with session.in_warehouse(stream.warehouse) as warehouse_session:
            return await status(stream, warehouse_session.connection, session.env.clock.now())
    except HeadraceError as error:
        return error


async def _show(statement: ShowStreams, session: Session) -> Result:
    entries = [
        entry
        for entry in session.visible(STREAM)
        if is_like(entry.name.name, statement.like)
        and entry.name.name.casefold().startswith(statement.starts_with.casefold())
        and (statement.schema or entry.name.schema).casefold() == entry.name.schema.casefold()
    ][: statement.limit]
    # Only the session's connection sees its open transaction, which a cancellation would abort.
    own = session.warehouse.name.casefold() if session.in_transaction else None
    others = (e.definition for e in entries if e.definition.warehouse.casefold() != own)
    found = await session.parts.stream_readings.read(others, SILENCE_SECONDS)
    for entry in entries:
        if entry.name.key not in found:
            found[entry.name.key] = await _read_in_session(entry.definition, session)
    return Result.of(COLUMNS, [stream_row(e, found[e.name.key], session) for e in entries])


async def _describe(statement: DescribeStream, session: Session) -> Result:
    entry = session.require(STREAM, statement.name)
    row = stream_row(entry, await _read_in_session(entry.definition, session), session)
    return Result.of((*COLUMNS, "columns"), [row])


HANDLERS = [
    Handler(ShowStreams, _show, anyone),
    Handler(DescribeStream, _describe, lambda s, session: in_its_warehouse(s.name, session)),
]
