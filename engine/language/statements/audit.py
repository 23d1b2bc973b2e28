"""SHOW AUDIT LOG."""

from engine.language.statements.users import read_principal
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.statement import Page, Rules, Statement, read_page
from engine.model.names import Name


class ShowAuditLog(Statement):
    like: str | None
    user: Name | None
    #: An entry's id. Unlike OFFSET, it keeps its place while entries are added.
    before: str | None
    page: Page


def _show(cursor: Cursor) -> ShowAuditLog:
    cursor.accept("LOG")
    like, user = cursor.like(), None
    if cursor.accept("FOR"):
        cursor.accept("USER")
        user = read_principal(cursor, "user")
    like = like or cursor.like()
    before = cursor.string("an audit_id in quotes") if cursor.accept("BEFORE") else None
    return ShowAuditLog(like, user, before, read_page(cursor))


RULES: Rules = {"SHOW AUDIT": _show}
