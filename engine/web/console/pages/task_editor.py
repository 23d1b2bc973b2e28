"""Create a task, or change its SQL, its options and its predecessors."""

from collections.abc import Sequence
from typing import Any

from starlette.responses import Response

from engine.catalog.access import on_task, usage
from engine.language.body import parse_body
from engine.language.conditions import parse_condition
from engine.language.cursor import parse_name
from engine.language.lexer import Source
from engine.language.splitter import split
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import Entry
from engine.model.tasks import TASK, TaskDef
from engine.model.users import Grant, Privilege
from engine.web.console.formats import task_url
from engine.web.console.forms import Form, Mistake
from engine.web.console.language import _
from engine.web.console.statements import Draft, alterations, spell, switch
from engine.web.console.visit import Visit, notices, route

_OPTIONS = ("warehouse", "comment", "retries", "retry_delay", "user_task_timeout_ms")


async def _open(visit: Visit) -> Response:
    old = _edited(visit, visit.query.raw("name"))
    return await _editor(
        visit, _filled(old) if old else Form.of({"after": visit.query.all("after")}), old
    )


async def _save(visit: Visit) -> Response:
    form, old = visit.form, _edited(visit, visit.form.raw("task"))
    try:
        form.require_current(old)
        name = old.name if old else form.parsed("name", parse_name)
        drafts = _to_alter(visit, form, old) if old else _to_create(visit, form, name)
        results = await visit.run(drafts)
    except HeadraceError as error:
        form.fail(error)
        return await _editor(visit, form, old)
    saved = _("“{name}” is saved.", name=name)
    return visit.go(visit.back(task_url(name)), saved, *notices(results))


def _edited(visit: Visit, name: str) -> Entry[TaskDef] | None:
    if not name:
        visit.access.require(Grant(Privilege.CREATE_TASK))
        return None
    entry = visit.editable(TASK, name)
    visit.access.require(on_task(Privilege.OWNERSHIP, entry.name))
    return entry


def _filled(entry: Entry[TaskDef]) -> Form:
    task = entry.definition
    fields = {"body": task.body, "condition": task.condition, "after": [*map(str, task.after)]}
    return Form.of(fields | {name: task.options.get(name) for name in (*_OPTIONS, "autocommit")})


async def _editor(visit: Visit, form: Form, old: Entry[TaskDef] | None) -> Response:
    below = set(visit.catalog.forest.reach([old.name.key])) if old else set()
    owned = (e for e in visit.session.visible(TASK) if visit.may("OWNERSHIP", e.name.key))
    warehouses = (each.name for each in visit.env.config.warehouses.values())
    return await visit.form_page(
        "task_editor.html",
        form,
        old=old,
        candidates=[
            str(e.name) for e in owned if e.name.key not in below and not e.definition.finalize
        ],
        warehouses=[name for name in warehouses if visit.access.may(usage("warehouse", name))],
    )


def _to_create(visit: Visit, form: Form, name: Name) -> list[Draft]:
    if visit.catalog.get(TASK, name) and visit.may("MONITOR", name.key):
        raise Mistake(_("This name is taken."), "name")
    draft = Draft("CREATE TASK").add("{}", name, field="name").add_options(_options(form))
    if after := _parents(visit, form):
        draft.add_sql(f"AFTER {_names(after)}", "after")
    if form["condition"]:
        draft.add_sql(f"WHEN {form.parsed('condition', parse_condition).text}", "condition")
    return [draft.add_sql(f"AS {_body(visit, form)}", "body")]


def _to_alter(visit: Visit, form: Form, entry: Entry[TaskDef]) -> list[Draft]:
    name, before = entry.name, _filled(entry)

    def alter(sql: str, field: str) -> Draft:
        return Draft("ALTER TASK {}", name, field=field).add_sql(sql, field)

    changes = []
    if form["body"] != before["body"]:
        changes.append(alter(f"MODIFY AS {_body(visit, form)}", "body"))
    if form["condition"] != before["condition"]:
        condition = form["condition"] and form.parsed("condition", parse_condition).text
        changes.append(
            alter(f"MODIFY WHEN {condition}" if condition else "REMOVE WHEN", "condition")
        )
    options = alterations("TASK", name, _options(before), _options(form))
    # A body that commits is allowed only while AUTOCOMMIT is on.
    changes = [*options, *changes] if form["autocommit"] else [*changes, *options]

    old = {parent.key: parent for parent in entry.definition.after}
    new = {parent.key: parent for parent in _parents(visit, form)}
    added, removed = [new[k] for k in new if k not in old], [old[k] for k in old if k not in new]
    links = [alter(f"ADD AFTER {_names(added)}", "after")] if added else []
    links += [alter(f"REMOVE AFTER {_names(removed)}", "after")] if removed else []
    roots = visit.catalog.forest.roots
    if old and new and all(roots.get(key, roots[name.key]) != roots[name.key] for key in new):
        # A task cannot be in two flows at once. Leaving the first suspends it for a moment.
        keeps_going = entry.active and not visit.env.config.service.dialect.altering_suspends
        links = [*links[::-1], *([switch("TASK", name, True)] if keeps_going else [])]
    return [*links, *changes]


def _options(form: Form) -> dict[str, Any]:
    return {name: form[name] for name in _OPTIONS} | {"autocommit": bool(form["autocommit"])}


def _parents(visit: Visit, form: Form) -> list[Name]:
    return [visit.name(TASK, text) for text in form.all("after")]


def _names(names: Sequence[Name]) -> str:
    return ", ".join(map(spell, names))


def _body(visit: Visit, form: Form) -> str:
    """Several statements go into a block, or all but the first would be run here and now."""
    text = form.required("body")
    try:
        parse_body(text, bool(form["autocommit"]), visit.env.config.service.project)
        several = len(list(split(Source(f"ALTER TASK t MODIFY AS {text}")))) > 1
        end = list(split(Source(text), in_body=True))[-1][-1].end
    except HeadraceError as error:
        line = _("Line {n}: ", n=error.where.line) if error.where else ""
        raise Mistake(line + error.message, "body") from None
    return f"BEGIN\n{text[:end]};\nEND" if several else text[:end]


ROUTES = [route("/edit/task", _open), route("/edit/task", _save, "POST")]
