"""Translate one SELECT, given the tables that it reads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from engine.history.limits import MAX_COLUMNS, too_complex
from engine.history.parsing import only, spelt, unsupported
from engine.history.relations.relation import Source, Top
from engine.history.translation.expressions import ExpressionTranslator, sort_key
from engine.history.translation.pushdown import push_down
from engine.history.translation.scopes import Field, Scope
from engine.history.translation.values import Value
from engine.model.errors import HeadraceError


@dataclass(frozen=True, slots=True)
class Query:
    """Its result's columns are called c0, c1 and so on."""

    sql: str
    fields: Sequence[Field]
    #: By place, the history's columns that it hands on row by row, so that leaving a row of their
    #: source out changes no other row of the result.
    plain: Mapping[int, tuple[Source, str]] = field(default_factory=dict)


def select(node: exp.Expr, reader: ExpressionTranslator, source: str) -> Query:
    """`source` is the FROM clause, whose tables are in the reader's scope."""
    scope, args = reader.scope, node.args
    fields = list(_select_list(node, reader))
    only_filtered = True
    if where := args.get("where"):
        source += f" WHERE {reader.test(where.this).sql}"
        only_filtered = push_down(where.this, reader, scope.tables)
    keys = _group_keys(args["group"], fields, reader) if args.get("group") else []
    if keys:
        # SQLite would take a bare number for a place in the select list.
        source += f" GROUP BY {', '.join(map(_as_key, keys))}"
    tests = {key: reader.test(args[key].this) for key in ("having", "qualify") if args.get(key)}
    scope.aliases_first = True
    order = ordering(node, fields, reader)
    values = [each.value for each in fields]
    late = [*values, *tests.values(), *(value for value, _ in order)]
    grouped = bool(keys) or any(part.is_aggregate for value in late for part in value.walk())
    if grouped:
        _require_grouped(late, {key.sql for key in keys}, scope)
    if "having" in tests:
        source += f" HAVING {tests['having'].sql}"
    if distinct := args.get("distinct"):
        only(distinct)
        for each in fields:
            each.read()
    is_by_row = not (grouped or distinct or tests or reader.has_window)
    if only_filtered and is_by_row:
        _note_top(node, scope, order)
    plain = _plain(values, scope) if is_by_row and _page(node) == (None, 0) else {}
    head = "SELECT DISTINCT" if distinct else "SELECT"
    if "qualify" in tests:
        inner = [*values, *(value for value, _ in order), tests["qualify"]]
        source = f" FROM (SELECT {numbered(inner)}{source}) WHERE c{len(inner) - 1}"
        outer = [replace(value, sql=f"c{place}") for place, value in enumerate(inner)]
        order = [(key, how) for key, (_, how) in zip(outer[len(values) :], order, strict=False)]
        values = outer[: len(values)]
    return Query(f"{head} {numbered(values)}{source}{tail(node, order)}", fields, plain)


def ordering(
    node: exp.Expr, fields: Sequence[Field], reader: ExpressionTranslator
) -> list[tuple[Value, exp.Expr]]:
    keys = node.args["order"].expressions if node.args.get("order") else []
    if keys and isinstance(keys[0].this, exp.Var):  # ORDER BY ALL
        return [(each.read(), keys[0]) for each in fields]
    return [(_by_place(key.this, fields) or reader.value(key.this), key) for key in keys]


def tail(node: exp.Expr, order: Sequence[tuple[Value, exp.Expr]]) -> str:
    keys = ", ".join(sort_key(_as_key(value), how) for value, how in order)
    limit, offset = _page(node)
    page = f" LIMIT {-1 if limit is None else limit} OFFSET {offset}"
    return (f" ORDER BY {keys}" if keys else "") + (page if limit is not None or offset else "")


def _select_list(node: exp.Expr, reader: ExpressionTranslator) -> Iterator[Field]:
    scope, count = reader.scope, 0
    for item in node.expressions:
        if isinstance(item, exp.Star):
            found = _starred(item, scope.fields, scope)
        elif isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
            found = _starred(item.this, scope.table(item.table).fields, scope)
        else:
            value = reader.value(item.unalias())  # first, since sqlglot cannot spell some mistakes
            name = item.alias_or_name if isinstance(item, exp.Alias | exp.Column) else spelt(item)
            found = [Field(name.lower(), value, quoted=_quoted_name(item, scope))]
            if isinstance(item, exp.Alias | exp.Column):
                scope.aliases.setdefault(name.casefold(), found[0])
        if (count := count + len(found)) > MAX_COLUMNS:
            raise too_complex()
        yield from found
    if not count:
        raise HeadraceError("this SELECT has no columns.")


def _quoted_name(item: exp.Expr, scope: Scope) -> str | None:
    if isinstance(item, exp.Column) and not item.this.quoted:
        return scope.find(item.name, item.table).quoted
    name = item.this if isinstance(item, exp.Column) else item.args.get("alias")
    return name.name if isinstance(name, exp.Identifier) and name.quoted else None


def _starred(star: exp.Expr, fields: Sequence[Field], scope: Scope) -> list[Field]:
    only(star, "except_")
    named = star.args.get("except_") or ()
    left_out = [scope.find(each.name, each.text("table")) for each in named]
    return [each for each in fields if each not in left_out]


def _group_keys(
    group: exp.Expr, fields: Sequence[Field], reader: ExpressionTranslator
) -> list[Value]:
    only(group, "expressions", "all")
    if not group.args.get("all"):
        return [_by_place(key, fields) or reader.value(key) for key in group.expressions]
    values = (each.read() for each in fields)
    return [v for v in values if not any(p.is_aggregate or " OVER (" in p.sql for p in v.walk())]


def _by_place(node: exp.Expr, fields: Sequence[Field]) -> Value | None:
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(fields):
        raise HeadraceError(f"the select list has no column {node.name}.", near=["BY", node.name])
    return fields[int(node.name) - 1].read()


def _require_grouped(values: Sequence[Value], keys: set[str], scope: Scope) -> None:
    """SQLite would answer with some row's value."""
    for value in values:
        if value.is_aggregate or value.sql in keys:
            continue
        if value.column and any(value.sql == each.value.sql for each in scope.fields):
            raise HeadraceError(
                f'column "{value.column}" must be in GROUP BY or inside an aggregate.',
                near=[value.column],
            )
        _require_grouped(value.parts, keys, scope)


def _note_top(node: exp.Expr, scope: Scope, order: Sequence[tuple[Value, exp.Expr]]) -> None:
    limit, offset = _page(node)
    source = scope.tables[0].source if len(scope.tables) == 1 else None
    if source is None or limit is None:
        return
    if not order:
        source.top = Top(limit + offset)
    for key, how in order[:1]:
        for each in scope.fields:
            if each.value.sql == key.sql and each.origin:
                flags = (bool(how.args.get(flag)) for flag in ("desc", "nulls_first"))
                source.top = Top(limit + offset, each.origin[1], *flags)


def _plain(values: Sequence[Value], scope: Scope) -> dict[int, tuple[Source, str]]:
    if len(scope.tables) != 1 or scope.tables[0].source is None:
        return {}
    origins = {each.value.sql: each.origin for each in scope.fields if each.origin}
    return {place: origins[each.sql] for place, each in enumerate(values) if each.sql in origins}


def _page(node: exp.Expr) -> tuple[int | None, int]:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    if limit and (options := limit.args.get("limit_options")):
        only(options, "rows")
    count = limit and (limit.args.get("count") or limit.expression or exp.Literal.number(1))
    return _count(count), _count(offset and offset.expression) or 0


def _count(node: exp.Expr | None) -> int | None:
    if node is None or isinstance(node, exp.Null):
        return None
    if not (isinstance(node, exp.Literal) and node.is_int and len(node.name) < 18):
        raise unsupported(node.parent or node)
    return int(node.name)


def _as_key(value: Value) -> str:
    return f"({value.sql} + 0)" if value.sql.strip("(-)").isdigit() else value.sql


def numbered(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{place}" for place, value in enumerate(values))
