"""SHOW EVENTS, DESC EVENT and SHOW EVENT HISTORY."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from engine.catalog.access import usage
from engine.commands.handler import Handler, anyone, is_like
from engine.commands.objects import provenance
from engine.commands.sessions.session import Session
from engine.language.options.events import KEYS_OF
from engine.language.statements.events import DescribeEvent, ShowEventHistory, ShowEvents
from engine.model.events import EVENT, EventDef
from engine.model.objects import Entry
from engine.model.results import MAX_ROWS, Result
from engine.model.time import format_duration
from engine.model.users import Grant, Privilege
from engine.scheduling.events.listener import Listener
from engine.store.base import Row
from engine.store.queries import events

DEFAULT_ENTRIES = 100

_COLUMNS = (
    *("name", "kind", "target", "status", "health", "error", "schedules", "last_change_time"),
    *("last_look_time", "pending_files", "notice", "every", "windows", "options", "comment"),
    *("watched_by", "owner", "create_time", "last_modified_time", "source"),
)
_HISTORY = ("event", "time", "type", "summary", "message", "runs", "details")


def _its_usage(statement: DescribeEvent | ShowEventHistory, session: Session) -> Iterable[Grant]:
    return [usage(EVENT.name, statement.name)] if statement.name else []


async def _show(statement: ShowEvents, session: Session) -> Result:
    entries = [e for e in session.visible(EVENT) if is_like(e.name.name, statement.like)]
    return await _listed(entries, session)


async def _describe(statement: DescribeEvent, session: Session) -> Result:
    return await _listed([session.require(EVENT, statement.name)], session)


async def _listed(entries: Sequence[Entry[EventDef]], session: Session) -> Result:
    listeners = [session.parts.events.listeners[entry.name.key] for entry in entries]
    return Result.of(_COLUMNS, [await _record(listener, session) for listener in listeners])


async def _record(listener: Listener, session: Session) -> dict[str, Any]:
    entry, event, part = listener.entry, listener.entry.definition, session.parts.events
    health, report = await listener.status()
    changed = await events.last_change(session.env.store, entry.name.key, entry.created_at)
    return {
        "name": str(entry.name),
        "kind": event.kind.value,
        "target": event.target,
        "status": entry.status,
        "health": health.value,
        "error": report.error,
        "schedules": [
            str(schedule.name)
            for schedule in part.schedules_of(entry.name.key)
            if session.access.may_on_task(Privilege.MONITOR, schedule.flow.key)
        ],
        "last_change_time": session.time(changed),
        "last_look_time": session.time(listener.looked_at if listener.on_duty else None),
        "watched_by": listener.node,
        "pending_files": None if event.table else report.pending,
        "notice": " ".join(filter(None, [report.notice, await part.unclaimed(listener)])) or None,
        "every": format_duration(event.period),
        "windows": list(map(str, event.windows)),
        "options": {
            key: _shown(value)
            for key in KEYS_OF[event.kind]
            if key not in _COLUMNS and (value := getattr(event, key)) is not None
        },
        "comment": event.comment,
        **provenance(entry, session),
    }


def _shown(value: object) -> object:
    """Spell an option's value as a statement would give it."""
    match value:
        case bool():
            return value
        case int():
            return format_duration(value)
        case tuple():
            return list(value)
    return str(value)


async def _history(statement: ShowEventHistory, session: Session) -> Result:
    keys = None
    if statement.name:
        keys = [session.require(EVENT, statement.name).name.key]
    elif not session.access.is_admin:
        keys = [entry.name.key for entry in session.visible(EVENT)]
    limit = min(statement.page.limit or DEFAULT_ENTRIES, MAX_ROWS)
    entries, runs = await events.read_log(session.env.store, keys, limit, statement.page.offset)
    records = []
    for entry in entries:
        meant = runs[entry["id"]]
        seen = [r for r in meant if session.access.may_on_task(Privilege.MONITOR, r["flow_key"])]
        unbound = entry["type"] == "CHANGED" and not meant
        message = "no run: no schedule binds this event" if unbound else _outcomes(seen, session)
        records.append(
            {
                **entry,
                "time": session.time(entry["time"]),
                "message": message,
                "runs": [row["run_id"] for row in seen if row["run_id"]],
                "details": json.loads(entry["details"]),
            }
        )
    cut = statement.page.limit is None and len(entries) == limit
    more = f"These are the newest {limit}. Add LIMIT n for more." if cut else None
    return Result.of(_HISTORY, records, more)


def _outcomes(rows: Sequence[Row], session: Session) -> str | None:
    def outcome(row: Row) -> str:
        if row["run_id"]:
            return row["status"] or "its run has left the history"
        schedule = session.catalog.schedules.get(row["schedule"])
        if schedule and schedule.event and not schedule.active:
            return "no run while it is suspended"
        return "no run: it was unbound first, and left this to its successor"

    return "; ".join(f"{row['title']}: {outcome(row)}" for row in rows) or None


HANDLERS = [
    Handler(ShowEvents, _show, anyone),
    Handler(DescribeEvent, _describe, _its_usage),
    Handler(ShowEventHistory, _history, _its_usage),
]
