"""SHOW TASKS and DESC TASK."""

from collections.abc import Sequence
from typing import Any

from engine.commands.handler import Handler, anyone, matching, provenance
from engine.commands.sessions.session import Session
from engine.commands.tasks.needs import on_its_task
from engine.language.options.tasks import TASK_OPTIONS
from engine.language.statements.tasks import DescribeTask, ShowTasks
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.tasks import TASK, TaskDef
from engine.model.time import MILLISECOND
from engine.model.users import Privilege
from engine.store.queries.run_history import last_statuses

_TERSE = ("name", "status", "schedule", "predecessors", "create_time", "schema_name")
_COLUMNS = (
    *("name", "status", "schedule", "event", "predecessors", "next_run_time", "last_run_status"),
    *("warehouse", "condition", "definition", "comment", "owner", "create_time"),
    *("last_modified_time", "flow", "finalizes", "breakpoint", "options", "source", "state"),
    *("schema_name", "last_suspended_reason"),
)
_EXTENDED = (
    *_COLUMNS,
    *("project", "children", "retries", "retry_delay", "user_task_timeout_ms", "autocommit"),
    *("overlap_policy", "catchup", "config", "size"),
)
_OWN_COLUMN = frozenset({"schedule", "event", "warehouse", "comment"})


def next_run(session: Session, key: str) -> int | None:
    clock = session.parts.clock
    schedules = session.catalog.schedules_of(key)
    ticks = (clock.due.get(each.key) or clock.next_tick(each) for each in schedules)
    return min(filter(None, ticks), default=None)


def _record(entry: Entry[TaskDef], session: Session, last_status: str | None) -> dict[str, Any]:
    task, options = entry.definition, entry.definition.options
    return {
        "name": str(task.name),
        "status": entry.status,
        "schedule": task.settings.schedule,
        "event": task.settings.event,
        "predecessors": [_as_created(session, parent.key) for parent in task.after],
        "next_run_time": session.time(next_run(session, task.name.key) if task.is_root else None),
        "last_run_status": last_status,
        "warehouse": task.warehouse,
        "condition": task.condition,
        "definition": task.body,
        "comment": task.settings.comment,
        **provenance(entry, session),
        "flow": str(session.catalog.root_of(task.name.key).name),
        "finalizes": _as_created(session, task.finalize.key) if task.finalize else None,
        "breakpoint": bool(entry.marks.get("breakpoint")),
        "options": {k: v for k, v in options.items() if k in TASK_OPTIONS and k not in _OWN_COLUMN},
        "state": "started" if entry.active else "suspended",
        "schema_name": task.name.schema,
        "last_suspended_reason": entry.marks.get("suspended_reason"),
    }


async def _show(statement: ShowTasks, session: Session) -> Result:
    statuses = await last_statuses(session.env.store)
    entries: Sequence[Entry[TaskDef]] = [
        entry
        for entry in matching(TASK, statement.names, session)
        if (entry.definition.is_root or not statement.roots_only)
        and (statement.after is None or entry.name.key > statement.after.casefold())
    ][statement.page.offset :][: statement.page.limit]
    records = [_record(entry, session, statuses.get(entry.name.key)) for entry in entries]
    return Result.of(_TERSE if statement.terse else _COLUMNS, records)


async def _describe(statement: DescribeTask, session: Session) -> Result:
    key = statement.name.key
    statuses = await last_statuses(session.env.store, key)
    entry = session.require(TASK, statement.name)
    task = entry.definition
    own = next(iter(session.catalog.schedules_of(key)), None)
    record = _record(entry, session, statuses.get(key)) | {
        "project": session.env.config.service.project,
        "children": [
            _as_created(session, child)
            for child in session.catalog.forest.below(key)
            if session.may_monitor(child)
        ],
        "retries": task.retries,
        "retry_delay": task.settings.retry_delay,
        "user_task_timeout_ms": task.timeout // MILLISECOND,
        "autocommit": task.autocommit,
        "overlap_policy": own.overlap.value if own else None,
        "catchup": own.catchup.value if own else None,
        "config": task.options.get("config"),
        "size": session.runner.sizes.of(task),
    }
    return Result.of(_EXTENDED if statement.extended else _COLUMNS, [record])


def _as_created(session: Session, key: str) -> str:
    return str(session.catalog.of(TASK)[key].name)


HANDLERS = [
    Handler(ShowTasks, _show, anyone),
    Handler(DescribeTask, _describe, on_its_task(Privilege.MONITOR)),
]
