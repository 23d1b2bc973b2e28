"""Statements about the session and the service."""

from dataclasses import dataclass

from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Kind
from engine.language.syntax.statement import Rule, Show, Statement, read_like


@dataclass(frozen=True, slots=True)
class SetFlag(Statement):
    """One of MaxCompute's session flags. Any other SET is the warehouse's."""

    name: str
    value: str


@dataclass(frozen=True, slots=True)
class UseWarehouse(Statement):
    name: str


@dataclass(frozen=True, slots=True)
class UseNamespace(Statement):
    #: DATABASE, SCHEMA or ROLE.
    kind: str
    name: str


class ShowWarehouses(Show): ...


@dataclass(frozen=True, slots=True)
class ShowNodes(Statement):
    pass


def _set(cursor: Cursor) -> SetFlag:
    cursor.expect("SET")
    parts = [cursor.identifier()]
    while cursor.accept("."):
        parts.append(cursor.identifier())
    cursor.choose("=", "TO")
    if cursor.done:
        raise cursor.expected("a value")
    value = cursor.peek().value if cursor.peek().kind is not Kind.WORD else cursor.peek().text
    cursor.take()
    return SetFlag(".".join(parts).lower(), value)


def _use(cursor: Cursor) -> Statement:
    cursor.expect("USE")
    kind = "DATABASE"
    if cursor.peek(1).kind is not Kind.END and cursor.peek(1).word != ".":
        kind = cursor.choose("WAREHOUSE", "DATABASE", "PROJECT", "SCHEMA", "ROLE")
    elif cursor.peek(1).word == ".":
        kind = "SCHEMA"
    name = cursor.string() if cursor.peek().kind is Kind.STRING else cursor.name().name
    if kind == "WAREHOUSE":
        return UseWarehouse(name)
    return UseNamespace("DATABASE" if kind == "PROJECT" else kind, name)


def _show_warehouses(cursor: Cursor) -> ShowWarehouses:
    cursor.expect("SHOW", "WAREHOUSES")
    return ShowWarehouses(read_like(cursor))


def _show_nodes(cursor: Cursor) -> ShowNodes:
    cursor.expect("SHOW", "NODES")
    return ShowNodes()


RULES = [
    Rule("SET ODPS .", _set),
    Rule("USE", _use),
    Rule("SHOW WAREHOUSES", _show_warehouses),
    Rule("SHOW NODES", _show_nodes),
]
