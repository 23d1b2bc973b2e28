"""Arithmetic, casts and pattern matching, with Snowflake's meaning."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sqlglot import exp

from engine.history.parsing import unsupported
from engine.history.translation import functions
from engine.history.translation.values import TIMES, Kind, Value, convert, text_literal
from engine.model.errors import HeadraceError

COMPARISONS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.Is: "IS",
    exp.NullSafeEQ: "IS",
    exp.NullSafeNEQ: "IS NOT",
}
ARITHMETIC: dict[type, str] = {
    exp.Add: "({} + {})",
    exp.Sub: "({} - {})",
    exp.Mul: "({} * {})",
    exp.Div: "({} * 1.0 / nonzero({}))",
    exp.Mod: "remainder({}, {})",
}

_DAY = text_literal("day")


def arithmetic(node: exp.Expr, left: Value, right: Value) -> Value:
    kinds = (type(node), left.kind, right.kind)
    if kinds == (exp.Sub, Kind.DATE, Kind.DATE):
        return functions.time_between(_DAY, right, left)
    if kinds == (exp.Sub, Kind.DATE, Kind.NUMBER):
        return functions.add_time(_DAY, replace(right, sql=f"(-{right.sql})"), left)
    if kinds == (exp.Add, Kind.DATE, Kind.NUMBER):
        return functions.add_time(_DAY, right, left)
    if kinds == (exp.Add, Kind.NUMBER, Kind.DATE):
        return functions.add_time(_DAY, left, right)
    if left.kind in TIMES or right.kind in TIMES:
        raise HeadraceError(
            "a timestamp takes no arithmetic. Write DATEDIFF(second, a, b), DATEADD(day, n, a) "
            "or a - INTERVAL '2 hours'."
        )
    numbers = (convert(each, Kind.NUMBER).sql for each in (left, right))
    return Value(ARITHMETIC[type(node)].format(*numbers), Kind.NUMBER)


def cast(node: exp.Cast, value: Value) -> Value:
    target, types = node.to, exp.DataType
    function: functions.Build
    if target.is_type("date"):
        function = functions.FUNCTIONS["TO_DATE"]
    elif target.this in types.TEMPORAL_TYPES and not target.is_type("time"):
        function = functions.to_time
    elif target.this in types.INTEGER_TYPES or target.is_type("decimal"):
        scale = "".join(each.name for each in target.expressions[1:]) or "0"
        if not scale.isdigit():
            raise unsupported(target)
        function = partial(functions.to_number, scale=Value(scale, Kind.NUMBER))
    elif target.this in types.TEXT_TYPES:
        return replace(convert(value, Kind.TEXT), column=None, is_aggregate=False)
    elif target.this in types.REAL_TYPES:
        function = partial(convert, kind=Kind.NUMBER)
    elif target.is_type("boolean", "variant"):
        function = partial(convert, kind=Kind.BOOLEAN if target.is_type("boolean") else Kind.JSON)
    else:
        raise unsupported(target)
    found = (functions.or_null(function) if isinstance(node, exp.TryCast) else function)(value)
    return replace(found, column=None, is_aggregate=False)


def matching(
    node: exp.Expr, escape: exp.Expr | None, translate: Callable[[exp.Expr], Value]
) -> Value:
    """LIKE, ILIKE and RLIKE, with one pattern or with ANY or ALL of a list."""
    subject, given = translate(node.this), node.expression
    patterns = [given]
    if isinstance(given, exp.Any | exp.All):
        patterns = given.this.expressions if isinstance(given.this, exp.Tuple) else [given.this]
    folds = isinstance(node, exp.ILike) or subject.kind is Kind.NAME
    if isinstance(node, exp.RegexpLike):
        template = "matches({}, '(?i)' || {})" if folds else "matches({}, {})"
    else:
        template = "fold({}) LIKE fold({})" if folds else "{} LIKE {}"
    tail = f" ESCAPE {convert(translate(escape), Kind.TEXT).sql}" if escape else ""
    text = convert(subject, Kind.TEXT).sql
    tests = (template.format(text, convert(translate(p), Kind.TEXT).sql) + tail for p in patterns)
    joiner = " AND " if isinstance(given, exp.All) else " OR "
    return Value(f"({joiner.join(tests)})", Kind.BOOLEAN)
