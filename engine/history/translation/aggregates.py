"""Snowflake's aggregate and window functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.history.translation.functions import WrongArguments
from engine.history.translation.values import (
    NULL,
    Kind,
    Value,
    convert,
    listed,
    text_literal,
    typed_as,
    unify,
)
from engine.model.errors import HeadraceError


@dataclass(frozen=True, slots=True)
class Call:
    args: Sequence[Value]
    distinct: bool = False
    #: The key of WITHIN GROUP (ORDER BY ..).
    order: Value | None = None
    descending: bool = False
    #: FILTER and OVER clauses, translated.
    suffix: str = ""

    def takes(self, fewest: int, most: int | None = None) -> Sequence[Value]:
        if not fewest <= len(self.args) <= (most or fewest):
            raise WrongArguments
        return self.args

    def of(self, name: str, *args: Value) -> str:
        return f"{name}({'DISTINCT ' if self.distinct else ''}{listed(args)}){self.suffix}"


Aggregate = Callable[[Call], Value]


def _numeric(name: str) -> Aggregate:
    return lambda call: Value(call.of(name, convert(call.takes(1)[0], Kind.NUMBER)), Kind.NUMBER)


def _picking(name: str, count: int = 1) -> Aggregate:
    return lambda call: typed_as(call.takes(count)[0], call.of(name, *call.args))


def _testing(name: str, kind: Kind, template: str = "{}") -> Aggregate:
    return lambda call: Value(
        template.format(call.of(name, convert(call.takes(1)[0], Kind.BOOLEAN))), kind
    )


def _ranking(name: str, count: int = 0) -> Aggregate:
    return lambda call: Value(call.of(name, *call.takes(count)), Kind.NUMBER)


def _neighbour(name: str) -> Aggregate:
    def translate(call: Call) -> Value:
        subject, *rest = call.takes(1, 3)
        subject, *default = unify([subject, *rest[1:]])
        return typed_as(subject, call.of(name, subject, *rest[:1], *default))

    return translate


def _statistic(call: Call, name: str, subject: Value, fraction: str = "0") -> Value:
    if call.distinct:
        raise HeadraceError("DISTINCT does not go with this function.", near=["DISTINCT"])
    number = convert(subject, Kind.NUMBER)
    return Value(f"statistic('{name}', {number.sql}, {fraction}){call.suffix}", Kind.NUMBER)


def _fraction(value: Value) -> str:
    if not value.sql.replace(".", "", 1).isdigit() or float(value.sql) > 1:
        raise HeadraceError("a percentile is a number from 0 to 1.")
    return value.sql


def _percentile(name: str) -> Aggregate:
    def translate(call: Call) -> Value:
        if call.order is None:
            raise HeadraceError("a percentile needs WITHIN GROUP (ORDER BY ..).", near=[name])
        fraction = _fraction(call.takes(1)[0])
        if not call.descending:
            return _statistic(call, name, call.order, fraction)
        negated = Value(f"-{convert(call.order, Kind.NUMBER).sql}", Kind.NUMBER)
        return Value(f"(-{_statistic(call, name, negated, fraction).sql})", Kind.NUMBER)

    return translate


def _gathered(call: Call, item: Value, key: Value | None, descending: bool) -> str:
    key = key or NULL
    order = f"fold({key.sql})" if key.kind is Kind.NAME else key.sql
    sql = f"ordered({item.sql}, {call.distinct:d}, {order}, {descending:d}){call.suffix}"
    return f"coalesce({sql}, '[]')"


def _array(call: Call) -> Value:
    item = convert(call.takes(1)[0], Kind.JSON)
    return Value(_gathered(call, item, call.order, call.descending), Kind.JSON)


def _list(call: Call) -> Value:
    item, separator = (*call.takes(1, 2), text_literal(""))[:2]
    item = convert(convert(item, Kind.TEXT), Kind.JSON)
    items = _gathered(call, item, call.order, call.descending)
    return Value(f"array_text({items}, {convert(separator, Kind.TEXT).sql})", Kind.TEXT)


def _by(greatest: bool) -> Aggregate:
    def translate(call: Call) -> Value:
        subject, key = call.takes(2)
        order = f"fold({key.sql})" if key.kind is Kind.NAME else key.sql
        return typed_as(subject, f"extreme({subject.sql}, {order}, {greatest:d}){call.suffix}")

    return translate


#: SQLite has these itself, so they may also be windows.
WINDOWABLE: dict[str, Aggregate] = {
    "COUNT": lambda call: Value(call.of("count", *call.takes(1)), Kind.NUMBER),
    "COUNT_IF": _testing("sum", Kind.NUMBER, "coalesce({}, 0)"),
    "SUM": _numeric("sum"),
    "AVG": _numeric("avg"),
    "MIN": _picking("min"),
    "MAX": _picking("max"),
    "ANY_VALUE": _picking("min"),
    "BOOLAND_AGG": _testing("min", Kind.BOOLEAN),
    "BOOLOR_AGG": _testing("max", Kind.BOOLEAN),
}
AGGREGATES: dict[str, Aggregate] = WINDOWABLE | {
    "MEDIAN": lambda call: _statistic(call, "percentile_cont", call.takes(1)[0], "0.5"),
    "PERCENTILE_CONT": _percentile("percentile_cont"),
    "PERCENTILE_DISC": _percentile("percentile_disc"),
    "APPROX_PERCENTILE": lambda call: _statistic(
        call, "percentile_cont", call.takes(2)[0], _fraction(call.args[1])
    ),
    "STDDEV": lambda call: _statistic(call, "stddev", call.takes(1)[0]),
    "VARIANCE": lambda call: _statistic(call, "variance", call.takes(1)[0]),
    "LISTAGG": _list,
    "ARRAY_AGG": _array,
    "MAX_BY": _by(True),
    "MIN_BY": _by(False),
}
WINDOWS: dict[str, Aggregate] = WINDOWABLE | {
    **{
        name: _ranking(name)
        for name in ("ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST")
    },
    "NTILE": _ranking("ntile", 1),
    "LAG": _neighbour("lag"),
    "LEAD": _neighbour("lead"),
    "FIRST_VALUE": _picking("first_value"),
    "LAST_VALUE": _picking("last_value"),
    "NTH_VALUE": _picking("nth_value", 2),
}
#: With no frame given, Snowflake lets these see their whole partition.
SEE_EVERYTHING = frozenset({"FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"})
