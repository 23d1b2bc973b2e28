"""Statements that define and show tasks."""

from collections.abc import Collection, Mapping
from dataclasses import field, replace
from typing import Any

from engine.language.body import read_body
from engine.language.conditions.reader import read_condition
from engine.language.options.tasks import TASK_OPTIONS, merge_options
from engine.language.statements.runs import CancelTaskRuns
from engine.language.syntax.cursor import Cursor, parse_name
from engine.language.syntax.lexer import Kind, Source
from engine.language.syntax.options import Check, read_option_name, read_options
from engine.language.syntax.statement import (
    Describe,
    NameFilter,
    OnExisting,
    Page,
    Rules,
    Statement,
    Switch,
    Targeted,
    read_create,
    read_page,
)
from engine.model.names import Name
from engine.model.tasks import TaskDef

_CLAUSES = ("AFTER", "WHEN", "WITH", "EXECUTE", "AS")
#: One ALTER TASK may make several of these changes, which are checked together.
_CHANGES = ("SET", "UNSET", "ADD", "REMOVE", "MODIFY")
_BODY_STARTS = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "BEGIN", "CALL", "COPY")


class CreateTask(Statement):
    mode: OnExisting
    definition: TaskDef


class CloneTask(Statement):
    mode: OnExisting
    name: Name
    original: Name


class AlterTask(Targeted):
    options: Mapping[str, Any] = field(default_factory=dict)
    #: Options to remove; "when" is the condition.
    unset: Collection[str] = ()
    add_after: tuple[Name, ...] = ()
    remove_after: tuple[Name, ...] = ()
    body: str | None = None
    condition: str | None = None


class SwitchTask(Switch):
    with_dependents: bool = False


class SetBreakpoint(Targeted):
    on: bool


class DropTask(Targeted): ...


class DescribeTask(Statement):
    name: Name
    extended: bool


class ExplainTask(Describe): ...


class ShowTasks(Statement):
    terse: bool
    names: NameFilter
    roots_only: bool
    page: Page
    #: Show only names that sort after this.
    after: str | None


def define_task(
    name: Name,
    body: str,
    after: Collection[Name],
    condition: str | None,
    options: Mapping[str, Any],
    project: str | None,
) -> TaskDef:
    """Build a definition from a statement's or the config's parts."""
    merged = merge_options({}, options)
    root = merged.pop("finalize", None)
    finalize = None if root is None else parse_name(root, project)
    parents = tuple({parent.key: parent for parent in after}.values())
    return TaskDef(name, body, parents, finalize, condition, merged)


def read_unset(
    cursor: Cursor, known: Mapping[str, Check], until: Collection[str] = ()
) -> list[str]:
    """Read the names after UNSET."""
    names: list[str] = []
    while not names or not (cursor.done or cursor.peek().word in until):
        name = read_option_name(cursor, known)
        names.append("overlap_policy" if name == "allow_overlapping_execution" else name)
        cursor.accept(",")
    return names


def _create(cursor: Cursor) -> Statement:
    mode = read_create(cursor)
    name = cursor.name("the task's name")
    if cursor.accept("CLONE"):
        return CloneTask(mode, name, cursor.name("the task to clone"))
    options: dict[str, Any] = {}
    after: list[Name] = []
    condition = None
    while not cursor.accept("AS"):
        cursor.accept(",")
        if cursor.done or cursor.peek().word in _BODY_STARTS:
            raise cursor.expected("AS and the task's body")
        if cursor.accept("AFTER"):
            after += _read_parents(cursor)
        elif condition is None and cursor.accept("WHEN"):
            condition = _read_when(cursor)
        elif cursor.accept("EXECUTE"):
            cursor.expect("AS", "USER")
            options["execute_as_user"] = cursor.identifier("a user")
        elif not cursor.accept("WITH") and not cursor.at("AS"):
            token = cursor.peek()
            more = read_options(cursor, TASK_OPTIONS, _CLAUSES + _BODY_STARTS)
            if not more:
                raise cursor.expected("an option or AS")
            if twice := more.keys() & options.keys():
                raise cursor.error(f"{min(twice).upper()} is given twice.", token)
            options |= more
    body = _read_body(cursor, bool(options.get("autocommit")))
    return CreateTask(mode, define_task(name, body, after, condition, options, cursor.project))


def _read_parents(cursor: Cursor) -> tuple[Name, ...]:
    parents = [cursor.name_or_string("a task's name")]
    # A comma may also lead on to the next option or clause.
    while cursor.accept(",") and cursor.peek().word not in _CLAUSES and cursor.peek(1).word != "=":
        parents.append(cursor.name_or_string("a task's name"))
    return tuple(parents)


def _read_when(cursor: Cursor) -> str:
    first = cursor.index
    read_condition(cursor)
    return cursor.source.text[slice(*cursor.typed(first))].strip()


def _read_body(cursor: Cursor, autocommit: bool) -> str:
    if cursor.done:
        raise cursor.expected("the task's body")
    if cursor.peek(1).kind is Kind.STRING and cursor.accept("TEXT"):
        line = cursor.where().line
        source = Source(cursor.string(), cursor.source.name, line)
        read_body(source, 0, len(source.text), autocommit, cursor.project)
        return source.text
    first, cursor.index = cursor.index, len(cursor.tokens)
    start, end = cursor.typed(first)
    read_body(cursor.source, start, end, autocommit, cursor.project)
    return cursor.source.text[start:end].strip()


def _alter(cursor: Cursor) -> Statement:
    name, if_exists = cursor.target()
    if cursor.peek().word in ("SUSPEND", "RESUME"):
        return SwitchTask(name, if_exists, cursor.take().word == "RESUME")
    for word in ("SET", "UNSET"):
        if cursor.accept(word, "BREAKPOINT"):
            return SetBreakpoint(name, if_exists, word == "SET")
    change = _read_change(cursor, AlterTask(name, if_exists))
    while cursor.peek().word in _CHANGES:
        token, change = cursor.peek(), _read_change(cursor, change)
        given = {*change.options, *(["when"] if change.condition else [])}
        if both := given.intersection(change.unset):
            raise cursor.error(f"{min(both).upper()} is given twice.", token)
    return change


def _read_change(cursor: Cursor, so_far: AlterTask) -> AlterTask:
    action = cursor.choose(*_CHANGES, "SUSPEND", "RESUME")
    if action == "SET":
        return replace(so_far, options={**so_far.options, **_read_set(cursor)})
    if action == "UNSET":
        return replace(so_far, unset=[*so_far.unset, *_read_task_unset(cursor)])
    if action == "ADD":
        cursor.expect("AFTER")
        return replace(so_far, add_after=(*so_far.add_after, *_read_parents(cursor)))
    if action == "REMOVE":
        if cursor.choose("AFTER", "WHEN") == "WHEN":
            return replace(so_far, unset=[*so_far.unset, "when"])
        return replace(so_far, remove_after=(*so_far.remove_after, *_read_parents(cursor)))
    if cursor.choose("AS", "WHEN") == "WHEN":
        return replace(so_far, condition=_read_when(cursor))
    # Whether it may commit depends on the task's options, which the catalog checks.
    return replace(so_far, body=_read_body(cursor, autocommit=True))


def _read_set(cursor: Cursor) -> dict[str, Any]:
    if cursor.done or cursor.peek().word in _CHANGES:
        raise cursor.expected("an option")
    if cursor.accept("EXECUTE", "AS", "USER"):
        return {"execute_as_user": cursor.identifier("a user")}
    if not cursor.at("TAG") or cursor.peek(1).word in ("(", "="):
        return read_options(cursor, TASK_OPTIONS, _CHANGES)
    cursor.take()
    tags: dict[str, str] = {}
    while not tags or cursor.accept(","):
        key = cursor.name("a tag").key
        cursor.expect("=")
        tags[key] = cursor.string()
    return {"tag": tags}


def _read_task_unset(cursor: Cursor) -> list[str]:
    if cursor.accept("EXECUTE", "AS", "USER"):
        return ["execute_as_user"]
    if cursor.accept_noun("TAG", ()):
        return [f"tag.{tag.key}" for tag in cursor.separated(cursor.name)]
    return read_unset(cursor, TASK_OPTIONS, _CHANGES)


def _describe(cursor: Cursor) -> DescribeTask:
    return DescribeTask(cursor.name("the task's name"), cursor.tokens[1].word == "EXTENDED")


def _show(cursor: Cursor) -> ShowTasks:
    terse, names = cursor.tokens[1].word == "TERSE", NameFilter.read(cursor, ["ROOT", "LIMIT"])
    roots_only = cursor.accept("ROOT", "ONLY")
    page = read_page(cursor)
    after = cursor.string() if cursor.accept("FROM") else None
    return ShowTasks(terse, names, roots_only, page, after)


def _system_call(cursor: Cursor) -> Statement:
    enables = cursor.last.word == "SYSTEM$TASK_DEPENDENTS_ENABLE"
    cursor.expect("(")
    name = parse_name(cursor.string("a task's name in quotes"), cursor.project)
    cursor.expect(")")
    if enables:
        return SwitchTask(name, if_exists=False, active=True, with_dependents=True)
    return CancelTaskRuns(name)


RULES: Rules = {
    "CREATE TASK": _create,
    "ALTER TASK": _alter,
    "DROP TASK": DropTask.read,
    "EXPLAIN TASK": ExplainTask.read,
    "SHOW TASKS|TASK": _show,
    "SHOW TERSE TASKS": _show,
    "DESC|DESCRIBE TASK": _describe,
    "DESC|DESCRIBE EXTENDED TASK": _describe,
    "SELECT|CALL SYSTEM$TASK_DEPENDENTS_ENABLE": _system_call,
    "SELECT|CALL SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS": _system_call,
}
