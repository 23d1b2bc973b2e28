"""Create a task, or change its SQL, its options and its predecessors."""

from collections.abc import Iterable
from typing import Any

from engine.catalog.access import on_task
from engine.language.body import parse_body
from engine.language.conditions.reader import parse_condition
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.tasks import TASK
from engine.model.users import Grant, Privilege
from engine.web.console.editing.editor import Editor, routes
from engine.web.console.formats import task_url
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft, differences, spell
from engine.web.console.visit import Visit

_OPTIONS = ("warehouse", "comment", "retries", "retry_delay", "user_task_timeout_ms")


class _TaskEditor(Editor):
    template = "task_editor.html"
    lists = ("after",)

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        name = visit.query.raw("name") or visit.form.raw("task")
        self._old = old = visit.editable(TASK, name) if name else None
        need = on_task(Privilege.OWNERSHIP, old.name) if old else Grant(Privilege.CREATE_TASK)
        visit.access.require(need)

    def current(self) -> Form | None:
        if self._old is None:
            return None
        task = self._old.definition
        fields = {"body": task.body, "condition": task.condition, "after": [*map(str, task.after)]}
        return Form.of(fields | {key: task.options.get(key) for key in (*_OPTIONS, "autocommit")})

    def blank(self) -> Form:
        return Form.of({"after": self.visit.query.all("after")})

    async def context(self, form: Form) -> dict[str, Any]:
        visit, old = self.visit, self._old
        below = set(visit.catalog.forest.reach([old.name.key])) if old else set()
        owned = (e for e in visit.session.visible(TASK) if visit.may("OWNERSHIP", e.name.key))
        return {
            "old": old,
            "candidates": [
                str(e.name) for e in owned if e.name.key not in below and not e.definition.finalize
            ],
            "warehouses": visit.session.usable_warehouses(),
        }

    def drafts(self, form: Form) -> list[Draft]:
        name = self._name(form)
        if form.opened:
            changes = self._changes(form, form.opened)
            return [Draft("ALTER TASK {}", name).extend(*changes)] if changes else []
        if self.visit.catalog.get(TASK, name):
            raise Mistake(_("This name is taken."), "name")
        draft = Draft("CREATE TASK").add("{}", name, field="name").add_options(_options(form))
        if form.all("after"):
            draft.add_sql(f"AFTER {self._parents(form.all('after'))}", "after")
        if form["condition"]:
            draft.add_sql(f"WHEN {_condition(form)}", "condition")
        return [draft.add("AS TEXT {}", self._body(form), field="body")]

    def saved(self, form: Form) -> tuple[str, ...]:
        name = self._name(form)
        return self.visit.back(task_url(name)), _("“{name}” is saved.", name=name)

    def _name(self, form: Form) -> Name:
        return self._old.name if self._old else form.parsed("name", parse_name)

    def _changes(self, form: Form, old: Form) -> list[Draft]:
        changes = differences(_options(old), _options(form))
        for verb, now, other in (("REMOVE", old, form), ("ADD", form, old)):
            if parents := [text for text in now.all("after") if text not in other.all("after")]:
                changes.append(Draft(verb).add_sql(f"AFTER {self._parents(parents)}", "after"))
        if form["condition"] and form["condition"] != old["condition"]:
            changes.append(Draft("MODIFY").add_sql(f"WHEN {_condition(form)}", "condition"))
        elif old["condition"] and not form["condition"]:
            changes.append(Draft("REMOVE WHEN", field="condition"))
        if form.raw("body") != old.raw("body"):
            changes.append(Draft("MODIFY AS TEXT {}", self._body(form), field="body"))
        return changes

    def _parents(self, texts: Iterable[str]) -> str:
        return ", ".join(spell(self.visit.name(TASK, text)) for text in texts)

    def _body(self, form: Form) -> str:
        """It is read here too, so that a mistake's line is the editor's."""
        form.required("body")
        text = form.raw("body")
        try:
            parse_body(text, bool(form["autocommit"]), self.visit.env.config.service.project)
        except HeadraceError as error:
            raise Mistake(error.message, "body", error.where) from None
        return text


def _options(form: Form) -> dict[str, Any]:
    return {name: form[name] for name in _OPTIONS} | {"autocommit": bool(form["autocommit"])}


def _condition(form: Form) -> str:
    form.parsed("condition", parse_condition)  # so that it holds no further clause
    return form["condition"]


ROUTES = routes("/edit/task", _TaskEditor)
