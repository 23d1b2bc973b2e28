"""Server-sent events that tell an open page when to bring itself up to date."""

import asyncio
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from engine.commands.runs.history import require_run
from engine.model.errors import StateUnavailable
from engine.web.console.visit import Visit, route

#: The browser then connects again, which has its login checked again.
_STREAM_SECONDS = 60


async def _watch(visit: Visit) -> Response:
    asked = visit.query["run"]
    run_id = (await require_run(asked, visit.session)).id if asked else None
    # Any client but an EventSource gets the version once, and is not kept waiting.
    seconds = _STREAM_SECONDS if "event-stream" in visit.request.headers.get("accept", "") else 0
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_changes(visit, run_id, seconds), 200, headers, "text/event-stream")


async def _changes(visit: Visit, run_id: str | None, seconds: float) -> AsyncIterator[str]:
    loop, sent = asyncio.get_running_loop(), None
    deadline = loop.time() + seconds
    while not visit.env.draining:
        try:
            version = await visit.version(run_id)
        except StateUnavailable:
            return  # the page then finds out for itself, and says so
        if version != sent:
            yield f"retry: 1000\ndata: {(sent := version)}\n\n"
        if loop.time() >= deadline:
            return
        await asyncio.sleep(0.25 if run_id in visit.session.runner.drivers else 1)


ROUTES = [route("/live", _watch)]
