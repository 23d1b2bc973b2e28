"""The schedule wizard, which also edits a schedule."""

from typing import Any

from starlette.responses import Response

from engine.catalog.access import usage
from engine.language.syntax.timing import parse_timing
from engine.model.events import EVENT
from engine.model.tasks import TASK
from engine.model.time import to_datetime
from engine.model.users import USER
from engine.web.console.editing import schedule_form
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.editing.timing import FIELDS, PERIODS, schedule_of
from engine.web.console.forms import Conflict, Form, Mistake
from engine.web.console.language import _
from engine.web.console.meaning import MONTHS, WEEKDAYS, describe
from engine.web.console.statements import Draft, script
from engine.web.console.visit import Visit, route
from triggers.cron import Cron

_INSTANTS = 5
_STATEMENTS_SHOWN = 50


class _Wizard(Editor):
    template = "wizard.html"
    lists = ("notify", "notify_users")
    together = FIELDS

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._old = schedule_form.edited(visit, visit.query.raw("key") or visit.form.raw("key"))

    def current(self) -> Form | None:
        return schedule_form.filled(self.visit, self._old) if self._old else None

    def blank(self) -> Form:
        return schedule_form.filled(self.visit, None)

    def drafts(self, form: Form) -> list[Draft]:
        form = schedule_form.as_shown(form)
        if self._old and form.opened:
            return schedule_form.to_alter(self.visit, form, form.opened, self._old)
        return schedule_form.to_create(self.visit, form)

    def saved(self, form: Form) -> tuple[str, ...]:
        message = _("Schedules created: {n}.", n=len(form.all("flows")))
        if self._old:
            message = _("“{name}” is saved.", name=form["title"] or self._old.schedule.name)
        return self.visit.back("/schedules"), message

    async def context(self, form: Form) -> dict[str, Any]:
        visit, session = self.visit, self.visit.session
        if form.mistake and form.mistake.field == "schedule":
            form.mistake.field = "every" if form["period"] == "interval" else "period"
        if self._old and isinstance(form.mistake, Conflict) and form.mistake.field == "period":
            timing = self._old.schedule.timing
            form.mistake = Conflict("period", describe(timing) if timing else _("No timer"))
        roots = (entry for entry in session.visible(TASK) if entry.definition.is_root)
        sinks = (sink for _key, sink in sorted(visit.env.config.sinks.items()))
        usable = (sink for sink in sinks if visit.access.may(usage("sink", sink.name)))
        return await self.preview(form) | {
            "old": self._old,
            "flows": [str(root.name) for root in roots if visit.may("OWNERSHIP", root.name.key)],
            "events": [str(event.name) for event in session.visible(EVENT)],
            "sinks": {sink.name: sink.settings.kind for sink in usable},
            "users": [user.name.name for user in session.visible(USER)],
            "periods": PERIODS,
            "weekdays": [(day % 7, _(WEEKDAYS[day % 7])) for day in range(1, 8)],
            "months": [(number, _(name)) for number, name in enumerate(MONTHS, 1)],
        }

    async def preview(self, form: Form) -> dict[str, Any]:
        """Return the statements that saving would run, with what they would say or why not."""
        try:
            drafts = self.drafts(form)
            shown, more = drafts[:_STATEMENTS_SHOWN], len(drafts[_STATEMENTS_SHOWN:])
            notices = (await self.visit.prepare(shown)).notices if shown else []
        except Mistake as mistake:
            return {"problem": mistake}
        return {"problem": None, "sql": script(shown), "more": more, "notices": notices}


async def _preview(visit: Visit) -> Response:
    wizard = _Wizard(visit)
    return await visit.page("wizard_statements.html", **await wizard.preview(wizard.form()))


async def _test(visit: Visit) -> Response:
    zone = visit.env.config.service.timezone
    try:
        text = schedule_of(visit.form, zone)
    except Mistake as mistake:
        return await visit.page("wizard_test.html", 400, problem=mistake.message)
    if text is None:
        return await visit.page("wizard_test.html", problem=_("It has no timer to test."))
    anchor = visit.now if visit.env.config.service.compatibility.ticks_from_resume else 0
    timing, ticks = parse_timing(text, zone, anchor), [visit.now]
    while len(ticks) <= _INSTANTS and (tick := timing.next_after(ticks[-1])) is not None:
        ticks.append(tick)
    own = timing.zone if isinstance(timing, Cron) else visit.zone
    return await visit.page(
        "wizard_test.html",
        problem=None,
        meaning=describe(timing),
        ticks=[(tick, to_datetime(tick, own)) for tick in ticks[1:]],
        weekdays=WEEKDAYS,
        elsewhere=own.key != visit.zone.key,
    )


ROUTES = [
    *routes("/edit/schedule", _Wizard),
    route("/edit/schedule/statements", _preview, "POST"),
    route("/edit/schedule/test", _test, "POST"),
]
