"""Authenticate a request by its bearer token or its login cookie, and check its CSRF token."""

import hmac

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.language.syntax.splitter import MAX_SCRIPT_BYTES
from engine.model.errors import HeadraceError
from engine.web.auth import bearer_token
from engine.web.console.auth.logins import Logins, csrf_token
from engine.web.console.formats import url
from engine.web.console.forms import Form
from engine.web.console.language import _, later
from engine.web.console.visit import Visit
from engine.web.encoding import error_json, json_response, read_body, status_of

#: Anyone may post the login form, so its size limit is small.
MAX_LOGIN_BYTES = 64 * 1024

_FORGED = later("This request did not come from a current page. Reload the page, and try again.")


class AuthMiddleware:
    """Puts `user` and `logged_in` in the scope, and for the console `csrf` and `form` too."""

    def __init__(self, app: ASGIApp, logins: Logins) -> None:
        self._app = app
        self._logins = logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            app = await self._admit(request)
        except (HTTPException, HeadraceError) as error:
            app = await refusal(request, error)
        except ClientDisconnect:
            return
        await app(scope, _after_body(receive) if "form" in scope else receive, send)

    async def _admit(self, request: Request) -> ASGIApp:
        scope, path = request.scope, request.scope["path"]
        if path == "/healthz" or path.startswith("/static/"):
            return self._app
        token, holder_of = bearer_token(request), self._logins.authenticator.holder_of
        secret = request.cookies.get(self._logins.cookie)
        if token is not None and (user := holder_of(token)):
            scope.update(user=user, logged_in=lambda: holder_of(token) == user)
        elif secret and (login := await self._logins.find(secret)):
            scope.update(user=login.user, logged_in=login.is_valid, csrf=csrf_token(secret))
        elif path != "/login":
            return _ask_for_login(request)
        if request.method in ("GET", "HEAD"):
            return self._app
        if not _is_api(request):
            limit = MAX_LOGIN_BYTES if path == "/login" else MAX_SCRIPT_BYTES
            too_large = f"the form is larger than the limit of {limit >> 10:,} KB."
            scope["form"] = Form.read(await read_body(request, limit, too_large))
        if scope.get("csrf") and path != "/login":
            given = request.headers.get("x-csrf-token") or scope.get("form", Form())["csrf"]
            if not hmac.compare_digest(given.encode(), scope["csrf"].encode()):
                if "hx-request" not in request.headers:
                    raise HTTPException(403, _FORGED)
                return _reload(Visit(request))
        return self._app


async def refusal(request: Request, error: Exception) -> Response:
    """Answer a browser with a page, and a program with JSON."""
    if isinstance(error, HeadraceError):
        status, body = status_of(error), error_json(error)
    else:
        status, body = getattr(error, "status_code", 500), {"message": getattr(error, "detail", "")}
    if not _is_browser(request):
        return json_response({"error": body}, status)
    visit = Visit(request)
    known = {_FORGED: _(_FORGED), "Not Found": _("There is no page at this address.")}
    return await visit.refuse(status, known.get(body["message"], body["message"]))


def _is_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics", "/openapi.json")))


def _is_browser(request: Request) -> bool:
    wants_page = "hx-request" in request.headers or "text/html" in request.headers.get("accept", "")
    return wants_page and not _is_api(request)


def _ask_for_login(request: Request) -> Response:
    if not _is_browser(request):
        message = "a valid token is needed, in the header Authorization: Bearer TOKEN."
        response = json_response({"error": {"message": message}}, 401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    if "hx-request" in request.headers:  # the page that it was sent from is the one to return to
        return Response(status_code=401, headers={"HX-Refresh": "true"})
    query = request.scope["query_string"]
    asked = (request.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin1")
    comes_back = request.method == "GET" and asked != "/"
    return RedirectResponse(url("/login", next=asked if comes_back else None), 303)


def _reload(visit: Visit) -> Response:
    """Only our own pages can send htmx's header, so this one is from an earlier login."""
    visit.logins.flash(visit.csrf, [_("The page was out of date, so nothing was done. Try again.")])
    return Response(status_code=403, headers={"HX-Refresh": "true"})


def _after_body(receive: Receive) -> Receive:
    """The body has been read, so whoever reads it again must find it empty, and not wait."""
    waiting: list[Message] = [{"type": "http.request", "body": b""}]

    async def next_message() -> Message:
        return waiting.pop() if waiting else await receive()

    return next_message
