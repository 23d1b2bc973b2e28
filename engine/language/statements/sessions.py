"""Statements about the session and the service."""

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind
from engine.language.syntax.statement import Rules, Show, Statement


class SetFlag(Statement):
    """One of MaxCompute's session flags. Any other SET is the warehouse's."""

    name: str
    value: str


class UseWarehouse(Statement):
    name: str


class UseNamespace(Statement):
    #: DATABASE, SCHEMA or ROLE.
    kind: str
    name: str


class ShowWarehouses(Show): ...


class ShowNodes(Statement): ...


def _set(cursor: Cursor) -> SetFlag:
    parts = ["odps", cursor.identifier()]
    while cursor.accept("."):
        parts.append(cursor.identifier())
    cursor.choose("=", "TO")
    if cursor.done:
        raise cursor.expected("a value")
    return SetFlag(".".join(parts).lower(), cursor.take().value)


def _use(cursor: Cursor) -> Statement:
    kind = "DATABASE"
    if cursor.peek(1).kind is not Kind.END and cursor.peek(1).word != ".":
        kind = cursor.choose("WAREHOUSE", "DATABASE", "PROJECT", "SCHEMA", "ROLE")
    elif cursor.peek(1).word == ".":
        kind = "SCHEMA"
    name = cursor.string() if cursor.peek().kind is Kind.STRING else cursor.name().name
    if kind == "WAREHOUSE":
        return UseWarehouse(name)
    return UseNamespace("DATABASE" if kind == "PROJECT" else kind, name)


RULES: Rules = {
    "SET ODPS .": _set,
    "USE": _use,
    "SHOW WAREHOUSES": ShowWarehouses.read,
    "SHOW NODES": lambda _: ShowNodes(),
}
