"""Give one or more events their listening windows."""

from typing import Any

from engine.model.errors import HeadraceError
from engine.model.events import EVENT, EventDef
from engine.scheduling.events.watchers import zone_of
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations
from engine.web.console.visit import Visit
from triggers.cron import zone_name


class _WindowsEditor(Editor):
    """It shows the windows of all the ticked events, and is drawn again at each tick."""

    template = "event_windows.html"

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        visit.require_admin()
        self._ticked = (visit.query if self.is_opening else visit.form).all("events")
        found = (visit.catalog.of(EVENT).get(name.casefold()) for name in self._ticked)
        self._events = [entry.definition for entry in found if entry]
        columns = (visit.form.values.get(name, []) for name in ("start", "end", "every"))
        rows = ([cell.strip() for cell in row] for row in zip(*columns, strict=False))
        self._typed = {_window(*row): row for row in rows if any(row)}
        visit.form.values["windows"] = list(self._typed)
        # A tick adds its event's windows to the list. Otherwise the list is one field.
        opened = visit.form.as_opened()
        if opened and set(opened.all("events")) != set(self._ticked):
            self.lists = ("events", "windows")

    def current(self) -> Form:
        default = zone_name(self.visit.env.config.service.timezone)
        zones = {*map(self._zone, self._events)} or {default}
        return Form.of(
            {
                "events": self._ticked,
                "windows": [str(window) for event in self._events for window in event.windows],
                "timezone": zones.pop() if len(zones) == 1 else "",
            }
        )

    def form(self) -> Form:
        form = super().form()
        # The zone differs because of the tick, and nobody has changed it.
        if form["redraw"] == "tick":
            form.mistake = None
        return form

    async def context(self, form: Form) -> dict[str, Any]:
        events = [e.definition for e in self.visit.session.visible(EVENT) if not e.from_config]
        rows = [self._typed.get(window) or _row(window) for window in form.all("windows")]
        return {
            "zones": {str(event.name): self._zone(event) for event in events},
            "differ": len({event.windows for event in self._events}) > 1,
            "rows": rows or [["", "", ""]],
        }

    def drafts(self, form: Form) -> list[Draft]:
        if not self._ticked:
            raise Mistake(_("Choose at least one."), "events")
        try:
            events = [self.visit.editable(EVENT, name).definition for name in self._ticked]
        except HeadraceError as error:
            raise Mistake(error.message, "events") from error
        drafts = []
        for event in events:
            old = {"windows": [*map(str, event.windows)], "timezone": self._zone(event)}
            new = {"windows": form.all("windows"), "timezone": form["timezone"] or old["timezone"]}
            drafts += alterations("EVENT", event.name, old, new)
        return drafts

    def saved(self, form: Form) -> tuple[str, ...]:
        return "/events", _("The listening windows are saved.")

    def _zone(self, event: EventDef) -> str:
        return zone_name(zone_of(event, self.visit.env.config))


def _window(start: str, end: str, every: str) -> str:
    return f"{start}-{end} every {every}" if every else f"{start}-{end}"


def _row(window: str) -> list[str]:
    return [*window.replace(" every ", "-").split("-"), ""][:3]


ROUTES = routes("/edit/windows", _WindowsEditor)
