"""Translate a whole query: its tables, joins, WITH clauses and set operations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from sqlglot import exp

from engine.history.limits import MAX_SOURCES, MAX_TRANSLATED_CHARACTERS, too_complex
from engine.history.parsing import only, unsupported
from engine.history.relations.directory import find_function, find_view
from engine.history.relations.relation import Relation, Source
from engine.history.translation.expressions import ExpressionTranslator
from engine.history.translation.functions import FUNCTIONS, compare
from engine.history.translation.pushdown import push_down, push_down_join
from engine.history.translation.scopes import Field, Scope, Table
from engine.history.translation.selects import Query, numbered, ordering, select, tail
from engine.history.translation.values import Kind, Value, convert, listed, typed_as, unify
from engine.model.errors import HeadraceError, did_you_mean

_Named = Mapping[str, Query]

_AROUND = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify")


class Translation:
    """A query as SQL for the scratch database, with the sources that must be loaded for it."""

    def __init__(self, root: exp.Query) -> None:
        self.sources: list[Source] = []
        self._numbers = count(1)
        self._common: list[str] = []
        query = self._query(root, None, {})
        self.sql = query.sql
        self.fields, self.plain = query.fields, query.plain
        self.names = [each.name for each in query.fields]
        self.values = [each.read() for each in query.fields]
        #: Every WITH clause, lifted to the front. Any part of the query may follow it.
        self.prefix = f"WITH RECURSIVE {', '.join(self._common)} " if self._common else ""

    def _query(self, node: exp.Expr, outer: Scope | None, named: _Named) -> Query:
        for common in node.args["with_"].expressions if node.args.get("with_") else ():
            named = {**named, common.alias.casefold(): self._name(common, named)}
        if isinstance(node, exp.Select):
            only(node, *_AROUND, *_CLAUSES)
            reader = self._reader(Scope(outer), named)
            query = select(node, reader, self._from(node, reader, named))
        elif isinstance(node, exp.SetOperation):
            only(node, *_AROUND, "this", "expression", "distinct")
            sides = [self._query(side, outer, named) for side in (node.this, node.expression)]
            query = self._sorted(node, self._combined(_operator(node), sides), named)
        elif isinstance(node, exp.Subquery):
            only(node, *_AROUND, "this", "alias")
            query = self._sorted(node, self._query(node.this, outer, named), named)
        elif isinstance(node, exp.Values):
            query = _values(node, self._reader(Scope(), named))
        else:
            raise unsupported(node)
        if len(query.sql) + sum(map(len, self._common)) > MAX_TRANSLATED_CHARACTERS:
            raise too_complex()
        return query

    def _reader(self, scope: Scope, named: _Named) -> ExpressionTranslator:
        return ExpressionTranslator(scope, partial(self._subquery, named))

    def _subquery(self, named: _Named, node: exp.Expr, scope: Scope) -> Value:
        exists = isinstance(node, exp.Exists)
        query = self._query(node.this if exists else node, scope, named)
        if len(query.fields) != 1 and not exists:
            raise HeadraceError(f"a subquery here has one column, not {len(query.fields)}.")
        return typed_as(query.fields[0].read(), f"({query.sql})")

    def _name(self, common: exp.Expr, named: _Named) -> Query:
        """Lift one item of a WITH clause, and return how to read it."""
        name, body, key = f"w{next(self._numbers)}", common.this, common.alias.casefold()
        later = body.expression.find_all(exp.Table) if isinstance(body, exp.Union) else ()
        if key not in named and any(t.name.casefold() == key and not t.db for t in later):
            only(body, "this", "expression", "distinct")
            first = _renamed(self._query(body.this, None, named), common)
            rest = self._query(body.expression, None, {**named, key: replace(first, sql=name)})
            fields = self._combined("UNION", [first, rest]).fields
            query = Query(f"{first.sql} {_operator(body)} {rest.sql}", fields)
        else:
            query = _renamed(self._query(body, None, named), common)
        self._common.append(f"{name} AS ({query.sql})")
        return replace(query, sql=name)

    def _combined(self, operator: str, sides: Sequence[Query]) -> Query:
        if len(sides[0].fields) != len(sides[1].fields):
            raise HeadraceError(f"the two sides of {operator} differ in their number of columns.")
        tables = [self._table("", f"({side.sql})", side.fields) for side in sides]
        pairs = [
            unify([a.read(), b.read()]) for a, b in zip(*(t.fields for t in tables), strict=True)
        ]
        sql = f" {operator} ".join(
            f"SELECT {numbered([pair[side] for pair in pairs])} FROM {table.sql}"
            for side, table in enumerate(tables)
        )
        fields = [
            Field(each.name, pair[0], quoted=each.quoted)
            for each, pair in zip(sides[0].fields, pairs, strict=True)
        ]
        return Query(sql, fields)

    def _sorted(self, node: exp.Expr, query: Query, named: _Named) -> Query:
        if not any(node.args.get(key) for key in ("order", "limit", "offset")):
            return query
        table = self._table("", f"({query.sql})", query.fields)
        reader = self._reader(Scope(None, [table], list(table.fields)), named)
        order = ordering(node, table.fields, reader)
        return Query(f"SELECT * FROM {table.sql}{tail(node, order)}", table.fields)

    def _from(self, node: exp.Expr, reader: ExpressionTranslator, named: _Named) -> str:
        if not node.args.get("from_"):
            return ""
        scope = reader.scope
        table = self._item(node.args["from_"].this, scope, named)
        scope.tables, scope.fields = [table], list(table.fields)
        sql = f" FROM {table.sql}"
        for join in node.args.get("joins") or ():
            sql += _join(join, self._item(join.this, scope, named), reader)
        return sql

    def _item(self, node: exp.Expr, scope: Scope, named: _Named) -> Table:
        if not isinstance(node, exp.Table):
            query = _renamed(self._query(node, scope.outer, named), node)
            return self._table(node.alias, f"({query.sql})", query.fields)
        only(node, "this", "db", "catalog", "alias")
        call = node.this
        if isinstance(call, exp.Anonymous) and call.name.upper() == "TABLE" and call.expressions:
            call = call.expressions[0]
        call = call.expression if isinstance(call, exp.Dot) else call
        if isinstance(call, exp.Anonymous):
            relation = find_function(call.name)
            arguments = _arguments(call, relation, self._reader(Scope(), named))
        elif not node.db and (common := named.get(node.name.casefold())):
            return self._table(node.alias_or_name, common.sql, _renamed(common, node).fields)
        else:
            relation, arguments = find_view([part.name for part in node.parts]), {}
        source = Source(f"s{next(self._numbers)}", relation, arguments)
        self.sources.append(source)
        if len(self.sources) > MAX_SOURCES:
            raise too_complex()
        fields = [Field(name, relation.value(name), (source, name)) for name in relation.columns]
        fields = list(_renamed(Query("", fields), node).fields)
        return replace(self._table(node.alias or call.name, source.table, fields), source=source)

    def _table(self, alias: str, sql: str, fields: Sequence[Field]) -> Table:
        own = f"t{next(self._numbers)}"
        fields = [
            replace(f, value=replace(typed_as(f.value, f"{own}.c{place}"), column=f.name))
            for place, f in enumerate(fields)
        ]
        return Table(alias.casefold(), f"{sql} AS {own}", fields)


def _join(join: exp.Join, table: Table, reader: ExpressionTranslator) -> str:
    only(join, "this", "on", "using", "side", "kind")
    if join.kind not in ("", "INNER", "OUTER", "CROSS"):
        raise unsupported(join)
    scope, tests, shared = reader.scope, [], []
    if table.alias and any(other.alias == table.alias for other in scope.tables):
        raise HeadraceError(f'two tables are called "{table.alias}". Give each an alias.')
    scope.tables.append(table)
    optional = {"": scope.tables, "LEFT": [table]}.get(join.side, [])
    own = list(table.fields)
    for name in join.args.get("using") or ():
        left, right = scope.find(name.name), Scope(None, [table], own).find(name.name)
        tests.append(compare("=", left.read(), right.read()).sql)
        for found, other in ((left, right), (right, left)):
            if scope.table_of(found) in optional:
                push_down_join(found, other, scope)
        scope.fields = [each for each in scope.fields if each is not left]
        own.remove(right)
        either = replace(FUNCTIONS["COALESCE"](left.value, right.value), column=left.name)
        shared.append({"RIGHT": right, "FULL": Field(left.name, either)}.get(join.side, left))
    scope.fields = [*shared, *scope.fields, *own]
    if condition := join.args.get("on"):
        tests.append(reader.test(condition).sql)
        push_down(condition, reader, optional)
    return f" {join.side} JOIN {table.sql}" + (f" ON {' AND '.join(tests)}" if tests else "")


def _operator(node: exp.Expr) -> str:
    return node.key.upper() + ("" if node.args.get("distinct") else " ALL")


def _renamed(query: Query, node: exp.Expr) -> Query:
    """Apply the column names of an alias such as `t (a, b)`."""
    alias = node.args.get("alias")
    names = alias.columns if isinstance(alias, exp.TableAlias) else []
    if len(names) > len(query.fields):
        raise HeadraceError(f'"{node.alias}" names more columns than it has.', near=[node.alias])
    renamed = [
        replace(each, name=name.name, quoted=name.name if name.args.get("quoted") else None)
        for each, name in zip(query.fields, names, strict=False)
    ]
    return Query(query.sql, [*renamed, *query.fields[len(names) :]])


def _values(node: exp.Expr, reader: ExpressionTranslator) -> Query:
    rows = [[*map(reader.value, row.expressions)] for row in node.expressions]
    if len({len(row) for row in rows}) != 1:
        raise HeadraceError("the rows of VALUES differ in length.", near=["VALUES"])
    columns = [unify(column) for column in zip(*rows, strict=True)]
    names = ", ".join(f"column{place + 1} AS c{place}" for place in range(len(columns)))
    sql = ", ".join(f"({listed(row)})" for row in zip(*columns, strict=True))
    fields = [Field(f"column{place}", column[0]) for place, column in enumerate(columns, 1)]
    return Query(f"SELECT {names} FROM (VALUES {sql})", fields)


def _arguments(
    call: exp.Expr, relation: Relation, reader: ExpressionTranslator
) -> dict[str, Value]:
    known: Mapping[str, Kind] = relation.parameters or {}
    given: dict[str, Value] = {}
    for argument, name in zip(call.expressions, [*known, *known], strict=False):
        if isinstance(argument, exp.Kwarg):
            name, argument = argument.this.name.lower(), argument.expression
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes {', '.join(known)}."
            raise HeadraceError(f'{call.name.upper()} has no argument "{name}".{hint}', near=[name])
        if name in given:
            raise HeadraceError(f'the argument "{name}" is given twice.', near=[name])
        try:
            given[name] = convert(reader.value(argument), known[name])
        except HeadraceError as error:
            raise HeadraceError(f"{name.upper()}: {error.message}", near=[name]) from None
    return given
