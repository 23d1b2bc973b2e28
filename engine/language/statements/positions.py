"""SHOW COPY POSITIONS."""

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.statement import Rules, Statement


class ShowCopyPositions(Statement):
    #: None is the session's.
    warehouse: str | None


def _show(cursor: Cursor) -> ShowCopyPositions:
    if not cursor.accept("IN"):
        return ShowCopyPositions(None)
    cursor.expect("WAREHOUSE")
    return ShowCopyPositions(cursor.identifier("a warehouse"))


RULES: Rules = {"SHOW COPY POSITIONS": _show}
