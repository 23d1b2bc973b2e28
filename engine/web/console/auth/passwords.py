"""Check a password that is typed to log in or to change it, and limit how fast one is guessed."""

from math import ceil

from engine.model.objects import Principal
from engine.model.time import MINUTE
from engine.web.console.forms import Mistake
from engine.web.console.language import _
from engine.web.console.visit import Visit

#: A change ends the login, so it is the login page that confirms it.
CHANGED = "/login?changed=password"


class Throttled(Mistake):
    def __init__(self, wait: int) -> None:
        super().__init__(
            _("Too many wrong passwords. Try again in {n} min.", n=ceil(wait / MINUTE))
        )
        self.wait = wait


async def check(visit: Visit, name: str, password: str) -> Principal | None:
    logins, address = visit.logins, visit.request.client.host if visit.request.client else ""
    if wait := logins.throttle.admit(name, address, visit.now):
        raise Throttled(wait)
    if user := await logins.authenticator.check_password(name, password):
        logins.throttle.forgive(name, address)
    return user


async def confirm(visit: Visit) -> None:
    """A token of the user's does in place of the current password, as it does to log in."""
    form, user = visit.form, visit.session.user
    if form.raw("password") != form.raw("again"):
        raise Mistake(_("The two passwords differ."), "again")
    if visit.has_password and visit.logins.authenticator.holder_of(form["current"]) != user:
        form.required("current")
        if not await check(visit, user.name, form.raw("current")):
            raise Mistake(_("This is not your current password."), "current")
