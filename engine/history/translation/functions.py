"""Snowflake's scalar functions. Each builds its translation from its translated arguments."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from engine.history import times
from engine.history.translation.values import (
    NULL,
    TEXTS,
    TIMES,
    Kind,
    Value,
    comparable,
    computed,
    convert,
    listed,
    text_literal,
    typed_as,
    unify,
    whole,
)
from engine.language.syntax.timing import parse_zone
from engine.model.dates.units import LENGTH_OF
from engine.model.errors import HeadraceError
from engine.model.time import SECOND

Build = Callable[..., Value]

NOW = Value("query_time()", Kind.TIME)
#: The first argument of these is a unit, which may be written as a bare word.
TAKES_A_UNIT = frozenset(
    {"DATE_TRUNC", "DATE_PART"}
    | {noun + verb for noun in ("DATE", "TIME", "TIMESTAMP") for verb in ("ADD", "DIFF")}
)

_TEXT, _NUMBER, _BOOLEAN, _JSON = Kind.TEXT, Kind.NUMBER, Kind.BOOLEAN, Kind.JSON


class WrongArguments(Exception):
    """A call has too few or too many arguments. The caller, which knows the name, words that."""


def build(function: Build, *args: Value) -> Value:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        raise WrongArguments from None
    return function(*args)


def plain(template: str, gives: Kind, *takes: Kind, optional: int = 0) -> Build:
    """`template` has {0}, {1} and so on for single arguments, or {all} for the list of them."""

    def translate(*args: Value) -> Value:
        if not len(takes) - optional <= len(args) <= len(takes):
            raise WrongArguments
        values = [convert(arg, kind) for arg, kind in zip(args, takes, strict=False)]
        return Value(template.format(*(each.sql for each in values), all=listed(values)), gives)

    return translate


def _counting(template: str, *takes: Kind, optional: int = 0) -> Build:
    translate = plain(template, _NUMBER, *takes, optional=optional)
    return lambda *args: whole(translate(*args).sql)


def _exact(template: str, count: int = 1) -> Build:
    """Make a function of `count` numbers that gives a whole one if they are whole."""
    translate = plain(template, _NUMBER, *[_NUMBER] * count)
    return lambda *args: computed(translate(*args).sql, *(convert(a, _NUMBER) for a in args))


def _rounding(name: str) -> Build:
    translate = plain(f"{name}({{all}})", _NUMBER, _NUMBER, _NUMBER, optional=1)
    return lambda *args: Value(
        translate(*args).sql, _NUMBER, is_whole=all(places.sql == "0" for places in args[1:])
    )


def add_time(unit: Value, amount: Value, start: Value) -> Value:
    name, start = _unit(unit), _time(start)
    sql = f"add_time('{name}', {convert(amount, _NUMBER).sql}, {start.sql}, {start.zone_sql})"
    return Value(sql, Kind.TIME if name in LENGTH_OF else start.kind, start.zone)


def time_between(unit: Value, earlier: Value, later: Value) -> Value:
    both = [_time(earlier), _time(later)]
    return whole(f"time_between('{_unit(unit)}', {listed(both)}, {both[0].zone_sql})")


def time_part(unit: Value, moment: Value) -> Value:
    name, moment = _unit(unit, or_part=True), _time(moment)
    return whole(f"time_part('{name}', {moment.sql}, {moment.zone_sql})")


def concatenate(first: Value, *others: Value) -> Value:
    return Value(f"({' || '.join(convert(each, _TEXT).sql for each in (first, *others))})", _TEXT)


def choose(pairs: list[tuple[Value, Value]], otherwise: Value = NULL) -> Value:
    *results, last = unify([*(result for _, result in pairs), otherwise])
    tests = (convert(test, _BOOLEAN) for test, _ in pairs)
    whens = " ".join(f"WHEN {a.sql} THEN {b.sql}" for a, b in zip(tests, results, strict=True))
    return typed_as(results[0], f"(CASE {whens} ELSE {last.sql} END)")


def compare(operator: str, left: Value, right: Value) -> Value:
    left, right = comparable([left, right])
    return Value(f"({left.sql} {operator} {right.sql})", _BOOLEAN)


def variant_step(variant: Value, step: Value) -> Value:
    if variant.kind not in (_JSON, Kind.NULL):
        raise HeadraceError(f"{variant.kind.value} has no parts. PARSE_JSON reads text as JSON.")
    return Value(f"variant_step({variant.sql}, {step.sql})", _JSON)


def to_time(value: Value, pattern: Value | None = None) -> Value:
    if value.kind is _NUMBER:
        scale = f"raised(10, {convert(pattern, _NUMBER).sql})" if pattern else "1"
        return Value(f"round_half_up({value.sql} * {SECOND} / {scale})", Kind.TIME)
    if pattern is None:
        return convert(value, Kind.TIME)
    text, pattern = convert(value, _TEXT), convert(pattern, _TEXT)
    return Value(f"read_time({text.sql}, {text.zone_sql}, {pattern.sql})", Kind.TIME)


def to_number(value: Value, precision: Value = NULL, scale: Value | None = None) -> Value:
    places = convert(scale, _NUMBER).sql if scale else "0"
    sql = f"round_half_up({convert(value, _NUMBER).sql}, {places})"
    return Value(sql, _NUMBER, is_whole=places == "0")


def or_null(function: Build) -> Build:
    """Make the TRY_ form of a conversion, whose outermost reader is then the lenient one."""

    def translate(*args: Value) -> Value:
        value = build(function, *args)
        if args[0].kind not in (*TEXTS, _JSON):
            return value
        return typed_as(value, value.sql.replace("read_", "try_read_", 1))

    return translate


def _unit(word: Value, *, or_part: bool = False) -> str:
    if word.literal is None:
        raise HeadraceError("a unit of time is a word, such as hour.")
    return times.unit_named(word.literal, or_part=or_part)


def _time(value: Value) -> Value:
    return value if value.kind in TIMES else convert(value, Kind.TIME)


def _truncate(unit: Value, moment: Value) -> Value:
    moment = _time(moment)
    return typed_as(moment, f"truncate_time('{_unit(unit)}', {moment.sql}, {moment.zone_sql})")


def _convert_zone(first: Value, second: Value, third: Value | None = None) -> Value:
    if first.literal is None or (third and second.literal is None):
        raise HeadraceError("a time zone is a name in quotes, such as 'Europe/Paris'.")
    zone = parse_zone(first.literal).key
    if third is None:
        return Value(_time(second).sql, Kind.TIME, zone)
    moment = _time(third)
    sql = f"move_zone({moment.sql}, {moment.zone_sql}, {text_literal(zone).sql})"
    return Value(sql, Kind.TIME, parse_zone(second.literal).key)


def _to_text(value: Value, pattern: Value | None = None) -> Value:
    if pattern is None:
        return convert(value, _TEXT)
    moment = _time(value)
    sql = f"write_time({moment.sql}, {convert(pattern, _TEXT).sql}, {moment.zone_sql})"
    return Value(sql, _TEXT)


def _among(name: str, first: Value, *others: Value) -> Value:
    values = unify([first, *others])
    return typed_as(values[0], f"{name}({listed(values)})") if others else first


def _decode(subject: Value, key: Value, result: Value, *more: Value) -> Value:
    keys, results = (key, *more[::2]), (result, *more[1::2])
    pairs = [(compare("IS", subject, a), b) for a, b in zip(keys, results, strict=False)]
    return choose(pairs, more[-1] if len(more) % 2 else NULL)


def _concatenate_with(separator: Value, first: Value, *others: Value) -> Value:
    return concatenate(first, *(part for other in others for part in (separator, other)))


def _path(variant: Value, path: Value) -> Value:
    if path.literal is None:
        raise HeadraceError("a path is a string in quotes, such as 'limits.rows'.")
    return reduce(variant_step, map(text_literal, path.literal.split(".")), variant)


_PARTS = "YEAR QUARTER MONTH WEEK WEEKOFYEAR DAY DAYOFMONTH DAYOFWEEK DAYOFWEEKISO DAYOFYEAR"
_CONVERSIONS: dict[str, Build] = {
    "TO_TIMESTAMP TO_TIMESTAMP_LTZ TO_TIMESTAMP_NTZ TO_TIMESTAMP_TZ": to_time,
    "TO_DATE": lambda value, pattern=None: convert(to_time(value, pattern), Kind.DATE),
    "TO_NUMBER TO_DECIMAL TO_NUMERIC": to_number,
    "TO_DOUBLE": lambda value: replace(convert(value, _NUMBER), is_whole=False),
    "TO_BOOLEAN": lambda value: convert(value, _BOOLEAN),
    "PARSE_JSON": plain("read_variant({0})", _JSON, _TEXT),
}
_OTHERS: dict[str, Build] = {
    "CURRENT_TIMESTAMP LOCALTIMESTAMP GETDATE SYSTIMESTAMP": lambda precision=None: NOW,
    "SYSDATE": lambda: replace(NOW, zone="UTC"),
    "CURRENT_DATE": lambda: convert(NOW, Kind.DATE),
    "DATE": _CONVERSIONS["TO_DATE"],
    "DATEADD TIMEADD TIMESTAMPADD": add_time,
    "DATEDIFF TIMEDIFF TIMESTAMPDIFF": time_between,
    "DATE_TRUNC": _truncate,
    "DATE_PART": time_part,
    **{
        name: partial(time_part, text_literal(name))
        for name in (*_PARTS.split(), "HOUR", "MINUTE", "SECOND")
    },
    "DAYNAME": lambda moment: _to_text(moment, text_literal("DY")),
    "MONTHNAME": lambda moment: _to_text(moment, text_literal("MON")),
    "CONVERT_TIMEZONE": _convert_zone,
    "TO_CHAR TO_VARCHAR": _to_text,
    "IFF": lambda test, yes, no: choose([(test, yes)], no),
    "DECODE": _decode,
    "COALESCE NVL IFNULL": partial(_among, "coalesce"),
    "GREATEST": partial(_among, "max"),
    "LEAST": partial(_among, "min"),
    "NULLIF": lambda a, b: choose([(compare("=", a, b), NULL)], a),
    "NVL2": lambda a, yes, no: choose([(compare("IS", a, NULL), no)], yes),
    "EQUAL_NULL": partial(compare, "IS"),
    "ZEROIFNULL": _exact("coalesce({0}, 0)"),
    "NULLIFZERO": _exact("nullif({0}, 0)"),
    "DIV0": plain("iif({1} = 0, 0, {0} * 1.0 / {1})", _NUMBER, _NUMBER, _NUMBER),
    "MOD": _exact("remainder({all})", 2),
    "ABS": _exact("abs({0})"),
    "ROUND": _rounding("round_half_up"),
    "FLOOR": _rounding("round_down"),
    "CEIL": _rounding("round_up"),
    "TRUNC": _rounding("round_inward"),
    "POW POWER": plain("raised({all})", _NUMBER, _NUMBER, _NUMBER),
    "SQRT": plain("raised({0}, 0.5)", _NUMBER, _NUMBER),
    "LN": plain("natural_log({0})", _NUMBER, _NUMBER),
    "CONCAT": concatenate,
    "CONCAT_WS": _concatenate_with,
    "UPPER": plain("to_upper({0})", _TEXT, _TEXT),
    "LOWER": plain("to_lower({0})", _TEXT, _TEXT),
    "LENGTH LEN": _counting("length({0})", _TEXT),
    **{
        name: plain(f"{name}({{all}})", _TEXT, _TEXT, _TEXT, optional=1)
        for name in ("TRIM", "LTRIM", "RTRIM")
    },
    "SUBSTR SUBSTRING": lambda text, start, length=None: plain(
        "substr({0}, iif({1} = 0, 1, {1}), max({2}, 0))", _TEXT, _TEXT, _NUMBER, _NUMBER
    )(text, start, length or Value("1 << 30", _NUMBER)),
    "LEFT": plain("substr({0}, 1, max({1}, 0))", _TEXT, _TEXT, _NUMBER),
    "RIGHT": plain("substr({0}, -{1}, max({1}, 0))", _TEXT, _TEXT, _NUMBER),
    "REPLACE": lambda text, old, new=None: plain("replace({all})", _TEXT, _TEXT, _TEXT, _TEXT)(
        text, old, new or text_literal("")
    ),
    "POSITION CHARINDEX": _counting("instr({1}, {0})", _TEXT, _TEXT),
    "CONTAINS": plain("(instr({all}) > 0)", _BOOLEAN, _TEXT, _TEXT),
    "STARTSWITH": plain("starts_with({all})", _BOOLEAN, _TEXT, _TEXT),
    "ENDSWITH": plain("ends_with({all})", _BOOLEAN, _TEXT, _TEXT),
    "SPLIT_PART": plain("split_part({all})", _TEXT, _TEXT, _TEXT, _NUMBER),
    "LPAD": plain("pad_left({all})", _TEXT, _TEXT, _NUMBER, _TEXT, optional=1),
    "RPAD": plain("pad_right({all})", _TEXT, _TEXT, _NUMBER, _TEXT, optional=1),
    "REGEXP_LIKE RLIKE": plain("matches({all})", _BOOLEAN, _TEXT, _TEXT),
    "REGEXP_COUNT": _counting("regexp_count({all})", _TEXT, _TEXT, _NUMBER, optional=1),
    "REGEXP_SUBSTR": plain(
        "regexp_substr({all})", _TEXT, _TEXT, _TEXT, _NUMBER, _NUMBER, optional=2
    ),
    "REGEXP_REPLACE": lambda text, pattern, new=None: plain(
        "regexp_replace({all})", _TEXT, _TEXT, _TEXT, _TEXT
    )(text, pattern, new or text_literal("")),
    "GET": variant_step,
    "GET_PATH": _path,
    "TO_JSON": plain("{0}", _TEXT, _JSON),
    "ARRAY_SIZE": _counting("array_size({0})", _JSON),
    "ARRAY_CONTAINS": plain("array_has({all})", _BOOLEAN, _JSON, _JSON),
    "ARRAY_TO_STRING": plain("array_text({all})", _TEXT, _JSON, _TEXT),
}

FUNCTIONS: dict[str, Build] = {
    name: function for names, function in (_CONVERSIONS | _OTHERS).items() for name in names.split()
} | {
    f"TRY_{name}": or_null(function)
    for names, function in _CONVERSIONS.items()
    for name in names.split()
}
