"""POST /api/v1/sql: a script in, a result for each statement out."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from engine.commands.script import run_script
from engine.commands.sessions.open_sessions import OpenSessions, SessionExpired
from engine.language.syntax.splitter import MAX_SCRIPT_BYTES
from engine.model.errors import HeadraceError
from engine.model.objects import Principal
from engine.model.results import Result
from engine.model.time import SECOND
from engine.runtime.spool import IN_MEMORY_BYTES, Spool
from engine.web.encoding import error_json, internal_error, json_line, read_json, status_of, to_json
from engine.web.streaming import ClientStalled, ReplyQueue, RowSender, write_result

NDJSON = "application/x-ndjson"


@dataclass(frozen=True, slots=True)
class _Script:
    """One request's SQL, and the session that it runs in."""

    sessions: OpenSessions
    user: Principal
    key: str
    text: str
    source: str
    #: True or False if the client said; otherwise a new session is kept unless its script fails.
    keep: bool | None
    logged_in: Callable[[], bool]

    async def run(
        self,
        on_result: Callable[[Result], Awaitable[None]],
        on_progress: Callable[[str], None] = lambda text: None,
        rows: RowSender | None = None,
    ) -> HeadraceError | None:
        """A statement starts only once `on_result` has dealt with the one before."""
        keep = self.keep is not False
        try:
            async with self.sessions.use(self.key, self.user) as session:
                session.logged_in = self.logged_in
                session.progress = on_progress
                session.is_claimed |= bool(self.keep)
                results: AsyncIterator[Result] = run_script(session, self.text, self.source)
                try:
                    async for result in rows.without_rows(results, session) if rows else results:
                        await on_result(result)
                except BaseException:
                    if self.keep is None:  # nobody may come back to release its locks
                        await session.release_connections()
                    raise
        except HeadraceError as error:
            return error
        except ClientStalled:
            keep = False
            raise
        except Exception as error:
            return internal_error(error)
        finally:
            if not keep:
                await self.sessions.end(self.key)
        return None


async def _post(request: Request) -> Response:
    sessions: OpenSessions = request.app.state.sessions
    # JSON may spell one byte of a script in several.
    body = await read_json(request, 3 * MAX_SCRIPT_BYTES)
    text, key, source = body.get("sql"), body.get("session"), body.get("source") or "<sql>"
    if not (isinstance(text, str) and isinstance(key, str | None) and isinstance(source, str)):
        raise HTTPException(400, 'expected {"sql": "..."}; "session" and "source" are strings too.')
    wants_lines = NDJSON in request.headers.get("accept", "")
    if (streams_rows := bool(body.get("stream_rows"))) and not wants_lines:
        raise HTTPException(400, f'"stream_rows" needs the header Accept: {NDJSON}.')
    try:
        if key:
            sessions.check(key, request.user)
    except SessionExpired as error:
        raise HTTPException(410, error.message) from None
    keep = bool(body["keep_session"]) if "keep_session" in body else True if key else None
    key = key or sessions.open(request.user)
    script = _Script(sessions, request.user, key, text, source, keep, request.scope["logged_in"])
    reply = ReplyQueue(sessions.env.config.service.transaction_timeout / SECOND)
    if wants_lines:
        rows = RowSender(reply) if streams_rows else None
        lines = reply.stream(partial(_write_lines, script, reply, rows))
        return StreamingResponse(lines, media_type=NDJSON)
    return await _whole_reply(script, reply)


async def _write_lines(script: _Script, reply: ReplyQueue, rows: RowSender | None) -> None:
    await reply.write(json_line("session", script.key))
    failure = await script.run(
        lambda result: write_result(result, reply.write, b'{"result": ', b"}\n"),
        lambda text: reply.offer(json_line("progress", text)),
        rows,
    )
    if failure:
        await reply.write(json_line("error", error_json(failure)))


async def _whole_reply(script: _Script, reply: ReplyQueue) -> Response:
    """The status comes first and depends on the last statement, so the results wait for it."""
    spool, pieces, whole = Spool(), 0, 0

    async def keep(piece: bytes) -> None:
        nonlocal pieces
        try:
            spool.append(piece)
        except HeadraceError as error:
            raise HeadraceError(f"the statement ran, but {error.message}") from None
        pieces += 1

    async def on_result(result: Result) -> None:
        nonlocal whole
        await write_result(result, keep, b", " if whole else b"")
        whole = pieces

    failure = await script.run(on_result)
    head = b'{"session": %s, "results": [' % to_json(script.key)
    tail = b'], "error": %s}' % to_json(error_json(failure)) if failure else b"]}"
    body = chain([head], islice(spool, whole), [tail])
    status = status_of(failure) if failure else 200
    if spool.size <= IN_MEMORY_BYTES:
        return Response(b"".join(body), status, media_type="application/json")

    async def send() -> None:
        with closing(spool):
            for piece in body:
                await reply.write(piece)

    return StreamingResponse(reply.stream(send), status, media_type="application/json")


async def _delete(request: Request) -> Response:
    sessions: OpenSessions = request.app.state.sessions
    try:
        sessions.check(request.path_params["key"], request.user)
    except SessionExpired as error:
        raise HTTPException(410, error.message) from None
    await sessions.end(request.path_params["key"])
    return Response(status_code=204)


ROUTES = [
    Route("/api/v1/sql", _post, methods=["POST"]),
    Route("/api/v1/sessions/{key}", _delete, methods=["DELETE"]),
]
