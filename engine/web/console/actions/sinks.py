"""The buttons that test a sink, and send failed alerts again."""

from typing import Any

from engine.catalog.access import usage
from engine.model.names import Name
from engine.model.results import Result
from engine.model.users import USER
from engine.web.console.actions.action import Action, named, saying
from engine.web.console.language import _, later
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit

_ACCEPTED = saying(later("“{name}” accepted the test message."))


def _test(visit: Visit) -> Draft:
    draft, user = named("TEST SINK {}")(visit), visit.form["user"]
    return draft.add("TO USER {}", Name(user), field="user") if user else draft


async def _recipients(visit: Visit) -> dict[str, Any]:
    name = visit.form["name"]
    visit.access.require(usage("sink", name))
    return {
        "users": [user.name.name for user in visit.session.visible(USER)],
        "timeout": f"{visit.env.config.sink(name).settings.timeout:g}",
    }


def _queued(visit: Visit, result: Result) -> list[str]:
    return [_("They are queued to be sent again.") if result.rows else _("Nothing was queued.")]


ACTIONS = {
    "resend": Action(
        lambda visit: Draft("RESEND NOTIFICATION {}", visit.form["id"]),
        saying(later("It is queued to be sent again.")),
    ),
    "resend_all": Action(named("RESEND NOTIFICATIONS FOR SINK {}"), _queued, "sinks"),
    "test_sink": Action(_test, _ACCEPTED),
    "test_sink_to": Action(_test, _ACCEPTED, "sinks", _recipients),
}
