"""Translated expressions, and how one kind of value becomes another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from engine.model.errors import HeadraceError
from engine.model.names import quote_text


class Kind(Enum):
    """An expression's type. Where several meet, all become the one that is listed first."""

    TIME = "a timestamp"  # microseconds since the epoch
    DATE = "a date"  # the instant of its midnight
    NUMBER = "a number"
    BOOLEAN = "a boolean"
    NAME = "a name"  # text that is compared without regard to letter case
    TEXT = "text"
    JSON = "a variant"
    NULL = "NULL"


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """A translated expression: its SQL for the scratch database, and what is known of it."""

    sql: str
    kind: Kind
    #: The zone in which a time is read, if it is not the service's.
    zone: str | None = None
    #: The text of a string literal.
    literal: str | None = None
    #: The name of the column that it is.
    column: str | None = None
    is_aggregate: bool = False
    parts: Sequence["Value"] = ()
    #: It is a number that cannot have a fraction, so a table may keep it as an integer.
    is_whole: bool = False

    @property
    def zone_sql(self) -> str:
        return quoted(self.zone) if self.zone else "service_zone()"

    def walk(self) -> Iterator["Value"]:
        yield self
        for part in self.parts:
            yield from part.walk()


NULL = Value("NULL", Kind.NULL)
TEXTS = (Kind.TEXT, Kind.NAME)
TIMES = (Kind.TIME, Kind.DATE)

_CONVERSIONS = {
    (Kind.TEXT, Kind.TIME): "read_time({0}, {zone})",
    (Kind.TEXT, Kind.DATE): "truncate_time('day', read_time({0}, {zone}), {zone})",
    (Kind.TEXT, Kind.NUMBER): "read_number({0})",
    (Kind.TEXT, Kind.BOOLEAN): "read_boolean({0})",
    (Kind.TEXT, Kind.JSON): "json_quote({0})",
    (Kind.TIME, Kind.DATE): "truncate_time('day', {0}, {zone})",
    (Kind.TIME, Kind.TEXT): "write_time({0}, 'YYYY-MM-DD HH24:MI:SS.FF6 TZHTZM', {zone})",
    (Kind.DATE, Kind.TIME): "{0}",
    (Kind.DATE, Kind.TEXT): "write_time({0}, 'YYYY-MM-DD', {zone})",
    (Kind.NUMBER, Kind.TEXT): "write_number({0})",
    (Kind.NUMBER, Kind.BOOLEAN): "({0} <> 0)",
    (Kind.NUMBER, Kind.JSON): "write_number({0})",
    (Kind.BOOLEAN, Kind.NUMBER): "{0}",
    (Kind.BOOLEAN, Kind.TEXT): "(CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)",
    (Kind.BOOLEAN, Kind.JSON): "(CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END)",
    (Kind.JSON, Kind.TEXT): "variant_text({0})",
}


def quoted(text: str) -> str:
    if "\0" in text:
        raise HeadraceError("a string cannot hold a NUL character.")
    return quote_text(text)


def text_literal(text: str) -> Value:
    return Value(quoted(text), Kind.TEXT, literal=text)


def whole(sql: str) -> Value:
    return Value(sql, Kind.NUMBER, is_whole=True)


def computed(sql: str, *operands: Value) -> Value:
    """Give a number that is whole if the numbers that it is computed from are."""
    return Value(sql, Kind.NUMBER, is_whole=all(each.is_whole for each in operands))


def convert(value: Value, kind: Kind) -> Value:
    if value.kind is kind:
        return value
    have, want = (Kind.TEXT if each is Kind.NAME else each for each in (value.kind, kind))
    if have in (want, Kind.NULL):
        return replace(value, kind=kind, is_whole=kind is Kind.NUMBER)
    if have is Kind.JSON and want is not Kind.TEXT:
        return convert(convert(value, Kind.TEXT), kind)
    if (have, want) not in _CONVERSIONS:
        raise HeadraceError(f"{value.kind.value} cannot serve as {kind.value}.")
    sql = _CONVERSIONS[have, want].format(value.sql, zone=value.zone_sql)
    is_whole = (have, want) == (Kind.BOOLEAN, Kind.NUMBER)
    return Value(sql, kind, value.zone if kind in TIMES else None, is_whole=is_whole)


def unify(values: Sequence[Value]) -> list[Value]:
    """Give values one kind, as the branches of a CASE need."""
    kinds = {value.kind for value in values}
    kind = next(kind for kind in Kind if kind in kinds)
    alike = [convert(value, kind) for value in values]
    is_whole = all(value.is_whole for value in alike)
    return [replace(v, is_whole=False) if v.is_whole and not is_whole else v for v in alike]


def comparable(values: Sequence[Value]) -> list[Value]:
    kinds = {value.kind for value in values}
    if kinds >= {Kind.NAME, Kind.TEXT} and kinds <= {*TEXTS, Kind.NULL}:
        return [Value(f"fold({value.sql})", Kind.TEXT) for value in values]
    if Kind.DATE in kinds and Kind.TIME not in kinds and Kind.TEXT in kinds:
        return [convert(value, Kind.TIME) for value in values]
    return unify(values)


def typed_as(model: Value, sql: str) -> Value:
    return Value(sql, model.kind, model.zone, is_whole=model.is_whole)


def listed(values: Sequence[Value]) -> str:
    return ", ".join(value.sql for value in values)
