"""Logging in and out, and the files that the login page needs too."""

import hmac
import mimetypes
import secrets
from math import ceil

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from engine.model.errors import Forbidden
from engine.model.time import SECOND
from engine.model.users import digest
from engine.web.auth import bearer_token
from engine.web.console.assets import static_files
from engine.web.console.auth import passwords
from engine.web.console.auth.logins import LOGIN_LIFETIME, login_link
from engine.web.console.forms import Mistake
from engine.web.console.language import _
from engine.web.console.visit import Visit, route
from engine.web.encoding import json_response

#: The form repeats this cookie, so that another site cannot log a browser in as someone else.
_FORM_COOKIE = "headrace_form"


async def _show(visit: Visit) -> Response:
    link = visit.query["link"] if visit.request.method == "GET" else ""
    if link and (secret := await visit.logins.redeem(link)):
        return await _enter(visit, secret)
    if visit.user:
        return visit.go(visit.back("/"))
    spent = Mistake(_("This link has been used or has expired.")) if link else None
    return await _form(visit, 200, spent)


async def _log_in(visit: Visit) -> Response:
    form, logins = visit.form, visit.logins
    name, password = form["user"], form.raw("password")
    expected = visit.request.cookies.get(_FORM_COOKIE)
    if not expected or not hmac.compare_digest(form["csrf"].encode(), expected.encode()):
        return await _form(visit, 403, Mistake(_("Allow cookies for this site, and try again.")))
    if holder := logins.authenticator.holder_of(password.strip()):
        return await _enter(visit, await logins.start(holder, digest(password.strip())))
    try:
        user = await passwords.check(visit, name, password)
    except passwords.Throttled as throttled:
        response = await _form(visit, 429, throttled)
        response.headers["Retry-After"] = str(ceil(throttled.wait / SECOND))
        return response
    if user:
        return await _enter(visit, await logins.start(user))
    return await _form(visit, 401, Mistake(_("The name or the password is wrong."), "password"))


async def _form(visit: Visit, status: int, mistake: Mistake | None) -> Response:
    token = visit.request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe(18)
    visit.form.mistake = mistake
    response = await visit.page("login.html", status, form=visit.form, token=token)
    return _with_cookie(visit, response, _FORM_COOKIE, token, None)


async def _enter(visit: Visit, secret: str) -> Response:
    # The browser is about to lose its earlier cookie, and could then never log out of that.
    if earlier := visit.request.cookies.get(visit.logins.cookie):
        await visit.logins.end(earlier)
    response = visit.go(visit.back("/"))
    return _with_cookie(visit, response, visit.logins.cookie, secret, LOGIN_LIFETIME // SECOND)


async def _log_out(visit: Visit) -> Response:
    await visit.logins.end(visit.request.cookies.get(visit.logins.cookie, ""))
    return _with_cookie(visit, visit.go("/login"), visit.logins.cookie, "", 0)


def _with_cookie(
    visit: Visit, response: Response, name: str, value: str, age: int | None
) -> Response:
    request, public = visit.request, visit.env.config.service.public_url or ""
    # A proxy that ends TLS may not say so, but the public address does.
    behind_tls = f"{public}/".startswith(f"https://{request.headers.get('host')}/")
    secure = behind_tls or request.scope["scheme"] == "https"
    # Lax, not Strict: a link in an alert must open the run without another login.
    response.set_cookie(name, value, age, secure=secure, httponly=True, samesite="lax")
    return response


async def _make_link(request: Request) -> Response:
    if request.scope.get("csrf"):  # or a login could prolong itself for ever
        raise Forbidden("a login link is made with a token, in the header Authorization.")
    link = await login_link(request.app.state.sessions.env, request.user, bearer_token(request))
    return json_response({"url": link})


async def _static(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in static_files():
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return Response(
        static_files()[name], 200, headers, mimetypes.guess_type(name)[0] or "text/plain"
    )


ROUTES = [
    route("/login", _show),
    route("/login", _log_in, "POST"),
    route("/logout", _log_out, "POST"),
    Route("/api/v1/login-links", _make_link, methods=["POST"]),
    Route("/static/{name:path}", _static),
]
