"""CREATE, ALTER, DROP and SHOW SCHEDULE."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from engine.catalog.access import on_task
from engine.commands.handler import Handler, anyone, describe, dropping, is_like, provenance, switch
from engine.commands.runs.history import schedule_runs
from engine.commands.sessions.session import Session
from engine.commands.tasks.needs import on_its_flow, to_schedule
from engine.language.options.tasks import merge_options
from engine.language.statements.schedules import (
    AlterSchedule,
    CreateSchedule,
    DescribeSchedule,
    DropSchedule,
    ShowSchedules,
    SwitchSchedule,
)
from engine.model.objects import Entry
from engine.model.results import Result
from engine.model.schedules import SCHEDULE, ScheduleDef
from engine.model.tasks import TASK
from engine.model.users import Grant, Privilege
from engine.store.queries.run_history import last_run

_COLUMNS = (
    *("name", "title", "flow", "status", "schedule", "event", "next_run_time", "last_run_status"),
    *("catchup", "overlap_policy", "notify_on", "notify", "comment", "options", "owner"),
    *("create_time", "last_modified_time", "source"),
)


def _to_create(statement: CreateSchedule, session: Session) -> Iterator[Grant]:
    definition = statement.definition
    yield on_task(Privilege.OWNERSHIP, definition.flow)
    yield from to_schedule(definition.options)
    if session.catalog.get(SCHEDULE, definition.name):
        yield from on_its_flow(Privilege.OWNERSHIP)(definition, session)


async def _create(statement: CreateSchedule, session: Session) -> Result:
    async with session.edit() as edit:
        root = session.catalog.require_root(statement.definition.flow, session.access.sees)
        message = edit.create(
            SCHEDULE, replace(statement.definition, flow=root.name), statement.mode
        )
    if not root.active:
        edit.notices.append(f"It starts nothing until: ALTER TASK {root.name} RESUME")
    return Result(message=message, notices=edit.notices)


async def _alter(statement: AlterSchedule, session: Session) -> Result:
    async with session.edit() as edit:
        old = session.target(SCHEDULE, statement).definition
        kept = {name: value for name, value in old.options.items() if name not in statement.unset}
        edit.redefine(SCHEDULE, replace(old, options=merge_options(kept, statement.options)))
    return Result(message=f'Schedule "{old.name}" altered.', notices=edit.notices)


async def _show(statement: ShowSchedules, session: Session) -> Result:
    entries = [e for e in session.visible(SCHEDULE) if is_like(e.name.name, statement.like)]
    if statement.flow:
        root = session.catalog.root_of(session.require(TASK, statement.flow).name.key)
        entries = [entry for entry in entries if entry.definition.flow.key == root.name.key]
    return await _listed(entries, session)


async def _listed(entries: Sequence[Entry[ScheduleDef]], session: Session) -> Result:
    records = []
    for entry, schedule in [(e, session.catalog.named_schedule(e.name)) for e in entries]:
        last = await last_run(session.env.store, schedule_runs(schedule, session))
        records.append(
            {
                "name": str(entry.name),
                "title": schedule.title,
                "flow": str(schedule.flow),
                "status": entry.status,
                "schedule": schedule.settings.schedule,
                "event": schedule.settings.event,
                "next_run_time": session.time(session.parts.clock.next_tick(schedule)),
                "last_run_status": last and last.status.value,
                "catchup": schedule.catchup.value,
                "overlap_policy": schedule.overlap.value,
                "notify_on": schedule.notify.on.value,
                "notify": list(schedule.notify.sinks),
                "comment": schedule.settings.comment,
                "options": dict(schedule.options),
                **provenance(entry, session),
            }
        )
    return Result.of(_COLUMNS, records)


HANDLERS = [
    Handler(CreateSchedule, _create, _to_create, audited=True),
    Handler(AlterSchedule, _alter, on_its_flow(Privilege.OWNERSHIP), audited=True),
    Handler(
        SwitchSchedule, partial(switch, SCHEDULE), on_its_flow(Privilege.OPERATE), audited=True
    ),
    Handler(DropSchedule, dropping(SCHEDULE), on_its_flow(Privilege.OWNERSHIP), audited=True),
    Handler(ShowSchedules, _show, anyone),
    Handler(DescribeSchedule, partial(describe, SCHEDULE, _listed), on_its_flow(Privilege.MONITOR)),
]
