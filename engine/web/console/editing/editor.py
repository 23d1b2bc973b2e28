"""What every form that creates or changes an object does alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, ClassVar

from starlette.responses import Response
from starlette.routing import Route

from engine.model.errors import HeadraceError
from engine.web.console.editing.submissions import if_sent_before, once
from engine.web.console.forms import Form
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit, route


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
