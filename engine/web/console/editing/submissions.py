"""Carry out what a form or a button sends once, however often it arrives and at whichever node."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from starlette.responses import Response

from engine.model.errors import HeadraceError, StateConflict
from engine.model.time import DAY
from engine.model.tokens import digest
from engine.store.base import Write
from engine.web.console.language import _
from engine.web.console.visit import Visit

_KEPT = DAY
#: How long, and how often, a repeat looks for the answer to the first.
_WAIT_SECONDS, _LOOK_SECONDS = 30, 0.1


async def once(visit: Visit, carry_out: Callable[[], Awaitable[Response]]) -> Response:
    """The field `once` tells a repeat from a new request. A refused one may be sent again."""
    if not visit.form["once"]:
        return await carry_out()
    store = visit.env.store
    # That field is random and is not stored, so no password in the form can be guessed from this.
    key = digest(json.dumps([visit.session.user.name, visit.request.url.path, visit.form.values]))
    if (location := await _claim(visit, key)) is not None:
        said = _("This had been sent already, and was not done again.")
        return visit.go(location, said) if location else await visit.toast(said)
    release = Write("DELETE FROM submissions WHERE digest = ?", [key])
    try:
        response = await carry_out()
    except HeadraceError:
        store.submit([release], patient=True)
        raise
    location = response.headers.get("location") or response.headers.get("hx-redirect", "")
    answer = Write("UPDATE submissions SET location = ? WHERE digest = ?", [location, key])
    store.submit([release if visit.form.mistake else answer], patient=True)
    return response


async def _claim(visit: Visit, key: str) -> str | None:
    """Return where an earlier request led, or None if this one is to be carried out."""
    store = visit.env.store
    for _look in range(round(_WAIT_SECONDS / _LOOK_SECONDS)):
        try:
            await store.write(
                Write("DELETE FROM submissions WHERE expires_at <= ?", [visit.now]),
                Write(
                    "INSERT INTO submissions VALUES (?, ?, NULL) ON CONFLICT DO NOTHING",
                    [key, visit.now + _KEPT],
                    must=True,
                ),
            )
        except StateConflict:
            for row in await store.read("SELECT location FROM submissions WHERE digest = ?", key):
                if row["location"] is not None:
                    return str(row["location"])
            await asyncio.sleep(_LOOK_SECONDS)
        else:
            return None
    raise HeadraceError(
        _("This was sent before, and has had no answer. See whether it was done, then reload.")
    )
