"""Turn the options of a root task, or of CREATE SCHEDULE, into a schedule ready for use."""

from collections.abc import Mapping
from typing import Any

from engine.config.settings import ServiceSettings
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.timing import parse_timing
from engine.model.objects import Entry
from engine.model.schedules import (
    NotifyOn,
    NotifyPolicy,
    Overlap,
    Schedule,
    ScheduleDef,
    named_schedule_key,
    own_schedule_key,
)
from engine.model.tasks import TaskDef
from engine.model.time import parse_duration
from triggers.catchup import Catchup


def resolve(
    root: Entry[TaskDef], named: Entry[ScheduleDef] | None, service: ServiceSettings
) -> Schedule:
    entry = named or root
    options = entry.definition.options
    since = max(each.marks.get("since", each.created_at) for each in (root, entry))
    timing = None
    if "schedule" in options:
        anchor = since if service.compatibility.ticks_from_resume else 0
        timing = parse_timing(options["schedule"], service.timezone, anchor)
    overlap = options.get("overlap_policy") or root.definition.options.get("overlap_policy")
    return Schedule(
        key=named_schedule_key(named.name.key) if named else own_schedule_key(root.name.key),
        name=entry.name,
        flow=root.name,
        title=options.get("title") or str(entry.name),
        active=root.active and entry.active,
        since=since,
        timing=timing,
        event=parse_name(options["event"]) if "event" in options else None,
        catchup=Catchup(options.get("catchup", Catchup.LATEST)),
        overlap=Overlap(overlap or Overlap.NONE),
        notify=_policy(options),
        options=options,
    )


def sinks_named(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each option that names a sink, with the name."""
    single = [(k, options[k]) for k in ("error_integration", "success_integration") if k in options]
    return [*(("notify", name) for name in options.get("notify", ())), *single]


def _policy(options: Mapping[str, Any]) -> NotifyPolicy:
    sinks = tuple(options.get("notify", ()))
    return NotifyPolicy(
        on=NotifyOn(options.get("notify_on") or (NotifyOn.FAILURE if sinks else NotifyOn.NEVER)),
        sinks=sinks,
        users=tuple(options.get("notify_users", ())),
        to=tuple(options.get("notify_to", ())),
        subject=options.get("notify_subject"),
        note=options.get("notify_note"),
        attach_log=options.get("attach_log", False),
        deadline=parse_duration(options["deadline"]) if "deadline" in options else None,
        error_integration=options.get("error_integration"),
        success_integration=options.get("success_integration"),
    )
