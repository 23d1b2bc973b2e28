"""Tell what a condition will say from its streams alone, without running it."""

from collections.abc import Collection

from engine.language.conditions.tree import Call, Literal, Node
from engine.language.syntax.cursor import parse_name


def forecast(node: Node, holding: Collection[str]) -> bool | None:
    """`holding` has the keys of the streams that have data. None means that it depends on more."""
    match node:
        case Call("STREAM_HAS_DATA", (Literal(str(name)),)):
            return parse_name(name).key in holding
        case Call("NOT", (operand,)):
            answer = forecast(operand, holding)
            return None if answer is None else not answer
        case Call("AND" | "OR", operands):
            decisive = node.name == "OR"
            answers = {forecast(operand, holding) for operand in operands}
            return decisive if decisive in answers else None if None in answers else not decisive
    return None
