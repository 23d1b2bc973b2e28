"""Turn the schedule wizard's fields into statements, and a schedule into fields."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from engine.catalog.access import on_task, usage
from engine.language.syntax.cursor import MAX_NAME_LENGTH
from engine.model.errors import NotFound
from engine.model.names import Name
from engine.model.notifications import Audience
from engine.model.objects import Entry
from engine.model.schedules import SCHEDULE, NotifyOn, Schedule
from engine.model.tasks import TASK
from engine.model.users import USER, Privilege
from engine.notify.recipients import people
from engine.web.console.editing.timing import fields_of, schedule_of
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations, switch
from engine.web.console.visit import Visit
from sinks.message import Person
from sinks.registry import create_sink
from triggers.cron import zone_name

_INTEGRATIONS = ("error_integration", "success_integration")
_AS_TYPED = ("event", "notify_subject", "notify_note", "deadline", "overlap_policy", *_INTEGRATIONS)
#: The page hides these while nothing is to be sent.
_ADDRESSING = ("notify_users", "notify_to", "notify_subject", "notify_note", "attach_log")
_NEW = {
    "enabled": True,
    "period": "daily",
    "time": "08:00",
    "weekdays": ["1"],
    "day": 1,
    "month": 1,
    "every": "15 minutes",
    "notify_on": NotifyOn.NEVER,
    "catchup": "LATEST",
}


@dataclass(frozen=True, slots=True)
class Edited:
    """A schedule, and the object that holds its options: itself, or its root task."""

    schedule: Schedule
    entry: Entry[Any]
    kind: str


def edited(visit: Visit, key: str) -> Edited | None:
    if not key:
        return None
    schedule = visit.catalog.schedules.get(key)
    if schedule is None or not visit.may("MONITOR", schedule.flow.key):
        raise NotFound(_("“{name}” does not exist, or you may not see it.", name=key[:200]))
    visit.access.require(on_task(Privilege.OWNERSHIP, schedule.flow))
    if schedule.is_own:
        return Edited(schedule, visit.editable(TASK, str(schedule.name)), "TASK")
    return Edited(schedule, visit.editable(SCHEDULE, str(schedule.name)), "SCHEDULE")


def filled(visit: Visit, old: Edited | None) -> Form:
    if old is None:
        zone = zone_name(visit.env.config.service.timezone)
        return Form.of(
            _NEW | {"zone": zone, "default_timing": True, "flows": visit.query.all("flow")}
        )
    schedule, policy = old.schedule, old.schedule.notify
    fields = {
        "key": schedule.key,
        "title": schedule.title,
        "enabled": old.entry.active,
        "catchup": schedule.catchup,
        "notify_on": policy.on,
        "notify": policy.sinks,
        "notify_users": policy.users,
        "notify_to": ", ".join(policy.to),
        "attach_log": policy.attach_log,
    }
    typed = {name: schedule.options.get(name) for name in _AS_TYPED}
    return Form.of(_NEW | typed | fields | fields_of(schedule))


def to_create(visit: Visit, form: Form) -> list[Draft]:
    if not form.all("flows"):
        raise Mistake(_("Choose at least one flow."), "flows")
    options, taken, drafts = _options(visit, form), set(visit.catalog.of(SCHEDULE)), []
    _check_audience(visit, form, Form())
    for flow in form.all("flows"):
        root = visit.name(TASK, flow)
        title = f"{form.raw('prefix')}{form['title'] or root}{form.raw('suffix')}".strip()
        name = next(name for name in _names(title) if name.key not in taken)
        taken.add(name.key)
        draft = Draft("CREATE SCHEDULE {}", name).add("  FOR {}", root, field="flows")
        drafts.append(draft.add_options({"title": title != str(name) and title} | options))
        if not form["enabled"]:
            drafts.append(switch("SCHEDULE", name, False))
    return drafts


def to_alter(visit: Visit, form: Form, opened: Form, old: Edited) -> list[Draft]:
    """Only what the user changed is touched, so that a timing keeps its spelling and its ticks."""
    before, now = (_options(visit, each) | {"title": each["title"]} for each in (opened, form))
    _check_audience(visit, form, opened)
    if any(before[name] != now[name] for name in ("notify", "notify_on")):
        before["notify_on"] = old.schedule.settings.notify_on  # unset, it follows the sinks
    drafts = alterations(old.kind, old.entry.name, before, now)
    is_active, compatibility = old.entry.active, visit.env.config.service.compatibility
    # Where altering a task suspends it, it is suspended first and resumed if the box is ticked.
    if drafts and is_active and old.kind == "TASK" and compatibility.altering_suspends:
        drafts, is_active = [switch("TASK", old.entry.name, False), *drafts], False
    if bool(form["enabled"]) != is_active:
        drafts.append(switch(old.kind, old.entry.name, not is_active))
    return drafts


def as_shown(form: Form) -> Form:
    """Return the form without what was typed into fields that a later choice has hidden."""
    if form["notify_on"] != NotifyOn.NEVER:
        return form
    opened = form.opened or Form()
    hidden = ["notify", *([] if any(opened[name] for name in _INTEGRATIONS) else _ADDRESSING)]
    shown = Form.of(form.values | {name: opened.all(name) for name in hidden})
    shown.opened = form.opened
    return shown


def _options(visit: Visit, form: Form) -> dict[str, Any]:
    timing = schedule_of(form, visit.env.config.service.timezone)
    on, sinks = form.choice("notify_on", NotifyOn.__members__), form.all("notify")
    typed = {name: form[name] for name in _AS_TYPED}
    return {
        "schedule": timing,
        "event": typed.pop("event"),
        "catchup": form["catchup"] != "LATEST" and form["catchup"],
        "notify_on": (bool(sinks) or on != NotifyOn.NEVER) and on,
        "notify": sinks,
        "notify_users": form.all("notify_users"),
        "notify_to": form.split("notify_to"),
        "attach_log": bool(form["attach_log"]),
    } | typed


def _check_audience(visit: Visit, form: Form, opened: Form) -> None:
    """Refuse a change after which an alert would go nowhere, or miss somebody who is named."""
    chosen = ("notify_on", "notify", *_INTEGRATIONS)
    changed = any(form.all(name) != opened.all(name) for name in chosen)
    notifies = form["notify_on"] != NotifyOn.NEVER
    if changed and notifies and not form.all("notify"):
        raise Mistake(_("Choose where to send it."), "notify")
    names = [name for field in chosen[1 if notifies else 2 :] for name in form.all(field)]
    usable = (name for name in names if visit.access.may(usage("sink", name)))
    declared = (visit.env.config.sinks.get(name.casefold()) for name in usable)
    sinks = {each.name: create_sink(each.settings) for each in declared if each}
    before, now = _recipients(visit, opened), _recipients(visit, form)
    for person in now if sinks else ():
        if (changed or person not in before) and not any(s.reaches(person) for s in sinks.values()):
            message = _("None of the chosen sinks can reach “{name}”.", name=person.name[:80])
            is_address = person.name in form.split("notify_to")
            raise Mistake(message, "notify_to" if is_address else "notify_users")
    for name, sink in sinks.items() if changed or now != before else ():
        if sink.contact and not (sink.recipients or any(map(sink.reaches, now))):
            message = _("“{name}” has nobody to send to. Choose a recipient.", name=name)
            raise Mistake(message, "notify_users")


def _recipients(visit: Visit, form: Form) -> list[Person]:
    audience = Audience("", tuple(form.all("notify_users")), tuple(form.split("notify_to")))
    return people(audience, visit.catalog.of(USER))


def _names(title: str) -> Iterator[Name]:
    """A title may repeat, and a name may not."""
    stem = title[: MAX_NAME_LENGTH - 8]
    return (Name(stem if number == 1 else f"{stem} {number}") for number in count(1))
