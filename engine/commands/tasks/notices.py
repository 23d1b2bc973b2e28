"""Warnings about a task that is valid, but probably not what its author meant."""

from collections.abc import Iterator

from engine.commands.sessions.session import Session
from engine.language.body import parse_body
from engine.language.conditions.reader import parse_condition
from engine.language.sql import Sql
from engine.language.syntax.cursor import parse_name
from engine.model.tasks import TASK, TaskDef
from engine.runs.attempts.implicit_commits import implicit_commit
from engine.steps.kinds import step_for
from engine.steps.warehouse_session import streams_in
from engine.streams.references import streams_read


def definition_notices(task: TaskDef, session: Session) -> Iterator[str]:
    body = parse_body(task.body, task.autocommit)
    if commit := implicit_commit(task, body, session.env.config.warehouse(task.warehouse).executor):
        yield commit.notice
    statements = [step.statement for step in body.steps]
    for statement in statements:
        if isinstance(statement, Sql) and not task.autocommit and _refuses_transaction(statement):
            yield (
                f"this {statement.tokens[0].word} cannot run in a transaction, and a body is one. "
                "Set AUTOCOMMIT = TRUE, or the task will fail."
            )
        for name in step_for(statement).flows:
            if not session.catalog.schedules_of(name.key):
                yield f'"{name}" is not the root of a flow. Until it is, this task fails.'
    if not task.condition:
        return
    streams = streams_in(session.env, session.env.warehouse(task.warehouse).name)
    consumed = set()
    for key in session.catalog.forest.reach([task.name.key]):
        member = session.catalog.of(TASK)[key].definition
        consumed |= {parse_name(name).key for name in member.settings.consumes}
        for step in parse_body(member.body, member.autocommit).steps:
            if isinstance(step.statement, Sql):
                consumed |= {s.name.key for s in streams_read(step.statement.tokens, streams)}
    for name in parse_condition(task.condition).streams:
        if name.key not in consumed:
            yield (
                f'WHEN names stream "{name}", which nothing in this flow consumes yet, so it will '
                f"stay true. Read it in a statement that writes, or set CONSUMES = ({name})."
            )


def _refuses_transaction(sql: Sql) -> bool:
    verb, *rest = (token.word for token in sql.tokens[:5])
    return verb == "VACUUM" or (verb in ("CREATE", "DROP", "REINDEX") and "CONCURRENTLY" in rest)
