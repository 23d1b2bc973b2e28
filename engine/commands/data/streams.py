"""Statements about streams.

A change is made in the warehouse first and in the catalog second. After a crash between the two,
running the statement again finishes the job.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from engine.catalog.access import usage
from engine.commands.handler import Handler, anyone, matching, provenance, to_change
from engine.commands.sessions.session import Session
from engine.gates.evaluate import value_of
from engine.gates.values import adopt, to_moment, to_number, to_whole
from engine.language.statements.streams import (
    AlterStream,
    CreateStream,
    DescribeStream,
    DropStream,
    ShowStreams,
    StartClause,
)
from engine.language.syntax.statement import OnExisting
from engine.model.errors import ConnectionLost, HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.stages import STAGE
from engine.model.streams import STREAM, StreamDef, StreamMode
from engine.model.tasks import TASK
from engine.model.time import SECOND, to_instant
from engine.model.users import Grant
from engine.scheduling.streams.consumers import Mirror, mirrors
from engine.scheduling.streams.upkeep import gated_on, is_housed, list_stage
from engine.steps.warehouse_session import WarehouseSession
from engine.streams import lifecycle, registry
from engine.streams.starting import Start
from engine.streams.status import Status, status
from engine.streams.view import META_COLUMNS

#: How long SHOW STREAMS waits for a warehouse to answer about another of its streams.
SILENCE_SECONDS = 10

_COLUMNS = (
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
_OF_MIRRORS = ("lag", "mirrored_by", "mirrored_to")


def _warehouse_for(statement: CreateStream, session: Session) -> str:
    original = statement.clone and session.catalog.get(STREAM, statement.clone)
    if original:
        return original.definition.warehouse
    return session.env.warehouse(statement.warehouse or session.warehouse_name).name


def _to_create(statement: CreateStream, session: Session) -> Iterable[Grant]:
    if statement.clone:
        yield from _in_its_warehouse(statement.clone, session)
    else:  # checked before it is looked up, since the error for an unknown one suggests others
        yield usage("warehouse", statement.warehouse or session.warehouse.name)
    if statement.stage:
        yield usage(STAGE.name, statement.stage)
    yield from to_change(STREAM, statement.name, session, statement.on_existing)


def _to_change(statement: AlterStream | DropStream, session: Session) -> Iterable[Grant]:
    yield from _in_its_warehouse(statement.name, session)
    yield from to_change(STREAM, statement.name, session)


def _in_its_warehouse(name: Name, session: Session) -> Iterable[Grant]:
    """Require USAGE on the stream's warehouse, unnamed, or on any if there is no such stream."""
    entry, access = session.catalog.get(STREAM, name), session.access
    homes = [entry.definition.warehouse] if entry else session.env.config.warehouses
    if not (access.is_admin or any(access.may(usage("warehouse", each)) for each in homes)):
        raise access.refusal(f'USAGE on the warehouse of stream "{name}".', name.name)
    return ()


@asynccontextmanager
async def _outside_transaction(session: Session, warehouse: str) -> AsyncIterator[WarehouseSession]:
    async with session.in_warehouse(warehouse) as warehouse_session:
        if warehouse_session.connection.in_transaction:
            raise HeadraceError(
                "a ROLLBACK could not undo a change to a stream's definition, so it cannot be "
                "made inside a transaction. COMMIT first."
            )
        yield warehouse_session


async def _create(statement: CreateStream, session: Session) -> Result:
    name, on_existing = statement.name, statement.on_existing
    warehouse = _warehouse_for(statement, session)
    entry = session.catalog.get(STREAM, name)
    if entry and on_existing in (OnExisting.FAIL, OnExisting.KEEP):
        async with session.edit() as edit:
            return Result(message=edit.create(STREAM, entry.definition, on_existing))
    old = entry.definition if entry else None
    async with _outside_transaction(session, warehouse) as warehouse_session:
        moves = old and old.warehouse.casefold() != warehouse.casefold()
        if old and moves and is_housed(session.env, old):
            raise HeadraceError(
                f'stream "{name}" is in another warehouse. Drop it first, or choose another name.',
                near=[name.name],
            )
        stream, clause = await _definition(statement, warehouse_session, session)
        # Leaving out where a stream started changes nothing about a stream that has started.
        keep = old is None or (
            stream.stage == old.stage
            and stream.start in (None, old.start)
            and stream.show_initial_rows <= old.show_initial_rows
        )
        if old and on_existing is OnExisting.ALTER:
            if not keep:
                raise HeadraceError(
                    "CREATE OR ALTER cannot give a stream another source or starting point, "
                    "which would discard its changes. Write CREATE OR REPLACE."
                )
            clause = _from_itself(name)
        stream, notices = await _install(stream, clause, warehouse_session, session, keep=keep)
    async with session.edit() as edit:
        return Result(message=edit.create(STREAM, stream, on_existing), notices=notices)


async def _definition(
    statement: CreateStream, warehouse_session: WarehouseSession, session: Session
) -> tuple[StreamDef, StartClause | None]:
    clause = statement.start
    stream = StreamDef(
        statement.name,
        warehouse_session.warehouse,
        statement.table,
        statement.stage,
        **statement.settings,
    )
    if statement.clone:
        original = session.require(STREAM, statement.clone).definition
        stream = replace(
            await _with_current_names(original, warehouse_session), name=statement.name
        )
        clause = StartClause(f"CLONE {statement.clone.key}", "STREAM", statement.clone)
    if stream.stage and clause:
        raise HeadraceError(
            "a stream on a stage starts now. For the files that are already there, "
            "write SHOW_INITIAL_ROWS = TRUE."
        )
    return replace(stream, view=statement.view, start=clause.text if clause else None), clause


async def _with_current_names(stream: StreamDef, warehouse_session: WarehouseSession) -> StreamDef:
    """Its table, or a column of its KEY, may have been renamed since it was defined."""
    entry = await registry.get(
        registry.capture_of(warehouse_session.connection, stream.name), stream.name
    )
    layout = entry.layout
    key = tuple(each.name for each in layout.key_fields if each.name in layout.key)
    return replace(stream, key=key, table=None if stream.stage else layout.shape.table)


def _from_itself(name: Name) -> StartClause:
    return StartClause("", "STREAM", name)


async def _install(
    stream: StreamDef,
    clause: StartClause | None,
    warehouse_session: WarehouseSession,
    session: Session,
    *,
    keep: bool,
) -> tuple[StreamDef, list[str]]:
    start = await _start(clause, warehouse_session, session) if clause else None
    files = await list_stage(session.env, stream.stage) if stream.stage else ()
    connection, service = warehouse_session.connection, session.env.store.id
    is_new = session.catalog.get(STREAM, stream.name) is None
    await registry.claim(stream, connection, service, is_new=is_new)
    done = await lifecycle.install(
        stream, connection, start, keep=keep, files=files, service=service
    )
    notices = [*_discarded(done.discarded), *done.warnings]
    if done.kept:
        notices.append("The changes that wait in it are kept.")
    elif not done.has_key and stream.mode is StreamMode.STANDARD:
        notices.append(
            "The table has no primary key, so METADATA$ISUPDATE cannot always be known. "
            "KEY = (column, ..) names the columns that identify a row."
        )
    return replace(stream, view=done.view), notices


async def _start(
    clause: StartClause, warehouse_session: WarehouseSession, session: Session
) -> Start:
    if isinstance(clause.value, Name):
        return Start(stream=session.require(STREAM, clause.value).name)
    context = warehouse_session.gate_context(session.access)
    value = await value_of(clause.value, context)
    if value is None:
        raise HeadraceError("the starting point is NULL.", near=[clause.kind])
    if clause.kind == "VERSION":
        if (version := to_whole(value) - clause.before) < 1:
            raise HeadraceError("a table's versions count from 1.", near=["VERSION"])
        return Start(version=version)
    if clause.kind == "OFFSET":
        instant = context.now + int(max(-1e10, min(to_number(value), 1e10)) * SECOND)
    else:
        moment = to_moment(adopt(to_moment(value), context.zone))
        instant = to_instant(moment.replace(tzinfo=context.zone))
    if instant > context.now:
        raise HeadraceError("the starting point is in the future.", near=[clause.kind])
    # GETDATE() means now, though it drops the fraction of a second.
    return Start(instant=instant - clause.before, or_now=context.now - instant < SECOND)


def _discarded(count: int) -> list[str]:
    return [f"{count:,} change(s) that were never consumed are discarded."] if count else []


async def _alter(statement: AlterStream, session: Session) -> Result:
    name = statement.name
    old = session.target(STREAM, statement).definition
    defaults = {key: getattr(StreamDef(name, ""), key) for key in statement.unset}
    stream = replace(old, **statement.settings, **defaults)
    notices: list[str] = []
    rekeyed = "key" in (*statement.settings, *statement.unset)
    if statement.restart or statement.resume or rekeyed or stream.mode is not old.mode:
        async with _outside_transaction(session, old.warehouse) as warehouse_session:
            if statement.resume:
                await registry.claim(
                    stream, warehouse_session.connection, session.env.store.id, is_new=False
                )
                await lifecycle.accept_gap(stream, warehouse_session.connection)
            elif statement.restart:
                table, clause = statement.restart
                stream = replace(stream, table=table, stage=None, show_initial_rows=False)
                stream, notices = await _install(
                    stream, clause, warehouse_session, session, keep=False
                )
            else:
                current = await _with_current_names(stream, warehouse_session)
                current = replace(current, key=stream.key) if rekeyed else current
                _, notices = await _install(
                    current, _from_itself(name), warehouse_session, session, keep=True
                )
    async with session.edit() as edit:
        edit.redefine(STREAM, stream)
    return Result(message=f'Stream "{old.name}" altered.', notices=notices)


async def _drop(statement: DropStream, session: Session) -> Result:
    name = statement.name
    stream = session.target(STREAM, statement).definition
    notices = []
    if is_housed(session.env, stream):
        async with _outside_transaction(session, stream.warehouse) as warehouse_session:
            connection = warehouse_session.connection
            entry = await registry.find(registry.capture_of(connection, name))
            if entry and registry.is_foreign(entry.layout, session.env.store.id):
                notices.append(
                    "The stream of that name in the database is another service's, and stays."
                )
            else:
                notices += _discarded(await lifecycle.uninstall(stream, connection))
    else:
        notices.append(
            f'Warehouse "{stream.warehouse}" is no longer in the config, so the stream\'s '
            "triggers there are left as they are."
        )
    async with session.edit() as edit:
        edit.drop(STREAM, name)
    for key in gated_on(session.env, name):
        if session.access.sees(TASK.name, task := session.catalog.of(TASK)[key]):
            notices.append(f'Task "{task.name}" still names it in WHEN.')
    return Result(message=f'Stream "{stream.name}" dropped.', notices=notices)


def visible_mirrors(session: Session) -> Mapping[str, Sequence[Mirror]]:
    return mirrors(session.env, (entry.definition for entry in session.visible(TASK)))


def stream_row(
    entry: Entry[StreamDef],
    found: Status | HeadraceError,
    mirrored: Mapping[str, Sequence[Mirror]],
    session: Session,
) -> dict[str, Any]:
    stream, now = entry.definition, session.env.clock.now()
    own = mirrored.get(stream.name.key, ())
    row: dict[str, Any] = dict.fromkeys((*_COLUMNS, "columns", "lag")) | {
        "name": str(stream.name),
        "table_name": str(stream.stage or stream.table),
        "mode": stream.mode.name,
        "stale_after": stream.stale_after // SECOND,
        "stale_after_rows": stream.stale_after_rows,
        "source_type": "Stage" if stream.stage else "Table",
        "warehouse": stream.warehouse,
        "comment": stream.comment,
        "mirrored_by": [str(each.task) for each in own],
        "mirrored_to": [each.target for each in own],
        **provenance(entry, session),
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
        "lag": found.lag / SECOND,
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
    entries = matching(STREAM, statement.names, session)[: statement.limit]
    # Only the session's connection sees its open transaction, which a cancellation would abort.
    own = session.warehouse.name.casefold() if session.in_transaction else None
    others = (e.definition for e in entries if e.definition.warehouse.casefold() != own)
    found = await session.parts.stream_readings.read(others, SILENCE_SECONDS)
    for entry in entries:
        if entry.name.key not in found:
            found[entry.name.key] = await _read_in_session(entry.definition, session)
    mirrored = visible_mirrors(session)
    rows = [stream_row(entry, found[entry.name.key], mirrored, session) for entry in entries]
    return Result.of((*_COLUMNS, *_OF_MIRRORS), rows)


async def _describe(statement: DescribeStream, session: Session) -> Result:
    entry = session.require(STREAM, statement.name)
    found = await _read_in_session(entry.definition, session)
    row = stream_row(entry, found, visible_mirrors(session), session)
    return Result.of((*_COLUMNS, "columns", *_OF_MIRRORS), [row])


HANDLERS = [
    Handler(CreateStream, _create, _to_create, audited=True),
    Handler(AlterStream, _alter, _to_change, audited=True),
    Handler(DropStream, _drop, _to_change, audited=True),
    Handler(ShowStreams, _show, anyone),
    Handler(DescribeStream, _describe, lambda s, session: _in_its_warehouse(s.name, session)),
]
