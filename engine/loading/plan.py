"""What a COPY INTO statement comes to, for one table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

from engine.language.options.copy_select import Expression, Field, Metadata, without_cast
from engine.language.options.date_formats import compile_format
from engine.language.statements.copy import CopyInto
from engine.loading.batches import Wanted
from engine.loading.targets import MOMENTS, NUMBERS, Kind, Target, by_position, kind_of, targets
from engine.model.errors import HeadraceError
from engine.model.words import counted
from engine.warehouse.connection import Table

_METADATA_KINDS = {
    Metadata.FILENAME: Kind.TEXT,
    Metadata.CONTENT_KEY: Kind.TEXT,
    Metadata.ROW_NUMBER: Kind.INTEGER,
    Metadata.LAST_MODIFIED: Kind.INSTANT,
    Metadata.START_SCAN_TIME: Kind.INSTANT,
}
_POSTGRES_TYPES = {
    Kind.INTEGER: "bigint",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT: "float8",
    Kind.BOOLEAN: "boolean",
    Kind.DATE: "date",
    Kind.TIME: "time",
    Kind.TIMESTAMP: "timestamp",
    Kind.INSTANT: "timestamptz",
    Kind.JSON: "jsonb",
}
_MYSQL_TYPES = {
    Kind.INTEGER: "SIGNED",
    Kind.BOOLEAN: "SIGNED",
    Kind.DECIMAL: "DECIMAL(65, 20)",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME(6)",
    Kind.TIMESTAMP: "DATETIME(6)",
}
_MYSQL_NOW = re.compile(r"\b(NOW|SYSDATE|CURRENT_TIMESTAMP|LOCALTIME(STAMP)?)\b")
_SQLITE_TYPES = {
    Kind.INTEGER: "INTEGER",
    Kind.BOOLEAN: "INTEGER",
    Kind.DECIMAL: "REAL",
    Kind.FLOAT: "REAL",
}


@dataclass(frozen=True, slots=True)
class Input:
    """A value that a file supplies, and the type in which it is read."""

    target: Target
    origin: Field | Metadata | None = None  # None: by the file's own layout


@dataclass(slots=True)
class Plan:
    """An input's key is the column that it fills, or a name of its own if it is an operand."""

    table: Table
    wanted: Wanted
    columns: dict[str, Target]
    inputs: dict[str, Input] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    #: The SQL for each column that the warehouse works out from the operands.
    computed: dict[str, str] = field(default_factory=dict)
    #: The computed columns that the statement casts to their own type.
    recast: set[str] = field(default_factory=set)
    #: On MySQL, the places of the operands that are instants and are used as local times.
    localised: list[int] = field(default_factory=list)
    #: A text column that is filled from METADATA$FILENAME alone, and so tells a file's rows.
    file_column: str | None = None

    @property
    def query(self) -> str:
        """Works out the computed columns, from a JSON array that has each row's operands."""
        rows = "json_each($1) ORDER BY key"
        if self.wanted.dialect == "postgresql":
            rows = "jsonb_array_elements($1::jsonb) WITH ORDINALITY AS r(value, key) ORDER BY key"
        elif self.wanted.dialect == "mysql":
            fields = "".join(
                f", _{place} LONGTEXT CHARACTER SET utf8mb4 PATH '$[{place}]'"
                for place in range(len(self.operands))
            )
            rows = f"JSON_TABLE($1, '$[*]' COLUMNS (_n FOR ORDINALITY{fields})) AS r ORDER BY _n"
        return f"SELECT {', '.join(self.computed.values())} FROM {rows}"


def make_plan(
    statement: CopyInto, table: Table, options: Mapping[str, Any], dialect: str, zone: tzinfo
) -> Plan:
    metadata = {
        targets(table, [name], dialect)[0]: Metadata(item)
        for name, item in options.get("include_metadata", {}).items()
    }
    filled = [each for each in targets(table, statement.columns, dialect) if each not in metadata]
    if not filled:
        raise HeadraceError("INCLUDE_METADATA leaves no column for the file to fill.")
    if statement.select:
        filled = [each for each in filled if not each.invisible]
    if statement.select and len(statement.select) != len(filled):
        expected = filled if statement.columns else list(by_position(filled, len(statement.select)))
        if len(statement.select) != len(expected):
            raise HeadraceError(
                f"the transform gives {counted(len(statement.select), 'value')} for "
                f"{counted(len(filled), 'column')}. List the columns after the table's name."
            )
        filled = expected
    wanted = Wanted(filled, [column.name for column in table.columns], options, dialect, zone)
    plan = Plan(table, wanted, {target.name: target for target in [*filled, *metadata]})
    if statement.select:
        for target, expression in zip(filled, statement.select, strict=True):
            _add(plan, target, expression)
        origins = {key: each.origin for key, each in plan.inputs.items()}
        fields = {key: origin for key, origin in origins.items() if isinstance(origin, Field)}
        plan.wanted = replace(wanted, fields=fields)
    else:
        plan.inputs |= {target.name: Input(target) for target in filled}
    plan.inputs |= {target.name: Input(target, item) for target, item in metadata.items()}
    for key, each in plan.inputs.items():
        if each.origin is Metadata.FILENAME and key in plan.columns:
            plan.file_column = key
    if options.get("on_change") == "REPLACE" and not plan.file_column:
        raise HeadraceError(
            "ON_CHANGE = REPLACE needs a column that says which file each row came from. "
            "Fill one with INCLUDE_METADATA = (column = METADATA$FILENAME), or in a transform."
        )
    return plan


def _add(plan: Plan, target: Target, expression: Expression) -> None:
    only = expression[0] if len(expression) == 1 else ""
    if isinstance(only, Metadata) or (isinstance(only, Field) and _goes_straight(only, target)):
        plan.inputs[target.name] = Input(target, only)
    else:
        inner, cast = without_cast(expression)
        # The column's reader does this cast: it is the same on every warehouse, and never guesses.
        if cast and kind_of(cast) is target.kind and target.kind in (Kind.TEXT, *MOMENTS):
            expression = inner
            plan.recast.add(target.name)
        first = len(plan.operands)
        pieces = [p if isinstance(p, str) else _operand(plan, target, p) for p in expression]
        plan.computed[target.name] = f"({''.join(pieces)})"
        if plan.wanted.dialect == "mysql":
            _keep_instant(plan, target, expression, range(first, len(plan.operands)))
        used = {part for part in expression if not isinstance(part, str)}
        if used == {Metadata.FILENAME} and target.kind is Kind.TEXT:
            plan.file_column = target.name
    for part in expression:
        if isinstance(part, Field) and part.date_format not in (None, "AUTO"):
            compile_format(part.date_format)


def _keep_instant(plan: Plan, target: Target, expression: Expression, places: range) -> None:
    """MySQL gives an instant as a time in the session's zone, which may not be the load's."""
    kinds = {place: plan.inputs[plan.operands[place]].target.kind for place in places}
    instants = [place for place, kind in kinds.items() if kind is Kind.INSTANT]
    words = "".join(part for part in expression if isinstance(part, str)).upper()
    has_local_time = not {Kind.TEXT, Kind.DATE, Kind.TIMESTAMP}.isdisjoint(kinds.values())
    is_instant = "FROM_UNIXTIME" in words or (
        (instants or _MYSQL_NOW.search(words)) and not has_local_time
    )
    if target.kind is Kind.INSTANT and is_instant and "CONVERT_TZ" not in words:
        sql = plan.computed[target.name]
        in_utc = f"CONCAT(CONVERT_TZ({sql}, @@time_zone, '+00:00'), '+00:00')"
        plan.computed[target.name] = f"coalesce({in_utc}, {sql})"
    else:
        plan.localised += instants


def _goes_straight(origin: Field, target: Target) -> bool:
    """Say whether reading the field as its column's type does all that its cast asks."""
    cast = kind_of(origin.cast or "text")
    widens = cast in (Kind.DECIMAL, Kind.FLOAT) and target.kind in NUMBERS
    return widens or cast in (Kind.TEXT, Kind.OTHER, Kind.ARRAY, target.kind)


def _operand(plan: Plan, target: Target, origin: Field | Metadata) -> str:
    place = len(plan.operands)
    cast = origin.cast if isinstance(origin, Field) else None
    kind = _METADATA_KINDS[origin] if isinstance(origin, Metadata) else kind_of(cast or "text")
    plan.operands.append(f"\0{place}")
    read_as = Target(target.name, kind if kind in _POSTGRES_TYPES else Kind.TEXT)
    plan.inputs[plan.operands[-1]] = Input(read_as, origin)
    if plan.wanted.dialect == "sqlite":
        return f" CAST(json_extract(value, '$[{place}]') AS {_SQLITE_TYPES.get(kind, 'TEXT')}) "
    if plan.wanted.dialect == "mysql":
        if kind is Kind.INSTANT:  # it comes in UTC
            return f" CONVERT_TZ(SUBSTRING_INDEX(_{place}, '+', 1), '+00:00', @@time_zone) "
        return f" CAST(_{place} AS {_MYSQL_TYPES.get(kind, 'CHAR')}) "
    unknown = cast if kind in (Kind.OTHER, Kind.ARRAY) else "text"
    return f" CAST(value ->> {place} AS {_POSTGRES_TYPES.get(kind, unknown)}) "
