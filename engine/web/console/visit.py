"""One request to the console."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

import anyio
import anyio.to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from engine.commands import plans
from engine.commands.script import run_script
from engine.commands.sessions.session import Session
from engine.language.compatibility import PERIODIC_TASK_FLAG
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.timing import parse_zone
from engine.model.errors import Forbidden, HeadraceError, NotFound
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind, Principal
from engine.model.results import Result
from engine.model.schedules import Schedule
from engine.model.time import SECOND
from engine.model.users import USER, Grant, Privilege, digest
from engine.store.queries import run_history
from engine.web.console import formats, language
from engine.web.console.assets import templates
from engine.web.console.auth.logins import Logins
from engine.web.console.forms import Form
from engine.web.console.language import _
from engine.web.console.statements import Draft, blamed
from engine.web.encoding import status_of

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
#: How long a page waits for what follows a commit, such as an event's first look at a table.
FOLLOW_UP_SECONDS = 5
_NOBODY = Principal("", is_role=True)


class Visit:
    """What a page is handed: the request, the viewer's session, and the ways to answer."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.user: Principal | None = request.scope.get("user")
        self.csrf: str = request.scope.get("csrf", "")
        self.form: Form = request.scope.get("form") or Form()
        self.query = Form(request.query_params.multi_items())
        self.logins: Logins = request.app.state.logins

        self.session = Session(request.app.state.parts, self.user or _NOBODY)
        self.session.logged_in = request.scope.get("logged_in", lambda: False)
        # One dialect wants this before CREATE and DROP TASK, and a form has no place to type it.
        self.session.flags[PERIODIC_TASK_FLAG] = "true"
        self.env = self.session.env
        self.catalog = self.session.catalog
        self.access = self.session.access
        self.now = self.env.clock.now()
        self.is_htmx = "hx-request" in request.headers
        cookies = request.cookies
        self.theme = cookies.get("headrace_theme", "")
        accepted = request.headers.get("accept-language", "")
        self.language = language.choose(cookies.get("headrace_language"), accepted)
        self.zone = self.env.config.service.timezone
        with suppress(HeadraceError):
            self.zone = parse_zone(unquote(cookies.get("headrace_zone", self.zone.key)))
        self.session.zone = self.zone
        language.current.set(self.language)
        formats.zone.set(self.zone)

    def run_status(self, run_id: str, status: str) -> str:
        """A run that has been cancelled goes on until its tasks have stopped."""
        driver = self.session.runner.drivers.get(run_id)
        return "CANCELLING" if status == "EXECUTING" and driver and driver.cancelled_by else status

    @cached_property
    def once(self) -> str:
        """A form carries this, so that sending it twice does it once."""
        return self.form["once"] or secrets.token_urlsafe(16)

    def may(self, privilege: str, task: str) -> bool:
        return self.access.may_on_task(Privilege(privilege), task)

    @property
    def may_create(self) -> bool:
        return self.access.may(Grant(Privilege.CREATE_TASK))

    @property
    def has_password(self) -> bool:
        user = self.catalog.get(USER, Name(self.session.user.name))
        return bool(user and user.definition.password_hash)

    def require_admin(self) -> None:
        self.access.require(Grant(Privilege.ADMIN))

    def seen(self, kind: ObjectKind[D], text: str) -> Entry[D] | None:
        """Look an object up by its name as a page showed it, which need not be its SQL spelling."""
        entry = self.catalog.of(kind).get(text.casefold())
        return entry if entry and self.access.sees(kind.name, entry) else None

    def name(self, kind: ObjectKind[Any], text: str) -> Name:
        return entry.name if (entry := self.seen(kind, text)) else parse_name(text)

    def find(self, kind: ObjectKind[D], text: str) -> Entry[D]:
        if entry := self.seen(kind, text):
            return entry
        raise NotFound(_("“{name}” does not exist, or you may not see it.", name=text[:200]))

    def editable(self, kind: ObjectKind[D], text: str) -> Entry[D]:
        entry = self.find(kind, text)
        if entry.from_config:
            message = _("The config file owns “{name}”. Change it there, and reload.", name=text)
            raise Forbidden(message)
        return entry

    def schedule(self, key: str) -> Schedule | None:
        found = self.catalog.schedules.get(key)
        return found if found and self.may("MONITOR", found.flow.key) else None

    def schedules(self) -> list[Schedule]:
        return [s for s in self.catalog.schedules.values() if self.may("MONITOR", s.flow.key)]

    def here(self, **changes: object) -> str:
        """This page's address, with some of its query changed."""
        path = self.request.scope["raw_path"].decode()
        return formats.url(path, **(self.query.values | changes))

    async def live(self, run_id: str | None = None) -> dict[str, str]:
        """Call this before reading what a page shows, so that no change falls between the two."""
        return {"stream": formats.url("/live", run=run_id), "version": await self.version(run_id)}

    async def version(self, run_id: str | None) -> str:
        """Return a cheap digest that changes with one run's page or, with None, with any other."""
        now, drivers = self.env.clock.now(), self.session.runner.drivers
        facts: list[object] = [self.catalog.generation]
        facts += await run_history.progress(self.env.store, run_id)
        if not run_id:
            facts += [(key, driver.run.status) for key, driver in drivers.items()]
            facts.append(now // (15 * SECOND))  # lateness and "5 min ago" change with time alone
        elif run_id in drivers:
            facts.append(now // (2 * SECOND))  # its durations grow
        return digest(repr(facts))[:12]

    async def prepare(self, drafts: Sequence[Draft]) -> plans.Prepared:
        """Work out what definitions would change, and change nothing."""
        with blamed(drafts) as sources:
            return await plans.prepare(self.session, sources)

    async def save(self, drafts: Sequence[Draft]) -> list[str]:
        """Commit definitions together as the user, and return their notices."""
        with blamed(drafts) as sources:
            prepared = await plans.commit(self.session, sources)
        with anyio.move_on_after(FOLLOW_UP_SECONDS):
            await prepared.plan.follow_up()
            return prepared.notices
        return [*prepared.notices, _("The change is stored, and is still being put to work.")]

    async def run(self, draft: Draft) -> Result:
        """Run a button's statement as the user."""
        with blamed([draft]) as [source]:
            if plans.first_non_definition(self.session, source):
                [result] = [r async for r in run_script(self.session, source.text, source.name)]
                return result
        return Result(notices=await self.save([draft]))

    async def rows(self, words: str, *values: Any) -> list[dict[str, Any]]:
        """Return what a statement shows this user."""
        [result] = [each async for each in run_script(self.session, str(Draft(words, *values)))]
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]

    async def page(self, template: str, code: int = 200, **context: Any) -> Response:
        """htmx swaps in only what succeeded, so it gets a refusal with the status 200."""

        def render() -> bytes:
            text = templates().get_template(template).render(v=self, **context)
            return text.encode(errors="backslashreplace")  # a file's name may not be UTF-8

        # A page of thousands of tasks must not hold the scheduler up.
        body = await anyio.to_thread.run_sync(render)
        return HTMLResponse(body, 200 if self.is_htmx else code, _HEADERS)

    async def form_page(self, template: str, form: Form, **context: Any) -> Response:
        return await self.page(template, refusal_status(form.mistake), form=form, **context)

    def go(self, address: str, *messages: str) -> Response:
        """Send the browser to a page, which will show the messages."""
        self.logins.flash(self.csrf, messages)
        if self.is_htmx:
            return Response(headers={"HX-Redirect": address})
        return RedirectResponse(address, 303)

    def back(self, default: str) -> str:
        """Where the user came from, if that is one of our own pages."""
        asked = self.form["next"] or self.query["next"]
        ours = asked.startswith("/") and not asked.startswith("//") and "\\" not in asked
        return asked if ours and asked.isascii() and asked.isprintable() else default

    async def toast(self, *messages: str, failed: bool = False) -> Response:
        """Answer htmx with messages, and have the page brought up to date."""
        response = await self.page("toasts.html", messages=messages, failed=failed)
        response.headers.update(
            {"HX-Retarget": "#toasts", "HX-Reswap": "beforeend", "HX-Reselect": ".toast"}
        )
        if self.request.method == "POST":
            response.headers["HX-Trigger"] = "changed"
        return response

    async def refuse(self, status: int, message: str) -> Response:
        if self.is_htmx:
            return await self.toast(message, failed=True)
        return await self.page("error.html", status, status=status, message=message)


def refusal_status(error: HeadraceError | None) -> int:
    if error is None:
        return HTTPStatus.OK
    cause = error.__cause__ if isinstance(error.__cause__, HeadraceError) else error
    return HTTPStatus.NOT_FOUND if isinstance(error, NotFound) else status_of(cause)


def route(path: str, answer: Callable[[Visit], Awaitable[Response]], method: str = "GET") -> Route:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request)
        await language.load()
        try:
            if b"%00" in request.scope["raw_path"] + request.scope["query_string"]:
                raise HTTPException(400, _("An address cannot hold a NUL character."))
            return await answer(visit)
        except HeadraceError as error:
            return await visit.refuse(refusal_status(error), error.message)
        finally:
            await visit.session.close()

    return Route(path, endpoint, methods=[method])
