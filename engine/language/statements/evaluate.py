"""EVALUATE, which tries expressions of the WHEN language."""

from engine.language.conditions.reader import read_condition
from engine.language.conditions.tree import Condition
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.language.syntax.statement import Rules, Statement
from engine.model.errors import HeadraceError


class Evaluate(Statement):
    expressions: tuple[tuple[str, Condition], ...]


def _evaluate(cursor: Cursor) -> Evaluate:
    def item() -> tuple[str, Condition]:
        expression = read_condition(cursor)
        return cursor.identifier() if cursor.accept("AS") else expression.text, expression

    return Evaluate(tuple(cursor.separated(item)))


def as_expressions(text: str) -> Evaluate | None:
    """Read a SELECT with no FROM as EVALUATE, if it is in the WHEN language."""
    try:
        cursor = Cursor.over(Source(text))
        statement = _evaluate(cursor) if cursor.accept("SELECT") else None
    except HeadraceError:
        return None
    return statement if cursor.done else None


RULES: Rules = {"EVALUATE": _evaluate}
