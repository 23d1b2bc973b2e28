"""POST /api/v1/mirror-scripts: the statements that `headrace mirror` prints."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.commands.mirror.script import mirror_script
from engine.commands.sessions.session import Session
from engine.web.encoding import json_response, read_json

MAX_REQUEST_BYTES = 1 << 20

_EXPECTED = (
    'expected {"from": "warehouse", "to": "warehouse"}. It may also have "schema", a string; '
    '"tables", a list of strings; and "read_only", true or false.'
)


async def _post(request: Request) -> Response:
    body = await read_json(request, MAX_REQUEST_BYTES)
    source, target, schema = body.pop("from", None), body.pop("to", None), body.pop("schema", None)
    patterns, read_only = body.pop("tables", []), body.pop("read_only", False)
    if body or not (isinstance(patterns, list) and isinstance(read_only, bool)):
        raise HTTPException(400, _EXPECTED)
    texts = (source, target, "" if schema is None else schema, *patterns)
    if not all(isinstance(each, str) for each in texts):
        raise HTTPException(400, _EXPECTED)
    session = Session(request.app.state.parts, request.user)
    script = await mirror_script(
        session, source, target, schema=schema, patterns=patterns, read_only=read_only
    )
    return json_response({"sql": script.sql, "warnings": script.warnings})


ROUTES = [Route("/api/v1/mirror-scripts", _post, methods=["POST"])]
