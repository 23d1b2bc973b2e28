"""Make sure that whoever changes their own password is its owner, and typed it as they meant."""

from math import ceil

from engine.model.time import MINUTE
from engine.web.console.forms import Mistake
from engine.web.console.language import _
from engine.web.console.visit import Visit

#: The change ends the login, so it is the login page that confirms it.
CHANGED = "/login?changed=password"


async def confirm(visit: Visit) -> None:
    """A token of the user's does in place of the current password, as it does to log in."""
    form, logins, user = visit.form, visit.logins, visit.session.user
    if form.raw("password") != form.raw("again"):
        raise Mistake(_("The two passwords differ."), "again")
    if not visit.has_password or logins.authenticator.holder_of(form["current"]) == user:
        return
    form.required("current")
    address = visit.request.client.host if visit.request.client else ""
    if wait := logins.throttle.admit(user.name, address, visit.now):
        message = _("Too many wrong passwords. Try again in {n} min.", n=ceil(wait / MINUTE))
        raise Mistake(message, "current")
    if not await logins.authenticator.check_password(user.name, form.raw("current")):
        raise Mistake(_("This is not your current password."), "current")
    logins.throttle.forgive(user.name, address)
