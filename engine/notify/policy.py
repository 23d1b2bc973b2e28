"""Which sinks does a schedule's policy tell?"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from engine.model.notifications import Audience
from engine.model.runs import Run, Status
from engine.model.schedules import NotifyOn, NotifyPolicy, own_schedule_key
from engine.runs.environment import Environment
from sinks.text import clip

_LONGEST_NOTE = 4000
_TOLD_OF: dict[NotifyOn, Sequence[Status]] = {
    NotifyOn.NEVER: (),
    NotifyOn.FAILURE: (Status.FAILED,),
    NotifyOn.COMPLETION: (Status.FAILED, Status.SUCCEEDED, Status.CANCELLED),
}


def for_result(policy: NotifyPolicy, status: Status) -> tuple[Audience, ...]:
    """Return who hears of a run that ended so. A skipped run did nothing, and tells nobody."""
    sinks: list[str | None] = list(policy.sinks) if status in _TOLD_OF[policy.on] else []
    if status is Status.FAILED:
        sinks.append(policy.error_integration)
    elif status is Status.SUCCEEDED:
        sinks.append(policy.success_integration)
    if not any(sinks):
        return ()
    subject, note = (text and clip(text, _LONGEST_NOTE) for text in (policy.subject, policy.note))
    return _merged(
        Audience(sink.casefold(), policy.users, policy.to, subject, note, policy.attach_log)
        for sink in filter(None, sinks)
    )


def for_run(env: Environment, run: Run, status: Status) -> tuple[Audience, ...]:
    """Return who would hear if this run ended so, even if its schedule was dropped meanwhile."""
    schedules = env.catalog.schedules
    if schedule := schedules.get(run.schedule):
        return for_result(schedule.notify, status)
    if status is not Status.FAILED:
        return ()
    own = schedules.get(own_schedule_key(run.flow_key))
    return for_trouble([own.notify] if own else [], env.config.service.notify)


def for_trouble(policies: Iterable[NotifyPolicy], fallback: Sequence[str]) -> tuple[Audience, ...]:
    """Return who hears of these schedules' failures or, if that is nobody, the service's sinks."""
    found = _merged(each for policy in policies for each in for_result(policy, Status.FAILED))
    return found or _merged(Audience(sink.casefold()) for sink in fallback)


def _merged(audiences: Iterable[Audience]) -> tuple[Audience, ...]:
    """Join the audiences of one sink, so that nobody is told twice."""
    by_sink: dict[str, Audience] = {}
    for audience in audiences:
        first = by_sink.get(audience.sink, audience)
        users = tuple(dict.fromkeys(first.users + audience.users))
        to = tuple(dict.fromkeys(first.to + audience.to))
        by_sink[audience.sink] = replace(first, users=users, to=to)
    return tuple(by_sink.values())
