"""Users, roles and tokens."""

from typing import Any

from starlette.responses import Response

from engine.catalog.access import OWNED
from engine.model.names import Name
from engine.model.users import CONTACT_DETAILS, ROLE, USER, Grant, Privilege
from engine.web.console.auth import passwords
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.forms import Form
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations, spell
from engine.web.console.visit import Visit, route

_DETAILS = (*CONTACT_DETAILS, "comment")


async def _users(visit: Visit) -> Response:
    """Anyone but an admin sees only their own user, roles and tokens."""
    return await visit.page(
        "users.html",
        users=await visit.rows("SHOW USERS"),
        roles=await visit.rows("SHOW ROLES"),
        grants=_grants(visit),
        tokens=await visit.rows("SHOW TOKENS"),
    )


def _grants(visit: Visit) -> dict[str, list[Grant]]:
    """Return what each role holds. Ownership is kept with the object, and not with the role."""
    roles = {role.name.key: role for role in visit.session.visible(ROLE)}
    held = {role.name.name: list(role.definition.grants) for role in roles.values()}
    for kind in OWNED.values():
        for entry in visit.session.visible(kind):
            if entry.owner.is_role and (role := roles.get(Name(entry.owner.name).key)):
                held[role.name.name].append(Grant(Privilege.OWNERSHIP, kind.name, entry.name))
    return held


class _UserEditor(Editor):
    template = "user_editor.html"
    lists = ("roles",)

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        visit.require_admin()
        name = visit.query.raw("name") or visit.form.raw("user")
        self._old = visit.find(USER, str(Name(name))) if name else None
        self._is_own = bool(self._old and visit.access.is_user(self._old.name.key))

    def current(self) -> Form | None:
        if self._old is None:
            return None
        user, roles = self._old.definition, self.visit.catalog.of(ROLE)
        held = [roles[key].name.name for key in user.roles]
        return Form.of({name: getattr(user, name) for name in _DETAILS} | {"roles": held})

    async def context(self, form: Form) -> dict[str, Any]:
        roles = [role.name.name for role in self.visit.session.visible(ROLE)]
        return {"old": self._old, "roles": roles, "is_own": self._is_own}

    def drafts(self, form: Form) -> list[Draft]:
        name, old = self._name(form), form.opened or Form()
        options = _details(form) | {"password": form.raw("password")}
        if self._old:
            drafts = alterations("USER", name, _details(old), options)
        else:
            drafts = [self.creation(USER, name).add_options(options)]
        # One REVOKE takes them all, since after it the user may no longer be an admin.
        for verb, way, now, other in (("GRANT", "TO", form, old), ("REVOKE", "FROM", old, form)):
            if roles := [Name(role) for role in now.all("roles") if role not in other.all("roles")]:
                listed = Draft(f"{verb} ROLE").add_sql(", ".join(map(spell, roles)), "roles")
                drafts.append(listed.add(f"{way} USER {{}}", name))
        return drafts

    async def check(self, form: Form) -> None:
        if self._is_own and form.raw("password"):
            await passwords.confirm(self.visit)

    def saved(self, form: Form) -> tuple[str, ...]:
        if self._is_own and form.raw("password"):
            return (passwords.CHANGED,)
        return "/users", _("“{name}” is saved.", name=self._name(form).name)

    def _name(self, form: Form) -> Name:
        return self._old.name if self._old else Name(form.required("name"))


def _details(form: Form) -> dict[str, str]:
    return {name: form[name] for name in _DETAILS}


ROUTES = [route("/users", _users), *routes("/edit/user", _UserEditor)]
