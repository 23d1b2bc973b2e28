"""Predicate pushdown: find the conditions of a query that let fewer rows be fetched for it."""

from collections.abc import Collection, Iterator

from sqlglot import exp

from engine.history.translation.expressions import COMPARISONS, ExpressionTranslator
from engine.history.translation.scopes import Field, Scope, Table
from engine.history.translation.values import TEXTS, TIMES, Kind, Value, comparable

_FLIPPED = {"=": "IN", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def push_down(condition: exp.Expr, reader: ExpressionTranslator, tables: Collection[Table]) -> bool:
    """Push a condition's comparisons down to `tables`. Return whether none was left over.

    Each such test fails on NULL, so it holds on the optional side of an outer join too.
    """
    condition = condition.unnest()
    parts = list(condition.flatten()) if isinstance(condition, exp.And) else [condition]
    whole = True
    for part in parts:
        pushed = [
            _push(found, operator, others, reader)
            for column, operator, others in _comparisons(part)
            if (found := _field(column, reader.scope, tables))
        ]
        whole &= bool(pushed) and all(pushed)
    return whole


def push_down_join(found: Field, other: Field, scope: Scope) -> None:
    """Note that a column has to equal one in another table."""
    own, table = scope.table_of(found), scope.table_of(other)
    if table is None or table is own or found.value.kind is not other.value.kind:
        return
    if own and own.source and found.origin:
        query = f"SELECT DISTINCT {other.value.sql} FROM {table.sql}"
        own.source.conditions.append((found.origin[1], "IN", query))


def _comparisons(node: exp.Expr) -> Iterator[tuple[exp.Expr, str, list[exp.Expr]]]:
    operator = COMPARISONS.get(type(node))
    if operator in _FLIPPED and not isinstance(node.expression, exp.Any | exp.All):
        yield node.this, "IN" if operator == "=" else operator, [node.expression]
        yield node.expression, _FLIPPED[operator], [node.this]
    elif isinstance(node, exp.Between):
        yield node.this, ">=", [node.args["low"]]
        yield node.this, "<=", [node.args["high"]]
    elif isinstance(node, exp.In) and (node.expressions or node.args.get("query")):
        yield node.this, "IN", node.expressions or [node]


def _field(node: exp.Expr, scope: Scope, tables: Collection[Table]) -> Field | None:
    found = scope.own(node.name, node.table) if isinstance(node, exp.Column) else None
    table = scope.table_of(found) if found else None
    return found if table and table.source and table in tables else None


def _push(
    found: Field, operator: str, others: list[exp.Expr], reader: ExpressionTranslator
) -> bool:
    assert found.origin
    (source, column), first = found.origin, others[0]
    if isinstance(first, exp.Column) and len(others) == 1:
        if operator == "IN" and (other := reader.scope.own(first.name, first.table)):
            push_down_join(found, other, reader.scope)
        return False
    if isinstance(first, exp.In) and first.args.get("query"):
        query = reader.translated[id(first.args["query"])]
        if _alike(found.value, query):
            source.conditions.append((column, "IN", f"SELECT DISTINCT c0 FROM {query.sql}"))
        return _alike(found.value, query)
    subject, *values = comparable([found.value, *map(reader.value, others)])
    if not _alike(found.value, subject) or (operator != "IN" and subject.kind in TEXTS):
        return False
    rows = ", ".join(f"({value.sql})" for value in values)
    source.conditions.append((column, operator, f"VALUES {rows}"))
    source.is_narrowed = True
    return True


def _alike(first: Value, second: Value) -> bool:
    kinds = {first.kind, second.kind}
    return len(kinds) == 1 or kinds <= {*TIMES} or (first.kind is Kind.NAME and kinds <= {*TEXTS})
