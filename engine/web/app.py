"""The HTTP application: the console and the API, behind the check of who is asking."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.commands.sessions.open_sessions import OpenSessions
from engine.model.errors import HeadraceError
from engine.web import flows_api, metrics, mirror_api, sql_api
from engine.web.console import routes as console
from engine.web.console.auth.logins import Logins
from engine.web.console.worksheet.sessions import Worksheets
from engine.web.encoding import json_response
from engine.web.middleware import AuthMiddleware, refusal


def create_app(sessions: OpenSessions, admin_token: str) -> Starlette:
    logins = Logins(sessions, admin_token)
    app = Starlette(
        routes=[
            Route("/healthz", _health),
            *console.ROUTES,
            *flows_api.ROUTES,
            *metrics.ROUTES,
            *mirror_api.ROUTES,
            *sql_api.ROUTES,
        ],
        middleware=[Middleware(AuthMiddleware, logins)],
        exception_handlers={HTTPException: refusal, HeadraceError: refusal},
    )
    app.state.sessions = sessions
    app.state.parts = sessions.parts
    app.state.logins = logins
    app.state.worksheets = Worksheets(sessions)
    return app


async def _health(request: Request) -> Response:
    env = request.app.state.sessions.env
    problem = "stopping" if env.draining else "state unavailable" if env.store.trouble else None
    return json_response({"status": problem or "ok"}, 503 if problem else 200)
