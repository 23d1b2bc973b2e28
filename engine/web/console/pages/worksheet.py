"""The SQL worksheet. Its session lasts between runs, as the shell's does."""

from dataclasses import asdict
from typing import Any

import anyio
from starlette.responses import Response

from engine.web.console.visit import Visit, refusal_status, route
from engine.web.console.worksheet.run import SOURCE, ScriptRun
from engine.web.console.worksheet.sessions import PageState, Worksheet, Worksheets

#: The page sends the request again, which a load balancer may hand to the right node.
_WRONG_NODE = {"X-Wrong-Node": "1"}


class _Request:
    """A request from an open worksheet, with the state that its page shows."""

    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.page = PageState.read(visit.form)
        self.worksheets: Worksheets = visit.request.app.state.worksheets
        self.worksheet = self.worksheets.find(self.page.session, visit.session.user)
        node = visit.env.node
        self.is_misdirected = self.page.node != node.id and self.page.node in node.members

    async def reopen(self) -> Worksheet:
        """Put a new session in the place of the page's."""
        if self.worksheet:
            await self.worksheet.close()
            # A run whose answer the page never got may have chosen another warehouse or role.
            self.page = self.page.moved_to(self.worksheet.shown)
        session = self.visit.session
        return await self.worksheets.open(session.user, session.logged_in, self.page)

    async def answer(
        self, worksheet: Worksheet | None, run: ScriptRun | None = None, **context: Any
    ) -> Response:
        """Without a worksheet, the page's fields stay as they are."""
        shown = worksheet.shown if worksheet else self.page
        context = {
            "fields": asdict(shown),
            "shown": shown,
            "transaction": worksheet and worksheet.session.open_transaction,
            "page": self.page,
            "old": self.worksheet,
            "run": run,
            "source": SOURCE,
            "news": None,
            "was_refused": False,
        } | context
        status = refusal_status(run.error if run else None)
        response = await self.visit.page("worksheet_answer.html", status, **context)
        if self.is_misdirected:
            response.headers.update(_WRONG_NODE)
        return response


async def _show(visit: Visit) -> Response:
    """This opens no session, since a browser may fetch a page that nobody will see."""
    return await visit.page("worksheet.html")


async def _open(visit: Visit) -> Response:
    """A page that was reloaded, or come back to, says what it showed when it was left."""
    request = _Request(visit)
    if request.is_misdirected and not visit.form["is_last_try"]:
        return Response(headers=_WRONG_NODE)
    unanswered = request.worksheet.unanswered(request.page) if request.worksheet else None
    return await request.answer(await request.reopen(), unanswered, news="reopened")


async def _run(visit: Visit) -> Response:
    request, text = _Request(visit), visit.form.raw("sql")
    page, worksheet = request.page, request.worksheet
    if request.is_misdirected:
        return await request.answer(None, news="misdirected", was_refused=True)
    if not page.session:  # a form that was posted without the page's script
        worksheet = await request.reopen()
        page = worksheet.shown
    if worksheet and (run := worksheet.unanswered(page)):
        await run.over.wait()
        is_repeat = run.text_hash == hash(text)
        news = None if is_repeat else "overtaken"
        return await request.answer(worksheet, run, news=news, was_refused=not is_repeat)
    if worksheet is None or worksheet.has_ended(page):
        return await request.answer(await request.reopen(), news="ended", was_refused=True)
    if not worksheet.session.warehouse_name:  # the user may have been granted one since
        worksheet.choose()
    if not worksheet.is_as_shown(page):
        return await request.answer(worksheet, news="outdated", was_refused=True)
    run = worksheet.start(text)
    async with anyio.create_task_group() as group:
        group.start_soon(_stop_when_abandoned, visit, run)
        await worksheet.execute(run, text)
        group.cancel_scope.cancel()
    return await request.answer(worksheet, run)


async def _stop_when_abandoned(visit: Visit, run: ScriptRun) -> None:
    while (await visit.request.receive())["type"] != "http.disconnect":
        pass
    run.stop()


async def _look(visit: Visit) -> Response:
    """Say how the session stands. This does not keep it from expiring.

    `awaited` tells of a request to run that has had no answer: it is "running", or has "failed".
    """
    request = _Request(visit)
    page, worksheet = request.page, request.worksheet
    if request.is_misdirected:
        return Response(status_code=204, headers=_WRONG_NODE)
    if worksheet and (run := worksheet.unanswered(page)):
        if run.over.is_set():
            return await request.answer(worksheet, run)
        return await request.answer(worksheet, fields=asdict(page.moved_to(worksheet.shown)))
    if worksheet and not worksheet.has_ended(page):
        if visit.form["awaited"] == "failed" and worksheet.is_as_shown(page):
            worksheet.turn += 1  # so that the request is refused if it does arrive
            return await request.answer(worksheet, news="undelivered", was_refused=True)
        return await request.answer(worksheet)
    if not (page.transaction or page.has_state or visit.form["awaited"]):
        fresh = await request.reopen()
        if fresh.shown.place == page.place:
            return await request.answer(fresh)
        await fresh.close()
    elif worksheet:
        await worksheet.close()
    # The fields stay, so that the next Run is refused: its user may not have seen this.
    return await request.answer(None, news="ended")


async def _stop(visit: Visit) -> Response:
    request = _Request(visit)
    if request.worksheet:
        request.worksheet.stop(request.page)
    return Response(status_code=204, headers=_WRONG_NODE if request.is_misdirected else None)


async def _close(visit: Visit) -> Response:
    if worksheet := _Request(visit).worksheet:
        await worksheet.close()
    return Response(status_code=204)


ROUTES = [
    route("/worksheet", _show),
    route("/worksheet", _run, "POST"),
    route("/worksheet/open", _open, "POST"),
    route("/worksheet/look", _look, "POST"),
    route("/worksheet/stop", _stop, "POST"),
    route("/worksheet/close", _close, "POST"),
]
