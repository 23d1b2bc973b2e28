"""How MySQL's columns are kept in a change table, and shown again.

A trigger cannot ask what its table looks like, so an image is kept in the widest type of its
column's family, where a wider column's values fit too. Its slot is a hash of the name and that
type. So a change table only gains and loses columns, and any step of that can be repeated.
"""

import hashlib
import re

from engine.model.names import quote
from engine.streams.layout import Field

_TEXT = "LONGTEXT"
_KEPT_AS = {
    r"bigint\S* unsigned.*": "BIGINT UNSIGNED",
    r"(tiny|small|medium|big)?int\b.*": "BIGINT",
    r"(float|double)\b.*": "DOUBLE",
    r"date(time)?\b.*": "DATETIME(6)",
    r"timestamp\b.*": "TIMESTAMP(6)",
    r"time\b.*": "TIME(6)",
    r"((var)?char|(tiny|medium|long)?text|enum|set)\b.*": _TEXT,
    r"((var)?binary|(tiny|medium|long)?blob)\b.*": "LONGBLOB",
}
_DECLARED = re.compile(r"(\w+)(?:\(([0-9]+)(?:,([0-9]+))?\))?")
_COLLATED = " collate "
#: The kinds that a NOT NULL column with no default gives a plain value, such as 0.
_HAS_ZERO = re.compile("BIGINT|DECIMAL|DOUBLE|LONGTEXT|LONGBLOB|DATETIME|TIME|bit|year")
#: MariaDB quotes a constant that is no number. MySQL marks an expression in `extra`.
_EXPRESSION = re.compile(r"(?!b?').*[(`]", re.DOTALL)

#: A `Field.filler` that stands for the column's constant default.
DEFAULT = "DEFAULT"
#: A `Field.filler` for a column that gave each row a value of its own, or one that is not known.
VARIES = ""


def field_of(
    name: str, column_type: str, collation: str | None, nullable: int, default: object, extra: str
) -> Field:
    """The arguments are from `information_schema.columns`."""
    kept = next(
        (kept for shape, kept in _KEPT_AS.items() if re.fullmatch(shape, column_type, re.DOTALL)),
        column_type,
    )
    family, size, scale = _parts(column_type)
    if family == "decimal" and size - scale <= 35 and scale <= 30:
        kept = "DECIMAL(65, 30)"
    slot = int(hashlib.sha256(f"{name.lower()}\0{kept}".encode()).hexdigest()[:12], 16)
    if re.search("GENERATED|AUTO_INCREMENT", extra.upper()) or _EXPRESSION.match(str(default)):
        filler = VARIES
    else:
        filler = DEFAULT if nullable or default is not None or _HAS_ZERO.match(kept) else VARIES
    declared = column_type + (f"{_COLLATED}{collation}" if collation else "")
    return Field(slot, name, declared, kept, filler)


def variable_type(each: Field) -> str:
    """A variable would otherwise take the database's character set."""
    return each.type + " CHARACTER SET utf8mb4 COLLATE utf8mb4_bin" * (each.type == _TEXT)


def shown(each: Field, row: str = "") -> str:
    """Give SQL for an image's value as the column's type. It never fails, and never warns."""
    family, size, scale = _parts(each.declared)
    value = row + each.column
    if family in ("char", "varchar", "binary", "varbinary"):
        value = f"LEFT({value}, {size})"
    if each.type == _TEXT:
        collation = each.declared.rpartition(_COLLATED)[2]
        return f"CONVERT({value} USING {collation.partition('_')[0]}) COLLATE {collation}"
    cast = {
        "decimal": f"DECIMAL(65, {scale})",
        "float": "FLOAT",
        "date": "DATE",
        "datetime": f"DATETIME({size})",
        "time": f"TIME({size})",
    }.get(family)
    return f"CAST({value} AS {cast})" if cast else value


def exact(each: Field) -> str:
    """Give SQL that differs whenever the shown value does, whatever its collation or zone."""
    family = _parts(each.declared)[0]
    if family == "timestamp":
        return f"UNIX_TIMESTAMP({each.column})"
    return f"{each.column} + 0e0" if family == "float" else each.column


def identical(one: str, other: str) -> str:
    """Give SQL that compares two values of one type by their bytes, and not by a collation."""
    return f"(CAST({one} AS BINARY) <=> CAST({other} AS BINARY))"


def comparable(each: Field, row: str, *, is_image: bool) -> str:
    """Give SQL with the same bytes for a row and its image, whatever the session's settings."""
    family, _, scale = _parts(each.declared)
    value = f"{row}.{each.column if is_image else quote(each.name)}"
    if each.type == _TEXT:
        return f"RTRIM(CONVERT({value} USING utf8mb4))"
    if family == "timestamp":
        value = f"UNIX_TIMESTAMP({value})"
    elif family == "date" and is_image:
        value = f"{value} DIV 1000000"
    elif each.type == "DOUBLE":
        return f"{value} + 0e0"
    elif not each.type.startswith(("BIGINT", "DECIMAL", "DATETIME", "TIME")):
        return value
    return f"CAST({value} + 0 AS DECIMAL(65, {scale if family == 'decimal' else 6}))"


def _parts(declared: str) -> tuple[str, int, int]:
    found = _DECLARED.match(declared)
    assert found
    return found[1], int(found[2] or 0), int(found[3] or 0)
