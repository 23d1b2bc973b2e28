"""Arrays, structs and JSON."""

import json
import re
from collections.abc import Callable
from datetime import tzinfo

from engine.gates.function import Function, GateContext, anything, or_null
from engine.gates.values import Value, cast, mismatch, to_json, to_text, to_whole
from engine.language.conditions.tree import TYPES
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.model.errors import HeadraceError

MAX_SCHEMA_NESTING = 16

_STEP = re.compile(r"""\.([^.\[\]]+)|\[(?:'([^']*)'|"([^"]*)"|([0-9]{1,9})|\*)\]""")

#: Gives parsed JSON the types of a schema, with NULL wherever it does not fit.
_Shape = Callable[[Value], Value]


def _parse(text: str) -> Value:
    try:
        parsed: Value = json.loads(text, parse_constant=lambda _: None)
        if "\\u" in text:
            to_json(parsed).encode()  # an escape may stand for half a character
    except (ValueError, RecursionError):
        return None
    return parsed


def _json_at(text: str, path: str) -> str | None:
    steps = list(_STEP.finditer(path))
    if "$" + "".join(step[0] for step in steps) != path:
        return None
    found, many = [_parse(text)], False
    for step in steps:
        key = step[1] or step[2] or step[3]
        if key is not None:
            found = [item[key] for item in found if isinstance(item, dict) and key in item]
        else:
            many |= step[4] is None
            span = slice(None) if step[4] is None else slice(int(step[4]), int(step[4]) + 1)
            found = [each for item in found if isinstance(item, list) for each in item[span]]
    result = found if many and len(found) > 1 else found[0] if found else None
    return result if result is None or isinstance(result, str) else to_json(result)


def _from_json(context: GateContext, text: str, schema: str) -> Value:
    try:
        # The lexer would read "<>" and ">=" as operators.
        cursor = Cursor.over(Source(schema.replace(">", " > ")))
        named = cursor.peek(1).word not in ("<", "(") and len(cursor.tokens) > 1
        shape = (_read_fields if named else _read_type)(cursor, context.zone, 0)
        cursor.finish()
    except HeadraceError as error:
        raise HeadraceError(f"in the schema '{schema[:60]}': {error.message}") from None
    return shape(_parse(text))


def _read_fields(cursor: Cursor, zone: tzinfo, depth: int) -> _Shape:
    def field() -> tuple[str, _Shape]:
        name = cursor.identifier("a field's name")
        cursor.accept(":")
        return name, _read_type(cursor, zone, depth)

    fields = cursor.separated(field)

    def struct(value: Value) -> Value:
        if not isinstance(value, dict):
            return None
        folded = {key.lower(): item for key, item in value.items()}
        return {name: shape(value.get(name, folded.get(name.lower()))) for name, shape in fields}

    return struct


def _read_type(cursor: Cursor, zone: tzinfo, depth: int) -> _Shape:
    if depth > MAX_SCHEMA_NESTING:
        raise cursor.error(f"types nest at most {MAX_SCHEMA_NESTING} deep.")
    if cursor.peek().word in TYPES:
        return _read_scalar(cursor, zone)
    kind = cursor.choose("ARRAY", "MAP", "STRUCT", "STRING", "BIGINT", "DOUBLE", "BOOLEAN")
    cursor.expect("<")
    if kind == "MAP":
        _read_scalar(cursor, zone)  # a JSON object's keys are strings whatever this says
        cursor.expect(",")
    inner = (_read_fields if kind == "STRUCT" else _read_type)(cursor, zone, depth + 1)
    cursor.expect(">")

    def collection(value: Value) -> Value:
        if kind == "ARRAY":
            return [inner(item) for item in value] if isinstance(value, list) else None
        return {k: inner(item) for k, item in value.items()} if isinstance(value, dict) else None

    return inner if kind == "STRUCT" else collection


def _read_scalar(cursor: Cursor, zone: tzinfo) -> _Shape:
    kind = TYPES[cursor.choose(*TYPES)]
    if cursor.accept("("):
        cursor.separated(cursor.integer)
        cursor.expect(")")

    def scalar(value: Value) -> Value:
        is_word = kind == "STRING" and isinstance(value, bool)  # in lower case, as JSON has it
        return cast(to_json(value) if is_word else value, kind, zone)

    return or_null(scalar)


def _size(value: Value) -> int:
    if value is None:
        return -1
    if not isinstance(value, list | dict):
        raise mismatch(value, "an array or a map. Read JSON text with FROM_JSON first")
    return len(value)


def _field(struct: Value, name: str) -> Value:
    if not isinstance(struct, dict):
        raise mismatch(struct, "a struct")
    for key in (name, *struct):
        if key in struct and key.lower() == name.lower():
            return struct[key]
    raise HeadraceError(f'the struct has no field "{name[:60]}".')


def _element(collection: Value, index: Value) -> Value:
    if isinstance(collection, dict):
        return collection.get(to_text(index))
    if not isinstance(collection, list):
        raise mismatch(collection, "an array or a map")
    position = to_whole(index)
    return collection[position] if 0 <= position < len(collection) else None


def _named_struct(*args: Value) -> Value:
    if len(args) % 2:
        raise HeadraceError("give a name and a value for each field.")
    return {to_text(name): value for name, value in zip(args[::2], args[1::2], strict=True)}


FUNCTIONS = {
    "ARRAY": Function(lambda *items: list(items), nulls=True),
    "NAMED_STRUCT": Function(_named_struct, nulls=True),
    "SIZE": Function(_size, nulls=True),
    "FIELD": Function(_field, [anything, to_text]),
    "[]": Function(_element),
    "GET_JSON_OBJECT": Function(_json_at, [to_text]),
    "FROM_JSON": Function(_from_json, [to_text], context=True),
}
