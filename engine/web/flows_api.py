"""Routes for programs that start a flow and follow its run."""

from importlib.resources import files
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.commands.runs.history import attempt_record, require_run, run_record
from engine.commands.runs.idempotency import KeyReused, start_once
from engine.commands.sessions.session import Session
from engine.language.options.tasks import json_object
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, NotFound
from engine.model.runs import Run
from engine.store.queries.runs import attempts_of
from engine.store.queries.warnings import warnings_of
from engine.web.encoding import json_response, plain, read_json

MAX_KEY_LENGTH = 255
MAX_REQUEST_BYTES = 4 << 20


async def _start(request: Request) -> Response:
    session = Session(request.app.state.parts, request.user)
    body = await read_json(request, MAX_REQUEST_BYTES)
    if unknown := body.keys() - {"config", "idempotency_key"}:
        raise HTTPException(400, f'"{min(unknown)}" is not "config" or "idempotency_key".')
    key = request.headers.get("idempotency-key", body.get("idempotency_key"))
    if key is not None and not (
        isinstance(key, str) and key.isprintable() and 0 < len(key) <= MAX_KEY_LENGTH
    ):
        raise HTTPException(400, f"an idempotency key has 1 to {MAX_KEY_LENGTH} characters.")
    try:
        config = json_object(body.get("config") or {})
    except HeadraceError as error:
        raise HTTPException(400, f"config: {error.message}") from None
    flow = parse_name(request.path_params["flow"], session.env.config.service.project)
    try:
        run, is_new = await start_once(session, flow, config, key)
    except (NotFound, KeyReused) as error:
        raise HTTPException(404 if isinstance(error, NotFound) else 409, error.message) from None
    response = json_response(await _describe(run, session), 201 if is_new else 200)
    response.headers["Location"] = f"/api/v1/runs/{run.id}"
    return response


async def _read(request: Request) -> Response:
    session = Session(request.app.state.parts, request.user)
    try:
        run = await require_run(request.path_params["run_id"], session)
    except NotFound as error:
        raise HTTPException(404, error.message) from None
    return json_response(await _describe(run, session))


async def _describe(run: Run, session: Session) -> Any:
    attempts = sorted(await attempts_of(session.env.store, run.id, logs=False), key=lambda a: a.id)
    records = [attempt_record(attempt, session) for attempt in attempts]
    stored = await warnings_of(session.env.store, run.id) if run.warnings else []
    warned = [{"task": w.task, "subject": w.subject, "message": w.message} for w in stored]
    return plain(run_record(run, session) | {"attempts": records, "warning_details": warned})


async def _description(request: Request) -> Response:
    text = (files("engine.web") / "openapi.json").read_bytes()
    return Response(text, media_type="application/json")


ROUTES = [
    Route("/api/v1/flows/{flow:path}/runs", _start, methods=["POST"]),
    Route("/api/v1/runs/{run_id}", _read, methods=["GET"]),
    Route("/api/v1/openapi.json", _description, methods=["GET"]),
    Route("/openapi.json", _description, methods=["GET"]),
]
