"""What every form that creates or changes an object does alike."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any, ClassVar

from starlette.responses import Response
from starlette.routing import Route

from engine.model.errors import HeadraceError, StateConflict, StateUnavailable
from engine.model.names import Name
from engine.model.objects import ObjectKind
from engine.model.time import DAY
from engine.model.users import digest
from engine.store.queries.logins import (
    answer_submission,
    claim_submission,
    release_submission,
    submission_answer,
)
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit, route

_KEPT = DAY
#: How long, and how often, a repeat looks for the answer to the first.
_WAIT_SECONDS, _LOOK_SECONDS = 30, 0.1


class Editor(ABC):
    """A form for one request. A subclass's constructor refuses a user who lacks the grant."""

    template: ClassVar[str]
    #: Fields of which several values are ticked, each of which is a change of its own.
    lists: Collection[str] = ()
    #: Fields that mean something only together, so that a change to one is a change to all.
    together: ClassVar[Sequence[str]] = ()

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.is_opening = visit.request.method != "POST"

    @abstractmethod
    def current(self) -> Form | None:
        """Return the fields of the object as it is now, or None if it is to be created."""

    def blank(self) -> Form:
        return Form()

    @abstractmethod
    def drafts(self, form: Form) -> Sequence[Draft]:
        """Return the statements that take the object from `form.opened` to the form."""

    @abstractmethod
    async def context(self, form: Form) -> dict[str, Any]:
        """Return what the template needs."""

    @abstractmethod
    def saved(self, form: Form) -> tuple[str, ...]:
        """Return where to go afterwards, and what to say there."""

    async def check(self, form: Form) -> None:  # noqa: B027 (few forms have such a check)
        """Make any check that the statements themselves do not."""

    def form(self) -> Form:
        """Return the object as it is now, with what the user has changed since opening it."""
        current = self.current()
        if self.is_opening:
            return current.opening() if current else self.blank()
        if current:
            self.visit.form.rebase(current, self.lists, self.together)
        return self.visit.form

    def creation(self, kind: ObjectKind[Any], name: Name) -> Draft:
        """Begin the statement that creates an object under a name that is free."""
        if self.visit.catalog.get(kind, name):
            raise Mistake(_("This name is taken."), "name")
        return Draft(f"CREATE {kind.name.upper()}").add("{}", name, field="name")

    async def show(self, form: Form) -> Response:
        return await self.visit.form_page(self.template, form, **await self.context(form))

    async def save(self) -> Response:
        form = self.form()
        if form.mistake:
            return await self.show(form)
        try:
            drafts = self.drafts(form)
            await self.check(form)
            notices = await self.visit.save(drafts)
        except HeadraceError as error:
            form.fail(error)
            return await self.show(form)
        return self.visit.go(*self.saved(form), *notices)


def routes(path: str, kind: type[Editor]) -> list[Route]:
    """A form that is sent with `redraw` comes back as it is, and saves nothing."""
    return [route(path, partial(_answer, kind), method) for method in ("GET", "POST")]


async def _answer(kind: type[Editor], visit: Visit) -> Response:
    await visit.catalog.refresh()  # another node may have just changed the object
    editor = kind(visit)
    if editor.is_opening:
        return await editor.show(editor.form())
    if visit.form["redraw"]:
        return await if_sent_before(visit) or await editor.show(editor.form())
    return await once(visit, editor.save)


async def once(visit: Visit, carry_out: Callable[[], Awaitable[Response]]) -> Response:
    """The field `once` tells a repeat from a new request. A refused one may be sent again."""
    if not visit.form["once"]:
        return await carry_out()
    store, key = visit.env.store, _key(visit)
    if repeat := await _claim(visit, key):
        return repeat
    try:
        response = await carry_out()
    except HeadraceError as error:
        _release(visit, key, error)
        raise
    if visit.form.mistake:
        _release(visit, key, visit.form.mistake)
    else:
        location = response.headers.get("location") or response.headers.get("hx-redirect", "")
        store.submit([answer_submission(key, location)], retry_until_stored=True)
    return response


async def if_sent_before(visit: Visit) -> Response | None:
    """Return the answer to a form that has been carried out already."""
    if (location := await submission_answer(visit.env.store, _key(visit))) is None:
        return None
    said = _("This had been sent already, and was not done again.")
    return visit.go(location, said) if location else await visit.toast(said)


def _key(visit: Visit) -> str:
    """`once` is random and is not stored, so no password in the form can be guessed from this."""
    typed = {name: values for name, values in visit.form.values.items() if any(values)}
    fields = sorted(item for item in typed.items() if item[0] not in ("csrf", "redraw"))
    return digest(json.dumps([visit.session.user.name, visit.request.url.path, fields]))


async def _claim(visit: Visit, key: str) -> Response | None:
    """Return the answer to an earlier request, or None if this one is to be carried out."""
    for _look in range(round(_WAIT_SECONDS / _LOOK_SECONDS)):
        try:
            await visit.env.store.write(*claim_submission(key, visit.now, _KEPT))
        except StateConflict:
            if repeat := await if_sent_before(visit):
                return repeat
            await asyncio.sleep(_LOOK_SECONDS)
        else:
            return None
    raise HeadraceError(
        _("This was sent before, and has had no answer. See whether it was done, then reload.")
    )


def _release(visit: Visit, key: str, error: HeadraceError) -> None:
    """Let the form be sent again, unless the state went down: its commit may have been made."""
    if not isinstance(error.__cause__ or error, StateUnavailable):
        visit.env.store.submit([release_submission(key)], retry_until_stored=True)
