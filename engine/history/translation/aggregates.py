"""Snowflake's aggregate and window functions. Each takes its `Call`, and then its arguments."""

from dataclasses import dataclass
from functools import partial

from engine.history.translation.functions import Build, WrongArguments
from engine.history.translation.values import (
    NULL,
    Kind,
    Value,
    convert,
    listed,
    text_literal,
    typed_as,
    unify,
    whole,
)
from engine.model.errors import HeadraceError

_NO_SEPARATOR = text_literal("")


@dataclass(slots=True)
class Call:
    """The clauses that go with a call."""

    distinct: bool
    #: The key of WITHIN GROUP (ORDER BY ..).
    order: Value | None = None
    descending: bool = False
    #: FILTER and OVER clauses, translated.
    suffix: str = ""

    def of(self, name: str, *args: Value) -> str:
        return f"{name}({'DISTINCT ' if self.distinct else ''}{listed(args)}){self.suffix}"


def _converting(name: str, kind: Kind) -> Build:
    return lambda call, value: _picking(name)(call, convert(value, kind))


def _picking(name: str) -> Build:
    return lambda call, value: typed_as(value, call.of(name, value))


def _average(call: Call, value: Value) -> Value:
    return Value(call.of("avg", convert(value, Kind.NUMBER)), Kind.NUMBER)


def _ranking(name: str, call: Call) -> Value:
    return Value(call.of(name), Kind.NUMBER, is_whole=name not in ("PERCENT_RANK", "CUME_DIST"))


def _count_if(call: Call, test: Value) -> Value:
    return whole(f"coalesce({call.of('sum', convert(test, Kind.BOOLEAN))}, 0)")


def _neighbour(name: str, call: Call, subject: Value, *rest: Value) -> Value:
    if len(rest) > 2:
        raise WrongArguments
    subject, *default = unify([subject, *rest[1:]])
    return typed_as(subject, call.of(name, subject, *rest[:1], *default))


def _statistic(call: Call, name: str, subject: Value, fraction: str = "0") -> Value:
    if call.distinct:
        raise HeadraceError("DISTINCT does not go with this function.", near=["DISTINCT"])
    number = convert(subject, Kind.NUMBER)
    return Value(f"statistic('{name}', {number.sql}, {fraction}){call.suffix}", Kind.NUMBER)


def _fraction(value: Value) -> str:
    if not value.sql.replace(".", "", 1).isdigit() or float(value.sql) > 1:
        raise HeadraceError("a percentile is a number from 0 to 1.")
    return value.sql


def _percentile(name: str, call: Call, *args: Value) -> Value:
    if call.order is None:
        raise HeadraceError("a percentile needs WITHIN GROUP (ORDER BY ..).", near=[name])
    if len(args) != 1:
        raise WrongArguments
    fraction = _fraction(args[0])
    if not call.descending:
        return _statistic(call, name, call.order, fraction)
    negated = Value(f"-{convert(call.order, Kind.NUMBER).sql}", Kind.NUMBER)
    return Value(f"(-{_statistic(call, name, negated, fraction).sql})", Kind.NUMBER)


def _sortable(key: Value) -> str:
    return f"fold({key.sql})" if key.kind is Kind.NAME else key.sql


def _array(call: Call, value: Value) -> Value:
    item, key = convert(value, Kind.JSON), _sortable(call.order or NULL)
    sql = f"ordered({item.sql}, {call.distinct:d}, {key}, {call.descending:d}){call.suffix}"
    return Value(f"coalesce({sql}, '[]')", Kind.JSON)


def _list(call: Call, value: Value, separator: Value = _NO_SEPARATOR) -> Value:
    items = _array(call, convert(value, Kind.TEXT))
    return Value(f"array_text({items.sql}, {convert(separator, Kind.TEXT).sql})", Kind.TEXT)


def _by(call: Call, value: Value, key: Value, *, greatest: bool) -> Value:
    return typed_as(value, f"extreme({value.sql}, {_sortable(key)}, {greatest:d}){call.suffix}")


#: SQLite has these itself, so they may also be windows.
WINDOWABLE: dict[str, Build] = {
    "COUNT": lambda call, value: whole(call.of("count", value)),
    "COUNT_IF": _count_if,
    "SUM": _converting("sum", Kind.NUMBER),
    "AVG": _average,
    "MIN": _picking("min"),
    "MAX": _picking("max"),
    "ANY_VALUE": _picking("min"),
    "BOOLAND_AGG": _converting("min", Kind.BOOLEAN),
    "BOOLOR_AGG": _converting("max", Kind.BOOLEAN),
}
AGGREGATES: dict[str, Build] = WINDOWABLE | {
    "MEDIAN": lambda call, value: _statistic(call, "percentile_cont", value, "0.5"),
    "PERCENTILE_CONT": partial(_percentile, "percentile_cont"),
    "PERCENTILE_DISC": partial(_percentile, "percentile_disc"),
    "APPROX_PERCENTILE": lambda call, value, share: _statistic(
        call, "percentile_cont", value, _fraction(share)
    ),
    "STDDEV": lambda call, value: _statistic(call, "stddev", value),
    "VARIANCE": lambda call, value: _statistic(call, "variance", value),
    "LISTAGG": _list,
    "ARRAY_AGG": _array,
    "MAX_BY": partial(_by, greatest=True),
    "MIN_BY": partial(_by, greatest=False),
}
_RANKS = ("ROW_NUMBER", "RANK", "DENSE_RANK", "PERCENT_RANK", "CUME_DIST")
WINDOWS: dict[str, Build] = WINDOWABLE | {
    **{name: partial(_ranking, name) for name in _RANKS},
    "NTILE": lambda call, count: whole(call.of("ntile", count)),
    "LAG": partial(_neighbour, "lag"),
    "LEAD": partial(_neighbour, "lead"),
    "FIRST_VALUE": _picking("first_value"),
    "LAST_VALUE": _picking("last_value"),
    "NTH_VALUE": lambda call, value, nth: typed_as(value, call.of("nth_value", value, nth)),
}
#: With no frame given, Snowflake lets these see their whole partition.
SEE_EVERYTHING = frozenset({"FIRST_VALUE", "LAST_VALUE", "NTH_VALUE"})
