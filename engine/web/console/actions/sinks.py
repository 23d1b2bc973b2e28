"""The buttons that test a sink, and send failed alerts again."""

from typing import Any

from engine.model.names import Name
from engine.model.users import USER
from engine.web.console.actions.action import Action, named, saying
from engine.web.console.language import later
from engine.web.console.statements import Draft
from engine.web.console.visit import Visit

_ACCEPTED = saying(later("“{name}” accepted the test message."))


def _test(visit: Visit) -> Draft:
    draft, user = named("TEST SINK {}")(visit), visit.form["user"]
    return draft.add("TO USER {}", Name(user), field="user") if user else draft


async def _recipients(visit: Visit) -> dict[str, Any]:
    return {"users": [user.name.name for user in visit.session.visible(USER)]}


ACTIONS = {
    "resend": Action(
        lambda visit: Draft("RESEND NOTIFICATION {}", visit.form["id"]),
        saying(later("It is queued to be sent again.")),
    ),
    "resend_all": Action(
        named("RESEND NOTIFICATIONS FOR SINK {}"),
        saying(later("They are queued to be sent again.")),
        "sinks",
    ),
    "test_sink": Action(_test, _ACCEPTED),
    "test_sink_to": Action(_test, _ACCEPTED, "sinks", _recipients),
}
