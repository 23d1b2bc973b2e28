"""Routes for programs that start a flow and follow its run."""

import hashlib
import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.catalog.access import on_task
from engine.commands.runs.history import attempt_record, require_run, run_record
from engine.commands.runs.start import start
from engine.commands.sessions.session import Session
from engine.language.options.tasks import json_object
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, NotFound, StateConflict
from engine.model.names import Name
from engine.model.runs import Run, Trigger
from engine.model.users import Privilege
from engine.store.queries import audit
from engine.store.queries.logins import add_request, find_request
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
        run, is_new = await _start_once(session, flow, config, key)
    except NotFound as error:
        raise HTTPException(404, error.message) from None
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


async def _start_once(
    session: Session, flow: Name, config: Mapping[str, Any], key: str | None
) -> tuple[Run, bool]:
    """Start at most one run for each idempotency key. Return it, and whether it is new."""
    session.access.require(on_task(Privilege.OPERATE, flow))
    env, user = session.env, session.user.name
    root = session.catalog.require_root(flow, session.access.sees)
    schedule = session.catalog.own_schedule(root.name)
    run = session.runner.new_run(schedule, Trigger.MANUAL, user, config=config)
    asked = json.dumps([root.name.key, config], sort_keys=True)
    fingerprint = hashlib.sha256(asked.encode()).hexdigest()
    writes = [audit.record(run.create_time, user, "EXECUTE TASK", f"EXECUTE TASK {root.name.sql}")]
    if key:
        writes.append(add_request(user, key, fingerprint, run.id))
    try:
        await start(run, session, wait=False, extra_writes=writes)
    except StateConflict:
        if not (found := key and await find_request(env.store, user, key)):
            raise
        if found["fingerprint"] != fingerprint:
            message = "this Idempotency-Key was used with another flow or config."
            raise HTTPException(409, message) from None
        return await require_run(found["run_id"], session), False
    return await require_run(run.id, session), True


ROUTES = [
    Route("/api/v1/flows/{flow:path}/runs", _start, methods=["POST"]),
    Route("/api/v1/runs/{run_id}", _read, methods=["GET"]),
    Route("/api/v1/openapi.json", _description, methods=["GET"]),
    Route("/openapi.json", _description, methods=["GET"]),
]
