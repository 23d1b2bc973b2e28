"""Users, roles and tokens."""

from starlette.responses import Response

from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.users import CONTACT_DETAILS, ROLE, USER, UserDef
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations
from engine.web.console.visit import Visit, notices, route

_DETAILS = (*CONTACT_DETAILS, "comment")


async def _users(visit: Visit) -> Response:
    """Anyone but an admin sees only their own user, roles and tokens."""
    return await visit.page(
        "users.html",
        users=await visit.rows("SHOW USERS"),
        roles=await visit.rows("SHOW ROLES"),
        grants={role.name.name: role.definition.grants for role in visit.session.visible(ROLE)},
        tokens=await visit.rows("SHOW TOKENS"),
    )


async def _open(visit: Visit) -> Response:
    old = _edited(visit, visit.query.raw("name"))
    fields = {name: getattr(old.definition, name) for name in _DETAILS} if old else {}
    return await _editor(visit, Form.of(fields | {"roles": _roles(visit, old)}), old)


async def _save(visit: Visit) -> Response:
    form, old = visit.form, _edited(visit, visit.form.raw("user"))
    options = {name: form[name] for name in _DETAILS} | {"password": form.raw("password")}
    try:
        form.require_current(old)
        name = old.name if old else Name(form.required("name"))
        if old:
            before = {key: getattr(old.definition, key) for key in _DETAILS}
            drafts = alterations("USER", name, before, options)
        elif visit.catalog.get(USER, name):
            raise Mistake(_("This name is taken."), "name")
        else:
            drafts = [Draft("CREATE USER").add("{}", name, field="name").add_options(options)]
        had, wanted = _roles(visit, old), form.all("roles")
        changes = [("GRANT ROLE {} TO USER {}", role) for role in wanted if role not in had]
        changes += [("REVOKE ROLE {} FROM USER {}", role) for role in had if role not in wanted]
        drafts += [Draft(words, Name(role), name, field="roles") for words, role in changes]
        results = await visit.run(drafts)
    except HeadraceError as error:
        form.fail(error)
        return await _editor(visit, form, old)
    return visit.go("/users", _("“{name}” is saved.", name=name.name), *notices(results))


def _edited(visit: Visit, name: str) -> Entry[UserDef] | None:
    visit.require_admin()
    return visit.find(USER, str(Name(name))) if name else None


def _roles(visit: Visit, user: Entry[UserDef] | None) -> list[str]:
    return [visit.catalog.of(ROLE)[key].name.name for key in user.definition.roles] if user else []


async def _editor(visit: Visit, form: Form, old: Entry[UserDef] | None) -> Response:
    roles = [role.name.name for role in visit.session.visible(ROLE)]
    return await visit.form_page("user_editor.html", form, old=old, roles=roles)


ROUTES = [
    route("/users", _users),
    route("/edit/user", _open),
    route("/edit/user", _save, "POST"),
]
