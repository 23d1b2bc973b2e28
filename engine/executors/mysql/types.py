"""MySQL's column types, under the names by which a load knows them."""

import re
from dataclasses import replace

from engine.model.errors import WarehouseError
from engine.warehouse.connection import Column, Connection, Table
from engine.warehouse.types import ColumnType, Kind, Types, sizes_of

_STANDARD = {
    r"tinyint\(1\)": "boolean",
    r"bit\(1\)": "bool",
    r"bigint\S* unsigned.*": "bigint unsigned",
    r"(tiny|small|medium|big)?int\b.*|year\b.*|bit\b.*": "bigint",  # the server checks the range
    r"decimal\(10,0\)": "bigint",  # a bare NUMERIC, which would drop fractions in silence
    r"decimal\b.*": "decimal",
    r"(float|double)\b.*": "double",
    r"timestamp\b.*": "timestamptz",  # it is kept in UTC
    r"(tiny|medium|long)?blob\b.*": "blob",
}
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_YEARS = ("0", *map(str, range(1901, 2156)))
_TIMES = {"datetime": Kind.TIMESTAMP, "timestamp": Kind.INSTANT, "time": Kind.INTERVAL}
_BINARY = re.compile(r"\w*(binary|blob|point|linestring|polygon)|geom\w*|vector")
_CHOICE = re.compile(r"'((?:[^']|'')*)'")
_ESCAPE = re.compile(r"\\.|''")
_ESCAPED = {r"\0": "\0", r"\n": "\n", r"\r": "\r"}
#: A TIME holds any span of up to this many hours.
_CLOCK_HOURS = 838
#: MySQL keeps a number in JSON as a double. MariaDB keeps the text.
_JSON_DIGITS = 17
# To MariaDB, JSON is text with a check.
_CHECKS = """
    SELECT check_clause FROM information_schema.check_constraints
    WHERE constraint_schema = coalesce($1, DATABASE()) AND table_name = $2
"""


class MysqlTypes(Types):
    def exact(self, declared: str) -> ColumnType:
        family, (length, scale) = re.split(r"\W", declared)[0], sizes_of(declared)
        plain = ColumnType(Kind.OTHER, native=declared.partition(" /*")[0])
        if family == "year":  # it would take 24 for 2024
            return replace(plain, kind=Kind.INTEGER, bits=16, choices=_YEARS)
        if family in _BITS:
            is_unsigned = "unsigned" in declared
            bits = _BITS[family] + is_unsigned
            return replace(plain, kind=Kind.INTEGER, bits=bits, is_unsigned=is_unsigned)
        if family == "bit":
            kind = Kind.BOOLEAN if length == 1 else Kind.INTEGER
            return replace(plain, kind=kind, bits=(length or 64) + 1, is_unsigned=True)
        if family in ("decimal", "float", "double"):
            kind, bits = Kind.DECIMAL if family == "decimal" else Kind.FLOAT, 64
            bits = 32 if family == "float" else bits
            return replace(plain, kind=kind, bits=bits, length=length, scale=scale)
        if family in _TIMES:
            hours = _CLOCK_HOURS if family == "time" else None
            return replace(plain, kind=_TIMES[family], length=hours, scale=length or 0)
        if family in ("enum", "set"):  # it may gain members, so a copy of it is plain text
            choices = tuple(_ESCAPE.sub(_unescaped, each) for each in _CHOICE.findall(declared))
            return ColumnType(Kind.TEXT, choices=choices, is_set=family == "set")
        if family.endswith(("char", "text")):
            # A type's limit in bytes would be too small for the same text in another character set.
            native = declared if family.endswith("char") else ""
            return ColumnType(Kind.TEXT, length=length, native=native)
        if _BINARY.fullmatch(family):
            length = length if family.endswith("binary") else None
            return replace(plain, kind=Kind.BINARY, length=length, is_padded=family == "binary")
        if family == "json":
            return replace(plain, kind=Kind.JSON, length=_JSON_DIGITS)
        # A type such as MariaDB's UUID is one that the other server lacks.
        return ColumnType({"date": Kind.DATE, "uuid": Kind.UUID}.get(family, Kind.OTHER))

    async def standardise(self, connection: Connection, table: Table) -> Table:
        name = table.name
        checks: set[str] = set()
        if any(column.type == "longtext" for column in table.columns):
            try:
                checks = {row[0] for row in await connection.fetch(_CHECKS, name.schema, name.name)}
            except WarehouseError as error:
                if error.code != "42S22":  # MySQL, whose list has other columns
                    raise
        return replace(table, columns=tuple(_standard(column, checks) for column in table.columns))


def _standard(column: Column, checks: set[str]) -> Column:
    if not checks.isdisjoint(f"json_valid({mark}{column.name}{mark})" for mark in '`"'):
        return replace(column, type="json")
    fitting = (name for shape, name in _STANDARD.items() if re.fullmatch(shape, column.type))
    return replace(column, type=next(fitting, column.type))


def _unescaped(escape: re.Match[str]) -> str:
    return _ESCAPED.get(escape[0], escape[0][1])
