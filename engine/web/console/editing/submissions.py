"""Carry out what a form or a button sends once, however often it arrives and at whichever node."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from starlette.responses import Response

from engine.model.errors import HeadraceError, StateConflict, StateUnavailable
from engine.model.time import DAY
from engine.model.users import digest
from engine.store.queries.logins import (
    answer_submission,
    claim_submission,
    release_submission,
    submission_answer,
)
from engine.web.console.language import _
from engine.web.console.visit import Visit

_KEPT = DAY
#: How long, and how often, a repeat looks for the answer to the first.
_WAIT_SECONDS, _LOOK_SECONDS = 30, 0.1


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
