"""The list of events, their log, and the forms for an event and for listening windows."""

from typing import Any

from starlette.responses import Response

from engine.language.options.events import KEYS_OF, OPTIONS, REQUIRED
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.timing import parse_zone
from engine.model.errors import HeadraceError
from engine.model.events import EVENT, EventDef, EventKind
from engine.model.names import Name
from engine.model.time import format_duration
from engine.scheduling.events.watchers import zone_of
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.forms import Form, Mistake, pieces
from engine.web.console.language import _
from engine.web.console.paging import Pager
from engine.web.console.statements import Draft, alterations
from engine.web.console.visit import Visit, route
from triggers.cron import zone_name


async def _list(visit: Visit) -> Response:
    live = await visit.live()
    rows = await visit.rows("SHOW EVENTS")
    default = visit.env.config.service.timezone.key
    zones = {r["name"]: zone_name(parse_zone(r["options"].get("timezone", default))) for r in rows}
    return await visit.page("events.html", live=live, rows=rows, zones=zones)


async def _log(visit: Visit) -> Response:
    live, chosen = await visit.live(), visit.query.raw("event")
    names = [visit.find(EVENT, chosen).name] if chosen else []
    statement = "SHOW EVENT HISTORY FOR EVENT {}" if chosen else "SHOW EVENT HISTORY"
    paged = await Pager(visit).read(statement, *names)
    events = [str(entry.name) for entry in visit.session.visible(EVENT)]
    return await visit.page("event_log.html", live=live, paged=paged, events=events)


class _EventEditor(Editor):
    template = "event_editor.html"
    lists = ("changes",)

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        visit.require_admin()
        name = visit.query.raw("name") or visit.form.raw("event")
        self._old = visit.editable(EVENT, name) if name else None

    def current(self) -> Form | None:
        return _filled(self._old.definition) if self._old else None

    def blank(self) -> Form:
        return Form.of({"kind": "folder", "pattern": "*", "changes": ["added", "modified"]})

    async def context(self, form: Form) -> dict[str, Any]:
        warehouses = [each.name for each in self.visit.env.config.warehouses.values()]
        return {"old": self._old, "warehouses": warehouses}

    def drafts(self, form: Form) -> list[Draft]:
        if not (self._old and form.opened):
            return [_with_options(self.creation(EVENT, self._name(form)), form)]
        kind = self._old.definition.kind
        before = _options(form.opened.opening(), kind)
        return alterations("EVENT", self._old.name, before, _options(form, kind))

    def saved(self, form: Form) -> tuple[str, ...]:
        return "/events", _("“{name}” is saved.", name=self._name(form))

    def _name(self, form: Form) -> Name:
        return self._old.name if self._old else form.parsed("name", parse_name)


def _filled(event: EventDef) -> Form:
    fields = {name: getattr(event, name) for name in ("kind", *KEYS_OF[event.kind])}
    for name in fields.keys() & {"settle", "lookback", "every"}:
        fields[name] = None if fields[name] is None else format_duration(fields[name])
    fields["pattern"] = "\n".join(event.pattern)
    fields["windows"] = "\n".join(map(str, event.windows))
    fields["timezone"] = event.timezone and zone_name(parse_zone(event.timezone))
    if event.table:
        is_plain = OPTIONS["table"](str(event.table)) == event.table
        fields["table"] = str(event.table) if is_plain else event.table.sql
    return Form.of(fields)


def _options(form: Form, kind: EventKind) -> dict[str, Any]:
    lists = {
        "pattern": _patterns(form),
        "changes": form.all("changes"),
        "windows": form.split("windows"),
        "recursive": bool(form["recursive"]),
    }
    if kind is not EventKind.TABLE and not lists["changes"]:
        raise Mistake(_("Choose at least one."), "changes")
    typed = {
        name: form.required(name) if name in REQUIRED else form[name] for name in KEYS_OF[kind]
    }
    return {name: lists.get(name, text) for name, text in typed.items()}


def _patterns(form: Form) -> list[str]:
    """A line may list several, unless it was there before or has braces, which are refused."""
    known = (form.opened or Form()).split("pattern", "\n")
    return [
        pattern
        for line in form.split("pattern", "\n")
        for pattern in ([line] if line in known or "{" in line else pieces(line))
    ]


def _with_options(draft: Draft, form: Form) -> Draft:
    kind = EventKind(form.choice("kind", list(EventKind)))
    options = _options(form, kind)
    if kind is EventKind.TABLE:
        del options["table"]
        draft.add_sql(f"ON TABLE {form.parsed('table', OPTIONS['table']).sql}", "table")
        draft.add("({})", Name(options.pop("column")), field="column")
    else:
        draft.add(f"ON {kind.name} {{}}", options.pop("path"), field="path")
    return draft.add_options(options)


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


ROUTES = [
    route("/events", _list),
    route("/events/log", _log),
    *routes("/edit/event", _EventEditor),
    *routes("/edit/windows", _WindowsEditor),
]
