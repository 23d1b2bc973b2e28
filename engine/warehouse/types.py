"""Column types, in one small model that every database's declared types are read into."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Any

from engine.warehouse.connection import Connection, Table


class Kind(Enum):
    TEXT = "text"
    INTEGER = "a whole number"
    DECIMAL = "a number"
    FLOAT = "a floating-point number"
    BOOLEAN = "true or false"
    DATE = "a date"
    TIME = "a time"
    TIMESTAMP = "a date and time"
    INSTANT = "an instant"
    JSON = "JSON"
    BINARY = "binary data"
    ARRAY = "an array"
    INTERVAL = "an interval"
    UUID = "a UUID"
    #: A type that only the warehouse can read, or none at all.
    OTHER = "other"


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)

MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)

#: For an interval, the scale that stands for its last field.
INTERVAL_SCALES = {"year": -5, "month": -4, "day": -3, "hour": -2, "minute": -1}

_KINDS = {
    r".*\[\]": Kind.ARRAY,
    r"(tiny|small|medium|big|byte|unsigned big )?int(eger|\d+)?( unsigned)?|(big)?serial": (
        Kind.INTEGER
    ),
    r"numeric|decimal|dec|number|money": Kind.DECIMAL,
    r"real|double( precision)?|float\d*": Kind.FLOAT,
    r"bool(ean)?": Kind.BOOLEAN,
    r"date": Kind.DATE,
    r"time( without time zone)?": Kind.TIME,
    r"timestamp( without time zone|_ntz)?|datetime2?": Kind.TIMESTAMP,
    r"timestamp( with time zone|tz|_l?tz)": Kind.INSTANT,
    r"jsonb?|variant|object|array": Kind.JSON,
    r"bytea|blob|(var)?binary": Kind.BINARY,
    r"(tiny|medium|long|ci)?text|string|clob|(n|var|nvar|bp)?char2?": Kind.TEXT,
    r"(\w+ )?character( \w+)?": Kind.TEXT,
}

_BITS = {"smallint": 16, "integer": 32, "bigint unsigned": 65}

_SIZE = re.compile(r"\s*\(\s*(\d+)(?:\s*,\s*(\d+))?[^)]*\)")


def kind_of(declared: str) -> Kind:
    plain = _SIZE.sub("", declared.lower()).strip()
    return next((kind for name, kind in _KINDS.items() if re.fullmatch(name, plain)), Kind.OTHER)


@dataclass(frozen=True, slots=True)
class ColumnType:
    """None means that there is no limit, or that the database does not tell it."""

    kind: Kind
    #: Of a whole number, its sign included, or of a floating-point number.
    bits: int = 64
    #: The characters of text, the bytes of binary data, or the digits of a decimal number. For
    #: JSON, the digits that its numbers keep. For an interval, its hours, if it is only a clock.
    length: int | None = None
    #: The digits after the point, of a number or of a time's seconds. See also INTERVAL_SCALES.
    scale: int | None = None
    is_unsigned: bool = False
    #: Binary data of less than its length is filled up with zeros.
    is_padded: bool = False
    #: The only values that it takes, as text. A set takes any of them, in order and with commas.
    choices: tuple[str, ...] = ()
    is_set: bool = False
    #: The most bytes that its text has, in an encoding.
    most_bytes: int | None = None
    encoding: str = "utf-8"
    #: Its own spelling, if every database of the same kind can have a column of it.
    native: str = ""


TypedColumns = list[tuple[str, ColumnType]]


def sizes_of(declared: str) -> tuple[int | None, int | None]:
    """Give the numbers in a declared type's brackets."""
    found = re.search(r"\(\s*(\d+)(?:\s*,\s*(-?\d+))?", declared)
    if found is None:
        return None, None
    return int(found[1]), None if found[2] is None else int(found[2])


class Types:
    """A database's column types, and the form in which it takes their values."""

    #: Any column may hold any value: text of any length, and a decimal as a float.
    is_dynamic = False
    #: It is given every value as text, and reads times with an offset, words for true and false,
    #: and its own spellings of arrays and bytes.
    parses_text = False
    #: Its floating-point columns hold NaN and infinity.
    has_non_finite = False
    has_non_finite_decimals = False
    #: Its text may hold the character NUL.
    holds_nul = True

    def exact(self, declared: str) -> ColumnType:
        """Describe a type in full, as a copy needs it. `declared` is as the catalog has it."""
        raise NotImplementedError

    def reads_as_number(self, target: ColumnType) -> bool:
        """Say whether a column turns any text that looks like a number into one."""
        return False

    def array(self, items: Any) -> str | None:
        """Spell parsed JSON for an array column, if the database then takes it exactly."""
        return None

    def of(self, declared: str) -> ColumnType:
        """Describe a type as a load needs it. `declared` must have been through `standardise`."""
        kind, size = kind_of(declared), _SIZE.search(declared)
        bits = 64 if self.is_dynamic else _BITS.get(declared, 64)
        if size and kind is Kind.DECIMAL:
            return ColumnType(kind, bits, int(size[1]), int(size[2] or 0))
        return ColumnType(kind, bits, int(size[1]) if size and kind is Kind.TEXT else None)

    async def standardise(self, connection: Connection, table: Table) -> Table:
        """Give each column's type under a name that `kind_of` knows, if it has one."""
        return table
