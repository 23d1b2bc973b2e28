"""What an action is made of, and the pieces that several share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from engine.model.events import EVENT
from engine.model.names import Name
from engine.model.objects import ObjectKind
from engine.model.results import Result
from engine.model.schedules import SCHEDULE
from engine.model.tasks import TASK
from engine.web.console.language import _
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit

_KINDS: dict[str, ObjectKind[Any]] = {"task": TASK, "schedule": SCHEDULE, "event": EVENT}

Done = Callable[[Visit, Result], Sequence[str]]


@dataclass(frozen=True, slots=True)
class Action:
    """What a button does: the statement that it drafts, and its dialog and messages."""

    draft: Callable[[Visit], Draft]
    #: What to say afterwards. With None, it starts a run and opens that instead.
    done: Done | None = None
    #: The file in templates/dialogs with the dialog that must be confirmed first.
    dialog: str | None = None
    #: Finds out what that dialog shows, beyond what the button sent.
    facts: Callable[[Visit], Awaitable[Mapping[str, Any]]] | None = None
    #: Where to go when the page that it was asked from is gone.
    then: str | None = None
    #: A further check, before the statement runs.
    check: Callable[[Visit], Awaitable[None]] | None = None


def saying(text: str) -> Done:
    return lambda visit, result: [_(text, name=title(visit))]


def title(visit: Visit) -> str:
    """What pages call the object that a button is for. A dialog passes it on."""
    form = visit.form
    if form["kind"] == "schedule" and (entry := visit.seen(SCHEDULE, form.raw("name"))):
        return visit.catalog.named_schedule(entry.name).title
    return form["title"] or form["name"]


def target(visit: Visit) -> tuple[str, Name]:
    """Return the kind and the name of what a button is for. It is a task unless it says."""
    kind = _KINDS[visit.form.choice("kind", _KINDS)] if visit.form["kind"] else TASK
    return kind.name.upper(), visit.name(kind, visit.form.raw("name"))


def named(words: str) -> Callable[[Visit], Draft]:
    return lambda visit: Draft(words, Name(visit.form.required("name")), field="name")
