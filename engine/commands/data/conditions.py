"""EVALUATE: try an expression of the WHEN language."""

from datetime import datetime

from engine.commands.handler import Handler, uses_warehouse
from engine.commands.sessions.session import Session
from engine.gates.evaluate import value_of
from engine.language.statements.evaluate import Evaluate
from engine.model.results import Result


async def evaluate(statement: Evaluate, session: Session) -> Result:
    async with session.in_warehouse() as warehouse_session:
        notices = warehouse_session.connection.notices
        notices.clear()
        context = warehouse_session.gate_context(session.access)
        values = [await value_of(expression, context) for _, expression in statement.expressions]
        row = [v.replace(tzinfo=context.zone) if isinstance(v, datetime) else v for v in values]
        return Result([name for name, _ in statement.expressions], [row], notices=list(notices))


HANDLERS = [Handler(Evaluate, evaluate, uses_warehouse)]
