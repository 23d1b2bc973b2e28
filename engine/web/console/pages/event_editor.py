"""Create an event, or change one."""

from typing import Any

from engine.language.options.events import KEYS_OF, OPTIONS, REQUIRED
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.timing import parse_zone
from engine.model.events import EVENT, EventDef, EventKind
from engine.model.names import Name
from engine.model.time import format_duration
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.forms import Form, Mistake, pieces
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations
from engine.web.console.visit import Visit
from triggers.cron import zone_name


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
            return [_to_create(self.visit, form, self._name(form))]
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


def _to_create(visit: Visit, form: Form, name: Name) -> Draft:
    if visit.catalog.get(EVENT, name):
        raise Mistake(_("This name is taken."), "name")
    kind = EventKind(form.choice("kind", list(EventKind)))
    options = _options(form, kind)
    draft = Draft("CREATE EVENT").add("{}", name, field="name")
    if kind is EventKind.TABLE:
        del options["table"]
        draft.add_sql(f"ON TABLE {form.parsed('table', OPTIONS['table']).sql}", "table")
        draft.add("({})", Name(options.pop("column")), field="column")
    else:
        draft.add(f"ON {kind.name} {{}}", options.pop("path"), field="path")
    return draft.add_options(options)


ROUTES = routes("/edit/event", _EventEditor)
