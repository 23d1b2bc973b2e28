"""CREATE, ALTER, DROP, DESC and SHOW STREAM in both vendors' spellings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.language.conditions.reader import read_condition
from engine.language.conditions.tree import Condition
from engine.language.syntax import options
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.statement import (
    Describe,
    NameFilter,
    OnExisting,
    Rules,
    Statement,
    Targeted,
    read_create,
)
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.names import Name, TableName
from engine.model.streams import StreamMode
from engine.model.time import parse_duration

MAX_COMMENT_BYTES = 1_024


@dataclass(frozen=True, slots=True)
class StartClause:
    """`kind` is STREAM, VERSION, TIMESTAMP or OFFSET. Only the first has no expression."""

    text: str
    kind: str
    value: Name | Condition
    before: bool = False


class CreateStream(Statement):
    name: Name
    view: TableName
    on_existing: OnExisting
    table: TableName | None = None
    stage: Name | None = None
    clone: Name | None = None
    start: StartClause | None = None
    warehouse: str | None = None
    #: Values for StreamDef's fields.
    settings: Mapping[str, Any] = field(default_factory=dict)


class AlterStream(Targeted):
    settings: Mapping[str, Any] = field(default_factory=dict)
    unset: tuple[str, ...] = ()
    #: MaxCompute's way to move a stream: ON TABLE t, and where to start.
    restart: tuple[TableName, StartClause] | None = None
    resume: bool = False


class DropStream(Targeted): ...


class DescribeStream(Describe): ...


class ShowStreams(Statement):
    names: NameFilter
    limit: int | None


def _comment(value: Any) -> str:
    if len(options.text(value).encode()) > MAX_COMMENT_BYTES:
        raise HeadraceError(f"a comment has at most {MAX_COMMENT_BYTES:,} bytes.")
    return str(value)


def _properties(value: Any) -> StreamMode:
    if not isinstance(value, dict):
        raise HeadraceError("write it as ('read_mode'='append') or ('read_mode'='cdc').")
    for key in value.keys() - {"read_mode"}:
        raise HeadraceError(f'"{key}" is not a property.{did_you_mean(key, ["read_mode"])}')
    return StreamMode[options.one_of("APPEND", "CDC")(value["read_mode"])]


def _key(value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(name, str) for name in names):
        raise HeadraceError("write it as (column, ..).")
    return tuple(names)


_ALTERABLE: dict[str, options.Check] = {
    "key": _key,
    "comment": _comment,
    "stale_after": lambda value: parse_duration(str(value)),
    "stale_after_rows": options.whole_number(1, 10**15),
}
_MODES: dict[str, options.Check] = {"append_only": options.boolean, "strmproperties": _properties}
_AT_CREATION = (
    _ALTERABLE | _MODES | {"show_initial_rows": options.boolean, "warehouse": options.text}
)
_STARTS = ("AT", "BEFORE", "VERSION", "TIMESTAMP")


def _settings(cursor: Cursor, given: dict[str, Any]) -> dict[str, Any]:
    append_only, mode = given.pop("append_only", None), given.pop("strmproperties", None)
    if append_only and mode:
        raise cursor.error("APPEND_ONLY and read_mode each choose a mode. Keep one.")
    if append_only is not None or mode:
        given["mode"] = mode or (StreamMode.APPEND_ONLY if append_only else StreamMode.STANDARD)
    return given


def _start(cursor: Cursor) -> StartClause:
    first, word = cursor.index, cursor.choose(*_STARTS)
    value: Name | Condition
    if word in ("VERSION", "TIMESTAMP"):
        cursor.expect("AS", "OF")
        kind, value = word, read_condition(cursor)
    else:
        cursor.expect("(")
        if cursor.at("STATEMENT"):
            raise cursor.error("statements have no ids here. Start at a TIMESTAMP or a STREAM.")
        kind = cursor.choose("STREAM", "TIMESTAMP", "OFFSET", "VERSION")
        cursor.expect("=>")
        value = cursor.name_or_string("a stream") if kind == "STREAM" else read_condition(cursor)
        cursor.expect(")")
    text = " ".join(token.word or token.text for token in cursor.tokens[first : cursor.index])
    return StartClause(text, kind, value, before=word == "BEFORE")


def _create(cursor: Cursor) -> CreateStream:
    on_existing = read_create(cursor)
    first = cursor.index
    name = cursor.name("the stream's name")
    cursor.index = first
    view = cursor.table()
    cursor.accept("COPY", "GRANTS")  # grants are always kept
    if cursor.accept("CLONE"):
        clone = cursor.name("a stream")
        cursor.accept("COPY", "GRANTS")
        return CreateStream(name, view, on_existing, clone=clone)
    cursor.expect("ON")
    if cursor.at("VIEW"):
        raise cursor.error("a view has no changes of its own. Put a stream on each of its tables.")
    on_table = cursor.choose("TABLE", "STAGE") == "TABLE"
    table, stage = (cursor.table(), None) if on_table else (None, cursor.name("a stage"))
    given = options.read_options(cursor, _AT_CREATION, until=_STARTS)
    start = None if cursor.done or cursor.at(")") else _start(cursor)
    later = {key: check for key, check in _AT_CREATION.items() if key not in given}
    given |= options.read_options(cursor, later)
    if start and given.get("show_initial_rows") and start.kind != "STREAM":
        raise cursor.error(
            "SHOW_INITIAL_ROWS and a starting point contradict each other. Keep one."
        )
    warehouse = given.pop("warehouse", None)
    settings = _settings(cursor, given)
    return CreateStream(name, view, on_existing, table, stage, None, start, warehouse, settings)


def _alter(cursor: Cursor) -> AlterStream:
    name, if_exists = cursor.target()
    action = cursor.choose("SET", "UNSET", "ON", "RESUME")
    if action == "ON":
        cursor.expect("TABLE")
        return AlterStream(name, if_exists, restart=(cursor.table(), _start(cursor)))
    if action == "UNSET":
        names = cursor.separated(lambda: cursor.choose(*map(str.upper, _ALTERABLE)).lower())
        return AlterStream(name, if_exists, unset=tuple(names))
    if action == "RESUME":
        return AlterStream(name, if_exists, resume=True)
    given = options.read_set(cursor, _ALTERABLE | _MODES)
    return AlterStream(name, if_exists, _settings(cursor, given))


def _show(cursor: Cursor) -> ShowStreams:
    names = NameFilter.read(cursor, ["LIMIT"])
    return ShowStreams(names, cursor.integer() if cursor.accept("LIMIT") else None)


RULES: Rules = {
    "CREATE STREAM": _create,
    "ALTER STREAM": _alter,
    "DROP STREAM": DropStream.read,
    "DESC|DESCRIBE STREAM": DescribeStream.read,
    "DESC EXTENDED STREAM": DescribeStream.read,
    "SHOW STREAMS": _show,
    "SHOW TERSE STREAMS": _show,
}
