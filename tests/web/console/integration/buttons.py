"""Use a page as htmx and live.js do: by the buttons, dialogs and stream that it really has."""

import asyncio
import json
from contextlib import asynccontextmanager

from tests.web.console.visitor import Page


def buttons(page, text, **values):
    """Return the buttons with this text that send at least these values."""
    found = (each for each in page.find(tag="button") if "hx-post" in each)
    return [
        each
        for each in found
        if each["text"].strip() == text and values.items() <= json.loads(each["hx-vals"]).items()
    ]


async def press(visitor, page, text, typed=None, **values):
    """Press a button and confirm its dialog, if it opens one. Return the last reply.

    `typed` fills the dialog's fields in, and `values` choose among buttons with the same text.
    """
    found = buttons(page, text, **values)
    assert found, f"no button {text!r} with {values} in: {page.text()}"
    reply = await _send(visitor, found[0]["hx-post"], json.loads(found[0]["hx-vals"]))
    if reply.response.headers.get("hx-retarget") != "#dialog":
        assert not typed, "no dialog asked for anything"
        return reply
    [form] = reply.find(tag="form")
    fields = {
        each["name"]: each.get("value") or ""
        for each in reply.elements
        if each["tag"] in ("input", "select", "textarea")
    }
    assert (typed or {}).keys() <= fields.keys()
    return await _send(visitor, form["hx-post"], fields | (typed or {}))


def complaint(reply):
    return " ".join(word for each in reply.find(role="alert") for word in each["text"].split())


async def _send(visitor, address, fields):
    headers = {"HX-Request": "true", "X-CSRF-Token": visitor.csrf}
    reply = Page(await visitor.client.post(address, data=fields, headers=headers))
    assert reply.status == 200
    return reply


class OpenPage:
    """A page that is loaded again only when its stream announces another version."""

    def __init__(self, visitor, address, page, lines):
        self.page = page
        self._visitor, self._address, self._lines = visitor, address, lines

    async def shows(self, condition):
        """Wait until `condition(page)` holds, and return the page."""
        try:
            async with asyncio.timeout(45):
                while not condition(self.page):
                    field, _, version = (await anext(self._lines)).partition(": ")
                    if field == "data" and version != self.page.find(id="main")[0]["data-version"]:
                        self.page = await self._visitor.get(self._address)
        except TimeoutError:
            raise AssertionError(f"{self._address} stayed at: {self.page.text()}") from None
        return self.page


@asynccontextmanager
async def watching(visitor, address):
    page = await visitor.get(address)
    lines = _stream(visitor, page.find(id="main")[0]["data-stream"])
    try:
        yield OpenPage(visitor, address, page, lines)
    finally:
        await lines.aclose()


async def _stream(visitor, address):
    """Connect again whenever the service ends the stream, as a browser does."""
    accept = {"Accept": "text/event-stream"}
    while True:
        async with visitor.client.stream("GET", address, headers=accept, timeout=None) as reply:
            assert reply.status_code == 200
            async for line in reply.aiter_lines():
                yield line
