"""Translate an expression. Whatever is not named here is refused."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from sqlglot import exp

from engine.history.limits import MAX_TRANSLATED_CHARACTERS, too_complex
from engine.history.parsing import only, unsupported
from engine.history.translation import functions
from engine.history.translation.aggregates import AGGREGATES, SEE_EVERYTHING, WINDOWS, Call
from engine.history.translation.functions import FUNCTIONS, WrongArguments, build, compare
from engine.history.translation.scopes import Scope
from engine.history.translation.values import (
    NULL,
    TIMES,
    Kind,
    Value,
    comparable,
    computed,
    convert,
    listed,
    text_literal,
)
from engine.model.errors import HeadraceError, did_you_mean

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_INTERVAL = re.compile(r"\s*([+-]?[0-9]{1,15})\s*([a-zA-Z]*)\s*")
_EVERYTHING = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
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


class ExpressionTranslator:
    """Translates the expressions of one scope. `subquery` translates a query of one column."""

    def __init__(self, scope: Scope, subquery: Callable[[exp.Expr, Scope], Value]) -> None:
        self.scope = scope
        self.has_window = False
        #: Subqueries by their node's id. One that was translated twice would fetch its rows twice.
        self.translated: dict[int, Value] = {}
        self._translate_query = subquery
        self._parts: list[Value] = []

    def value(self, node: exp.Expr) -> Value:
        siblings, self._parts = self._parts, []
        value = self._translate(node)
        if self._parts:
            value = replace(value, parts=self._parts)
        if len(value.sql) > MAX_TRANSLATED_CHARACTERS:
            raise too_complex()
        self._parts = siblings
        siblings.append(value)
        return value

    def test(self, node: exp.Expr) -> Value:
        return convert(self.value(node), Kind.BOOLEAN)

    def _translate(self, node: exp.Expr) -> Value:
        match node:
            case exp.Column(this=exp.Identifier()):
                return self.scope.find(node.name, node.table).read()
            case exp.RawString() | exp.Literal(is_string=True):
                return text_literal(node.name)
            case exp.Literal() if _NUMBER.fullmatch(node.name):
                return Value(node.name, Kind.NUMBER, is_whole=node.name.isdigit())
            case exp.Boolean():
                return Value("(1 = 1)" if node.this else "(1 = 0)", Kind.BOOLEAN)
            case exp.Null():
                return NULL
            case exp.Paren():
                return replace(self.value(node.this), is_aggregate=False, column=None)
            case exp.CurrentTimestamp() | exp.CurrentDate():
                return FUNCTIONS[node.sql_name()]()
            case exp.And() | exp.Or():
                tests = (self.test(each).sql for each in node.flatten())
                return Value(f"({f' {node.key.upper()} '.join(tests)})", Kind.BOOLEAN)
            case exp.Not():
                return Value(f"(NOT {self.test(node.this).sql})", Kind.BOOLEAN)
            case exp.Neg():
                number = convert(self.value(node.this), Kind.NUMBER)
                return computed(f"(-{number.sql})", number)
            case exp.Add(expression=exp.Interval()) | exp.Sub(expression=exp.Interval()):
                return self._moved(node.this, node.expression, isinstance(node, exp.Sub))
            case exp.Add(this=exp.Interval()):
                return self._moved(node.expression, node.this, back=False)
            case exp.DPipe():
                return functions.concatenate(*map(self.value, node.flatten()))
            case exp.Binary() if type(node) in ARITHMETIC:
                return arithmetic(node, self.value(node.this), self.value(node.expression))
            case exp.NEQ(expression=exp.All()) | exp.EQ(expression=exp.Any()):
                found = self._among(node.this, node.expression.this)
                return _negated(found, isinstance(node, exp.NEQ))
            case exp.Binary() if type(node) in COMPARISONS:
                found = compare(COMPARISONS[type(node)], *self._args(node, "this", "expression"))
                return _negated(found, node.args.get("negate"))
            case exp.Between():
                only(node, "this", "low", "high")
                a, b, c = comparable(self._args(node, "this", "low", "high"))
                return Value(f"({a.sql} BETWEEN {b.sql} AND {c.sql})", Kind.BOOLEAN)
            case exp.In() if node.args.get("query"):
                return self._among(node.this, node.args["query"])
            case exp.In():
                only(node, "this", "expressions")
                subject, *items = comparable([*map(self.value, [node.this, *node.expressions])])
                return Value(f"({subject.sql} IN ({listed(items)}))", Kind.BOOLEAN)
            case exp.Like() | exp.ILike() | exp.RegexpLike():
                return self._matching(node)
            case exp.Escape(this=exp.Like() | exp.ILike()):
                return self._matching(node.this, node.expression)
            case exp.Case():
                return self._case(node)
            case exp.If() if node.args.get("false"):
                return FUNCTIONS["IFF"](*self._args(node, "this", "true", "false"))
            case exp.Cast():
                return cast(node, self.value(node.this))
            case exp.Extract():
                unit = text_literal(node.this.name)
                return functions.time_part(unit, self.value(node.expression))
            case exp.JSONExtract(expression=exp.JSONPath() as path):
                steps = map(_path_step, path.expressions[1:])
                return reduce(functions.variant_step, steps, self.value(node.this))
            case exp.Bracket(expressions=[step]):
                return functions.variant_step(self.value(node.this), self.value(step))
            case exp.Exists():
                return Value(f"(EXISTS {self._subquery(node).sql})", Kind.BOOLEAN)
            case exp.Subquery():
                found = self._subquery(node)
                return replace(found, sql=f"(SELECT single(c0) FROM {found.sql})")
            case exp.Anonymous() | exp.Window() | exp.WithinGroup() | exp.Filter():
                return self._call(node)
        raise unsupported(node)

    def _args(self, node: exp.Expr, *keys: str) -> list[Value]:
        return [self.value(node.args[key]) for key in keys]

    def _subquery(self, node: exp.Expr) -> Value:
        if id(node) not in self.translated:
            self.translated[id(node)] = self._translate_query(node, self.scope)
        return self.translated[id(node)]

    def _among(self, subject: exp.Expr, query: exp.Expr) -> Value:
        found = self._subquery(query)
        left, item = comparable([self.value(subject), replace(found, sql="c0")])
        return Value(f"({left.sql} IN (SELECT {item.sql} FROM {found.sql}))", Kind.BOOLEAN)

    def _moved(self, start: exp.Expr, interval: exp.Expr, back: bool) -> Value:
        value = self.value(start)
        for piece in f"{interval.name} {interval.text('unit')}".split(","):
            if not (match := _INTERVAL.fullmatch(piece)):
                raise unsupported(interval)
            amount = Value(str(-int(match[1]) if back else int(match[1])), Kind.NUMBER)
            value = functions.add_time(text_literal(match[2] or "second"), amount, value)
        return value

    def _case(self, node: exp.Case) -> Value:
        subject = self.value(node.this) if node.this else None
        pairs = []
        for branch in node.args["ifs"]:
            test = self.value(branch.this)
            test = compare("=", subject, test) if subject else test
            pairs.append((test, self.value(branch.args["true"])))
        default = node.args.get("default")
        return functions.choose(pairs, self.value(default) if default else NULL)

    def _matching(self, node: exp.Expr, escape: exp.Expr | None = None) -> Value:
        """LIKE, ILIKE and RLIKE, with one pattern or with ANY or ALL of a list."""
        subject, given = self.value(node.this), node.expression
        patterns = [given]
        if isinstance(given, exp.Any | exp.All):
            patterns = given.this.expressions if isinstance(given.this, exp.Tuple) else [given.this]
        folds = isinstance(node, exp.ILike) or subject.kind is Kind.NAME
        if isinstance(node, exp.RegexpLike):
            template = "matches({}, '(?i)' || {})" if folds else "matches({}, {})"
        else:
            template = "fold({}) LIKE fold({})" if folds else "{} LIKE {}"
        tail = f" ESCAPE {convert(self.value(escape), Kind.TEXT).sql}" if escape else ""
        text = convert(subject, Kind.TEXT).sql
        texts = (convert(self.value(each), Kind.TEXT).sql for each in patterns)
        tests = (template.format(text, each) + tail for each in texts)
        joiner = " AND " if isinstance(given, exp.All) else " OR "
        return _negated(Value(f"({joiner.join(tests)})", Kind.BOOLEAN), node.args.get("negate"))

    def _call(self, whole: exp.Expr) -> Value:
        clauses: dict[type, exp.Expr] = {}
        node = whole
        while isinstance(node, exp.Window | exp.WithinGroup | exp.Filter):
            clauses[type(node)], node = node, node.this
        if not isinstance(node, exp.Anonymous):
            raise unsupported(node)
        name = node.name.upper()
        try:
            if name in FUNCTIONS and not clauses:
                return replace(build(FUNCTIONS[name], *self._arguments(node)), column=None)
            if name in (WINDOWS if exp.Window in clauses else AGGREGATES):
                return self._aggregate(node, clauses)
        except WrongArguments:
            message = f"{name} does not take {len(node.expressions)} argument(s) here."
            raise HeadraceError(message, near=[name]) from None
        except HeadraceError as error:
            error.near = error.near or [name]
            raise
        known = {*FUNCTIONS, *AGGREGATES, *WINDOWS}
        if name in known:
            problem = "takes no such clause here" if clauses else "needs an OVER clause"
            raise HeadraceError(f"{name} {problem}.", near=[name])
        message = f"a history query has no function {name}.{did_you_mean(name, known)}"
        raise HeadraceError(message, near=[name])

    def _arguments(self, node: exp.Anonymous) -> Sequence[Value]:
        name, args = node.name.upper(), node.expressions
        if name in functions.TAKES_A_UNIT and args and isinstance(args[0], exp.Column):
            return [text_literal(args[0].name), *map(self.value, args[1:])]
        if name == "POSITION" and len(args) == 1 and args[0].args.get("field"):
            args = [args[0].this, args[0].args["field"]]
        return [*map(self.value, args)]

    def _aggregate(self, node: exp.Anonymous, clauses: dict[type, exp.Expr]) -> Value:
        name, args = node.name.upper(), node.expressions
        if distinct := bool(args and isinstance(args[0], exp.Distinct)):
            args = [*args[0].expressions, *args[1:]]
        if name == "COUNT" and len(args) == 1 and isinstance(args[0], exp.Star):
            args = [exp.Literal.number(1)]
        values, call = [*map(self.value, args)], Call(distinct)
        if within := clauses.get(exp.WithinGroup):
            key, *more = within.expression.expressions
            if more:
                raise HeadraceError("WITHIN GROUP takes one key here.", near=["WITHIN"])
            call.order, call.descending = self.value(key.this), bool(key.args.get("desc"))
        if kept := clauses.get(exp.Filter):
            call.suffix = f" FILTER (WHERE {self.test(kept.expression.this).sql})"
        if window := clauses.get(exp.Window):
            self.has_window = True
            call.suffix += self._over(window, name)
            return build(partial(WINDOWS[name], call), *values)
        return replace(build(partial(AGGREGATES[name], call), *values), is_aggregate=True)

    def _over(self, window: exp.Expr, name: str) -> str:
        only(window, "this", "partition_by", "order", "spec", "over")
        parts = []
        if keys := window.args.get("partition_by"):
            parts.append(f"PARTITION BY {listed([*map(self.value, keys)])}")
        if order := window.args.get("order"):
            keys = (sort_key(self.value(each.this).sql, each) for each in order.expressions)
            parts.append(f"ORDER BY {', '.join(keys)}")
        if spec := window.args.get("spec"):
            only(spec, "kind", "start", "start_side", "end", "end_side")
            kind = "ROWS" if spec.text("kind").upper() == "ROWS" else "RANGE"
            parts.append(f"{kind} BETWEEN {_edge(spec, 'start')} AND {_edge(spec, 'end')}")
        elif name in SEE_EVERYTHING:
            parts.append(_EVERYTHING)
        return f" OVER ({' '.join(parts)})"


def sort_key(sql: str, ordered: exp.Expr) -> str:
    direction = "DESC" if ordered.args.get("desc") else "ASC"
    return f"{sql} {direction} NULLS {'FIRST' if ordered.args.get('nulls_first') else 'LAST'}"


def _negated(test: Value, negate: bool | None) -> Value:
    return replace(test, sql=f"(NOT {test.sql})") if negate else test


def _edge(spec: exp.Expr, end: str) -> str:
    edge = f"{spec.text(end) or 'CURRENT ROW'} {spec.text(f'{end}_side')}".strip().upper()
    is_interval = isinstance(spec.args.get(end), exp.Interval)
    if is_interval or not re.fullmatch(r"CURRENT ROW|(UNBOUNDED|\d+) (PRECEDING|FOLLOWING)", edge):
        raise unsupported(spec)
    return edge


def _path_step(step: exp.Expr) -> Value:
    if isinstance(step.this, str):
        return text_literal(step.this)
    if isinstance(step.this, int):
        return Value(str(step.this), Kind.NUMBER)
    raise HeadraceError("a path has only keys and indexes, as in config:limits[0].")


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
    numbers = [convert(each, Kind.NUMBER) for each in (left, right)]
    sql = ARITHMETIC[type(node)].format(*(each.sql for each in numbers))
    return Value(sql, Kind.NUMBER) if isinstance(node, exp.Div) else computed(sql, *numbers)


def cast(node: exp.Cast, value: Value) -> Value:
    target, types = node.to, exp.DataType
    function: functions.Build
    if target.is_type("date"):
        function = FUNCTIONS["TO_DATE"]
    elif target.this in types.TEMPORAL_TYPES and not target.is_type("time"):
        function = functions.to_time
    elif target.this in types.INTEGER_TYPES or target.is_type("decimal"):
        scale = "".join(each.name for each in target.expressions[1:]) or "0"
        if not scale.isdigit():
            raise unsupported(target)
        function = partial(functions.to_number, scale=Value(scale, Kind.NUMBER))
    elif target.this in types.TEXT_TYPES or target.is_type("variant"):  # these cannot fail
        kind = Kind.JSON if target.is_type("variant") else Kind.TEXT
        return replace(convert(value, kind), column=None, is_aggregate=False)
    elif target.this in types.REAL_TYPES:
        function = FUNCTIONS["TO_DOUBLE"]
    elif target.is_type("boolean"):
        function = partial(convert, kind=Kind.BOOLEAN)
    else:
        raise unsupported(target)
    found = (functions.or_null(function) if isinstance(node, exp.TryCast) else function)(value)
    return replace(found, column=None, is_aggregate=False)
