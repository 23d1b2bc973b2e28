"""The buttons for roles, grants, tokens and one's own password."""

from collections.abc import Callable
from typing import Any

from engine.model.names import Name
from engine.model.tasks import TASK
from engine.model.users import ROLE
from engine.web.console.actions.action import Action, saying
from engine.web.console.actions.objects import effects
from engine.web.console.auth import passwords
from engine.web.console.forms import Mistake
from engine.web.console.language import _, later
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit

_GRANTS = {
    "MONITOR": "MONITOR ON TASK",
    "OPERATE": "OPERATE ON TASK",
    "OWNERSHIP": "OWNERSHIP ON TASK",
    "CREATE TASK": "CREATE TASK",
    **{kind: f"USAGE ON {kind}" for kind in ("WAREHOUSE", "EVENT", "STAGE", "SINK")},
}


def _grant(verb: str, preposition: str) -> Callable[[Visit], Draft]:
    def draft(visit: Visit) -> Draft:
        form = visit.form
        words = _GRANTS[form.choice("privilege", _GRANTS)]
        found = Draft(f"{verb} {words}")
        if " ON " in words:
            text = form.required("name")
            whole = form["privilege"] in ("WAREHOUSE", "SINK")
            found.add("{}", Name(text) if whole else visit.name(TASK, text), field="name")
        return found.add(f"{preposition} ROLE {{}}", Name(form.required("role")), field="role")

    return draft


async def _grantable(visit: Visit) -> dict[str, Any]:
    return {"grants": _GRANTS, "roles": [role.name.name for role in visit.session.visible(ROLE)]}


def _new_role(visit: Visit) -> Draft:
    name = Name(visit.form.required("name"))
    if visit.access.is_admin and visit.catalog.get(ROLE, name):
        raise Mistake(_("This name is taken."), "name")
    draft = Draft("CREATE ROLE").add("{}", name, field="name")
    return draft.add_options({"comment": visit.form["comment"]})


def _new_token(visit: Visit) -> Draft:
    options = {name: visit.form[name] for name in ("expires_in", "comment")}
    return Draft("CREATE TOKEN FOR USER {}", Name(visit.form["name"])).add_options(options)


def _password(visit: Visit) -> Draft:
    visit.form.required("password")
    draft = Draft("ALTER USER {} SET", Name(visit.session.user.name))
    return draft.add_options({"password": visit.form.raw("password")})


_REVOKE = _grant("REVOKE", "FROM")

ACTIONS = {
    "new_role": Action(_new_role, saying(later("“{name}” is saved.")), "people"),
    "grant": Action(
        _grant("GRANT", "TO"), saying(later("The grant is made.")), "people", _grantable
    ),
    "revoke": Action(_REVOKE, saying(later("The grant is revoked.")), "people", effects(_REVOKE)),
    "new_token": Action(_new_token, dialog="people"),
    "revoke_token": Action(
        lambda visit: Draft("REVOKE TOKEN {}", visit.form["name"]),
        saying(later("The token is revoked.")),
        "people",
    ),
    "password": Action(_password, dialog="people", then=passwords.CHANGED, check=passwords.confirm),
}
