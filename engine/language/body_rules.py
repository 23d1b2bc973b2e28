"""Refuse a body that holds one of Headrace's own statements, which no warehouse could run.

This is checked as a task is defined, and not whenever a body is read, so that a stored task
always opens.
"""

from collections.abc import Sequence

from engine.language.body import Body
from engine.language.grammar import GRAMMAR
from engine.language.sql import Sql
from engine.language.statements.events import CreateEvent
from engine.language.statements.history_sql import HistoryQuery
from engine.language.statements.sessions import UseWarehouse
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.language.syntax.statement import leading_words
from engine.language.warehouse_syntax import Syntax
from engine.model.errors import HeadraceError


def refuse_our_statements(body: Body, syntaxes: Sequence[Syntax]) -> None:
    """A statement that one of the `syntaxes` has too is taken for the warehouse's."""
    for step in body.steps:
        if isinstance(step.statement, Sql) and (words := _ours(step.text, syntaxes)):
            reads = words in [(verb,) for verb in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE")]
            raise HeadraceError(
                f"{'a query of the history' if reads else ' '.join(words)} cannot be in a body, "
                "which is the warehouse's own SQL plus COPY INTO, EXECUTE TASK and EXECUTE FLOW.",
                near=["SQL", "AS", *words],
            )


def _ours(text: str, syntaxes: Sequence[Syntax]) -> tuple[str, ...]:
    """Return the words that make a statement ours, if any do."""
    cursor = Cursor.over(Source(text))
    words = leading_words(cursor)
    try:
        statement = GRAMMAR.match(cursor)
        if statement is None or (isinstance(statement, HistoryQuery) and statement.doubtful):
            return ()
    except HeadraceError:  # it is ours, and is also wrong
        statement = None
    shared = any(syntax.has_statement(words[0], words[1]) for syntax in syntaxes)
    if shared and not isinstance(statement, CreateEvent | UseWarehouse):
        return ()
    return max((rule for rule in GRAMMAR.rules if words[: len(rule)] == rule), key=len)
